"""The types of the schema language. Each puts a keyword's value into one canonical form."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from rainshed.errors import RuleError
from rainshed.named_dates import MONTHS
from rainshed.rules.steps import format_step, parse_step

_LEAP_YEAR = "2000"
_DATE = re.compile(r"([0-9]{4})(-?)([0-9]{2})\2([0-9]{2})")
_TIME = re.compile(r"([0-9]{1,2})(?::([0-5][0-9]))?(?::([0-5][0-9]))?")
_INTEGER = re.compile(r"[+-]?[0-9]+")


@dataclass(frozen=True, slots=True)
class KeywordType:
    """A type of the schema language.

    `canonical` returns a value's canonical form, or "" to drop it. It raises RuleError for a value
    that it cannot read.
    """

    name: str
    canonical: Callable[[str], str]
    renames_to: str | None = None


def _day(value: str) -> date:
    if match := _DATE.fullmatch(value):
        with suppress(ValueError):
            return date(int(match[1]), int(match[3]), int(match[4]))
    raise RuleError(f"{value!r} is not a date. Write it as YYYYMMDD.")


def _date(value: str) -> str:
    return _day(value).isoformat().replace("-", "")


def _climate_day(value: str) -> str:
    if len(value) == len("MMDD"):
        with suppress(RuleError):
            return _date(_LEAP_YEAR + value)[4:]
    return _date(value)[4:]


def _climate_month(value: str) -> str:
    for number, name in enumerate(MONTHS, 1):
        if value.lower() in (name, str(number), f"{number:02}"):
            return str(number)
    return str(_day(value).month)


def _time(value: str) -> str:
    parts = value.split(":")
    if len(parts) == 1:
        even = value.zfill(len(value) + len(value) % 2)
        parts = [even[start : start + 2] for start in range(0, len(even), 2)]
    match = _TIME.fullmatch(":".join(parts))
    if match is None or int(match[1]) > 23:
        raise RuleError(f"{value!r} is not a time of day. Write it as HH, HHMM or HHMMSS.")
    hours, minutes, seconds = match.groups("00")
    return hours.zfill(2) + minutes + ("" if seconds == "00" else seconds)


def _double(value: str) -> str:
    with suppress(ValueError):
        if math.isfinite(number := float(value)):
            return str(int(number)) if number.is_integer() else f"{number:g}"
    raise RuleError(f"{value!r} is not a number. Write it like 850 or 0.5.")


def _integer(value: str) -> str:
    if not _INTEGER.fullmatch(value):
        raise RuleError(f"{value!r} is not a whole number. Write digits only.")
    return value


UNTYPED = KeywordType("Default", str)
IGNORED = KeywordType("Ignore", lambda value: "")
TYPES = {
    kind.name.lower(): kind
    for kind in (
        KeywordType("ClimateDaily", _climate_day),
        KeywordType("ClimateMonthly", _climate_month),
        KeywordType("Date", _date),
        UNTYPED,
        KeywordType("Double", _double),
        KeywordType("Expver", lambda value: value.rjust(4, "0")),
        KeywordType("First3", lambda value: value[:3]),
        KeywordType("Grid", lambda value: value.replace("/", "+")),
        IGNORED,
        KeywordType("Integer", _integer),
        KeywordType("Lowercase", str.lower),
        KeywordType("Month", lambda value: str(_day(value).month), renames_to="month"),
        KeywordType("MonthOfDate", lambda value: _date(value)[4:6], renames_to="month"),
        KeywordType("Param", str),
        KeywordType("Step", lambda value: format_step(*parse_step(value))),
        KeywordType("Time", _time),
        KeywordType("Year", lambda value: str(_day(value).year), renames_to="year"),
    )
}
