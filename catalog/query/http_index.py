"""The `Index` of another site, queried over HTTP."""

import logging
import threading
import time as clock
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any, Self, cast

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from rainshed.catalog.index import FieldAddress, ReportSearch, Request, Row, Search, StoredGroup
from rainshed.config.server import checked_site_url
from rainshed.errors import LimitError, NotFoundError, ServiceError, SettingsError
from rainshed.store.runs.layout import GroupLayout, Hdf5Location
from rainshed.store.sites import STORES, SiteClient, url_of

TOKEN_VARIABLE = "RAINSHED_TOKEN"
INDEX = "/api/index"
URL_COLUMNS = ("url", "raw", "quarantined")
MOST_ROWS = 2_000_000

_LAYOUT = TypeAdapter(GroupLayout)

_log = logging.getLogger(__name__)


class HttpIndex:
    """An `Index` that sends each query to a site's server."""

    def __init__(self, site: SiteClient) -> None:
        self._site = site
        self._is_down = False
        # The groups that came with a thread's last answer. They serve its next call, once.
        self._last = threading.local()
        site.use_for_stores()

    @classmethod
    def at(cls, url: str, token: str | None) -> Self:
        try:
            return cls(SiteClient(checked_site_url(url), token and token.strip()))
        except ValueError:
            raise SettingsError(
                "A Catalog opens a home folder, a postgresql:// URL, or a site such as "
                "https://weather.example. Give a site's token as token=."
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._site,)

    def datasets(self, search: Search) -> list[Row]:
        return self._rows("datasets", search=search)

    def files(self, search: Search, limit: int | None = None) -> list[Row]:
        rows = self._rows("files", search=search, limit=limit)
        return [self._located(row, URL_COLUMNS) for row in reversed(rows)]

    def holder_of(self, file: int | str) -> int | None:
        return cast(int | None, self._value("holder", file=file))

    def outlines(self, ids: Collection[int]) -> list[Row]:
        listed = list(ids)
        pages = (listed[start : start + 100] for start in range(0, len(listed), 100))
        return [row for page in pages for row in self._value("outlines", ids=page)]

    def fields(self, request: Request) -> list[Row]:
        return [self._located(row) for row in self._rows("fields", request=request)]

    def values_of(self, keyword: str, request: Request) -> list[str]:
        return list(self._value("values", keyword=keyword, request=request))

    def groups(self, ids: Collection[int]) -> dict[int, StoredGroup]:
        rows = [row for row in vars(self._last).pop("groups", ()) if row["id"] in ids]
        if len(rows) < len(set(ids)):
            rows = self._value("groups", ids=list(ids))
        return {
            row["id"]: StoredGroup(
                self._located(row)["url"],
                _LAYOUT.validate_python(row["layout"]),
                row["parts"]
                and {
                    (variable, tuple(cell)): Hdf5Location(file, tuple(slots))
                    for variable, cell, file, slots in row["parts"]
                },
            )
            for row in rows
        }

    def generations(self, ids: Collection[int]) -> dict[int, int]:
        return dict(self._value("generations", ids=list(ids)))

    def are_current(self, fields: Collection[FieldAddress]) -> bool:
        return bool(self._value("current", fields=list(fields)))

    def runs(self, search: Search) -> list[Row]:
        return self._rows("runs", search=search)

    def missing(self, dataset: str, time: datetime) -> list[str] | None:
        return cast(list[str] | None, self._value("missing", dataset=dataset, time=time))

    def reports(self, table: str, search: ReportSearch) -> list[Row]:
        return self._rows("reports", table=table, search=search)[::-1]

    def stations(self) -> list[Row]:
        return self._rows("stations")

    def zones(self, prefixes: Collection[str], point: tuple[float, float]) -> list[Row]:
        return list(_typed(self._ask("zones", prefixes=list(prefixes), point=point)))

    def last_event(self) -> int:
        return int(self._value("last-event"))

    def events(self, after: int, wait: float) -> list[Row]:
        try:
            events = list(_typed(self._ask("events", after=after, wait=wait)))
        except ServiceError as error:
            if not self._is_down:
                _log.warning("%s The subscription goes on once it is back.", error)
            self._is_down = True
            clock.sleep(min(wait, 1))  # The cursor is the caller's, so an outage loses nothing.
            return []
        self._is_down = False
        for event in events:
            self._located(event["payload"])
        return events

    def close(self) -> None:
        """Do nothing: the process shares its connections, which close when they are idle."""

    def _rows(self, call: str, **asked: Any) -> list[Row]:
        rows: list[Row] = []
        cursor = None
        while True:
            page = self._ask(call, **asked, cursor=cursor)
            rows += _typed(page)
            self._last.groups = page.get("groups", ())
            if not (cursor := page["cursor"]):
                return rows
            if len(rows) > MOST_ROWS:
                raise LimitError(f"The answer has over {MOST_ROWS:,} rows. Narrow the search.")

    def _value(self, call: str, /, **asked: Any) -> Any:
        return self._ask(call, **asked)["value"]

    def _ask(self, call: str, /, **asked: Any) -> Any:
        body = to_json(asked, fallback=_plain)
        headers = {"Content-Type": "application/json"}
        try:
            return from_json(
                self._site.ask("POST", f"{INDEX}/{call}", content=body, headers=headers).content
            )
        except (ValueError, NotFoundError):
            raise ServiceError(
                f"{self._site.url} does not answer as Rainshed does. Give the site's own address, "
                "with no page after it."
            ) from None

    def _located(self, row: Row, columns: Collection[str] = ("url",)) -> Row:
        """Make a row's URLs absolute. The server may not know the address that we use for it."""
        for column in columns:
            if (row.get(column) or "").startswith(STORES):
                row[column] = url_of(self._site.url, row[column][1:])
        return row


def _typed(page: Row) -> Iterator[Row]:
    for row in page["rows"]:
        for column in page["times"]:
            row[column] = row[column] and datetime.fromisoformat(row[column])
        yield row


def _plain(value: Any) -> Any:
    """Convert a NumPy number, as a DataFrame gives it, for JSON."""
    return value.item()
