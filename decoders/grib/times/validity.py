"""When a field is valid, and what statistic over time it holds."""

from rainshed.decoders.grib.handle import Handle
from rainshed.decoders.grib.times import grib1, grib2
from rainshed.decoders.grib.times.periods import Period, read_time
from rainshed.errors import BadInputError


def period_of(handle: Handle) -> Period:
    """Return a field's period. Raises BadInputError if it is impossible."""
    edition = grib1 if handle.edition == 1 else grib2
    try:
        period: Period = edition.read_period(handle, read_time(handle))
    except (ValueError, OverflowError) as error:
        raise BadInputError(
            f"has an impossible date or step ({error})", remedy="ask its producer to correct it"
        ) from error
    if period.end < period.start:
        raise BadInputError(
            "has a step that ends before it starts", remedy="ask its producer to correct it"
        )
    return period
