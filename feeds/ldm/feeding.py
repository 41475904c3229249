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
        self._missed: list[MissedProduct] = []
        self._has_sent = False
        self._start()

    def run(self, news: News) -> None:
        """Feed the downstream until the connection fails or the server stops."""
        heartbeat, last_call = self._settings.ldm.interval_seconds, time.monotonic()
        while not news.has_ended:
            count, started, before = news.count, time.monotonic(), self._log_position
            longest_wait = self._send_page()
            if is_call_due := self._has_sent or time.monotonic() >= last_call + heartbeat:
                self._channel.call(Procedure.NULLPROC)
                self._has_sent, last_call = False, time.monotonic()
            if is_call_due or self._log_position != before:
                self._record()
            if longest_wait:
                news.wait(count, min(longest_wait, last_call + heartbeat - time.monotonic()))
                time.sleep(max(0, started + _SECONDS_BETWEEN_PAGES - time.monotonic()))

    def _start(self) -> None:
        """Start after the downstream's last product, but not before its start time."""
        granted = self._subscription.granted
        acknowledged = self._link and self._link.log_position(self._database)
        with self._database.session() as connection:
            self._log_position = last_before(connection, granted.start.time)
            signed = products_signed(connection, [granted.after] if granted.after else [])
            # A new downstream has not missed what was scoured before it came.
            self._owed_after = acknowledged.position if acknowledged else end_of_log(connection)
        # If the same bytes came more than once, take a copy that it surely has.
        had = [
            each
            for each in signed
            if acknowledged and each.log_position.position <= self._owed_after
        ]
        resumed = had[-1] if had else next(iter(signed), None)
        if resumed and resumed.log_position.position >= self._log_position.position:
            self._log_position = resumed.log_position
        elif acknowledged and acknowledged.mark and self._owed_after < self._log_position.position:
            reason = "it was away from this time, and then did not ask so far back"
            self._missed.append(MissedProduct.gap(acknowledged.mark, reason))
        self._record()

    def _send_page(self) -> float:
        """Send the next page of the log, and return the longest wait before looking for more."""
        with self._database.session() as connection:
            rows = products_after(connection, self._log_position.position)
        hidden = hidden_datasets(self._settings, self._database)
        for row, is_carried in decided(rows, self._is_wanted, hidden):
            if is_carried and not (reason := self._send(row)):
                self._has_sent = True
            elif is_carried and row["id"] > self._owed_after:
                labels = (row["identifier"], row["feed"], row["created"], row["checksum"])
                self._missed.append(MissedProduct(*labels, row["size"], str(reason)))
            self._log_position = LogPosition(row["id"], row["received"])
        if rows and self._log_position.position < rows[-1]["id"]:
            return _POLL_SECONDS
        return 0 if len(rows) == PAGE else self._settings.ldm.interval_seconds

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
            # A path or a URL may be private, and LDM expects a host.
            row["origin"] if _HOSTS.fullmatch(row["origin"]) else row["source"] or self._host,
            feed_mask(row["feed"]),
            row["sequence"] % 2**32,
            row["identifier"],
            row["size"],
        )

    def _record(self) -> None:
        if self._link:
            with self._database.session() as connection:
                self._link.note(connection, self._subscription.peer, self._missed)
                self._link.move(connection, self._subscription.peer, self._log_position)
        self._missed = []
