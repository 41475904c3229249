"""Making files' staged reports current."""

from collections.abc import Sequence

from psycopg.types.json import Jsonb

from rainshed.catalog.database import Connection
from rainshed.catalog.files import lock_files
from rainshed.catalog.handover import Candidate
from rainshed.catalog.reports.loading import load_reports


def publish_reports(connection: Connection, candidates: Sequence[Candidate]) -> None:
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
