"""When a field is valid, and what statistic over time it holds."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from rainshed.decoders.grib.handle import Handle
from rainshed.errors import BadInputError
from rainshed.fields import Key
from rainshed.rules.steps import format_step

# Code table 4.4 of GRIB2, and table 4 of GRIB1.
_MONTH = 3
_MONTHS = {_MONTH: 1, 4: 12, 5: 120, 6: 360, 7: 1200}
_COMMON_SECONDS = {0: 60, 1: 3600, 2: 86400, 10: 10800, 11: 21600, 12: 43200, 254: 1}
_SECONDS = {1: _COMMON_SECONDS | {13: 900, 14: 1800}, 2: _COMMON_SECONDS | {13: 1}}

# Code table 4.10.
_STATISTICS = {
    0: "avg",
    1: "accum",
    2: "max",
    3: "min",
    4: "diff",
    5: "rms",
    6: "sd",
    7: "cov",
    8: "negdiff",
    9: "ratio",
    10: "stdanom",
    11: "sum",
    100: "severity",
    101: "mode",
    255: "unspecified",
}
_CELL_METHODS = {
    "avg": "mean",
    "accum": "sum",
    "sum": "sum",
    "max": "maximum",
    "min": "minimum",
    "rms": "root_mean_square",
    "sd": "standard_deviation",
    "mode": "mode",
}

# Table 5 of GRIB1: statistics from P1 to P2, and over a series of fields that are P2 apart.
_BETWEEN = {2: "unspecified", 3: "avg", 4: "accum", 5: "diff"}
_OVER_SERIES = {113: "avg", 114: "accum", 115: "avg", 116: "accum", 123: "avg", 124: "accum"}
_INSTANTS = (0, 1)
_LONG_P1 = 10

_NDFD = 8
_CLOCK = ("year", "month", "day", "hour", "minute", "second")


@dataclass(frozen=True, slots=True)
class Period:
    """`statistic` is None for an instant. `in_months` says that it is counted by the calendar."""

    reference: datetime
    start: datetime
    end: datetime
    statistic: str | None = None
    in_months: bool = False

    def key(self) -> Key:
        start, end = (int((t - self.reference).total_seconds()) for t in (self.start, self.end))
        key = {
            "date": f"{self.reference.year:04}{self.reference:%m%d}",
            "time": f"{self.reference:%H%M%S}"[: 6 if self.reference.second else 4],
            "step": format_step(start, end),
        }
        if self.statistic is None:
            return key
        if self.in_months:
            months = 12 * (self.end.year - self.start.year) + self.end.month - self.start.month
            interval = f"{months}mo"
        elif start == 0:
            interval = "total"
        else:
            length = format_step(end - start, end - start)
            interval = f"{length}h" if length.isdigit() else length
        return key | {"statistic": self.statistic, "interval": interval}

    def cell_methods(self) -> str | None:
        method = _CELL_METHODS.get(self.statistic or "")
        return method and f"time: {method}"


def period_of(handle: Handle) -> Period:
    try:
        reference = _moment(handle)
        period = (_edition_1 if handle.edition == 1 else _edition_2)(handle, reference)
    except (ValueError, OverflowError) as error:
        raise BadInputError(
            f"has an impossible date or step ({error}); ask its producer to correct it"
        ) from error
    if period.end < period.start:
        raise BadInputError("has a step that ends before it starts; ask its producer to correct it")
    return period


def _moment(handle: Handle, suffix: str = "") -> datetime:
    year, month, day, hour, minute, second = (handle.code(part + suffix) for part in _CLOCK)
    return datetime(year, month, day, hour, minute, second, tzinfo=UTC)


def _later(moment: datetime, count: int, unit: int, edition: int) -> datetime:
    if not count:
        return moment
    if unit in _MONTHS:
        year, month = divmod(12 * moment.year + moment.month - 1 + count * _MONTHS[unit], 12)
        return moment.replace(year, month + 1, min(moment.day, monthrange(year, month + 1)[1]))
    if unit not in _SECONDS[edition]:
        raise ValueError(f"no unit of time has the code {unit}")
    return moment + timedelta(seconds=count * _SECONDS[edition][unit])


def _edition_1(handle: Handle, reference: datetime) -> Period:
    # Seasonal forecasts code a monthly mean as an instant, and name the month in a local section.
    if month := handle.integer("verifyingMonth"):
        start = datetime(*divmod(month, 100), 1, tzinfo=UTC)
        return Period(reference, start, _later(start, 1, _MONTH, edition=1), "avg", in_months=True)

    unit, first, second, indicator = handle.message.sections[1][17:21]

    def after(count: int) -> datetime:
        return _later(reference, count, unit, edition=1)

    if indicator in _INSTANTS:
        return Period(reference, after(first), after(first))
    if indicator == _LONG_P1:
        return Period(reference, after(first * 256 + second), after(first * 256 + second))
    if indicator in _BETWEEN:
        return Period(reference, after(first), after(second), _BETWEEN[indicator], unit in _MONTHS)
    if indicator in _OVER_SERIES:
        start, end = after(first), after(first + second * handle.code("numberIncludedInAverage"))
        whole_months = start < end and start.day == end.day == 1 and start.time() == end.time()
        return Period(reference, start, end, _OVER_SERIES[indicator], whole_months)
    return Period(reference, after(first), after(max(first, second)), f"range{indicator}")


def _edition_2(handle: Handle, reference: datetime) -> Period:
    start = reference
    if lead := handle.integer("forecastTime"):
        start = _later(start, lead, handle.code("indicatorOfUnitOfTimeRange"), edition=2)
    processes = handle.integers("typeOfStatisticalProcessing")
    if not processes or not handle.has("lengthOfTimeRange"):
        return Period(reference, start, start)

    # Of nested ranges, as in a monthly mean of daily maxima, the outermost comes first.
    statistic = "-of-".join(_STATISTICS.get(code, f"statistic{code}") for code in processes[:3])
    unit = handle.integers("indicatorOfUnitForTimeRange")[0]
    length = handle.integers("lengthOfTimeRange")[0]
    end = _later(start, length, unit, edition=2)
    if handle.code("centre") == _NDFD:
        # Its forecast time may mark either end of the range; the stated end is the one to trust.
        end = _moment(handle, "OfEndOfOverallTimeInterval")
        start = _later(end, -length, unit, edition=2)
    return Period(reference, start, end, statistic, unit in _MONTHS)
