"""Following what a site stores, as it happens."""

import time as clock
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase

from rainshed.catalog.index import Index, Search
from rainshed.catalog.requests import parse_search
from rainshed.product import Status


@dataclass(frozen=True)
class Arrival:
    """A file's outcome, as `Catalog.subscribe` gives it. `cursor` is its place among them all."""

    cursor: int
    time: datetime
    id: int
    name: str
    dataset: str | None
    kind: str | None
    status: str
    reason: str | None
    items: int
    url: str | None


class Subscriptions:
    _index: Index

    def subscribe(
        self,
        dataset: str | None = None,
        *,
        status: str | Sequence[str] = (Status.STORED, Status.QUARANTINED),
        after: int | None = None,
        timeout: float | None = None,
    ) -> Iterator[Arrival]:
        """Each file's outcome from this call on, or after an earlier `Arrival.cursor`.

        It ends once `timeout` seconds pass without one, or never.
        """
        cursor = self._index.last_event() if after is None else after
        return self._arrivals(cursor, parse_search(dataset=dataset, status=status), timeout)

    def _arrivals(self, cursor: int, search: Search, timeout: float | None) -> Iterator[Arrival]:
        patience = float("inf") if timeout is None else timeout
        deadline = clock.monotonic() + patience
        while True:
            events = self._index.events(cursor, wait=max(0, min(5, deadline - clock.monotonic())))
            for event in events:
                cursor, file = event["id"], event["payload"]
                is_wanted = fnmatchcase(file["dataset"] or "", search.dataset or "*")
                if is_wanted and file["status"] in (search.status or ()):
                    shown = {key: file[key] for key in Arrival.__match_args__[2:]}
                    yield Arrival(cursor, event["occurred"], **shown)
                    deadline = clock.monotonic() + patience
            if not events and clock.monotonic() >= deadline:
                return
