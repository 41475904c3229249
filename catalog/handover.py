"""A file's data on its way to being current, and the count of what each file still holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from psycopg.types.json import Jsonb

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


@dataclass(frozen=True)
class Handover:
    """`taken_from` counts the items that other files lose to this one, by their ids."""

    candidate: Candidate
    root: str
    store_key: str | None
    gained: int = 0
    taken_from: Mapping[int, int] = field(default_factory=dict)
    lost_to: int | None = None


def hand_over(connection: Connection, *handovers: Handover) -> None:
    """Move the count of current items from the files that held them to these."""
    losses = [
        {"id": loser, "lost": lost, "winner": each.candidate.job.file_id}
        for each in handovers
        for loser, lost in each.taken_from.items()
    ]
    winners = [each.candidate for each in handovers if each.gained or each.taken_from]
    losers = [loss["id"] for loss in losses]
    file_ids = [each.candidate.job.file_id for each in handovers]
    lock_files(connection, file_ids + losers)
    emptied = connection.execute(
        """
        UPDATE files SET held = held - lost, other_id = winner,
            status = CASE WHEN status = 'stored' AND held = lost THEN 'replaced' ELSE status END
        FROM (
            SELECT id, sum(lost) AS lost, max(winner) AS winner
            FROM jsonb_to_recordset(%s) AS loss (id bigint, lost integer, winner bigint) GROUP BY id
        ) AS losses WHERE files.id = ANY(%s) AND files.id = losses.id
        RETURNING dataset || also_in AS datasets, held
        """,
        [Jsonb(losses), losers],
    ).fetchall()
    connection.execute(
        """
        UPDATE files SET held = held + gained,
            (items, sound, dataset, also_in, root, store_key, other_id) =
            (gain.items, gain.sound, gain.dataset, gain.also_in, gain.root, gain.store_key, lost_to)
        FROM jsonb_to_recordset(%s) AS gain (
            id bigint, gained integer, items integer, sound boolean, dataset text, also_in text[],
            root text, store_key text, lost_to bigint)
        WHERE files.id = ANY(%s) AND files.id = gain.id
        """,
        [Jsonb([_gain(each) for each in handovers]), file_ids],
    )
    # Each also takes the place of a namesake of which only the metadata was left.
    names = [winner.job.name for winner in winners]
    connection.execute(
        "UPDATE files SET hollow = false WHERE hollow AND name = ANY(%s)"
        " AND (name, dataset) IN (SELECT * FROM unnest(%s::text[], %s::text[]))",
        [names, names, [winner.datasets[0] for winner in winners]],
    )
    mark_changed(
        connection, {name for row in emptied if not row["held"] for name in row["datasets"]}
    )


def _gain(handover: Handover) -> dict[str, object]:
    candidate = handover.candidate
    return {
        "id": candidate.job.file_id,
        "gained": handover.gained,
        "items": candidate.items,
        "sound": candidate.sound,
        "dataset": candidate.datasets[0],
        "also_in": list(candidate.datasets[1:]),
        "root": handover.root,
        "store_key": handover.store_key,
        "lost_to": handover.lost_to,
    }
