"""Sorting a quiet run's axes, and deleting what readers have had time to let go of."""

from collections import defaultdict
from dataclasses import replace

from psycopg.types.json import Jsonb

from rainshed.catalog.database import Connection
from rainshed.catalog.locks import stores_locked
from rainshed.catalog.placement import run_lock_name
from rainshed.catalog.runs import Group, Run
from rainshed.store.roots import Root
from rainshed.store.runs.axes import in_order
from rainshed.store.runs.writing import copy_generation, delete_generation
from rainshed.store.zarr_format import GENERATIONS


def settle_runs(connection: Connection, store: Root, sort_after: float, trim_after: float) -> None:
    """Sort the runs that have been quiet for `sort_after` seconds.

    Slots that were seeded from the run before and never filled go after `trim_after` seconds.
    """
    quiet = connection.execute(
        """
        SELECT *, updated <= now() - make_interval(secs => %s) AS trim FROM runs
        WHERE NOT settled AND updated <= now() - make_interval(secs => %s) ORDER BY updated
        """,
        [trim_after, sort_after],
    ).fetchall()
    for row in quiet:
        with stores_locked(connection, [run_lock_name(row["key"])]):
            run = Run(connection, row)
            done = [_sort(connection, store, run, g, row["trim"]) for g in run.groups.values()]
            run.write_metadata(store)
            if all(done) and row["trim"]:
                connection.execute("UPDATE runs SET settled = true WHERE id = %s", [run.id])


def delete_outdated(connection: Connection, store: Root, grace: float) -> None:
    """Delete old generations and replaced stores that have been out of date for `grace` seconds."""
    expired = "oldest_generation < generation AND switched <= now() - make_interval(secs => %s)"
    query = f"SELECT * FROM runs WHERE id IN (SELECT run_id FROM groups WHERE {expired})"
    for row in connection.execute(query, [grace]).fetchall():
        with stores_locked(connection, [run_lock_name(row["key"])]):
            run = Run(connection, row)
            query = f"SELECT id FROM groups WHERE run_id = %s AND {expired}"
            ids = [group["id"] for group in connection.execute(query, [run.id, grace])]
            for group in (group for group in run.groups.values() if group.id in ids):
                for generation in range(group.oldest_generation, group.layout.generation):
                    delete_generation(store, run.layout, group.layout, generation)
            query = "UPDATE groups SET oldest_generation = generation WHERE id = ANY(%s)"
            connection.execute(query, [ids])

    query = "SELECT key FROM retired WHERE since <= now() - make_interval(secs => %s)"
    for row in connection.execute(query, [grace]).fetchall():
        store.delete(row["key"])
        connection.execute("DELETE FROM retired WHERE key = %s", [row["key"]])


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
