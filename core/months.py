"""Finding the month and the year of a time that gives only its day, hour and minute."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from rainshed.errors import BadInputError
from rainshed.headings import heading_in_name, resolve_day_time, time_in_name
from rainshed.named_dates import NamedDate, dates_in, dates_of_folder
from rainshed.product import CreatedFrom

REMEDY = (
    "send it again with its date, as in `rainshed ingest --received YYYY-MM-DD FILE`, "
    "or with the date in its name"
)

_DAY = timedelta(days=1)
_LONGEST_ASSUMED_DELAY = timedelta(days=3)
# A day's folder also holds what was issued a little before or after midnight.
_MARGIN = timedelta(hours=6)
# Archivers write 1970 or 1980 where they keep no time.
_FIRST_REAL_MODIFICATION = datetime(1981, 1, 1, tzinfo=UTC)


class MonthSource(StrEnum):
    """Where a month came from. The values are shown as a file's attribute `month`."""

    STATED = "from --received"
    CONFIRMED = "from --received, and the file agrees"
    CONTENT = "from its content"
    NAME = "from its name"
    FEED = "from its feed's creation time"
    FOLDER = "from its folder"
    MODIFICATION = "assumed from its modification time"
    ARRIVAL = "assumed from its arrival"


ASSUMED = frozenset({MonthSource.MODIFICATION, MonthSource.ARRIVAL})


class ResolvedTime(NamedTuple):
    """A complete time and the source of its month. `doubt` warns of conflicting evidence."""

    time: datetime
    source: MonthSource
    doubt: str | None = None


class UnknownMonthError(BadInputError):
    """Nothing tells the month of a text."""

    def __init__(self, stamp: str) -> None:
        super().__init__(
            f"its month is unknown, as it gives only the day {stamp[:2]}", remedy=REMEDY
        )


@dataclass(frozen=True)
class DateEvidence:
    """What is known of a file's date, apart from its content. The fields are a Product's."""

    name: str
    created: datetime
    created_from: CreatedFrom
    modified: datetime | None = None
    folder: str = ""

    def known(self, stamp: str, in_content: datetime | None = None) -> ResolvedTime | None:
        """Date a DDHH[MM] by the best evidence. `in_content` is its time by the text itself.

        Raises ValueError if no month has such a time.
        """
        found = (
            ResolvedTime(in_content, MonthSource.CONTENT) if in_content else self._by_name(stamp)
        )
        if not found and self.created_from == "feed":
            found = ResolvedTime(resolve_day_time(stamp, self.created), MonthSource.FEED)
        found = found or self._by_folder(stamp)
        return self._as_stated(stamp, found) if self.created_from == "stated" else found

    def assumed(self, stamp: str) -> ResolvedTime | None:
        """Date a DDHH[MM] that lies just before the file's modification or arrival."""
        is_real = self.modified and _FIRST_REAL_MODIFICATION <= self.modified <= self._latest()
        for moment, source in (
            (self.modified if is_real else None, MonthSource.MODIFICATION),
            (self.created, MonthSource.ARRIVAL),
        ):
            if (
                moment
                and -_LONGEST_ASSUMED_DELAY <= resolve_day_time(stamp, moment) - moment <= _DAY
            ):
                return ResolvedTime(resolve_day_time(stamp, moment), source)
        return None

    def _as_stated(self, stamp: str, other: ResolvedTime | None) -> ResolvedTime:
        time = resolve_day_time(stamp, self.created)
        if time.month != self.created.month and time > self.created + _MARGIN:
            # On a month's last day, day 01 is that month's unless the file says otherwise.
            is_confirmed = other and other.time == time
            time = time if is_confirmed else resolve_day_time(stamp, self.created, days_ahead=0)
        if other and other.time == time:
            return ResolvedTime(time, MonthSource.CONFIRMED)
        doubt = None
        if other and other.source == MonthSource.CONTENT:
            doubt = (
                f"its text is dated {other.time:%Y-%m-%d}, but --received puts it on "
                f"{time:%Y-%m-%d}; if the text is right, send it again with that date"
            )
        return ResolvedTime(time, MonthSource.STATED, doubt)

    def _by_name(self, stamp: str) -> ResolvedTime | None:
        if made := self.created if self.created_from == "name" else time_in_name(self.name):
            return ResolvedTime(resolve_day_time(stamp, made), MonthSource.NAME)
        dates = [date for date in dates_in(self.name) if self._is_a_date(date, stamp)]
        if time := self._agreeing(stamp, dates):
            return ResolvedTime(time, MonthSource.NAME)
        for date in (date for date in dates if date.is_certain and date.is_one_day):
            time, doubt = resolve_day_time(stamp, date.start), None
            if time < date.start - _LONGEST_ASSUMED_DELAY:
                doubt = (
                    f"its name says {date.start:%Y-%m-%d}, so its day {stamp[:2]} is taken for "
                    f"{time:%Y-%m-%d}; if that is wrong, send it again with --received"
                )
            return ResolvedTime(time, MonthSource.NAME, doubt)
        return None

    def _is_a_date(self, date: NamedDate, stamp: str) -> bool:
        """Tell whether digits in the name really are a date.

        Six digits that read as a month may be a heading's time, a counter or the time of day.
        """
        figures = self.name[date.offset : date.stop]
        if date.start > self._latest():
            return False
        if not re.fullmatch(r"\d{6}", figures):
            return True
        written = self.modified or self.created
        is_fresh = abs(resolve_day_time(stamp, written) - written) < _MARGIN
        is_the_clock = is_fresh and figures.startswith((f"{written:%H%M}", f"{written:%d%H}"))
        return not (figures == stamp or is_the_clock or heading_in_name(self.name))

    def _by_folder(self, stamp: str) -> ResolvedTime | None:
        time = self._agreeing(stamp, dates_of_folder(self.folder))
        return ResolvedTime(time, MonthSource.FOLDER) if time else None

    def _agreeing(self, stamp: str, dates: list[NamedDate]) -> datetime | None:
        """Return the one time with this stamp that lies in any of these periods."""
        for margin in (timedelta(0), _MARGIN):
            for date in dates:
                slack = margin if date.is_certain else margin / 6
                end = min(date.end + slack, self._latest())
                if len(times := list(times_between(stamp, date.start - slack, end))) == 1:
                    return times[0]
        return None

    def _latest(self) -> datetime:
        """Return the latest time at which the file can have been issued."""
        return (self.created if self.created_from == "arrival" else datetime.now(UTC)) + _DAY


def times_between(stamp: str, start: datetime, end: datetime) -> Iterator[datetime]:
    """Yield each time with this DDHH[MM] from `start` to before `end`, the latest first."""
    time = resolve_day_time(stamp, end)
    while time >= start:
        if time < end:
            yield time
        time = resolve_day_time(stamp, time - 3 * _DAY)


def dated_stamps(
    stamps: Iterable[str], date: Callable[[str], ResolvedTime | None]
) -> dict[str, ResolvedTime]:
    """Date each distinct stamp that can be. Impossible ones are left out."""
    found = {}
    for stamp in set(stamps):
        with suppress(ValueError):
            if dated := date(stamp):
                found[stamp] = dated
    return found
