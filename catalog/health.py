"""What the catalogue knows of the site's own state."""

from collections.abc import Mapping

from rainshed.catalog.database import Connection, Database, Row

WORKER = "rainshed worker"
WATCHER = "rainshed watcher"


def announce(connection: Connection, role: str) -> None:
    """Show, for as long as this session lasts, that a worker or a watcher is at work."""
    connection.execute("SELECT set_config('application_name', %s, false)", [role])


def record_roots(connection: Connection, roots: Mapping[str, object]) -> None:
    connection.cursor().executemany(
        "INSERT INTO roots VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET url = excluded.url",
        [(name, str(url)) for name, url in roots.items()],
    )


def at_work(database: Database, role: str) -> int:
    query = (
        "SELECT count(*) FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = %s"
    )
    return int(database.rows(query, [role])[0]["count"])


def counts(database: Database) -> Row:
    """The backlog, the files by status, and whatever needs the operator's eye."""
    (row,) = database.rows(
        """
        SELECT
            (SELECT count(*) FROM jobs) AS backlog,
            (SELECT extract(epoch FROM now() - min(received))::float8
             FROM jobs JOIN products ON products.id = product_id) AS oldest_waiting_seconds,
            (SELECT coalesce(jsonb_object_agg(status, count), '{}')
             FROM (SELECT status, count(*) FROM files GROUP BY status) AS counted) AS files,
            ARRAY(
                (SELECT name || ' waits for another try: ' || last_fault
                 FROM jobs JOIN files ON files.id = file_id
                 WHERE last_fault IS NOT NULL ORDER BY jobs.id LIMIT 10)
                UNION ALL
                (SELECT fault FROM sightings WHERE fault IS NOT NULL ORDER BY path LIMIT 10)
            ) AS problems
        """
    )
    return row


def stuck(database: Database, file_ids: list[int], failures: int) -> list[int]:
    """Those of these files that have failed this often through no fault of their own."""
    query = "SELECT file_id FROM jobs WHERE file_id = ANY(%s) AND failures - strikes >= %s"
    return [row["file_id"] for row in database.rows(query, [file_ids, failures])]
