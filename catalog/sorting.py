"""Sorting a quiet run's axes, and deleting what readers have had time to let go of."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from psycopg.types.json import Jsonb

from rainshed.catalog.database import Connection
from rainshed.catalog.deleting import delete_retired
from rainshed.catalog.locks import stores_locked
from rainshed.catalog.merging import merge_run
from rainshed.catalog.placement import run_lock_name
from rainshed.catalog.rooting import fault_of, is_reachable
from rainshed.catalog.runs import Group, Run
from rainshed.errors import DataLostError
from rainshed.store.roots import Root
from rainshed.store.runs.axes import in_order
from rainshed.store.runs.writing import copy_generation, delete_generation
from rainshed.store.stores import Stores
from rainshed.store.zarr_format import GENERATIONS

_log = logging.getLogger(__name__)


def settle_runs(
    connection: Connection, stores: Stores, sort_after: float, trim_after: float
) -> None:
    """Sort the runs that have been quiet for `sort_after` seconds.

    After `trim_after` seconds, slots that were never filled go, and HDF5 files are merged.
    A run that has just become complete waits for neither.
    """
    quiet = connection.execute(
        """
        SELECT * FROM (
            SELECT *, updated <= now() - make_interval(secs => %s) OR EXISTS (
                SELECT FROM whole_runs AS whole
                WHERE whole.dataset = runs.dataset AND whole.reference_time = runs.reference_time
                  AND completed >= updated
            ) AS is_complete_or_old
            FROM runs WHERE NOT settled
        ) AS runs
        WHERE is_complete_or_old OR updated <= now() - make_interval(secs => %s) ORDER BY updated
        """,
        [trim_after, sort_after],
    ).fetchall()
    for row in quiet:
        trim = row["is_complete_or_old"]
        if (row["format"] == "hdf5" and not trim) or fault_of(connection, stores, row["root"]):
            continue
        with _tolerating_faults(stores), stores_locked(connection, [run_lock_name(row["key"])]):
            run, done = Run(connection, row), []
            if run.format == "hdf5":
                merge_run(connection, stores, run)
            else:
                root = stores[run.root]
                done = [_sort(connection, root, run, group, trim) for group in run.groups.values()]
                run.write_metadata(stores)
            if all(done) and trim:
                connection.execute("UPDATE runs SET settled = true WHERE id = %s", [run.id])


def delete_outdated(connection: Connection, stores: Stores, grace: float) -> None:
    """Delete old generations and replaced stores that have been out of date for `grace` seconds."""
    expired = "oldest_generation < generation AND switched <= now() - make_interval(secs => %s)"
    query = f"SELECT * FROM runs WHERE id IN (SELECT run_id FROM groups WHERE {expired})"
    for row in connection.execute(query, [grace]).fetchall():
        if not is_reachable(connection, stores, row["root"]):
            continue
        with _tolerating_faults(stores), stores_locked(connection, [run_lock_name(row["key"])]):
            run = Run(connection, row)
            query = f"SELECT id FROM groups WHERE run_id = %s AND {expired}"
            ids = [group["id"] for group in connection.execute(query, [run.id, grace])]
            for group in (group for group in run.groups.values() if group.id in ids):
                for generation in range(group.oldest_generation, group.layout.generation):
                    delete_generation(stores[run.root], run.layout, group.layout, generation)
            query = "UPDATE groups SET oldest_generation = generation WHERE id = ANY(%s)"
            connection.execute(query, [ids])

    query = "SELECT root, key FROM retired WHERE since <= now() - make_interval(secs => %s)"
    for row in connection.execute(query, [grace]).fetchall():
        if is_reachable(connection, stores, row["root"]):
            with _tolerating_faults(stores):
                delete_retired(connection, stores, row["root"], row["key"])


@contextmanager
def _tolerating_faults(stores: Stores) -> Iterator[None]:
    try:
        yield
    except (OSError, DataLostError) as error:
        _log.warning("A store could not be tidied (%s). It will be tried again.", error)
        stores.doubt()


def _sort(connection: Connection, store: Root, run: Run, group: Group, trim: bool) -> bool:
    """Put a group in order. False if it must wait for an old generation to go."""
    old = group.layout
    wanted = {axis: in_order(axis, labels) for axis, labels in old.axes.items()}
    if wanted == old.axes and not trim:
        return True
    variables = {variable.id: variable.layout for variable in group.variables.values()}
    query = "SELECT variable_id, cell FROM fields WHERE variable_id = ANY(%s)"
    rows = connection.execute(query, [list(variables)])
    fields = [(variables[row["variable_id"]], tuple(row["cell"])) for row in rows]
    if trim:
        filled = defaultdict(set)
        for variable, cell in fields:
            for axis, label in zip(variable.axes, cell, strict=True):
                filled[axis].add(label)
        wanted |= {axis: in_order(axis, labels) for axis, labels in filled.items()}
    if wanted == old.axes:
        return True
    if old.generation + 1 - group.oldest_generation >= GENERATIONS:
        return False

    new = replace(old, axes=wanted, generation=old.generation + 1)
    copy_generation(store, run.layout, old, new, fields)
    connection.execute(
        "UPDATE groups SET axes = %s, generation = %s, switched = NULL, unwritten = true"
        " WHERE id = %s",
        [Jsonb(new.axes), new.generation, group.id],
    )
    old.axes, old.generation, group.unwritten = new.axes, new.generation, True
    return True
