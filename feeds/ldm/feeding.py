"""The upstream end of a link to an LDM, which sends products or announces them."""

import re
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from rainshed.config.settings import Settings
from rainshed.db.database import Database, Row
from rainshed.db.restrictions import hidden_datasets
from rainshed.feed_types import feed_mask, feed_name
from rainshed.feeds.ldm.messages import (
    LARGEST_PRODUCT,
    Code,
    ProductClass,
    ProductInfo,
    Timestamp,
    blocks_to_send,
)
from rainshed.feeds.ldm.rpc import Channel, Procedure, words
from rainshed.feeds.ldm.signatures import products_signed, signature_and_creation
from rainshed.feeds.relay.link_table import Link, LogPosition, MissedProduct
from rainshed.feeds.relay.log import PAGE, decided, end_of_log, last_before, products_after
from rainshed.feeds.relay.sending import GONE, SCOURED, opened_raw_copy
from rainshed.store.roots import open_root

# Each look at the log costs a query, so a busy link takes what has gathered in this time.
_SECONDS_BETWEEN_PAGES = 0.1
# How often to look again while a product waits to be decoded, and so may yet prove restricted.
_POLL_SECONDS = 0.2
_HOSTS = re.compile(r"[\w.-]+")


class News:
    """Wakes every link when the log has grown. Read `count` before the log, and then `wait`."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.count = 0
        self.has_ended = False

    def announce(self) -> None:
        with self._changed:
            self.count += 1
            self._changed.notify_all()

    def end(self) -> None:
        self.has_ended = True
        self.announce()

    def wait(self, count: int, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.count != count, timeout)


@dataclass(frozen=True)
class Subscription:
    """What a downstream was granted. `mode` is HEREIS, COMINGSOON or NOTIFICATION."""

    peer: str
    granted: ProductClass
    wants: Callable[[str, str], bool]
    mode: Procedure

    @property
    def link(self) -> Link:
        patterns = "|".join(dict.fromkeys(spec.pattern for spec in self.granted.specs))
        return Link(f"ldm://{self.peer}", True, feed_name(self.granted.feed), patterns)


class Feeder:
    """Follows the log for one downstream, at that downstream's own pace.

    The link's position, which scour waits for, moves when the downstream answers the NULLPROC that
    follows each page. A downstream that only gets notifications has no link.
    """

    def __init__(
        self, settings: Settings, database: Database, channel: Channel, subscription: Subscription
    ) -> None:
        self._settings, self._database = settings, database
        self._channel, self._subscription = channel, subscription
        self._raw = open_root(settings.roots["raw"])
        self._link = None if subscription.mode == Procedure.NOTIFICATION else subscription.link
        self._host = settings.relay.name or socket.gethostname()
        self._place = self._start()
        earlier = self._link and self._link.place(database)
        # A new downstream has not missed what was scoured before it came.
        with database.session() as connection:
            self._owed_after = earlier.position if earlier else end_of_log(connection)
        self._record([])

    def run(self, news: News) -> None:
        """Feed the downstream until the connection fails or the server stops."""
        heartbeat, last_call = self._settings.ldm.interval_seconds, time.monotonic()
        while not news.has_ended:
            count, started, before = news.count, time.monotonic(), self._place
            has_sent, misses, wait = self._send_page()
            if is_answered := has_sent or time.monotonic() >= last_call + heartbeat:
                self._channel.call(Procedure.NULLPROC)
                last_call = time.monotonic()
            if is_answered or self._place != before:
                self._record(misses)
            if wait:
                news.wait(count, min(wait, last_call + heartbeat - time.monotonic()))
                time.sleep(max(0, started + _SECONDS_BETWEEN_PAGES - time.monotonic()))

    def _start(self) -> LogPosition:
        """Return the place after the downstream's last product, but none before its start time."""
        granted = self._subscription.granted
        with self._database.session() as connection:
            start = last_before(connection, granted.start.time)
            # If the same bytes came more than once, the earliest is safe: it can only send more.
            signed = products_signed(connection, [granted.after] if granted.after else [])
        return max([start, *(each.place for each in signed[:1])], key=lambda each: each.position)

    def _send_page(self) -> tuple[bool, list[MissedProduct], float]:
        """Return whether anything was sent, what could not be, and the longest wait for more."""
        with self._database.session() as connection:
            rows = products_after(connection, self._place.position)
        hidden = hidden_datasets(self._settings, self._database)
        has_sent, misses = False, []
        for row, is_sent in decided(rows, self._is_wanted, hidden):
            if is_sent and not (reason := self._send(row)):
                has_sent = True
            elif is_sent and row["id"] > self._owed_after:
                labels = (row[name] for name in MissedProduct._fields[:-1])
                misses.append(MissedProduct(*labels, reason))  # type: ignore[call-arg, arg-type]
            self._place = LogPosition(row["id"], row["received"])
        if rows and self._place.position < rows[-1]["id"]:
            return has_sent, misses, _POLL_SECONDS
        return has_sent, misses, 0 if len(rows) == PAGE else self._settings.ldm.interval_seconds

    def _is_wanted(self, row: Row) -> bool:
        granted, created = self._subscription.granted, signature_and_creation(row)[1]
        is_timely = granted.start <= Timestamp.of(created) <= granted.end
        return is_timely and self._subscription.wants(row["feed"], row["identifier"])

    def _send(self, row: Row) -> str | None:
        """Send a product, or return why that cannot be done."""
        if row["scoured"]:
            return SCOURED
        if row["size"] > LARGEST_PRODUCT:
            return "it is over the limit of 2 GiB for a product to an LDM"
        channel, info, mode = self._channel, self._info(row), self._subscription.mode
        if mode == Procedure.NOTIFICATION:
            channel.send(mode, info.encode())
            return None
        with opened_raw_copy(self._raw, row["raw_key"], info.size) as stream:
            if not stream:
                return GONE
            if mode == Procedure.HEREIS:
                channel.send(mode, info.encode(), blocks_to_send(stream, info))
                return None
            channel.call(mode, info.encode() + words(info.size))
            if channel.word() == Code.OK:
                packet = bytes.fromhex(info.signature) + words(0, info.size)
                channel.send(Procedure.BLKDATA, packet, blocks_to_send(stream, info))
        return None

    def _info(self, row: Row) -> ProductInfo:
        signature, created = signature_and_creation(row)
        return ProductInfo(
            Timestamp.of(created),
            signature,
            # A path or a URL is this site's own business.
            row["origin"] if _HOSTS.fullmatch(row["origin"]) else row["source"] or self._host,
            feed_mask(row["feed"]),
            row["sequence"] % 2**32,
            row["identifier"],
            row["size"],
        )

    def _record(self, misses: list[MissedProduct]) -> None:
        if self._link:
            with self._database.session() as connection:
                self._link.note(connection, self._subscription.peer, misses)
                self._link.move(connection, self._subscription.peer, self._place)
