"""Storing and queueing the products of all links from LDMs, and rejecting repeats by signature.

A link's position moves in the transaction that queues its products. All links share one order of
commits, so one may pass over a product that another has received but not yet made durable.
"""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.db.locks import Lock
from rainshed.db.products import enqueue
from rainshed.errors import PassingError
from rainshed.feed_types import feed_name
from rainshed.feeds.group_commit import GroupCommitter
from rainshed.feeds.ldm.messages import LONGEST_ORIGIN, ProductInfo
from rainshed.feeds.ldm.signatures import move_link, products_signed
from rainshed.feeds.relay.link_table import Link, MissedProduct
from rainshed.product import Product
from rainshed.store.raw import write_raw
from rainshed.store.roots import open_root
from rainshed.store.space import DiskSpace

# Minutes of a full feed, and more than can be waiting for a commit.
_REMEMBERED = 20_000


class UpstreamLdm(NamedTuple):
    """A link from an LDM, and that LDM's host."""

    link: Link
    peer: str


class _Arrival(NamedTuple):
    """A heartbeat has no `info`, and a product that was passed over has no `product`."""

    upstream: UpstreamLdm
    info: ProductInfo | None = None
    product: Product | None = None
    missed: MissedProduct | None = None


class Intake:
    """Takes products from many threads. Use it in a `with` block."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._repeat_seconds = settings.routing.repeat_seconds
        self._raw = open_root(settings.roots["raw"])
        self.disk_space = DiskSpace(settings)
        self._recent = OrderedDict[str, datetime]()
        self._remembering = threading.Lock()
        self.committer = GroupCommitter(self._commit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.committer.__exit__()

    def has_just_had(self, info: ProductInfo) -> bool:
        """Tell whether a product is a repeat of a recent one, without asking the catalogue."""
        created = self._recent.get(info.signature)
        return created is not None and self._is_repeat(info, created)

    def has_had(self, info: ProductInfo, database: Database) -> bool:
        if self.has_just_had(info):
            return True
        with database.session() as connection:
            earlier = products_signed(connection, [info.signature])
        return any(self._is_repeat(info, each.created) for each in earlier)

    def add(self, upstream: UpstreamLdm, info: ProductInfo, blocks: Iterable[bytes]) -> bool:
        """Store a product, and return False if another link brought it meanwhile."""
        # As LDM does, name the first host and the last.
        first_host = info.origin.partition("_v_")[0]
        product = write_raw(
            self._raw,
            self.disk_space.guarding(blocks, info.size),
            info.identifier,
            f"{first_host}_v_{upstream.peer}"[:LONGEST_ORIGIN],
            info.created.time,
            identifier=info.identifier,
            feed=feed_name(info.feed),
            sequence=info.sequence,
            ldm_signature=info.signature,
        )
        is_new = not self.has_just_had(info)
        self.committer.put(_Arrival(upstream, info, product))
        # Only now, so that whatever passes it over is committed after it.
        with self._remembering:
            self._recent[info.signature] = info.created.time
            if len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)
        return is_new

    def pass_over(
        self, upstream: UpstreamLdm, info: ProductInfo, reason: str | None = None
    ) -> None:
        """Move a link past a product. With a `reason`, it is listed as missed."""
        labels = (info.identifier, feed_name(info.feed), info.created.time, info.signature)
        missed = MissedProduct(*labels, info.size, reason) if reason else None
        self.committer.put(_Arrival(upstream, info, missed=missed))

    def flush(self, upstream: UpstreamLdm) -> None:
        """Note that a link is alive, and wait until all that it has brought is durable."""
        self.committer.put(_Arrival(upstream))
        self.committer.flush()

    def _is_repeat(self, info: ProductInfo, earlier_creation: datetime) -> bool:
        """Compare creation times and not arrivals, so that a late copy is a repeat too."""
        return abs(info.created.time - earlier_creation) <= timedelta(seconds=self._repeat_seconds)

    def _commit(self, arrivals: Sequence[_Arrival]) -> None:
        stored = [(each.info, each.product) for each in arrivals if each.info and each.product]
        last: dict[UpstreamLdm, ProductInfo | None] = {}
        for each in arrivals:
            last[each.upstream] = each.info or last.get(each.upstream)
        try:
            self._raw.sync()
        except OSError as error:
            # A second sync may succeed with the bytes lost, so the upstreams must send them again.
            raise PassingError(f"Products from LDMs cannot be made durable ({error}).") from None
        new: list[Product] = []
        with self._database.session() as connection, connection.transaction():
            Lock.PRODUCT_LOG.take_until_commit(connection)
            earlier = products_signed(connection, {info.signature for info, _ in stored})
            creations = defaultdict[str, list[datetime]](list)
            for each_earlier in earlier:
                creations[each_earlier.signature].append(each_earlier.created)
            for info, product in stored:
                if not any(self._is_repeat(info, time) for time in creations[info.signature]):
                    creations[info.signature].append(product.created)
                    new.append(product)
            enqueue(connection, new, repeat_seconds=self._repeat_seconds)
            for upstream, info_of_last in last.items():
                move_link(connection, *upstream, info_of_last)
            for each in arrivals:
                if each.missed:
                    each.upstream.link.note(connection, each.upstream.peer, [each.missed])
        # After a commit whose answer was lost, the earlier products are these very ones.
        in_use = {each.raw_key for each in earlier} | {product.raw_key for product in new}
        self._raw.delete(*{product.raw_key for _, product in stored} - in_use)
