"""The links that this site opens: to request products, to push them, and to report statistics."""

import logging
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rainshed.config.relay import LinkSettings, ReportSettings
from rainshed.config.server import OtherSiteSettings
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.db.pool import Pool
from rainshed.db.products import PRODUCTS_CHANNEL
from rainshed.db.restrictions import hidden_datasets
from rainshed.errors import ServiceError
from rainshed.feeds.relay import statistics
from rainshed.feeds.relay.link_table import Link, MissedProduct, site_name
from rainshed.feeds.relay.parcels import MEDIA_TYPE, RELAY, ResumePoint
from rainshed.feeds.relay.receiving import Receipt, Receiver
from rainshed.feeds.relay.sending import Sender
from rainshed.rules.relay import FeedSelection
from rainshed.store.roots import open_root
from rainshed.store.sites import SiteClient
from rainshed.wording import counted

WAIT_SECONDS = 25

# A broken connection may give no error, so silence well past the wait counts as one.
_TIMEOUT = WAIT_SECONDS + 35
_log = logging.getLogger(__name__)

Model = TypeVar("Model", bound=BaseModel)


class PushResponse(BaseModel):
    """The downstream's answer to a pushed parcel. On the wire, `resume_point` is `wish`."""

    model_config = ConfigDict(populate_by_name=True)

    resume_point: ResumePoint = Field(alias="wish")
    refused: list[MissedProduct]


class RequestClient:
    """Requests products from an upstream site. With a `span`, it asks for past ones by creation."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        wanted: LinkSettings,
        span: tuple[datetime, datetime] | None = None,
    ) -> None:
        times = {"start": span[0].isoformat(), "end": span[1].isoformat()} if span else {}
        via = " ".join(["past", *times.values(), wanted.url]) if span else wanted.url
        self.link = Link(via, False, wanted.feed, wanted.pattern)
        self._upstream = _site(wanted)
        self._query = wanted.model_dump(include={"feed", "pattern", "backlog_minutes"}) | times
        name = site_name(settings, database.connection())
        self._receiver = Receiver(settings, database, name, self.link, refilling=bool(span))
        # The first answer comes at once, so that a link that was down is seen to be up.
        self._usual_wait = 0

    def step(self, wait: float | None = None) -> Receipt:
        """Receive the next parcel. The upstream answers as soon as it has a product for us."""
        resume_point = self._receiver.resume_point().model_dump(mode="json", exclude_none=True)
        query = self._query | resume_point | {"wait": self._usual_wait if wait is None else wait}
        path = f"{RELAY}/products"
        with self._upstream.streaming("GET", path, params=query, timeout=_TIMEOUT) as blocks:
            receipt = self._receiver.take(blocks)
            list(islice(blocks, 1))  # Read to its end, the connection can be used again.
        self._usual_wait = WAIT_SECONDS
        _log_missed(receipt.misses, f"from {receipt.manifest.site}")
        return receipt


class PushClient:
    """Pushes products to a downstream site."""

    def __init__(self, settings: Settings, database: Database, offered: LinkSettings) -> None:
        self.link = Link(offered.url, True, offered.feed, offered.pattern)
        self._database, self._downstream = database, _site(offered)
        name = site_name(settings, database.connection())
        self._query = {"site": name, "feed": offered.feed, "pattern": offered.pattern}
        self._sender = Sender(
            database,
            open_root(settings.roots["raw"]),
            name,
            self.link,
            FeedSelection(offered.feed, offered.pattern).has,
            timedelta(minutes=offered.backlog_minutes),
            partial(hidden_datasets, settings, database),
        )
        self._resume_point: ResumePoint | None = None

    def step(self, wait: float = 1) -> None:
        """Push the next parcel, or wait a while for a product."""
        connection = self._database.connection()
        connection.execute(f"LISTEN {PRODUCTS_CHANNEL}")
        # After an error, only the downstream knows how far it has come.
        resume_point, self._resume_point = self._resume_point, None
        resume_point = resume_point or self._ask(ResumePoint, "GET", "place")
        parcel = self._sender.parcel(resume_point)
        if not parcel.is_news and resume_point.log_position:
            self._resume_point = resume_point.model_copy(
                update=parcel.manifest.log_position._asdict()
            )
            list(connection.notifies(timeout=wait, stop_after=1))
            return
        headers = {"Content-Type": MEDIA_TYPE}
        pushed = self._ask(PushResponse, "POST", "products", content=parcel.blocks, headers=headers)
        self.link.note(connection, pushed.resume_point.site, pushed.refused)
        _log_missed(pushed.refused, f"for {pushed.resume_point.site}")
        list(connection.notifies(timeout=0))
        self._resume_point = pushed.resume_point

    def _ask(self, model: type[Model], method: str, route: str, **given: Any) -> Model:
        path = f"{RELAY}/{route}"
        answer = self._downstream.ask(method, path, params=self._query, timeout=_TIMEOUT, **given)
        try:
            return model.model_validate_json(answer.content)
        except ValidationError:
            raise ServiceError(
                f"{self._downstream.url} does not answer as Rainshed does."
            ) from None


class StatisticsReporter:
    """Sends this site's statistics to a site that collects them."""

    def __init__(self, settings: Settings, database: Database, to: ReportSettings) -> None:
        self._database, self._collector = database, _site(to)
        self._name = site_name(settings, database.connection())
        self._settings = settings
        self._reported: datetime | None = None
        self._undecided: set[datetime] = set()

    def step(self) -> None:
        """Send the bins that have changed; at first, all. Restricted products are not counted."""
        statistics.count_arrivals(self._database.connection(), self._name)
        bins = statistics.bins_since(self._database, self._name, self._reported)
        last = bins[-1]["updated"] if bins else self._reported
        undecided: set[datetime] = set()
        if hidden := hidden_datasets(self._settings, self._database):
            # A product that waits is not counted yet, so its hour is sent again.
            undecided = statistics.hours_with_waiting_files(self._database)
            hours = {each["hour"] for each in bins} | self._undecided
            with closing(Pool(self._database, _TIMEOUT)) as pool:
                bins = statistics.visible_bins(pool.hiding(hidden.names), self._name, hours)
        report = {"site": self._name, "upstreams": statistics.upstreams_of(self._database)}
        for some in _parts(bins):
            body = statistics.StatisticsReport.model_validate(report | {"bins": some}).model_dump(
                mode="json"
            )
            self._collector.ask("POST", f"{RELAY}/statistics", json=body, timeout=_TIMEOUT)
        self._reported, self._undecided = last, undecided


def _parts(bins: list[Any]) -> Iterator[list[Any]]:
    for start in range(0, len(bins) or 1, statistics.MOST_BINS):
        yield bins[start : start + statistics.MOST_BINS]


def _site(given: OtherSiteSettings) -> SiteClient:
    return SiteClient(given.url, given.secret())


def _log_missed(misses: list[MissedProduct], whose: str) -> None:
    if misses:
        missed, reason = counted(len(misses), "product"), misses[0].reason
        _log.warning("Missed %s %s: %s. `rainshed missed` lists them.", missed, whose, reason)
