"""Finding the dates that people put in the names of files and folders."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY = timedelta(days=1)
_PARTS = {
    "Y": r"(?P<year>19[5-9]\d|20\d\d)",
    "m": r"(?P<month>0[1-9]|1[0-2])",
    "M": r"(?P<month>0?[1-9]|1[0-2])",
    "d": r"(?P<day>[0-3]\d)",
    "D": r"(?P<day>[0-3]?\d)",
    "B": rf"(?<![a-z])(?P<month>{MONTH_NAME})(?![a-z])",
    "_": r"[-_./ ]",
    "clock": r"(?:(?:[01]\d|2[0-4])(?:[0-5]\d){0,2}(?:(?<=\d{14})\d{3,6})?)?",
}


def _patterns(*forms: str) -> list[re.Pattern[str]]:
    return [re.compile(rf"(?<!\d){form.format(**_PARTS)}(?!\d)", re.IGNORECASE) for form in forms]


_DAYS = _patterns(
    "{Y}{_}?{m}{d}{clock}",
    r"{Y}(?P<gap>{_}){M}(?P=gap){D}(?:(?<={_}\d\d){clock})?",
    "{Y}{_}?{m}/{d}",
    "{Y}/month={M}/day={D}",
    "{Y}{_}?{B}{_}?{D}",
    "{D}{_}?{B}{_}?{Y}",
    "{B}{_}?{D},?{_}{Y}",
)
# These may be read in more than one way, or be no dates at all.
_POSSIBLE_DAYS = _patterns(
    "{D}{_}{M}{_}{Y}",
    "{M}{_}{D}{_}{Y}",
    "{d}{m}{Y}",
    "{m}{d}{Y}",
    r"{Y}{_}?(?P<ordinal>[0-3]\d\d)",
    r"(?P<year>\d\d){m}{d}(?P<hour>[01]\d|2[0-3])",
)
_MONTHS_ONLY = _patterns(
    "{Y}{_}?{m}", "{Y}/(?:month=)?{M}(?=/|$)", "{Y}{_}?{B}", "{B}{_}?{Y}", "{m}[-_.]{Y}"
)
_CHECKSUM = re.compile(
    r"(?<![0-9a-z])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f])[0-9a-f]{12,})"
    r"(?![0-9a-z])"
)
_BETWEEN_TWO_DATES = re.compile(r"(?:[T_]?\d{2,6}Z?)?[-_ ]+(?:(?:to|e)[-_ ]?)?", re.IGNORECASE)


class NamedDate(NamedTuple):
    """A day, a month or a range of them, written from `offset` to `stop`. `end` is exclusive.

    One that is not `is_certain` counts only if something else agrees with it.
    """

    start: datetime
    end: datetime
    offset: int
    stop: int
    is_certain: bool = True

    @property
    def is_one_day(self) -> bool:
        return self.end - self.start <= _DAY


def month_number(text: str) -> int:
    """Return the number of a month that is given in figures or by its English name."""
    return int(text) if text.isdecimal() else MONTHS.index(text[:3].lower()) + 1


@lru_cache(maxsize=256)
def dates_in(text: str) -> tuple[NamedDate, ...]:
    """Return the dates in a name or a path, from left to right."""
    text = _CHECKSUM.sub(lambda match: "x" * len(match[0]), text)
    found: list[NamedDate] = []
    for patterns in (_DAYS, _POSSIBLE_DAYS, _MONTHS_ONLY):
        is_certain = patterns is not _POSSIBLE_DAYS
        for pattern in patterns:
            taken = [d for d in found if is_certain or d.is_certain]
            found += [
                date
                for date in _matches(pattern, text, is_certain)
                if not any(date.offset < other.stop and other.offset < date.stop for other in taken)
            ]
    return tuple(_with_ranges(sorted(found, key=lambda date: date.offset), text))


def dates_of_folder(path: str) -> list[NamedDate]:
    """Return the dates of the innermost folder that has any.

    A month among other words, as in `project-2023-07`, counts only in the last folder.
    """
    last = path.rstrip("/").rfind("/")
    dates = [
        date
        for date in dates_in(path)
        if date.is_one_day or date.stop > last or path[date.offset - 1 : date.offset] in "/="
    ]
    innermost = path.rfind("/", 0, dates[-1].stop) if dates else 0
    return [date for date in dates if date.stop > innermost]


def _matches(pattern: re.Pattern[str], text: str, is_certain: bool) -> Iterator[NamedDate]:
    for match in pattern.finditer(text):
        with suppress(ValueError):
            yield NamedDate(*_span(match.groupdict()), *match.span(), is_certain)


def _span(parts: dict[str, str]) -> tuple[datetime, datetime]:
    year = int(parts["year"])
    if year < 100:
        year += 1900 if year >= 70 else 2000
    if "ordinal" in parts:
        start = datetime.strptime(f"{year} {parts['ordinal']}", "%Y %j").replace(tzinfo=UTC)
        return start, start + _DAY
    month, day = month_number(parts["month"]), int(parts.get("day", 1))
    start = datetime(year, month, day, int(parts.get("hour", 0)), tzinfo=UTC)
    if "hour" in parts:
        return start, start + timedelta(hours=1)
    return start, start + _DAY if "day" in parts else (start + 31 * _DAY).replace(day=1)


def _with_ranges(dates: list[NamedDate], text: str) -> list[NamedDate]:
    """Join two dates that stand side by side, as in `20240301-20240331`."""
    joined: list[NamedDate] = []
    for date in dates:
        first = joined[-1] if joined else None
        if (
            first
            and first.is_certain
            and date.is_certain
            and first.start < date.start
            and _BETWEEN_TWO_DATES.fullmatch(text, first.stop, date.offset)
        ):
            joined[-1] = first._replace(end=date.end, stop=date.stop)
        else:
            joined.append(date)
    return joined
