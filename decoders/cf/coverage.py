"""The time span that a file's attributes state, and whether its time coordinate agrees."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple

import xarray as xr

from rainshed.decoders.cf.period import CoveredSpan
from rainshed.decoders.cf.time_text import Duration, parse_period
from rainshed.decoders.cf.variables import as_text
from rainshed.findings import Finding
from rainshed.metadata import metadata_warning


class _SpanAttributes(NamedTuple):
    """The attributes of a start and an end. Each may have its time of day in a second one.

    Unless they `are_conventional`, they may be of something else, such as a whole model run. Such
    attributes are used only by a file with no time coordinate, and their faults are not reported.
    """

    start: str
    end: str
    start_clock: str = ""
    end_clock: str = ""
    are_conventional: bool = False


_NAMES = (
    _SpanAttributes("time_coverage_start", "time_coverage_end", are_conventional=True),  # ACDD
    _SpanAttributes("start_date", "stop_date", "start_time", "stop_time", True),  # METAMOD, OSI SAF
    # NASA
    _SpanAttributes(
        "rangebeginningdate", "rangeendingdate", "rangebeginningtime", "rangeendingtime", True
    ),
    _SpanAttributes("start_date", "end_date", "start_time", "stop_time"),
    _SpanAttributes("startdate", "enddate", "starttime", "endtime"),  # ODIM
    _SpanAttributes("data_start_date", "data_stop_date"),  # GEOMS
    _SpanAttributes("start_datetime", "end_datetime"),  # CfRadial
    _SpanAttributes("date_start", "date_end"),
    _SpanAttributes("start_time", "stop_time"),
)
_SYNONYMS = {
    "time_coverage_begin": "time_coverage_start",
    "time_coverage_stop": "time_coverage_end",
    "end_time": "stop_time",
}
_OPEN_ENDS = re.compile(r"present|now|ongoing|unknown|none|n/?a|", re.IGNORECASE)

_ROUNDING = timedelta(minutes=1)
_DAY = timedelta(days=1)
_MONTH = timedelta(days=32)
_YEAR = timedelta(days=367)
# Months differ in length by this much.
_STEP_TOLERANCE = 1.15
# A finer resolution is that of a swath's rows or of a sensor, and not of the time coordinate.
_FINEST_RESOLUTION = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class StatedSpan:
    """A time span given by attributes. It adds to a time coordinate's only if `may_widen`."""

    start: datetime
    end: datetime
    may_widen: bool = False
    resolution: timedelta | None = None

    def as_period(self) -> CoveredSpan:
        return CoveredSpan(self.start, self.end, self.start, self.end)


def stated_span_of(tree: xr.DataTree, faults: list[Finding]) -> StatedSpan | None:
    """Return the span that the root's attributes claim, or else the groups'. Adds to `faults`."""
    if claim := _stated_span(tree.attrs, faults):
        return claim
    claims = [claim for node in tree.descendants if (claim := _stated_span(node.attrs, []))]
    if not claims:
        return None
    return StatedSpan(min(each.start for each in claims), max(each.end for each in claims))


def reconcile_spans(
    period: CoveredSpan | None, claim: StatedSpan | None, faults: list[Finding]
) -> CoveredSpan | None:
    """Widen a period to the claimed span, if that is the time that its values stand for.

    Tools that cut or join files copy the attributes unchanged, so they often describe another file.
    """
    if period is None:
        return claim.as_period() if claim else None
    if claim is None or not claim.may_widen:
        return period
    if claim.start - period.end > _ROUNDING or period.start - claim.end > _ROUNDING:
        midnight = datetime.combine(claim.start, time.min, claim.start.tzinfo)
        if period.start == period.end == midnight and claim.end - claim.start < _DAY:
            # The coordinate is the day from which a swath's times are counted.
            return claim.as_period()
        faults.append(
            metadata_warning(
                f"Its attributes say that it covers {_shown(claim)}, but its time coordinate "
                f"covers {_shown(period)}, which is used.",
                "Correct time_coverage_start and the like.",
            )
        )
        return period
    if period.has_bounds:
        return period
    start, end = min(claim.start, period.start), max(claim.end, period.end)
    if period.first == period.last:
        fits = _fits_one_time(period.first, claim)
    else:
        step = (period.last - period.first) / (period.count - 1)
        added = (period.first - start) + (end - period.last)
        fits = added <= max(step, claim.resolution or step) * _STEP_TOLERANCE
    return replace(period, start=start, end=end) if fits else period


def _fits_one_time(moment: datetime, claim: StatedSpan) -> bool:
    """Tell a mean or a scan, which covers the claim, from one step cut out of a longer file."""
    length, before = claim.end - claim.start, moment - claim.start
    if abs(before - length / 2) <= min(length / 15, _MONTH / 2):
        return True
    if claim.resolution and claim.resolution >= _FINEST_RESOLUTION:
        return length <= claim.resolution * _STEP_TOLERANCE
    is_at_an_end = min(before, length - before) <= _DAY
    return length <= (_YEAR if is_at_an_end else _MONTH)


def _stated_span(attributes: Mapping[Any, Any], faults: list[Finding]) -> StatedSpan | None:
    given = {str(name).lower(): value for name, value in attributes.items()}
    given = {_SYNONYMS[name]: given[name] for name in given.keys() & _SYNONYMS} | given
    duration, resolution = (
        Duration.parse(as_text(given.get(f"time_coverage_{name}", "")))
        for name in ("duration", "resolution")
    )
    lone_time = None
    for names in _NAMES:
        reported = faults if names.are_conventional else []
        starts = _period(given, names.start, names.start_clock, reported)
        ends = _period(given, names.end, names.end_clock, reported)
        start, end = starts[0] if starts else None, ends[1] if ends else None
        if duration and start and (reached := duration.added_to(start)):
            # The duration also tells whether an end that is only a date includes that day.
            end = reached if not ends or reached == ends[0] else end
        elif duration and end and not start:
            start = duration.added_to(end, -1)
        if start and end and start > end:
            reported.append(metadata_warning(f"{names.start} is later than {names.end}."))
        if start and end:
            start, end = sorted([start, end])
            one_step_on = resolution.added_to(start) if resolution else None
            step = one_step_on - start if one_step_on else None
            return StatedSpan(start, end, names.are_conventional, step)
        lone_time = lone_time or start or end
    return StatedSpan(lone_time, lone_time) if lone_time else None


def _period(
    given: Mapping[str, Any], name: str, clock_name: str, faults: list[Finding]
) -> tuple[datetime, datetime] | None:
    written = as_text(given.get(name, ""))
    if _OPEN_ENDS.fullmatch(written):
        return None
    if clock_name in given and (found := parse_period(f"{written} {as_text(given[clock_name])}")):
        return found
    if (found := parse_period(written)) is None:
        faults.append(
            metadata_warning(
                f"{name} is {written[:60]!r}, which is not an ISO 8601 time.", attribute=name
            )
        )
    return found


def _shown(span: StatedSpan | CoveredSpan) -> str:
    return " to ".join(f"{moment:%Y-%m-%d %H:%M:%S}" for moment in (span.start, span.end))
