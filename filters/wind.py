"""Wind speed from its components: a model for filters that work on decoded values."""

from collections.abc import Iterator
from itertools import chain

from rainshed.decoders.grib.messages import Message
from rainshed.filters import BadInputError, Input, Output
from rainshed.filters.grib import grib_name

_COMPONENTS = {"u": "v", "10u": "10v", "100u": "100v"}
_GRIB2_SPEED = 1
# From the code of u to that of speed: in WMO's table, then in ECMWF's aloft, at 10 m and at 100 m.
_GRIB1_SPEED = {33: 32, 131: 10, 165: 207, 246: 249}


def wind_speed(product: Input) -> Output:
    """Make a GRIB file with a message of wind speed for each pair of u and v."""
    # The router imports this module, and has no use for ecCodes or NumPy.
    from rainshed.filters.grib_arithmetic import paired_fields

    components = paired_fields(product, _COMPONENTS)
    if not (first := next(components, None)):
        raise BadInputError(
            "it has no u and v that share a time, level, member and grid",
            remedy="send both in one product",
        )
    return Output(grib_name(product, "ws", first[0].edition), _speeds(chain([first], components)))


def _speeds(components: Iterator[tuple[Message, Message]]) -> Iterator[bytes]:
    import numpy as np

    from rainshed.filters.grib_arithmetic import repack, values_of

    for u, v in components:
        speed = np.hypot(values_of(u), values_of(v))
        # All else is as it is in u, so the new field is filed with the same run.
        if u.edition == 2:
            yield repack(u, speed, parameterNumber=_GRIB2_SPEED)
        elif code := _GRIB1_SPEED.get(u.sections[1][8]):  # Octet 9 is the parameter.
            yield repack(u, speed, indicatorOfParameter=code)
        else:
            raise BadInputError(
                f"{u.label} uses a table with no known wind speed", remedy="send GRIB 2"
            )
