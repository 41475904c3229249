"""What the table did with each product, and which products filters made of which."""

from collections.abc import Sequence

from rainshed.catalog.database import Connection, Row
from rainshed.catalog.lanes import action_of, jobs_in

_MOST_RELATIVES = 1000
_PRODUCT_OF_FILE = "(SELECT product_id FROM files WHERE id = %(file)s)"


def record_lineage(
    connection: Connection, filter: str, taken: Sequence[int], made: Sequence[int]
) -> None:
    connection.execute("INSERT INTO lineage VALUES (%s, %s, %s)", [filter, taken, made])


def actions_on(connection: Connection, file_id: int) -> list[Row]:
    """Each entry that fired for a file's product, and how far it has come."""
    rows = connection.execute(
        f"""
        SELECT entry, action, CASE WHEN fault IS NULL THEN 'done' ELSE 'failed' END AS state,
               tries, fault, finished
        FROM deliveries WHERE product_id = {_PRODUCT_OF_FILE}
        UNION ALL
        SELECT entry, action,
               CASE WHEN head.holder IS NOT NULL AND head.id = jobs.id THEN 'running'
                    WHEN consumer = 'collection' THEN 'collecting' ELSE 'waiting' END,
               failures,
               CASE WHEN head.id = jobs.id THEN head.last_fault
                    ELSE 'it waits its turn behind a product for which ' || head.last_fault END,
               NULL
        FROM jobs, LATERAL ({jobs_in("jobs.lane", "id, holder, last_fault", 1)}) AS head
        WHERE consumer <> 'ingest' AND product_id = {_PRODUCT_OF_FILE}
        """,
        {"file": file_id},
    )
    return [row | {"action": str(action_of(row["action"]))} for row in rows]


def relatives(connection: Connection, file_id: int) -> dict[str, list[Row]]:
    """The files that it was `made_from`, and those that it was `made_into`."""
    return {
        label: connection.execute(
            f"""
            SELECT file.id, file.name, filter, count(*) OVER () AS of
            FROM lineage, unnest({theirs}) AS relatives (product),
                LATERAL (SELECT id, name FROM files WHERE product_id = product LIMIT 1) AS file
            WHERE {ours} @> ARRAY[{_PRODUCT_OF_FILE}] ORDER BY file.id LIMIT {_MOST_RELATIVES}
            """,
            {"file": file_id},
        ).fetchall()
        for label, ours, theirs in (("made_from", "made", "taken"), ("made_into", "taken", "made"))
    }


def reopen_failed(connection: Connection, file_ids: Sequence[int] | None) -> list[Row]:
    """Forget the actions that were given up, for these files or all, and give them to be queued."""
    rows = connection.execute(
        """
        WITH failed AS (
            DELETE FROM deliveries
            WHERE fault IS NOT NULL AND (%(files)s::bigint[] IS NULL OR product_id IN (
                SELECT product_id FROM files WHERE id = ANY(%(files)s)))
            RETURNING product_id, entry, action
        )
        SELECT * FROM failed ORDER BY product_id
        """,
        {"files": file_ids},
    )
    return [row | {"action": action_of(row["action"])} for row in rows]
