"""Following the log of products, to announce them to a broker."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from rainshed.config.brokers import PublishSettings
from rainshed.config.settings import Settings
from rainshed.db.database import Database, Row
from rainshed.db.products import PRODUCTS_CHANNEL, LoggedProduct
from rainshed.db.restrictions import hidden_datasets
from rainshed.errors import PassingError
from rainshed.feeds.brokers.tables import fields_of
from rainshed.feeds.relay.link_table import Link, LogPosition, MissedProduct
from rainshed.feeds.relay.log import products_after, start_of
from rainshed.feeds.relay.parcels import forgotten
from rainshed.product import Product
from rainshed.rules.relay import FeedSelection
from rainshed.store.roots import open_root
from rainshed.store.sites import STORES
from rainshed.streams import blocks_of

_MOST_PRODUCTS = 500
_MOST_BYTES = 64 * 2**20
_ROUTING_POLL_SECONDS = 0.1


class OutgoingProduct(NamedTuple):
    """A product that is to be announced.

    `digest` is its SHA-512. `content` is there if it is small enough to go inline. `fields` are
    those that it came with.
    """

    id: int
    product: Product
    base_url: str
    digest: bytes
    content: bytes | None
    fields: Mapping[str, Any]

    @property
    def url(self) -> str:
        return f"{self.base_url}/{quote(self.product.raw_key)}"


def base_url_of(settings: Settings, entry: PublishSettings) -> str:
    entry.require_address(settings.server.url)
    return entry.base_url or f"{settings.server.url}{STORES}/raw"


class LogFollower:
    """Reads the log of products for one `[[publish]]`, and remembers its position.

    The position is stored as an outward link's, so that scour leaves what is yet to be announced.
    """

    def __init__(
        self,
        settings: Settings,
        database: Database,
        entry: PublishSettings,
        *,
        awaits_ingest: bool = False,
    ) -> None:
        self._awaits_ingest = awaits_ingest
        self._database, self._entry = database, entry
        self._base_url = base_url_of(settings, entry)
        self._raw = open_root(settings.roots["raw"])
        self._selection = FeedSelection(entry.feed, entry.pattern)
        self._settings = settings
        self._link = Link(entry.name, True, entry.feed, entry.pattern)
        connection = database.connection()
        connection.execute(f"LISTEN {PRODUCTS_CHANNEL}")
        backlog = timedelta(minutes=entry.backlog_minutes)
        self._log_position, has_gap = start_of(
            connection, self._link.log_position(database), backlog
        )
        if has_gap and self._log_position.mark:
            self._link.note(connection, entry.name, [forgotten(self._log_position.mark)])
        self._link.move(connection, entry.name, self._log_position)

    def step(
        self,
        announce: Callable[[Sequence[OutgoingProduct]], object],
        wait: float = 1,
        keep_alive: Callable[[], object] = lambda: None,
    ) -> None:
        """Announce the new products, or wait for some.

        `announce` must return only once the broker has them all.

        `keep_alive` is called again and again while a large product's digest is worked out.
        """
        connection = self._database.connection()
        list(connection.notifies(timeout=0))
        rows = products_after(connection, self._log_position.position)
        chosen, reached = self._choose(rows)
        if reached == self._log_position:
            list(connection.notifies(timeout=_ROUTING_POLL_SECONDS if rows else wait, stop_after=1))
            return
        fields = fields_of(connection, [row["id"] for row in chosen])
        outgoing, misses = [], []
        for row in chosen:
            product = LoggedProduct.of(row | {"product_id": row["id"]}).product
            if not row["scoured"] and (read := self._read(product, keep_alive)):
                own = fields.get(row["id"], {})
                outgoing.append(OutgoingProduct(row["id"], product, self._base_url, *read, own))
            else:
                facts = (row[name] for name in MissedProduct._fields[:-1])
                misses.append(
                    MissedProduct._make([*facts, "its raw copy went before it was announced"])
                )
        if outgoing:
            announce(outgoing)
        self._link.note(connection, self._entry.name, misses)
        self._link.move(connection, self._entry.name, reached)
        self._log_position = reached

    def _choose(self, rows: Sequence[Row]) -> tuple[list[Row], LogPosition]:
        """Return the rows to announce, and the position in the log after them."""
        chosen: list[Row] = []
        hidden = hidden_datasets(self._settings, self._database)
        reached, size, dataset = self._log_position, 0, self._entry.dataset
        ingesting = self._being_ingested(rows) if self._awaits_ingest and rows else set()
        for row in rows:
            if len(chosen) >= _MOST_PRODUCTS or size >= _MOST_BYTES:
                break
            if row["is_relayed"] and self._selection.has(row["feed"], row["identifier"]):
                if row["id"] in ingesting:
                    break
                if (hidden or dataset) and not row["is_judged"]:
                    break  # Its dataset is not known yet.
                datasets = set(row["datasets"])
                is_hidden = hidden and (row["is_unknown"] or hidden.includes_any(datasets))
                if not is_hidden and (not dataset or dataset in datasets):
                    chosen.append(row)
                    size += row["size"]
            reached = LogPosition(row["id"], row["received"])
        return chosen, reached

    def _being_ingested(self, rows: Sequence[Row]) -> set[int]:
        """Return the products still being ingested. One that is stuck counts for only a minute."""
        query = (
            "SELECT product_id FROM files JOIN products ON products.id = product_id"
            " WHERE product_id = ANY(%s) AND status = 'waiting' AND reason IS NULL"
            " AND received > now() - interval '1 minute'"
        )
        return {r["product_id"] for r in self._database.rows(query, [[r["id"] for r in rows]])}

    def _read(
        self, product: Product, keep_alive: Callable[[], object]
    ) -> tuple[bytes, bytes | None] | None:
        """Return a product's digest and any inline content, or None if its raw copy has gone."""
        is_inline = 0 < product.size <= self._entry.inline
        digest, content, size = hashlib.sha512(), b"", 0
        try:
            with self._raw.open(product.raw_key) as stream:
                for block in blocks_of(stream):
                    if size:
                        keep_alive()
                    digest.update(block)
                    size += len(block)
                    content += block if is_inline else b""
        except FileNotFoundError:
            location = self._raw.location
            if "://" not in location and not any(Path(location).glob("*")):
                raise PassingError(f"The raw store {location} is empty. Mount its disk.") from None
            return None
        return (digest.digest(), content if is_inline else None) if size == product.size else None
