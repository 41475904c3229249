"""Restoring GRIB runs from their stores, and listing their fields in the table `surveyed`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timedelta

from psycopg.types.json import Jsonb

from rainshed.catalog.records.entries import run_entries
from rainshed.catalog.tables.runs import group_layout
from rainshed.db.database import Row
from rainshed.fields import Key
from rainshed.maintenance.reindex.context import ReindexContext
from rainshed.rules.steps import parse_step
from rainshed.store.hdf5.survey import survey_hdf5
from rainshed.store.inventory import run_entry_key
from rainshed.store.roots.listing import children
from rainshed.store.runs.axes import reference_time
from rainshed.store.runs.layout import GroupLayout, RunLayout
from rainshed.store.runs.survey import RunSurvey, cell_key, survey_chunks, survey_zarr, variable_key
from rainshed.store.tombstones import is_tombstone
from rainshed.store.zarr_format import KEY_ENCODING_COUNT, METADATA

SURVEYED = """
    CREATE TEMP TABLE surveyed (
        number bigint GENERATED ALWAYS AS IDENTITY, run_id bigint, variable_id bigint, cell text[],
        key jsonb, valid_time timestamptz, part text, slots integer[], size integer);
    CREATE INDEX ON surveyed (variable_id, cell);
    CREATE INDEX ON surveyed (run_id);
    CREATE TEMP TABLE surveyed_runs (id bigint PRIMARY KEY)
"""
_UNREADABLE = (KeyError, TypeError, ValueError, IndexError, StopIteration)


def restore_run(context: ReindexContext, name: str, path: str) -> None:
    """Restore a run's rows from its store.

    The store tells where the fields lie. The run's entry, which may be slightly older, adds their
    exact keys.
    """
    connection, root = context.connection, context.stores[name]
    run = connection.execute("SELECT * FROM runs WHERE path = %s", [path]).fetchone()
    entry = _entry(context, name, path)
    if not (run or entry) and context.is_retired(name, path):
        return None
    if run and context.stores[run["root"]].location != root.location:
        why = f"the catalogue has a run of this name in {context.stores[run['root']].location}"
        return context.report_loss(root.url(path), why)
    groups = {group["path"]: group for group in entry.get("groups", ())}
    try:
        survey = _survey(
            context, name, path, {p: group_layout(g) for p, g in groups.items()}, entry
        )
        key = survey.layout.key
        query = "SELECT path FROM runs WHERE (dataset, key, root) = (%s, %s, %s) AND path <> %s"
        rival = connection.execute(query, [key["dataset"], Jsonb(key), name, path]).fetchone()
    except _UNREADABLE as error:
        why = f"its {METADATA} or its axes cannot be read ({error!r}). `--raw` may replace it"
        return context.report_loss(root.url(path), why)
    if rival:
        why = f"its run was started again in {rival['path']}. `--raw` adds its files to that"
        return context.report_loss(root.url(path), why)
    with connection.transaction():
        described = {"key": key, "dataset": key["dataset"], "reference_time": reference_time(key)}
        described |= {"root": name, "path": path, "format": path.rpartition(".")[2]}
        if not run:
            run = context.insert("runs", entry.get("run", {}) | described | {"id": None})
            context.restored["run"] += 1
        elif context.is_behind:
            context.update("runs", run["id"], entry.get("run", {}) | described)
        # The path of a run that was purged may have been taken again since a backup.
        connection.execute("DELETE FROM retired WHERE root = %s AND key = %s", [name, path])
        context.retire(name, [key for key in entry.get("retired", ()) if root.exists(key)])
        variables = {
            (group.path, variable["name"]): variable
            for group in survey.layout.groups
            for variable in _restore_group(context, run, survey, group, groups.get(group.path, {}))
        }
        _note_fields(context, run["id"], survey, variables)
        if survey.layout.folder:
            _follow_move(context, run, survey.layout)
    return None


def _entry(context: ReindexContext, name: str, path: str) -> Row:
    """Return a run's entry: from the catalogue, unless the XML repository is newer."""
    key, repository = run_entry_key(path), context.stores.repository
    own = run_entries(context.connection, [path]).get(key)
    content = own if own and not context.is_behind else repository.read([key]).get(key, own)
    try:
        entry: Row = json.loads(content or b"{}")
        is_here = (
            entry and context.stores[entry["run"]["root"]].location == context.stores[name].location
        )
        return entry if is_here else {}
    except _UNREADABLE:
        context.report_loss(repository.url(key), "it is damaged, so only the store is read")
        return {}


def _survey(
    context: ReindexContext, name: str, path: str, known: dict[str, GroupLayout], entry: Row
) -> RunSurvey:
    root = context.stores[name]
    if path.endswith(".zarr"):
        try:
            return survey_zarr(root, path, known)
        except _UNREADABLE:
            if not known:
                raise
        why = "its metadata is damaged, so its entry is used. Run `rainshed verify --repair`"
        context.report_loss(root.url(path), why)
        return survey_chunks(root, RunLayout(path, entry["run"]["key"], list(known.values())))

    def on_damage(key: str, error: Exception) -> None:
        context.report_loss(root.url(key), f"it cannot be read ({error})")

    return survey_hdf5(root, path, known, entry.get("retired", ()), on_damage)


def _restore_group(
    context: ReindexContext, run: Row, survey: RunSurvey, group: GroupLayout, known: Row
) -> Iterator[Row]:
    """Restore a group's row, and yield the rows of its variables."""
    connection = context.connection
    query = "SELECT * FROM groups WHERE run_id = %s AND path = %s"
    row = connection.execute(query, [run["id"], group.path]).fetchone()
    query = "SELECT * FROM variables WHERE group_id = %s ORDER BY id"
    present = {each["name"]: each for each in connection.execute(query, [row and row["id"]])}
    # Only a generation's spelling shows in the store. Its number must never fall.
    generation = max(known.get("generation", 0), row["generation"] + 1 if row else 0)
    is_zarr = run["format"] == "zarr"
    generation += (group.key_encoding - generation) % KEY_ENCODING_COUNT if is_zarr else 0
    names = {variable.name for variable in group.variables}
    wanted = {
        "run_id": run["id"],
        "key": group.key,
        "path": group.path,
        "grid": asdict(group.grid) | {"name": group.grid.name or survey.layout.key.get("grid")},
        "axes": group.axes,
        "generation": generation,
        "oldest_generation": generation - survey.outdated.get(group.path, 0),
        "folder": group.folder,
        "version": group.version,
        "hidden": [name for name in present if is_zarr and name not in names],
        "switched": "now",
        "unwritten": not is_zarr,
    }
    if not row:
        row = context.insert("groups", wanted)
    elif context.is_behind or (is_zarr and _is_outdated(row, group)):
        context.update("groups", row["id"], wanted)
    if is_zarr and group.axes != known.get("axes"):
        connection.execute("UPDATE runs SET settled = false WHERE id = %s", [run["id"]])
    listed = {each["name"]: each for each in known.get("variables", ())}
    for variable in group.variables:
        described = listed.get(variable.name) or asdict(variable) | {"key": variable_key(variable)}
        described |= {"id": None, "group_id": row["id"]}
        yield present.get(variable.name) or context.insert("variables", described)


def _follow_move(context: ReindexContext, run: Row, layout: RunLayout) -> None:
    """Retire the stores that a run has moved out of, and hide the groups that it left behind."""
    connection, root = context.connection, context.stores[run["root"]]
    query = "SELECT FROM groups WHERE run_id = %s AND path = %s AND folder = %s"
    if not connection.execute(query, [run["id"], layout.groups[0].path, layout.folder]).rowcount:
        return  # The rows are ahead of the store's metadata, as after a crash.
    connection.execute(
        """
        UPDATE groups SET folder = %(folder)s, axes = '{}', generation = generation + 1,
            oldest_generation = generation + 1,
            hidden = ARRAY(SELECT name FROM variables WHERE group_id = groups.id ORDER BY id)
        WHERE run_id = %(id)s AND folder IS DISTINCT FROM %(folder)s
        """,
        {"id": run["id"], "folder": layout.folder},
    )
    folders = (each.key for each in children(root, f"{layout.path}/") if each.modified is None)
    outdated = [key for key in folders if key != layout.store and "/." not in key]
    context.retire(run["root"], [key for key in outdated if not is_tombstone(root, key)])


def _is_outdated(row: Row, stored: GroupLayout) -> bool:
    """Tell whether the store has grown or been sorted since these rows were backed up."""
    ours = group_layout(row | {"variables": []})
    axes = {axis: labels for axis, labels in ours.axes.items() if labels}
    is_same = (ours.folder, ours.key_encoding) == (stored.folder, stored.key_encoding)
    return not row["unwritten"] and not (is_same and axes == stored.axes)


def _note_fields(
    context: ReindexContext, run_id: int, survey: RunSurvey, variables: dict[tuple[str, str], Row]
) -> None:
    keys = {group.path: survey.layout.key | group.key for group in survey.layout.groups}
    context.connection.execute("INSERT INTO surveyed_runs VALUES (%s)", [run_id])
    columns = "run_id, variable_id, cell, key, valid_time, part, slots, size"
    with context.connection.cursor().copy(f"COPY surveyed ({columns}) FROM STDIN") as copy:
        for group, name, cell, part, size in survey.fields:
            variable = variables[group, name]
            key = keys[group] | variable["key"] | cell_key(variable["axes"], cell)
            within = (part.file, list(part.slots)) if part else (None, None)
            copy.write_row(
                [run_id, variable["id"], list(cell), Jsonb(key), _valid_time(key), *within, size]
            )


def _valid_time(key: Key) -> datetime | None:
    start = reference_time(key)
    return start and start + timedelta(seconds=parse_step(key.get("step", "0"))[1])
