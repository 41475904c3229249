"""A file's data on its way to being current, and the count of what each file still holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from rainshed.catalog.database import Connection
from rainshed.catalog.datasets import mark_changed
from rainshed.catalog.files import lock_files
from rainshed.catalog.placement import PlacedField
from rainshed.catalog.queue import Job
from rainshed.store.reports import StagedReports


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


def hand_over(
    connection: Connection,
    candidate: Candidate,
    root: str,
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
                         root = %s, store_key = %s, other_id = %s
        WHERE id = %s
        """,
        [
            gained,
            candidate.items,
            candidate.sound,
            candidate.datasets[0],
            list(candidate.datasets[1:]),
            root,
            store_key,
            lost_to,
            file_id,
        ],
    )
    if gained or taken_from:
        # It also takes the place of a namesake of which only the metadata was left.
        connection.execute(
            "UPDATE files SET hollow = false WHERE name = %s AND dataset = %s AND hollow",
            [candidate.job.name, candidate.datasets[0]],
        )
    mark_changed(
        connection, {name for row in emptied if not row["held"] for name in row["datasets"]}
    )
