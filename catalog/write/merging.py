"""Merging the HDF5 files of a quiet run, which has one for each GRIB file that arrived."""

import shutil

from psycopg.types.json import Jsonb

from rainshed.catalog.tables.files import lock_files
from rainshed.catalog.tables.runs import Run
from rainshed.db.database import Connection
from rainshed.store.hdf5.parts import merge_parts
from rainshed.store.runs.layout import Hdf5Location
from rainshed.store.stores import Stores


def merge_run(connection: Connection, stores: Stores, run: Run, *, always: bool = False) -> None:
    """Merge a run's files into one, and retire the old ones. Hold the run's lock.

    Unless `always`, a run that is already one file is left alone.
    """
    root, folder = stores[run.root], run.layout.path
    query = "SELECT key FROM retired WHERE root = %s AND starts_with(key, %s)"
    retired = {row["key"] for row in connection.execute(query, [run.root, f"{folder}/"])}
    current = {f"{folder}/{name}" for name in root.keys(folder)} - retired
    variables = run.variables()
    rows = connection.execute(
        "SELECT id, file_id, variable_id, cell, part, slots FROM fields"
        " WHERE variable_id = ANY(%s) ORDER BY part, id",
        [list(variables)],
    ).fetchall()
    if not rows or (len(current) <= 1 and not always):
        return
    held = [
        (
            *variables[row["variable_id"]],
            tuple(row["cell"]),
            Hdf5Location(row["part"], tuple(row["slots"])),
        )
        for row in rows
    ]
    # Named for the run, so that what a crash leaves is cleared by the next try.
    draft = stores.staging / f"merging-{run.id}"
    shutil.rmtree(draft, ignore_errors=True)
    parts = merge_parts(root, draft, run.layout, held)
    draft.rmdir()
    moved = [{"id": row["id"], "slots": part.slots} for row, part in zip(rows, parts, strict=True)]
    file_ids = {row["file_id"] for row in rows}
    with connection.transaction():
        connection.execute(
            "UPDATE fields SET part = %s, slots = moved.slots"
            " FROM jsonb_to_recordset(%s) AS moved (id bigint, slots integer[])"
            " WHERE fields.id = moved.id",
            [parts[0].file, Jsonb(moved)],
        )
        lock_files(connection, file_ids)
        connection.execute(
            "UPDATE files SET store_key = %s"
            " WHERE id = ANY(%s) AND root = %s AND store_key = ANY(%s)",
            [f"{folder}/{parts[0].file}", list(file_ids), run.root, list(current)],
        )
        connection.execute(
            "UPDATE groups SET generation = generation + 1, oldest_generation = generation + 1"
            " WHERE run_id = %s",
            [run.id],
        )
        query = "INSERT INTO retired (root, key) SELECT %s, unnest(%s::text[])"
        connection.execute(query, [run.root, list(current)])
