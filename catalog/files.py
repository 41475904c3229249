"""Level 2: each file's row, as it is read and as its outcome is written."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from psycopg.types.json import Jsonb

from rainshed.catalog.database import Connection, Row
from rainshed.catalog.datasets import mark_changed
from rainshed.catalog.events import append_events
from rainshed.catalog.queue import Lease
from rainshed.findings import Finding
from rainshed.metadata import Metadata
from rainshed.names import storable
from rainshed.product import Status

# The attributes that say what a radar's or a satellite's file is of.
SUBJECTS = ("platform", "site", "sector", "product", "channel")
FILE_COLUMNS = (
    *("id", "name", "dataset", "kind", "status", "reason", "items"),
    *("start", "end", "west", "south", "east", "north", "url"),
    *SUBJECTS,
    *("variables", "attributes", "findings", "expectations", "current_items"),
    *(
        "size",
        "checksum",
        "origin",
        "created",
        "received",
        "finished",
        "flow_run",
        "raw",
        "quarantined",
    ),
)

# Add a WHERE clause, and pass each row through `located`.
FILES_QUERY = """
    SELECT files.id, files.name, files.dataset, files.kind, files.status,
        CASE files.status
            WHEN 'waiting' THEN jobs.last_fault
            WHEN 'duplicate' THEN format('the same bytes as %%s (id %%s)', other.name, other.id)
            WHEN 'replaced' THEN format('replaced by %%s (id %%s)', other.name, other.id)
            ELSE files.reason
        END AS reason,
        files.items, files.start_time AS start, files.end_time AS "end",
        files.west, files.south, files.east, files.north,
        files.variables, files.attributes, files.findings, files.expectations,
        files.held AS current_items, size, checksum, origin, created, received, files.finished,
        files.flow_run::text, files.root, raw_key, files.quarantine_key,
        CASE WHEN files.held > files.reports THEN files.store_key END AS store_key
    FROM files
    JOIN products ON products.id = files.product_id
    LEFT JOIN files AS other ON other.id = files.other_id
    LEFT JOIN jobs ON jobs.file_id = files.id
"""


def located(row: Row, roots: Mapping[str, object]) -> Row:
    """A row of FILES_QUERY with FILE_COLUMNS, its keys turned into URLs."""
    places = {
        "url": (row["root"], row["store_key"]),
        "raw": ("raw", row["raw_key"]),
        "quarantined": ("quarantine", row["quarantine_key"]),
    }
    urls = {column: key and f"{roots[root]}/{key}" for column, (root, key) in places.items()}
    whole = row | urls | {subject: row["attributes"].get(subject) for subject in SUBJECTS}
    return {column: whole[column] for column in FILE_COLUMNS}


def as_json(value: Any) -> str:
    """JSON text for rows of the catalogue, with times in ISO 8601 and UTC."""
    return json.dumps(value, default=_utc_text)


def _utc_text(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def lock_files(connection: Connection, file_ids: Collection[int]) -> None:
    """Lock rows in one agreed order, so that two workers cannot wait for each other."""
    query = "SELECT FROM files WHERE id = ANY(%s) ORDER BY id FOR NO KEY UPDATE"
    connection.execute(query, [list(file_ids)])


@dataclass(frozen=True)
class Outcome:
    file_id: int
    status: Status
    reason: str | None
    kind: str | None
    dataset: str | None
    metadata: Metadata
    expectations: Sequence[str]
    findings: Sequence[Finding]
    duplicate_of: int | None
    quarantine_key: str | None


def record_outcomes(
    lease: Lease, outcomes: Sequence[Outcome], flow_run: UUID | None, roots: Mapping[str, object]
) -> list[Row]:
    """Write each outcome with its event, and end its job, all or nothing. Return the rows."""
    connection = lease.connection
    file_ids = [outcome.file_id for outcome in outcomes]
    with connection.transaction():
        lock_files(connection, file_ids)
        connection.cursor().executemany(
            """
            UPDATE files SET
                status = CASE WHEN %(status)s = 'stored' AND held = 0 THEN 'replaced'
                              ELSE %(status)s END,
                reason = %(reason)s, kind = %(kind)s, dataset = coalesce(%(dataset)s, dataset),
                other_id = coalesce(%(duplicate_of)s, other_id),
                items = coalesce((SELECT items FROM files WHERE id = %(duplicate_of)s), items),
                start_time = %(start)s, end_time = %(end)s,
                west = %(west)s, south = %(south)s, east = %(east)s, north = %(north)s,
                variables = %(variables)s, attributes = %(attributes)s,
                expectations = %(expectations)s, findings = %(findings)s,
                quarantine_key = %(quarantine_key)s, flow_run = %(flow_run)s, finished = now()
            WHERE id = %(id)s
            """,
            [_parameters(outcome) | {"flow_run": flow_run} for outcome in outcomes],
        )
        lease.finish(file_ids)
        query = "SELECT dataset || also_in AS datasets FROM files WHERE id = ANY(%s) AND held > 0"
        holding = connection.execute(query, [file_ids])
        mark_changed(connection, {name for row in holding for name in row["datasets"]})
        query = f"{FILES_QUERY} WHERE files.id = ANY(%s) ORDER BY files.id"
        rows = [located(row, roots) for row in connection.execute(query, [file_ids])]
        append_events(connection, [(f"rainshed.file.{row['status']}", _brief(row)) for row in rows])
    return rows


def _brief(row: Row) -> dict[str, Any]:
    """An event's payload: the columns up to `url`."""
    columns = FILE_COLUMNS[: FILE_COLUMNS.index("url") + 1]
    return dict(json.loads(as_json({column: row[column] for column in columns})))


def _parameters(outcome: Outcome) -> dict[str, Any]:
    metadata = outcome.metadata
    box = metadata.box or (None,) * 4
    return dict(zip(("west", "south", "east", "north"), box, strict=True)) | {
        "id": outcome.file_id,
        "status": outcome.status.value,
        "reason": _storable(outcome.reason),
        "kind": outcome.kind,
        "dataset": outcome.dataset,
        "duplicate_of": outcome.duplicate_of,
        "start": metadata.start,
        "end": metadata.end,
        "variables": Jsonb(_storable([asdict(quantity) for quantity in metadata.variables])),
        "attributes": Jsonb(_storable(metadata.attributes)),
        "expectations": list(outcome.expectations),
        "findings": Jsonb(_storable([asdict(finding) for finding in outcome.findings])),
        "quarantine_key": outcome.quarantine_key,
    }


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _storable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_storable(inner) for inner in value]
    return storable(value) if isinstance(value, str) else value
