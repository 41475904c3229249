"""The methods of `Catalog` that follow a site's events as they happen."""

import time as clock
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase

from rainshed.catalog.index import Index, Row
from rainshed.catalog.requests import parse_search
from rainshed.db.events import FILE_EVENT, RUN_EVENT
from rainshed.errors import RequestError
from rainshed.product import Status

_RUN_STATUSES = ("complete", "late")


@dataclass(frozen=True)
class Arrival:
    """The outcome of one file, as `Catalog.subscribe` yields it.

    Attributes
    ----------
    cursor : int
        The event's position in the site's log. Pass it as `after` to resume from here.
    time : datetime
        When the outcome was recorded.
    id : int
        The file's id, which `Catalog.open` takes as `file`.
    name : str
        The file's name.
    dataset, kind : str or None
        Its dataset, and the name of its decoder, such as `grib`.
    status : str
        What became of it, such as `stored` or `quarantined`.
    reason : str or None
        An explanation of the status, if it needs one.
    items : int
        How many fields, variables, bulletins or BUFR subsets passed validation.
    url : str or None
        Where its arrays or its image are stored.

    Examples
    --------
    >>> for arrival in cat.subscribe("gfs", after=0, timeout=0):
    ...     print(arrival.name, arrival.status)
    """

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


@dataclass(frozen=True)
class RunEvent:
    """The news that a model run is complete or late, as `Catalog.subscribe_runs` yields it.

    Attributes
    ----------
    cursor : int
        The event's position in the site's log. Pass it as `after` to resume from here.
    occurred : datetime
        When the event was recorded.
    dataset : str
        The run's dataset.
    time : datetime
        The run's reference time.
    status : str
        `complete` or `late`.
    expected, lacking : int
        How many fields the run should have, and how many of those are missing.
    missing : list of str
        The first 20 of the MARS requests that name the missing fields.

    Examples
    --------
    >>> for run in cat.subscribe_runs("gfs", after=0, timeout=0):
    ...     print(run.time, run.status, run.lacking)
    """

    cursor: int
    occurred: datetime
    dataset: str
    time: datetime
    status: str
    expected: int
    lacking: int
    missing: list[str]


class Subscriptions:
    """The methods of `Catalog` that wait for files and runs."""

    _index: Index

    def subscribe(
        self,
        dataset: str | None = None,
        *,
        status: str | Sequence[str] = (Status.STORED, Status.QUARANTINED),
        after: int | None = None,
        timeout: float | None = None,
    ) -> Iterator[Arrival]:
        """Follow the outcomes of files as they are recorded.

        Parameters
        ----------
        dataset : str, optional
            A dataset's name, in which `*` matches anything.
        status : str or list of str, default ("stored", "quarantined")
            The outcomes to give.
        after : int, optional
            The `cursor` of an earlier event, to resume with no gap. The default is to start from
            this call.
        timeout : float, optional
            Stop once this many seconds pass with no matching event. The default is to wait for
            ever.

        Returns
        -------
        iterator of Arrival
            The outcomes in order. It raises DataLostError if events since `after` have been
            deleted.

        Examples
        --------
        >>> for arrival in cat.subscribe("gfs", status="stored", timeout=600):
        ...     tree = cat.open(file=arrival.id)
        """
        if _statuses(status) & set(_RUN_STATUSES):
            raise RequestError("Only runs are complete or late. Follow them with subscribe_runs.")
        search = parse_search(dataset=dataset, status=status)
        names = {FILE_EVENT + each for each in search.status or ()}
        return map(_arrival, self._events(names, search.dataset, self._cursor(after), timeout))

    def subscribe_runs(
        self,
        dataset: str | None = None,
        *,
        status: str | Sequence[str] = _RUN_STATUSES,
        after: int | None = None,
        timeout: float | None = None,
    ) -> Iterator[RunEvent]:
        """Follow model runs as they become complete or late.

        Parameters
        ----------
        dataset : str, optional
            A dataset's name, in which `*` matches anything.
        status : str or list of str, default ("complete", "late")
            The events to give.
        after : int, optional
            The `cursor` of an earlier event, to resume with no gap. The default is to start from
            this call.
        timeout : float, optional
            Stop once this many seconds pass with no matching event. The default is to wait for
            ever.

        Returns
        -------
        iterator of RunEvent
            The events in order.

        Examples
        --------
        >>> for run in cat.subscribe_runs("gfs", status="complete", timeout=600):
        ...     print(run.dataset, run.time)
        """
        if unknown := _statuses(status) - set(_RUN_STATUSES):
            raise RequestError(f"A run is announced as complete or late, not {unknown.pop()}.")
        names = {RUN_EVENT + each for each in _statuses(status)}
        pattern = parse_search(dataset=dataset).dataset
        return map(_run_event, self._events(names, pattern, self._cursor(after), timeout))

    def _cursor(self, after: int | None) -> int:
        return self._index.last_event() if after is None else after

    def _events(
        self, names: set[str], dataset: str | None, cursor: int, timeout: float | None
    ) -> Iterator[Row]:
        """Yield the matching events after a cursor, until none comes for `timeout` seconds."""
        longest_wait = float("inf") if timeout is None else timeout
        deadline = clock.monotonic() + longest_wait
        while True:
            events = self._index.events(cursor, wait=max(0, min(5, deadline - clock.monotonic())))
            for event in events:
                cursor = event["id"]
                is_wanted = fnmatchcase(event["payload"]["dataset"] or "", dataset or "*")
                if is_wanted and event["name"] in names:
                    yield event
                    deadline = clock.monotonic() + longest_wait
            if not events and clock.monotonic() >= deadline:
                return


def _statuses(given: str | Sequence[str] | None) -> set[str]:
    return {each.strip().lower() for each in ([given] if isinstance(given, str) else given or ())}


def _arrival(event: Row) -> Arrival:
    shown = {key: event["payload"][key] for key in Arrival.__match_args__[2:]}
    return Arrival(event["id"], event["occurred"], **shown)


def _run_event(event: Row) -> RunEvent:
    run = event["payload"] | {"time": datetime.fromisoformat(event["payload"]["time"])}
    return RunEvent(event["id"], event["occurred"], **run)
