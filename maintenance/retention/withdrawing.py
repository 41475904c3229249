"""Deleting the data of products that their publisher has withdrawn or updated.

A withdrawal stays in its table until it is done, so it outlasts a crash, a hold and a store that
is down, and waits for a product that is still on its way in.
"""

import logging
import time
from collections.abc import Sequence

from rainshed.catalog.safeguards.holds import held_products
from rainshed.catalog.tables.files import lock_files
from rainshed.catalog.write.deleting import delete_fields_of, delete_whole_files
from rainshed.catalog.write.replacement_notes import note_succession
from rainshed.catalog.write.reports.withdrawing import withdraw_reports
from rainshed.db.database import Connection, Row, one
from rainshed.db.queue import requeue
from rainshed.errors import PassingError
from rainshed.product import Status
from rainshed.store.stores import Stores

_BUSY_SECONDS = 1
_BLOCKED_SECONDS = 60
# A file is already withdrawn if a crash came between deleting its fields and recording that.
_WITH_DATA = (Status.STORED, Status.WITHDRAWN)

_log = logging.getLogger(__name__)


def withdraw_due(connection: Connection, stores: Stores, seconds: float = 2) -> None:
    """Carry out the withdrawals that are due, for about `seconds`.

    Only one process at a time may call it, outside any transaction.
    """
    until = time.monotonic() + seconds
    query = "SELECT * FROM withdrawals WHERE due <= now() ORDER BY due, id LIMIT 1000"
    for withdrawal in connection.execute(query).fetchall():
        try:
            pause = _withdraw(connection, stores, withdrawal)
        except (PassingError, OSError) as error:
            _log.warning("Data must stay for now, though %s: %s", withdrawal["reason"], error)
            pause = _BLOCKED_SECONDS
        if pause:
            query = "UPDATE withdrawals SET due = now() + %s * interval '1 second' WHERE id = %s"
            connection.execute(query, [pause, withdrawal["id"]])
        else:
            connection.execute("DELETE FROM withdrawals WHERE id = %s", [withdrawal["id"]])
        if time.monotonic() > until:
            return


def _withdraw(connection: Connection, stores: Stores, withdrawal: Row) -> float:
    """Try one withdrawal. Return the seconds after which to try again, or 0 if it is done."""
    products = with_outputs(connection, withdrawal["product_id"])
    later = with_outputs(connection, withdrawal["successor_id"])
    if _are_busy(connection, products + later) or (
        # A filter may have finished between the two questions.
        (products, later)
        != tuple(with_outputs(connection, withdrawal[k]) for k in ("product_id", "successor_id"))
    ):
        return _BUSY_SECONDS
    query = "SELECT * FROM files WHERE product_id = ANY(%s) ORDER BY id"
    successors = connection.execute(query, [later]).fetchall()
    # A bad update must not destroy good data.
    if any(each["status"] == Status.QUARANTINED for each in successors):
        return 0
    repeated = {each["other_id"] for each in successors if each["status"] == Status.DUPLICATE}
    files = connection.execute(query, [products]).fetchall()
    to_delete = [file for file in files if file["id"] not in repeated]
    if holds := held_products(
        connection, {file["product_id"] for file in to_delete if file["held"]}
    ):
        connection.execute(
            "UPDATE files SET reason = %s WHERE id = ANY(%s) AND status = 'stored'",
            [
                f"{withdrawal['reason']}, but the hold {min(holds.values())} keeps it",
                [file["id"] for file in to_delete],
            ],
        )
        return _BLOCKED_SECONDS
    for file in to_delete:
        if file["held"]:
            delete_data(connection, stores, file, withdrawal["reason"])
    with connection.transaction():
        _record(connection, to_delete, withdrawal["reason"], successors[0]["id"] if later else None)
        if len(to_delete) == len(files):
            query = "UPDATE editions SET product_id = NULL WHERE product_id = %s"
            connection.execute(query, [withdrawal["product_id"]])
    return 0


def with_outputs(connection: Connection, product_id: int | None) -> list[int]:
    """Return the id of a product, and of all that filters made from it alone."""
    rows = connection.execute(
        """
        WITH RECURSIVE family (id) AS (
            SELECT %s::bigint
            UNION SELECT unnest(made) FROM family
            JOIN lineage ON taken @> ARRAY[id] AND cardinality(taken) = 1
        ) SELECT id FROM family WHERE id IS NOT NULL ORDER BY id
        """,
        [product_id],
    )
    return [row["id"] for row in rows]


def _are_busy(connection: Connection, products: list[int]) -> bool:
    query = """
        SELECT EXISTS (SELECT FROM files WHERE product_id = ANY(%(ids)s) AND status = 'waiting')
            OR EXISTS (SELECT FROM jobs WHERE product_id = ANY(%(ids)s)) AS busy
    """
    return bool(one(connection.execute(query, {"ids": products}))["busy"])


def delete_data(connection: Connection, stores: Stores, file: Row, reason: str) -> None:
    had_fields = delete_fields_of(connection, stores, file["id"], Status.WITHDRAWN, reason)
    if not had_fields and file["held"] > file["reports"]:
        delete_whole_files(connection, stores, [file], reason)
    if file["reports"]:
        withdraw_reports(connection, file["id"])


def _record(
    connection: Connection, files: Sequence[Row], reason: str, successor: int | None
) -> None:
    ids = [file["id"] for file in files]
    lock_files(connection, [*ids, *filter(None, [successor])])
    if successor:
        note_succession(connection, [file for file in files if file["held"]], successor)
    connection.execute(
        "UPDATE files SET status = %s, reason = %s, other_id = %s, finished = now()"
        " WHERE id = ANY(%s) AND status NOT IN ('quarantined', 'replaced')",
        [(Status.REPLACED if successor else Status.WITHDRAWN).value, reason, successor, ids],
    )
    # The same bytes, if they come again, are no repeat.
    query = "UPDATE products SET signature = NULL, is_withdrawn = true WHERE id = ANY(%s)"
    connection.execute(query, [[file["product_id"] for file in files]])
    # What came by another way, and was left out as a duplicate of this, has not been withdrawn.
    duplicates = connection.execute(
        """
        SELECT files.id FROM files JOIN products ON products.id = product_id
        WHERE other_id = ANY(%s) AND status = 'duplicate' AND scoured IS NULL
          AND NOT EXISTS (SELECT FROM withdrawals WHERE product_id = products.id)
        """,
        [[file["id"] for file in files if file["status"] in _WITH_DATA]],
    ).fetchall()
    if duplicates:
        requeue(connection, [duplicate["id"] for duplicate in duplicates])
