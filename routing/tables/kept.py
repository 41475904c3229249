"""Reading the log of products for an operator, who chooses them by feed type, pattern and time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from rainshed.db.database import Connection, one
from rainshed.db.products import PRODUCT_COLUMNS, PRODUCTS_CHANNEL, LoggedProduct
from rainshed.feeds.relay.log import IS_ACCEPTED, PAGE, end_of_log, last_before
from rainshed.rules.relay import FeedSelection


class KeptProduct(NamedTuple):
    """A product with its first file. One that was wiped or withdrawn counts as having no bytes."""

    arrived: LoggedProduct
    file_id: int
    status: str
    given_dataset: str | None
    has_bytes: bool


@dataclass(frozen=True)
class LogSearch:
    """The products that arrived from `start` to `end`. With no `start`, only new ones are meant.

    As for the router, there are no repeats, refused uploads or files that are only indexed.
    """

    selection: FeedSelection
    start: datetime | None = None
    end: datetime | None = None

    def pages(self, connection: Connection, last: int) -> Iterator[list[KeptProduct]]:
        """Yield the products up to the position `last`."""
        position = last_before(connection, self.start).position if self.start else last
        if self.end:
            last = min(last, last_before(connection, self.end).position)
        return self._between(connection, position, last)

    def followed(self, connection: Connection) -> Iterator[list[KeptProduct]]:
        """Yield the products so far, and then those that arrive, without end."""
        connection.execute(f"LISTEN {PRODUCTS_CHANNEL}")
        last = end_of_log(connection)
        yield from self.pages(connection, last)
        while True:
            list(connection.notifies(timeout=1, stop_after=1))
            after, last = last, end_of_log(connection)
            yield from self._between(connection, after, last)

    def _between(
        self, connection: Connection, after: int, last: int
    ) -> Iterator[list[KeptProduct]]:
        while rows := connection.execute(
            f"""
            SELECT products.id AS product_id, {PRODUCT_COLUMNS}, file.*,
                scoured IS NULL AND status NOT IN ('wiped', 'withdrawn') AS has_bytes
            FROM products, LATERAL (
                SELECT id AS file_id, status, given_dataset FROM (
                    SELECT * FROM files WHERE product_id = products.id ORDER BY id LIMIT 1
                ) AS first
                WHERE {IS_ACCEPTED}
            ) AS file
            WHERE products.id > %s AND products.id <= %s ORDER BY products.id LIMIT {PAGE}
            """,
            [after, last],
        ).fetchall():
            yield [
                KeptProduct(LoggedProduct.of(row), *(row[key] for key in KeptProduct._fields[1:]))
                for row in rows
                if self.selection.has(row["feed"], row["identifier"])
            ]
            after = rows[-1]["product_id"]


def end_of_routed(connection: Connection) -> int:
    query = "SELECT position FROM cursors WHERE reader = 'router'"
    return int(one(connection.execute(query))["position"])
