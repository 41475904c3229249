"""Tracking the fields of each run of a declared dataset, and announcing it as complete or late.

Whoever changes a dataset's runs first locks its declaration. So of two workers that record a run's
last two files, the second sees the first's fields, and only it finds the run complete.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from psycopg.types.json import Jsonb

from rainshed.catalog.tables.declarations import Declaration, read_declarations
from rainshed.catalog.tables.expected_fields import Checklist
from rainshed.config.datasets import DatasetSettings
from rainshed.db.database import Connection, Row
from rainshed.db.events import RUN_EVENT, Event, append_events

JOIN_RUNS = """
    JOIN variables ON variables.id = variable_id JOIN groups ON groups.id = group_id
    JOIN runs ON runs.id = run_id
"""
# The offset keeps a planner with stale statistics from reading the whole run for each batch.
_OF_FILES = """(
    SELECT own.* FROM unnest(%s::bigint[]) AS file,
        LATERAL (SELECT * FROM fields WHERE file_id = file OFFSET 0) AS own)"""
_OF_TIMES = "(SELECT * FROM fields WHERE reference_time = ANY(%s))"
_MISSING_IN_AN_EVENT = 20


def declare_datasets(connection: Connection, datasets: Sequence[DatasetSettings]) -> None:
    """Store these declarations in the catalogue, and recount the runs of any that changed."""
    wanted = read_declarations(datasets)
    if _declared(connection) == wanted:
        return
    with connection.transaction():
        connection.execute("LOCK declarations IN EXCLUSIVE MODE")
        connection.execute("DELETE FROM declarations WHERE dataset <> ALL(%s)", [list(wanted)])
        known, events = _declared(connection), []
        for name, declaration in wanted.items():
            if declaration != known.get(name):
                events += _redeclare(connection, declaration, known.get(name))
        append_events(connection, events)


def count_new_fields(
    connection: Connection, file_ids: Sequence[int], datasets: set[str]
) -> list[Event]:
    """Count these files' fields towards their runs, and return the events to emit.

    Call it in the transaction that records the files.
    """
    events = []
    for declaration in _lock_declarations(connection, datasets):
        checklist, name = Checklist(declaration["blocks"]), declaration["dataset"]
        bitmaps = _bitmaps_of(connection, checklist, name, _OF_FILES, list(file_ids))
        # For a run older than the declaration, the deadline is counted from its first field.
        connection.execute(
            """
            INSERT INTO whole_runs (dataset, reference_time, due)
            SELECT dataset, time,
                   late_after + CASE WHEN time + late_after > since THEN time ELSE now() END
            FROM declarations, unnest(%s::timestamptz[]) AS time WHERE dataset = %s
            ON CONFLICT DO NOTHING
            """,
            [list(bitmaps), name],
        )
        for run in _runs(connection, name, bitmaps):
            before = int.from_bytes(checklist.full_bitmap(run["met"]))
            new = bitmaps[run["reference_time"]]
            met = (before | int.from_bytes(new)).to_bytes(len(new))
            events += _store_bitmap(connection, checklist, run, met)
    return events


def recount_runs(connection: Connection, dataset: str, reference_times: Iterable[datetime]) -> None:
    """Count these runs again, after fields were deleted. Call it last in a transaction."""
    times = list(reference_times)
    with connection.transaction():
        for declaration in _lock_declarations(connection, [dataset]):
            checklist = Checklist(declaration["blocks"])
            bitmaps = _bitmaps_of(connection, checklist, dataset, _OF_TIMES, times)
            for run in _runs(connection, dataset, bitmaps):
                # A deletion sets no bit: a field that is not counted yet is still being recorded.
                left = bitmaps[run["reference_time"]]
                met = int.from_bytes(checklist.full_bitmap(run["met"])) & int.from_bytes(left)
                _store_bitmap(connection, checklist, run, met.to_bytes(len(left)))
            # An empty row stays, or the run would be taken for a cycle that never came.
            connection.execute(
                """
                UPDATE whole_runs SET (met, completed, due, told_complete, told_late) =
                                      ('', NULL, NULL, false, false)
                WHERE dataset = %s AND reference_time = ANY(%s) AND reference_time <> ALL(%s)
                """,
                [dataset, times, list(bitmaps)],
            )


def announce_late(connection: Connection) -> None:
    """Emit an event for each run that has become late."""
    unannounced = connection.execute("SELECT DISTINCT dataset FROM late_runs WHERE NOT told_late")
    if not (datasets := [row["dataset"] for row in unannounced]):
        return
    with connection.transaction():
        events = []
        for declaration in _lock_declarations(connection, datasets):
            checklist, name = Checklist(declaration["blocks"]), declaration["dataset"]
            late = connection.execute(
                """
                INSERT INTO whole_runs (dataset, reference_time, due, told_late)
                SELECT dataset, reference_time, due, true FROM late_runs
                WHERE dataset = %s AND NOT told_late ORDER BY reference_time
                ON CONFLICT (dataset, reference_time) DO UPDATE SET told_late = true RETURNING *
                """,
                [name],
            )
            events += [_event("late", checklist, run, run["met"]) for run in late]
            connection.execute(
                "UPDATE declarations SET watched = greatest(watched, now() - late_after)"
                " WHERE dataset = %s",
                [name],
            )
        append_events(connection, events)


def _declared(connection: Connection) -> dict[str, Declaration]:
    rows = connection.execute(f"SELECT {', '.join(Declaration._fields)} FROM declarations")
    return {row["dataset"]: Declaration(**row) for row in rows}


def _lock_declarations(connection: Connection, datasets: Collection[str]) -> list[Row]:
    """Lock and return the declarations of these datasets."""
    if not datasets:
        return []
    query = "SELECT * FROM declarations WHERE dataset = ANY(%s) ORDER BY dataset FOR NO KEY UPDATE"
    return connection.execute(query, [list(datasets)]).fetchall()


def _runs(connection: Connection, dataset: str, times: Iterable[datetime]) -> list[Row]:
    query = "SELECT * FROM whole_runs WHERE dataset = %s AND reference_time = ANY(%s) ORDER BY 2"
    return connection.execute(query, [dataset, list(times)]).fetchall()


def _redeclare(connection: Connection, new: Declaration, old: Declaration | None) -> list[Event]:
    connection.execute(
        """
        INSERT INTO declarations VALUES (%s, %s, %s, %s::interval[], %s)
        ON CONFLICT (dataset) DO UPDATE SET (blocks, expected, cycles, late_after) =
            (excluded.blocks, excluded.expected, excluded.cycles, excluded.late_after)
        """,
        [new.dataset, Jsonb(new.blocks), *new[2:]],
    )
    events = []
    if not old or old.blocks != new.blocks:
        checklist = Checklist(new.blocks)
        bitmaps = _bitmaps_of(connection, checklist, new.dataset, "fields")
        connection.execute(
            "INSERT INTO whole_runs (dataset, reference_time)"
            " SELECT %s, unnest(%s::timestamptz[]) ON CONFLICT DO NOTHING",
            [new.dataset, list(bitmaps)],
        )
        for run in _runs(connection, new.dataset, bitmaps):
            events += _store_bitmap(
                connection, checklist, run, bytes(bitmaps[run["reference_time"]])
            )
    if not old or (old.cycles, old.late_after) != (new.cycles, new.late_after):
        query = "UPDATE declarations SET since = now(), watched = now() WHERE dataset = %s"
        connection.execute(query, [new.dataset])
        connection.execute(
            """
            UPDATE whole_runs SET due = CASE
                WHEN reference_time + %(late)s::interval > now() THEN reference_time + %(late)s
                WHEN %(late)s IS NOT NULL THEN due END
            WHERE dataset = %(dataset)s AND NOT told_complete AND (met <> '' OR told_late)
            """,
            {"dataset": new.dataset, "late": new.late_after},
        )
    # A run that was complete before its dataset was first declared is not announced.
    return events if old else []


def _bitmaps_of(
    connection: Connection, checklist: Checklist, dataset: str, fields: str, *values: object
) -> dict[datetime, bytearray]:
    """Return the bitmap that these fields set, for each reference time that has any of them."""
    bitmaps: dict[datetime, bytearray] = defaultdict(checklist.full_bitmap)
    with connection.cursor("bitmaps") as cursor:
        cursor.itersize = 10_000
        cursor.execute(
            f"SELECT fields.reference_time, fields.key FROM {fields} AS fields {JOIN_RUNS}"
            " WHERE runs.dataset = %s",
            [*values, dataset],
        )
        for field in cursor:
            checklist.mark_present(bitmaps[field["reference_time"]], field["key"])
    return bitmaps


def _store_bitmap(
    connection: Connection, checklist: Checklist, run: Row, met: bytes
) -> list[Event]:
    """Store a run's bitmap, and return an event if it is complete for the first time."""
    is_complete = not checklist.count_missing(met)
    connection.execute(
        """
        UPDATE whole_runs SET met = %(met)s, told_complete = told_complete OR %(whole)s,
            completed = CASE WHEN %(whole)s THEN coalesce(completed, now()) END,
            due = CASE WHEN NOT %(whole)s THEN due END
        WHERE dataset = %(dataset)s AND reference_time = %(reference_time)s
        """,
        run | {"met": met, "whole": is_complete},
    )
    is_newly_complete = is_complete and not run["told_complete"]
    return [_event("complete", checklist, run, met)] if is_newly_complete else []


def _event(status: str, checklist: Checklist, run: Row, met: bytes) -> Event:
    time = run["reference_time"].astimezone(UTC)
    payload: dict[str, Any] = {
        "dataset": run["dataset"],
        "time": time,
        "status": status,
        "expected": checklist.size,
        "lacking": checklist.count_missing(met),
        "missing": checklist.missing(met)[:_MISSING_IN_AN_EVENT],
    }
    return RUN_EVENT + status, payload
