"""The downstream end of a link. Its position moves in the transaction that queues the products."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.db.locks import Lock
from rainshed.db.products import enqueue
from rainshed.feeds.relay.link_table import Link, MissedProduct
from rainshed.feeds.relay.log import ProductIdentity, known_among
from rainshed.feeds.relay.parcels import (
    Manifest,
    ManifestEntry,
    ParcelReader,
    ResumePoint,
    forgotten,
)
from rainshed.feeds.relay.partials import PartialDownload
from rainshed.product import Product
from rainshed.store.raw import move_to_raw, write_raw
from rainshed.store.roots import open_root
from rainshed.store.space import DiskSpace

_DAMAGED = "its raw copy upstream fails its checksum"


@dataclass
class Receipt:
    """What a parcel brought. `known` counts the products that had come before, by any link."""

    manifest: Manifest
    new: int = 0
    known: int = 0
    misses: list[MissedProduct] = field(default_factory=list)


class Receiver:
    """Stores and queues the parcels of one link.

    `refusal` returns the reason if a product may not come in. With `refilling`, a product that has
    been here is taken again if its raw copy has gone.
    """

    def __init__(
        self,
        settings: Settings,
        database: Database,
        site: str,
        link: Link,
        *,
        refusal: Callable[[ManifestEntry], str | None] = lambda entry: None,
        refilling: bool = False,
    ) -> None:
        self._database, self._site, self._link = database, site, link
        self._refusal, self._refilling = refusal, refilling
        self._repeat_seconds = None if refilling else settings.routing.repeat_seconds
        self._raw = open_root(settings.roots["raw"])
        self._disk_space = DiskSpace(settings)
        self._partial = PartialDownload(settings.home, link.name)

    def resume_point(self) -> ResumePoint:
        """Return where the upstream should resume."""
        position, mark = self._link.log_position(self._database) or (None, None)
        partial, offset = self._partial.held()
        return ResumePoint(
            site=self._site, position=position, mark=mark, partial=partial, offset=offset
        )

    def take(self, blocks: Iterable[bytes]) -> Receipt:
        """Store and queue all of one parcel or, after an error, none of it."""
        parcel = ParcelReader(blocks)
        receipt = Receipt(manifest := parcel.manifest())
        if manifest.forgotten_after:
            receipt.misses.append(forgotten(manifest.forgotten_after))
        with self._database.session() as connection:
            identities = (entry.identity for entry in manifest.entries)
            known = known_among(connection, identities, with_raw_copy=self._refilling)
        kept: list[tuple[ManifestEntry, Product]] = []
        try:
            for entry in manifest.entries:
                if product := self._kept(entry, parcel, receipt, known):
                    kept.append((entry, product))
            self._raw.sync()
        except BaseException:
            self._raw.delete(*(product.raw_key for _, product in kept))
            raise
        self._commit(kept, receipt)
        return receipt

    def _kept(
        self,
        entry: ManifestEntry,
        parcel: ParcelReader,
        receipt: Receipt,
        known: set[ProductIdentity],
    ) -> Product | None:
        # A large one is alone in its parcel, and need not be read to be passed over.
        is_small = not (entry.is_large or entry.missed)
        content = b"".join(parcel.blocks(entry.size)) if is_small else b""
        if entry.identity in known:
            receipt.known += 1
            return None
        if reason := entry.missed or self._refusal(entry):
            receipt.misses.append(entry.miss(reason))
            return None
        product = self._small(entry, content) if is_small else self._large(entry, parcel, receipt)
        if not product:
            receipt.misses.append(entry.miss(_DAMAGED))
            return None
        known.add(entry.identity)
        relayed = {"identifier": entry.identifier, "filters": entry.filters, "source": entry.source}
        return replace(product, **relayed)  # type: ignore[arg-type]

    def _small(self, entry: ManifestEntry, content: bytes) -> Product | None:
        self._disk_space.require(entry.size)
        product = write_raw(self._raw, [content], **_product_arguments(entry))
        if product.checksum == entry.checksum:
            return product
        self._raw.delete(product.raw_key)
        return None

    def _large(
        self, entry: ManifestEntry, parcel: ParcelReader, receipt: Receipt
    ) -> Product | None:
        offset = receipt.manifest.offset
        rest = max(0, entry.size - offset)
        self._disk_space.require(rest)
        path = self._partial.fill(entry.checksum, offset, parcel.blocks(rest))  # type: ignore[arg-type]
        if not path:
            return None
        return move_to_raw(self._raw, path, entry.checksum, **_product_arguments(entry))

    def _commit(self, kept: Sequence[tuple[ManifestEntry, Product]], receipt: Receipt) -> None:
        manifest = receipt.manifest
        with self._database.session() as connection, connection.transaction():
            known: set[ProductIdentity] = set()
            if kept:
                # Another link may have brought some of them meanwhile.
                Lock.PRODUCT_LOG.take_until_commit(connection)
                identities = (entry.identity for entry, _ in kept)
                known = known_among(connection, identities, with_raw_copy=self._refilling)
            new = [(entry, product) for entry, product in kept if entry.identity not in known]
            for dataset, group in groupby(new, lambda each: each[0].dataset):
                products = [product for _, product in group]
                enqueue(connection, products, dataset, repeat_seconds=self._repeat_seconds)
            self._link.note(connection, manifest.site, receipt.misses)
            self._link.move(connection, manifest.site, manifest.log_position)
        receipt.new, receipt.known = len(new), receipt.known + len(kept) - len(new)
        if len(new) < len(kept):
            self._raw.delete(*(product.raw_key for each, product in kept if each.identity in known))
        if any(entry.size > 0 and not entry.missed for entry in manifest.entries[:1]):
            self._partial.discard()


def _product_arguments(entry: ManifestEntry) -> dict[str, Any]:
    names: tuple[str, ...] = ("name", "origin", "created", "feed", "sequence", "folder")
    names += ("created_from", "modified", "filed_under", "ldm_signature")
    return {name: getattr(entry, name) for name in names}
