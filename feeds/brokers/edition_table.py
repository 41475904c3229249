"""The SQL for editions: the successive versions of one data_id, which may arrive in any order."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Literal

from rainshed.db.database import Connection, Row, one
from rainshed.product import LONGEST_NAME

Action = Literal["new", "update", "deletion"]
EditionStatus = Literal["fresh", "repeated", "outdated"]

# WIS2's caches keep data for a day, and a broker may have kept the messages for some days more.
REMEMBERED = timedelta(days=7)
_SAME_DATA = "subscription = %(subscription)s AND data_id = %(data_id)s"


@dataclass(frozen=True)
class Edition:
    """One version of a piece of data, or its deletion. `pubtime` is in nanoseconds."""

    subscription: str
    data_id: str
    pubtime: int
    action: Action
    message_id: str | None


def edition_status(connection: Connection, edition: Edition) -> EditionStatus:
    """Tell whether an edition is new, a repeat, or older than a known update or deletion."""
    query = f"""
        SELECT EXISTS (
            SELECT FROM editions WHERE {_SAME_DATA}
              AND (pubtime = %(pubtime)s OR message_id = %(message_id)s)
              AND (action = %(action)s OR pubtime = %(pubtime)s AND %(action)s = 'new')
        ) AS is_repeat, EXISTS (
            SELECT FROM editions WHERE {_SAME_DATA} AND %(action)s <> 'deletion'
              AND (action = 'update' AND pubtime > %(pubtime)s
                   OR action = 'deletion' AND pubtime >= %(pubtime)s)
        ) AS is_outdated
    """
    row = one(connection.execute(query, asdict(edition)))
    return "repeated" if row["is_repeat"] else "outdated" if row["is_outdated"] else "fresh"


def note_edition(connection: Connection, edition: Edition, product_id: int | None) -> int:
    """Record an edition, and return how many earlier ones are to be withdrawn.

    Call it in the transaction that queues the product.
    """
    verb = "deleted" if edition.action == "deletion" else "updated"
    reason = f"its publisher {verb} {edition.data_id}, as {edition.subscription} announced"
    return connection.execute(
        f"""
        WITH noted AS (
            INSERT INTO editions VALUES (
                %(subscription)s, %(data_id)s, %(pubtime)s, %(action)s, %(message_id)s, %(product)s)
        )
        INSERT INTO withdrawals (product_id, successor_id, reason)
        SELECT product_id, %(product)s, %(reason)s FROM editions
        WHERE {_SAME_DATA} AND pubtime <= %(pubtime)s AND product_id IS NOT NULL
          AND %(action)s <> 'new'
        """,
        asdict(edition) | {"product": product_id, "reason": reason},
    ).rowcount


def forget_editions(connection: Connection) -> None:
    query = "DELETE FROM editions WHERE product_id IS NULL AND noted < now() - %s"
    connection.execute(query, [REMEMBERED])


def is_known(connection: Connection, edition: Edition) -> bool:
    query = f"SELECT FROM editions WHERE {_SAME_DATA} AND action <> 'deletion' LIMIT 1"
    return bool(connection.execute(query, asdict(edition)).rowcount)


def allow_revert(connection: Connection, edition: Edition) -> None:
    """Let an update go back to the bytes of an older edition without counting as a repeat."""
    connection.execute(
        "UPDATE products SET signature = NULL WHERE id IN (SELECT product_id FROM editions"
        f" WHERE {_SAME_DATA} ORDER BY pubtime DESC OFFSET 1)",
        asdict(edition),
    )


def unique_name(connection: Connection, edition: Edition, name: str, dataset: str | None) -> str:
    """Return a name that no other data_id has in this dataset, so that it replaces no file."""
    query = """
        SELECT FROM files JOIN editions USING (product_id)
        WHERE name = %s AND given_dataset IS NOT DISTINCT FROM %s AND data_id <> %s LIMIT 1
    """
    for folder in reversed(edition.data_id.split("/")[:-1]):
        if not connection.execute(query, [name, dataset, edition.data_id]).rowcount:
            break
        name = f"{folder}_{name}"[-LONGEST_NAME:]
    return name


def notice_of(connection: Connection, publication: str, product_id: int, data_id: str) -> Row:
    """Choose and record the data_id and pubtime under which to announce a product.

    A product that came over WIS2 keeps its own. One that replaced an announced product is an update
    of that. Any other is new, and gets `data_id`.
    """
    query = """
        INSERT INTO notified
        SELECT %(product)s, %(to)s, data_id, pubtime, is_update, subscription FROM (
            SELECT 1 AS choice, data_id, pubtime, action = 'update' AS is_update, subscription
            FROM editions WHERE product_id = %(product)s AND NOT starts_with(data_id, 's3://')
            UNION ALL
            SELECT 2, data_id, %(now)s, true, NULL FROM files AS new
            JOIN files AS old ON old.other_id = new.id AND old.status = 'replaced'
            JOIN notified ON notified.product_id = old.product_id AND publication = %(to)s
            WHERE new.product_id = %(product)s
            UNION ALL SELECT 3, %(data_id)s, %(now)s, false, NULL
        ) AS choices ORDER BY choice LIMIT 1
        ON CONFLICT (product_id, publication) DO UPDATE SET data_id = notified.data_id RETURNING *
    """
    values = {"product": product_id, "to": publication, "data_id": data_id, "now": time.time_ns()}
    return one(connection.execute(query, values))


def retractions_due(connection: Connection, publication: str) -> list[Row]:
    """Return the deletions to pass on, for data that came over WIS2 and was announced from here."""
    query = """
        SELECT data_id, deletion.pubtime, max(raw_key) AS raw_key,
            array_agg(notified.product_id) AS products
        FROM editions AS deletion JOIN notified USING (subscription, data_id)
        JOIN products ON products.id = notified.product_id
        WHERE action = 'deletion' AND publication = %s AND NOT is_retracted
          AND notified.pubtime <= deletion.pubtime
        GROUP BY 1, 2 ORDER BY 2 LIMIT 500
    """
    return connection.execute(query, [publication]).fetchall()


def note_retracted(connection: Connection, publication: str, retractions: Sequence[Row]) -> None:
    connection.execute(
        "UPDATE notified SET is_retracted = true WHERE publication = %s AND product_id = ANY(%s)",
        [publication, [each for row in retractions for each in row["products"]]],
    )
