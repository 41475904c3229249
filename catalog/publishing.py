"""Making staged data current: arrays first, then the rows that point to them.

Every step can be repeated. Where two files hold the same field, or have the same name in one
dataset, the one that is later in the log wins, whichever comes here first.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from psycopg.types.json import Jsonb

from rainshed.catalog.database import Connection, Row
from rainshed.catalog.datasets import mark_changed
from rainshed.catalog.files import lock_files
from rainshed.catalog.locks import stores_locked
from rainshed.catalog.placement import Level, PlacedField, run_lock_name
from rainshed.catalog.queue import Job
from rainshed.catalog.reports.loading import load_reports
from rainshed.catalog.runs import Run
from rainshed.names import slug
from rainshed.store.reports import StagedReports
from rainshed.store.roots import Root
from rainshed.store.runs.writing import place_field


@dataclass(frozen=True)
class Candidate:
    """What passed of one file: fields or a staged whole, and reports. `sound` if all did."""

    job: Job
    datasets: Sequence[str]
    sound: bool
    start: datetime | None
    fields: Sequence[PlacedField] = ()
    whole: Path | None = None
    whole_items: int = 0
    reports: StagedReports | None = None

    @property
    def items(self) -> int:
        return len(self.fields) + self.whole_items + (self.reports.items if self.reports else 0)


def publish(connection: Connection, store: Root, candidates: Sequence[Candidate]) -> dict[int, int]:
    """Publish each that is new. Return the others' ids, each with that of the file it repeats."""
    candidates = sorted(candidates, key=lambda candidate: candidate.job.product_id)
    with_arrays = [candidate for candidate in candidates if candidate.fields or candidate.whole]
    by_run = defaultdict(list)
    for candidate in with_arrays:
        for field in candidate.fields:
            by_run[field.address.run].append(field)
    names = [run_lock_name(dict(run)) for run in by_run]
    names += [candidate.datasets[0] for candidate in candidates if candidate.whole]
    duplicates: dict[int, int] = {}
    with stores_locked(connection, names):
        runs = {key: Run.with_slots_for(connection, fields) for key, fields in by_run.items()}
        # One by one, since each may replace what the next would have repeated.
        for candidate in with_arrays:
            if original := _originals(connection, [candidate]):
                duplicates |= original
            elif candidate.whole:
                _publish_whole(connection, store, candidate, candidate.whole)
            else:
                _publish_fields(connection, store, candidate, runs)
    rows_alone = [c for c in candidates if c.reports and not (c.fields or c.whole)]
    duplicates |= _originals(connection, rows_alone)
    duplicates |= _twins(c for c in rows_alone if c.job.file_id not in duplicates)
    _publish_reports(connection, [c for c in candidates if c.job.file_id not in duplicates])
    return duplicates


def _originals(connection: Connection, candidates: Sequence[Candidate]) -> dict[int, int]:
    """For each, the file whose bytes these are, if all of it is current.

    It takes this one's rank, so that a version sent between the two cannot win by finishing last.
    """
    asked = [
        {
            "id": candidate.job.file_id,
            "rank": candidate.job.product_id,
            "checksum": candidate.job.checksum,
            "dataset": candidate.datasets[0],
            "also_in": list(candidate.datasets[1:]),
            # The same bulletin, a month later, is another one.
            "start": candidate.start.isoformat() if candidate.reports and candidate.start else None,
        }
        for candidate in candidates
        # The bytes may be current under another name, but not under this one.
        if not candidate.whole
        or all(
            rival["checksum"] == candidate.job.checksum
            for rival in _namesakes(connection, candidate)
        )
    ]
    if not asked:
        return {}
    rows = connection.execute(
        """
        WITH found AS MATERIALIZED (
            SELECT asked.id, asked.rank, (
                -- The offset keeps a planner with stale statistics from starting at the dataset.
                SELECT min(files.id) FROM products,
                    LATERAL (SELECT * FROM files WHERE product_id = products.id OFFSET 0) AS files
                WHERE products.checksum = asked.checksum AND files.id <> asked.id
                  AND files.dataset = asked.dataset AND files.also_in = asked.also_in
                  AND sound AND held > 0 AND held >= items
                  AND coalesce(start_time = asked.start, true)
            ) AS original
            FROM jsonb_to_recordset(%s) AS asked (
                id bigint, rank bigint, checksum text, dataset text, also_in text[],
                start timestamptz)
            WHERE (SELECT held FROM files WHERE id = asked.id) = 0
        ), raised AS (
            UPDATE files SET rank = greatest(files.rank, found.rank) FROM found
            WHERE files.id = original AND store_key IS NOT NULL
        )
        SELECT id, original FROM found WHERE original IS NOT NULL
        """,
        [Jsonb(asked)],
    )
    return {row["id"]: row["original"] for row in rows}


def _twins(candidates: Iterable[Candidate]) -> dict[int, int]:
    """Those that repeat an earlier one of the same batch."""
    first: dict[object, int] = {}
    originals = {
        c.job.file_id: first.setdefault((c.job.checksum, c.start, *c.datasets), c.job.file_id)
        for c in candidates
        if c.sound and not c.job.held
    }
    return {file_id: original for file_id, original in originals.items() if original != file_id}


def _publish_reports(connection: Connection, candidates: Sequence[Candidate]) -> None:
    staged = {c.job.file_id: c.reports for c in candidates if c.reports}
    if not staged:
        return
    load_reports(connection, staged)
    loaded = [
        {"id": c.job.file_id, "reports": c.reports.items, "items": c.items, "sound": c.sound}
        | {"dataset": c.datasets[0], "also_in": list(c.datasets[1:])}
        for c in candidates
        if c.reports
    ]
    with connection.transaction():
        lock_files(connection, staged)
        connection.execute(
            """
            UPDATE files SET held = held - files.reports + loaded.reports,
                (reports, items, sound, dataset, also_in) =
                (loaded.reports, loaded.items, loaded.sound, loaded.dataset, loaded.also_in)
            FROM jsonb_to_recordset(%s) AS loaded (
                id bigint, reports integer, items integer, sound boolean, dataset text,
                also_in text[])
            WHERE files.id = ANY(%s) AND files.id = loaded.id
            """,
            [Jsonb(loaded), list(staged)],
        )


def _publish_fields(
    connection: Connection, store: Root, candidate: Candidate, runs: Mapping[Level, Run]
) -> None:
    file_id = candidate.job.file_id
    located = [(f, *runs[f.address.run].locate(f.address)) for f in candidate.fields]
    rows = connection.execute(
        """
        SELECT fields.id, variable_id, cell, file_id,
               rank > (SELECT rank FROM files WHERE id = %s) AS is_later
        FROM jsonb_to_recordset(%s) AS wanted (variable_id bigint, cell text[])
        JOIN fields USING (variable_id, cell) JOIN files ON files.id = file_id
        """,
        [file_id, Jsonb([{"variable_id": v.id, "cell": f.address.cell} for f, _, v in located])],
    ).fetchall()
    later = {(row["variable_id"], tuple(row["cell"])): row for row in rows if row["is_later"]}
    earlier = [row for row in rows if not row["is_later"]]
    winners = [(f, g, v) for f, g, v in located if (v.id, f.address.cell) not in later]

    for field, group, variable in winners:
        run = runs[field.address.run].layout
        place_field(store, run, group, variable.layout, field.address.cell, field.staged)
    touched = [runs[key] for key in dict.fromkeys(f.address.run for f in candidate.fields)]
    for each in touched:
        each.write_metadata(store)
    store.sync()

    with connection.transaction(), connection.cursor() as cursor:
        cursor.execute("DELETE FROM fields WHERE id = ANY(%s)", [[row["id"] for row in earlier]])
        columns = "file_id, position, variable_id, cell, key, valid_time"
        with cursor.copy(f"COPY fields ({columns}) FROM STDIN") as copy:
            for field, _, variable in winners:
                staged, cell = field.staged, list(field.address.cell)
                copy.write_row(
                    [
                        file_id,
                        staged.position,
                        variable.id,
                        cell,
                        Jsonb(field.key),
                        staged.valid_time,
                    ]
                )
        query = "UPDATE runs SET updated = now() WHERE id = ANY(%s)"
        cursor.execute(query, [[each.id for each in touched]])
        _hand_over(
            connection,
            candidate,
            store_key=touched[0].layout.path,
            gained=len(winners),
            taken_from=Counter(row["file_id"] for row in earlier),
            lost_to=max((row["file_id"] for row in later.values()), default=None),
        )


def _publish_whole(connection: Connection, store: Root, candidate: Candidate, whole: Path) -> None:
    job = candidate.job
    rivals = _namesakes(connection, candidate)
    if later := [rival["id"] for rival in rivals if rival["is_later"]]:
        with connection.transaction():
            _hand_over(connection, candidate, None, gained=0, taken_from={}, lost_to=later[0])
        return
    outdated = {rival["store_key"] for rival in rivals}
    # A URL is never used twice, so that a reader cannot see the chunks of two versions.
    for attempt in count():
        version = f"{job.file_id}.{attempt}" if attempt else job.file_id
        key = f"{slug(candidate.datasets[0])}/{slug(job.name)}-{version}{whole.suffix}"
        if not store.exists(key) and key not in outdated:
            break
        outdated.add(key)
    store.adopt(whole, key)
    store.sync()
    with connection.transaction():
        connection.execute(
            "INSERT INTO retired (root, key) SELECT 'store', unnest(%s::text[])"
            " ON CONFLICT DO NOTHING",
            [list(outdated)],
        )
        connection.execute("DELETE FROM retired WHERE root = 'store' AND key = %s", [key])
        taken_from = {rival["id"]: rival["held"] for rival in rivals}
        _hand_over(connection, candidate, key, candidate.whole_items, taken_from, lost_to=None)


def _namesakes(connection: Connection, candidate: Candidate) -> list[Row]:
    """The current whole-file stores of this name in this dataset."""
    return connection.execute(
        """
        SELECT files.id, held - reports AS held, store_key, checksum,
               rank > (SELECT rank FROM files WHERE id = %s) AS is_later
        FROM files JOIN products ON products.id = product_id
        WHERE files.name = %s AND dataset = %s AND held > reports
          AND NOT EXISTS (SELECT FROM fields WHERE file_id = files.id)
        """,
        [candidate.job.file_id, candidate.job.name, candidate.datasets[0]],
    ).fetchall()


def _hand_over(
    connection: Connection,
    candidate: Candidate,
    store_key: str | None,
    gained: int,
    taken_from: Mapping[int, int],
    lost_to: int | None,
) -> None:
    """Move the count of current items from the files that held them to this one."""
    file_id = candidate.job.file_id
    lock_files(connection, [file_id, *taken_from])
    emptied = connection.execute(
        """
        UPDATE files SET held = held - lost, other_id = %s,
            status = CASE WHEN status = 'stored' AND held = lost THEN 'replaced' ELSE status END
        FROM unnest(%s::bigint[], %s::integer[]) AS losses (id, lost) WHERE files.id = losses.id
        RETURNING dataset || also_in AS datasets, held
        """,
        [file_id, list(taken_from), list(taken_from.values())],
    ).fetchall()
    connection.execute(
        """
        UPDATE files SET held = held + %s, items = %s, sound = %s, dataset = %s, also_in = %s,
                         root = 'store', store_key = %s, other_id = %s
        WHERE id = %s
        """,
        [
            gained,
            candidate.items,
            candidate.sound,
            candidate.datasets[0],
            list(candidate.datasets[1:]),
            store_key,
            lost_to,
            file_id,
        ],
    )
    mark_changed(
        connection, {name for row in emptied if not row["held"] for name in row["datasets"]}
    )
