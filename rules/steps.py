"""Forecast steps, in the form that FDB's Step type gives them."""

import re
from decimal import Decimal
from functools import lru_cache

from rainshed.errors import RuleError

# The interval of a statistic that starts with its run.
TOTAL = "total"

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,20})?"
_WITH_UNITS = "".join(f"(?:{_NUMBER}{unit})?" for unit in _SECONDS)
_END = rf"-?(?=[0-9])(?:{_NUMBER}|{_WITH_UNITS})"
_STEP = re.compile(rf"({_END})(?:-({_END}))?")
_TERM = re.compile(rf"({_NUMBER})([dhms]?)")


@lru_cache(maxsize=4096)
def parse_step(text: str) -> tuple[int, int]:
    """Return a step's start and end in whole seconds. They are equal for an instant."""
    match = _STEP.fullmatch(text.strip().lower())
    if match is None:
        raise RuleError(
            f"{text!r} is not a step. Write hours (6, 1.5), a length with units "
            "(30m, 1h30m, 2d) or a range (0-6)."
        )
    start, end = _seconds(match[1]), _seconds(match[2] or match[1])
    if end < start:
        raise RuleError(f"The step {text!r} ends before it starts. Write the earlier end first.")
    return start, end


def format_step(start: int, end: int) -> str:
    """Return the canonical form of a step whose ends are given in seconds."""
    return _length(start) if start == end else f"{_length(start)}-{_length(end)}"


def last_step(label: str) -> str:
    """Return the step at which a step or a range of steps ends."""
    end = parse_step(label)[1]
    return format_step(end, end)


def format_interval(seconds: int) -> str:
    """Return the canonical form of an interval's length, such as 6h or 1h30m."""
    length = _length(seconds)
    return f"{length}h" if length.isdigit() else length


def _seconds(end: str) -> int:
    length = round(
        sum(Decimal(count) * _SECONDS[unit or "h"] for count, unit in _TERM.findall(end))
    )
    return -length if end.startswith("-") else length


def _length(seconds: int) -> str:
    sign = "-" if seconds < 0 else ""
    hours, rest = divmod(abs(seconds), 3600)
    if not rest:
        return f"{sign}{hours}"
    terms = zip((hours, *divmod(rest, 60)), "hms", strict=True)
    return sign + "".join(f"{count}{unit}" for count, unit in terms if count)
