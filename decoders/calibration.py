"""Calibrating the 8-bit counts of GINI and McIDAS images, by a table of 256 values."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray


class Segment(NamedTuple):
    """A range of counts over which the value is linear."""

    first_count: float
    last_count: float
    first_value: float
    last_value: float


# The scale of McIDAS and AWIPS: 330 - count / 2 up to 176, and 418 - count from there. The counts
# 0 and 255 mark pixels that were not scanned.
_MODE_A = (Segment(1, 176, 329.5, 242), Segment(176, 254, 242, 164))


def calibrated(image: xr.DataArray, segments: Iterable[Segment], **attributes: str) -> xr.Variable:
    """Return the value of each count of an image. A count that no segment covers gives NaN."""
    counts = np.arange(256)
    table: NDArray[np.float32] = np.full(256, np.nan, np.float32)
    for first, last, first_value, last_value in segments:
        within = (counts >= min(first, last)) & (counts <= max(first, last))
        slope = (last_value - first_value) / (last - first) if last != first else 0
        table[within] = first_value + slope * (counts[within] - first)
    if mapping := image.attrs.get("grid_mapping"):
        attributes["grid_mapping"] = mapping
    # An image with missing lines is wider than 8 bits, and its fill value is past 255.
    return xr.Variable(image.dims, table.take(image.values, mode="clip"), attributes)


def brightness_temperature(image: xr.DataArray) -> xr.Variable:
    """Return the temperatures of an infrared image that is on the standard 8-bit scale."""
    return calibrated(
        image,
        _MODE_A,
        standard_name="toa_brightness_temperature",
        long_name="brightness temperature",
        units="K",
    )
