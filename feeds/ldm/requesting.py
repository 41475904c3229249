"""One REQUEST of ldmd.conf: the downstream end of a link from an LDM."""

import logging
import time
from collections import Counter
from datetime import timedelta

from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.feed_types import feed_name
from rainshed.feeds.ldm.client import subscribe
from rainshed.feeds.ldm.intake import Intake, UpstreamLdm
from rainshed.feeds.ldm.messages import (
    ALTERNATE,
    FOR_EVER,
    PRIMARY,
    ProductClass,
    ProductSpec,
    Timestamp,
)
from rainshed.feeds.ldm.receiving import ProductReceiver
from rainshed.feeds.ldm.rpc import Channel
from rainshed.feeds.ldm.signatures import resume_point
from rainshed.feeds.reconnecting import Step
from rainshed.feeds.relay.link_table import Link
from rainshed.rules.ldm.config import Request

_log = logging.getLogger(__name__)


def should_shift(is_primary: bool, counts: Counter[bool], upstreams: int) -> bool:
    """Apply LDM's rule for changing modes. `counts` has the new products under True."""
    if upstreams == 1:
        return False
    share = counts[False] / (upstreams - 1)
    return counts[True] <= share if is_primary else counts[True] >= share


class Requester:
    """Takes a feed from one upstream. `like` are all the REQUESTs for the same products.

    The first of those starts in primary mode and the others in alternate mode. Each then shifts by
    itself, so that the upstream that is usually first ends up as the primary.
    """

    def __init__(
        self, settings: Settings, intake: Intake, request: Request, like: list[Request]
    ) -> None:
        self._settings, self._intake, self._request = settings.ldm, intake, request
        self._upstreams = len(like)
        self._is_primary = request == like[0]
        link = Link(f"ldm://{request.address}", False, feed_name(request.feed), request.pattern)
        self._upstream = UpstreamLdm(link, request.host)
        self.name = f"The link {link.name}"
        self._channel: Channel | None = None
        self._receiver: ProductReceiver | None = None
        self._granted: tuple[ProductSpec, ...] | None = None
        self._counting_since = 0.0

    def begin(self, database: Database) -> Step:
        """Return the step for `run_with_reconnects`. The first connects, and each other answers."""
        self._close()

        def step() -> None:
            try:
                if self._receiver:
                    self._receiver.answer_call()
                    self._shift_if_due(self._receiver.counts)
                else:
                    self._connect(database)
            except BaseException:
                self._close()
                raise

        return step

    def stop(self) -> None:
        if channel := self._channel:
            channel.interrupt()

    def _close(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = self._receiver = None

    def _connect(self, database: Database) -> None:
        request, settings = self._request, self._settings
        self._intake.committer.flush()
        signature, mark = resume_point(database.connection(), *self._upstream)
        self._intake.room.require()
        # Counted from the last product and not from now, so that a long outage loses nothing.
        start = Timestamp.of(mark - timedelta(minutes=settings.backlog_minutes))
        asked = ProductClass(
            start, FOR_EVER, (ProductSpec(request.feed, request.pattern),), signature
        )
        self._channel = channel = Channel.connect(
            request.host, request.port, settings.reply_seconds
        )
        granted = subscribe(channel, asked, PRIMARY if self._is_primary else ALTERNATE)
        if granted.specs not in (asked.specs, self._granted):
            _log.warning("%s gets only %s, which is all that is allowed.", self.name, granted)
        self._granted = granted.specs
        channel.set_timeout(settings.silence_seconds)
        self._receiver = ProductReceiver(channel, self._intake, database, self._upstream, asked)
        self._counting_since = time.monotonic()

    def _shift_if_due(self, counts: Counter[bool]) -> None:
        if not counts or time.monotonic() < self._counting_since + self._settings.shift_seconds:
            return
        if should_shift(self._is_primary, counts, self._upstreams):
            self._is_primary = not self._is_primary
            _log.info("%s shifts to %s.", self.name, "primary" if self._is_primary else "alternate")
            self._close()
        counts.clear()
        self._counting_since = time.monotonic()
