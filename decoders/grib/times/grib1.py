"""Reads the period of a GRIB1 field, by table 5 of its time range indicators."""

from calendar import monthrange
from datetime import UTC, datetime, timedelta

from rainshed.decoders.grib.handle import Handle
from rainshed.decoders.grib.models import ECMWF, NCEP
from rainshed.decoders.grib.times.periods import MONTH, MONTHS, Period, add_time

_INSTANTS = (0, 1)
_LONG_P1 = 10
# Statistics between P1 and P2, with the signs of those two.
_BETWEEN = {
    2: ("unspecified", 1, 1),
    3: ("avg", 1, 1),
    4: ("accum", 1, 1),
    5: ("diff", 1, 1),
    6: ("avg", -1, -1),
    7: ("avg", -1, 1),
}
# A mean over N years. P1 is 1 if it is only of the reference time's hour.
_CLIMATOLOGY = 51
# A mean of N forecasts that are all valid at P1.
_ONE_VALID_TIME = 117
# Statistics of N fields that are P2 apart.
_OVER_SERIES = {
    **dict.fromkeys((113, 115, 123), "avg"),
    **dict.fromkeys((114, 116, 124), "accum"),
    118: "cov",
    119: "sd",
    125: "sd-of-tendency",
}
# NCEP's and ECMWF's means of N intervals from P1 to P2, and the hours from each to the next.
# With None, each starts where the last ends.
_OVER_INTERVALS: dict[tuple[int, int], tuple[str, int | None]] = {
    (NCEP, 128): ("avg-of-accum", 24),
    (NCEP, 129): ("avg-of-accum", None),
    (NCEP, 130): ("avg-of-avg", 24),
    (NCEP, 131): ("avg-of-avg", None),
    (NCEP, 137): ("avg-of-accum", 6),
    (NCEP, 138): ("avg-of-avg", 6),
    (NCEP, 139): ("avg-of-accum", 12),
    (NCEP, 140): ("avg-of-avg", 12),
    (ECMWF, 128): ("avg", 24),
    (ECMWF, 130): ("avg", None),
    (ECMWF, 133): ("avg", 24),
}
# MARS streams that cover a calendar month: all its hours, or one hour or step of each day.
_WHOLE_MONTH_STREAMS = ("moda", "edmo", "ewmo", "wamd", "msda")
_PART_OF_DAY_STREAMS = ("mnth", "edmm", "ewmm", "wamo", "msdc", "mdfa")
_MEAN_OF_FORECASTS = 113
_LONGEST_MONTH_AND_STEP = timedelta(days=33)


def read_period(handle: Handle, reference: datetime) -> Period:
    """Return the period of a GRIB1 field."""
    # Seasonal forecasts code a monthly mean as an instant, and name the month in a local section.
    if month := handle.integer("verifyingMonth"):
        return _month_from(datetime(*divmod(month, 100), 1, tzinfo=UTC), reference, "avg")

    unit, first, second, indicator = handle.message.sections[1][17:21]

    def after(count: int) -> datetime:
        return add_time(reference, count, unit, edition=1)

    if indicator in _INSTANTS:
        return Period(reference, after(first), after(first))
    if indicator == _LONG_P1:
        return Period(reference, after(first * 256 + second), after(first * 256 + second))
    if indicator in _BETWEEN:
        statistic, first_sign, second_sign = _BETWEEN[indicator]
        start, end = after(first_sign * first), after(second_sign * second)
        return Period(reference, start, end, statistic, unit in MONTHS)
    if indicator == _CLIMATOLOGY:
        statistic = "climate-avg-at-hour" if first else "climate-avg"
        return Period(reference, reference, after(second), statistic, unit in MONTHS)
    if indicator == _ONE_VALID_TIME:
        return Period(reference, after(first), after(first), "avg")

    count = handle.code("numberIncludedInAverage")
    if indicator in _OVER_SERIES:
        statistic, end = _OVER_SERIES[indicator], after(first + second * count)
    elif local := _OVER_INTERVALS.get((handle.code("centre"), indicator)):
        statistic, hours = local
        spacing = timedelta(hours=hours) if hours else after(second) - after(first)
        end = after(second) + spacing * max(count - 1, 0)
    else:
        return Period(reference, after(first), after(max(first, second)), f"range{indicator}")
    return _of_series(handle, Period(reference, after(first), end, statistic))


def _of_series(handle: Handle, coded: Period) -> Period:
    """Correct ECMWF's monthly means, whose N may count every sample though P2 is a day."""
    reference, start, end = coded.reference, coded.start, coded.end
    stream = handle.text("mars.stream")
    if stream in _WHOLE_MONTH_STREAMS:
        # The first forecast may start on the last day of the month before.
        inside = start + timedelta(days=2)
        month = datetime(inside.year, inside.month, 1, tzinfo=UTC)
        return _month_from(month, reference, coded.statistic)
    is_monthly = stream in _PART_OF_DAY_STREAMS or _counts_a_month(handle, reference)
    if is_monthly and end - start > _LONGEST_MONTH_AND_STEP:
        return _month_from(start, reference, coded.statistic)
    in_months = start < end and start.day == end.day == 1 and start.time() == end.time()
    return Period(reference, start, end, coded.statistic, in_months)


def _counts_a_month(handle: Handle, reference: datetime) -> bool:
    """Tell whether a mean of ECMWF's has as many samples for each day of the month it starts."""
    if (handle.code("centre"), handle.code("timeRangeIndicator")) != (ECMWF, _MEAN_OF_FORECASTS):
        return False
    days = monthrange(reference.year, reference.month)[1]
    return reference.day == 1 and handle.code("numberIncludedInAverage") % days == 0


def _month_from(start: datetime, reference: datetime, statistic: str | None) -> Period:
    return Period(reference, start, add_time(start, 1, MONTH, edition=1), statistic, in_months=True)
