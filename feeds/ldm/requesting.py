"""One REQUEST of ldmd.conf: the downstream end of a link from an LDM."""

import logging
import time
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
from rainshed.feeds.ldm.receiving import ProductCounts, ProductReceiver
from rainshed.feeds.ldm.rpc import Channel
from rainshed.feeds.ldm.signatures import resume_point
from rainshed.feeds.reconnecting import Step
from rainshed.feeds.relay.link_table import Link
from rainshed.rules.ldm.config import RequestEntry

# With a signature to resume from, the start time only bounds how late a product may be.
_LATEST_PRODUCT = timedelta(days=1)

_log = logging.getLogger(__name__)


def should_shift(is_primary: bool, counts: ProductCounts, upstreams: int) -> bool:
    """Apply LDM's rule for changing between primary and alternate mode."""
    if upstreams == 1:
        return False
    share = counts.repeats / (upstreams - 1)
    return counts.new <= share if is_primary else counts.new >= share


class Requester:
    """Takes a feed from one upstream. `like` are all the REQUESTs for the same products.

    The first of those starts in primary mode and the others in alternate mode. Each then shifts by
    itself, so that the upstream that is usually first ends up as the primary.
    """

    def __init__(
        self, settings: Settings, intake: Intake, request: RequestEntry, like: list[RequestEntry]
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
        """Return the step for `run_with_reconnects`, which answers one of the upstream's calls.

        Connecting is no step of its own, or a link that fails right afterwards would never pause.
        """
        self._close()

        def step() -> None:
            try:
                receiver = self._receiver = self._receiver or self._connect(database)
                receiver.answer_call()
                self._shift_if_due(receiver)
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

    def _connect(self, database: Database) -> ProductReceiver:
        request, settings = self._request, self._settings
        self._intake.committer.flush()
        signature, mark = resume_point(database.connection(), *self._upstream)
        self._intake.disk_space.require()
        # Counted from the last product and not from now, so that a long outage loses nothing.
        backlog = timedelta(minutes=settings.backlog_minutes)
        start = Timestamp.of(mark - (max(backlog, _LATEST_PRODUCT) if signature else backlog))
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
        self._counting_since = time.monotonic()
        return ProductReceiver(channel, self._intake, database, self._upstream, asked)

    def _shift_if_due(self, receiver: ProductReceiver) -> None:
        is_due = time.monotonic() >= self._counting_since + self._settings.shift_seconds
        if not is_due or receiver.counts == ProductCounts():
            return
        if should_shift(self._is_primary, receiver.counts, self._upstreams):
            self._is_primary = not self._is_primary
            _log.info("%s shifts to %s.", self.name, "primary" if self._is_primary else "alternate")
            self._close()
        receiver.counts, self._counting_since = ProductCounts(), time.monotonic()
