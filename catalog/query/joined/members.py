"""Querying one remote store, for only the data that this site's composition would send there."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TypeVar

from rainshed.catalog.index import Request, Row, RunTime, Search, run_time_of
from rainshed.catalog.query.http_index import HttpIndex
from rainshed.catalog.query.sql_conditions import WhereClause, matches
from rainshed.config.server import OtherSiteSettings
from rainshed.db.database import Database
from rainshed.errors import AccessError, ServiceError
from rainshed.names import storable
from rainshed.rules.remote_stores import KnownValues, sites_for
from rainshed.rules.stores import Store, with_run
from rainshed.store.sites import SiteClient

# The ids of the nth site start at n times this.
IDS_PER_SITE = 10**12


# A request may spell these otherwise than a key does.
_LOOSE = ("param", "step")
_OF_REPORTS = {"bulletin", "bufr"}
_IDS = ("id", "file_id", "group_id")

_T = TypeVar("_T")
_log = logging.getLogger(__name__)


class RemoteSite:
    """One remote store. Adding `offset` to its ids makes them unique among the sites."""

    def __init__(
        self, number: int, site: OtherSiteSettings, composition: Store, database: Database
    ) -> None:
        self.url = site.url
        self.offset = number * IDS_PER_SITE
        self._site = site
        self._composition = composition
        self._database = database

    @cached_property
    def index(self) -> HttpIndex:
        return HttpIndex(SiteClient(self.url, self._site.secret()))

    def own_ids(self, ids: Iterable[int]) -> list[int]:
        """Return those of these ids that are the site's, without the offset."""
        return [id - self.offset for id in ids if 0 <= id - self.offset < IDS_PER_SITE]

    def may_hold(self, values: KnownValues) -> bool:
        return self.url in sites_for(self._composition, _known(values))

    def takes(self, key: dict[str, str]) -> bool:
        return self.url in self._composition.ranked(with_run(key, ()), "")

    def _ask(self, values: KnownValues, query: Callable[[], list[_T]]) -> list[_T]:
        """Run a query, or return nothing if the site cannot hold the answer.

        That includes a lane that is down but was sent none of this data.
        """
        sites = sites_for(self._composition, _known(values))
        try:
            return query() if self.url in sites else []
        except AccessError as error:
            raise AccessError(f"The store {self.url} refuses this site. {error}") from None
        except ServiceError as error:
            if sites[self.url] and not self.last_sent(values):
                _log.warning("The lane %s is down, but was sent nothing of this.", self.url)
                return []
            raise ServiceError(f"The store {self.url} is down. {error}") from None

    def last_sent(self, values: KnownValues) -> RunTime | None:
        """Return the date and time of the latest such run that was sent to the site."""
        where = WhereClause()
        where.add(f"root = {where.value(self.url)}")
        if "dataset" in values:
            where.add(
                " OR ".join(matches("dataset", n, where) for n in values["dataset"]) or "false"
            )
        for keyword in {"date", "time"} & values.keys():
            where.add(f"{keyword} = ANY({where.value([*map(storable, values[keyword])])}::text[])")
        query = f"SELECT date, time FROM remote_runs WHERE {where} ORDER BY 1 DESC, 2 DESC LIMIT 1"
        rows = self._database.rows(query, where.parameters)
        return (rows[0]["date"], rows[0]["time"]) if rows else None

    def fields(self, request: Request) -> list[Row]:
        """List fields. The request uses the site's own ids, and the rows' ids get the offset."""
        rows = self._ask(request.values, lambda: self._fields(self._narrowed(request)))
        return [row | {column: row[column] + self.offset for column in _IDS} for row in rows]

    def values_of(self, keyword: str, request: Request) -> list[str]:
        found = self._ask(
            request.values, lambda: self.index.values_of(keyword, self._narrowed(request))
        )
        return [value for value in found if self.may_hold(request.values | {keyword: [value]})]

    def latest(self, request: Request) -> list[RunTime]:
        """Return the site's latest run or, for a lane that is down, the last that it was sent."""
        try:
            return self._ask(request.values, lambda: self._latest(self._narrowed(request)))
        except ServiceError:
            is_lane = sites_for(self._composition, _known(request.values))[self.url]
            if is_lane and (last := self.last_sent(request.values)):
                return [last]
            raise

    def datasets(self, search: Search) -> list[Row]:
        rows = self._ask(_of_dataset(search), lambda: self.index.datasets(search))
        rows = [row for row in rows if set(row["kinds"]) - _OF_REPORTS]
        return [row for row in rows if self.may_hold({"dataset": [row["name"]]})]

    def runs(self, search: Search) -> list[Row]:
        rows = self._ask(_of_dataset(search), lambda: self.index.runs(search))
        return [row for row in rows if self.may_hold({"dataset": [row["dataset"]]})]

    def files(self, search: Search, limit: int | None = None) -> list[Row]:
        """List the files that have arrays. Reports are never sent, so the site's are left out."""
        rows = self._ask(_of_dataset(search), lambda: self.index.files(search, limit))
        return [row | {"id": row["id"] + self.offset} for row in rows if self._shows(row)]

    def _shows(self, file: Row) -> bool:
        if not file["url"]:
            return False
        if file["kind"] == "grib":
            return self.may_hold({"dataset": [file["dataset"]]})
        return self.takes({"dataset": file["dataset"]})

    def _fields(self, request: Request) -> list[Row]:
        return [row for row in self.index.fields(request) if self.takes(row["key"])]

    def _narrowed(self, request: Request) -> Request:
        """Restrict a request to the datasets that would be sent to this site."""
        if "dataset" in _known(request.values):
            names = request.values["dataset"]
        elif self.may_hold(request.values | {"dataset": ["?"]}):
            return request
        else:
            patterns = request.values.get("dataset", ["*"])
            names = [row["name"] for row in self.index.datasets(Search())]
            names = [name for name in names if any(fnmatchcase(name, p) for p in patterns)]
        names = [name for name in names if self.may_hold(request.values | {"dataset": [name]})]
        return request.with_values(dataset=names)

    def _latest(self, request: Request) -> list[RunTime]:
        first = self.index.fields(replace(request, limit=1))
        if not first or self.takes(first[0]["key"]):
            return [*map(run_time_of, first)]
        # The site's latest may be of fields that are not ours to show.
        ever = replace(request, latest=False, complete=False)
        for date in sorted(self.index.values_of("date", ever), reverse=True):
            that_day = ever.with_values(date=[date])
            for time in sorted(self.index.values_of("time", that_day), reverse=True):
                if self._fields(request.with_values(date=[date], time=[time])):
                    return [(date, time)]
        return []


def _of_dataset(search: Search) -> KnownValues:
    return {} if search.dataset is None else {"dataset": [search.dataset]}


def _known(values: KnownValues) -> KnownValues:
    return {
        keyword: labels
        for keyword, labels in values.items()
        if keyword not in _LOOSE and not any("*" in label for label in labels)
    }
