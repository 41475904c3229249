"""The coordinates of an AREA, from its navigation block.

McIDAS projects a sphere, whatever eccentricity the block states. Words are numbered from 1.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Coordinates = dict[str, Any]
Indexes = NDArray[np.int64]

_WORDS = 17
_LATITUDE = {"standard_name": "latitude", "units": "degrees_north"}
_LONGITUDE = {"standard_name": "longitude", "units": "degrees_east"}
# Word 15 of MOLL, if word 4 is the kilometres in a pixel: KMPP, in either byte order.
_KILOMETRES_A_PIXEL = (int.from_bytes(b"KMPP"), int.from_bytes(b"PPMK"))
_MOST_MOLLWEIDE_PIXELS = 2**25
_EARTH_RADII = range(6_300_000, 6_400_000)


class UnknownNavigationError(Exception):
    """An image cannot be placed. The text is a clause that says why."""


def navigate(block: bytes, order: str, lines: Indexes, elements: Indexes) -> Coordinates:
    """Return the coordinates of these image lines and elements, on the dimensions `y` and `x`."""
    name = block[:4].decode("ascii", "replace").strip(" \0")
    if len(block) < 4 * _WORDS or not name.isalnum():
        raise UnknownNavigationError("it has no navigation block")
    if name not in _NAVIGATIONS:
        raise UnknownNavigationError(f"Rainshed does not read the navigation {name}")
    words = (0, *struct.unpack_from(f"{order}{_WORDS}i", block))
    return _NAVIGATIONS[name](words, lines, elements)


def _polar_stereographic(words: Sequence[int], lines: Indexes, elements: Indexes) -> Coordinates:
    latitude, pole = _degrees(words[4]), _degrees(words[11]) or 90.0
    _require(abs(pole) == 90 and 0 < latitude / pole <= 1)
    mapping = {
        "grid_mapping_name": "polar_stereographic",
        "straight_vertical_longitude_from_pole": _east(_degrees(words[6]), words[10]),
        "latitude_of_projection_origin": pole,
        "standard_parallel": latitude,
    }
    return _projected(mapping, words[2] - lines, elements - words[3], words[5], words[7])


def _mercator(words: Sequence[int], lines: Indexes, elements: Indexes) -> Coordinates:
    _require(words[4] == 0)  # Readers disagree on any other standard latitude.
    mapping = {
        "grid_mapping_name": "mercator",
        "longitude_of_projection_origin": _east(_degrees(words[6]), words[10]),
        "standard_parallel": 0.0,
    }
    return _projected(mapping, words[2] - lines, elements - words[3], words[5], words[7])


def _lambert_conformal(words: Sequence[int], lines: Indexes, elements: Indexes) -> Coordinates:
    parallels = [_degrees(words[4]), _degrees(words[5])]
    # Readers disagree on the southern hemisphere, and on longitudes that are positive to the east.
    _require(0 < min(parallels) <= max(parallels) < 90 and min(words[11], words[12]) >= 0)
    mapping = {
        "grid_mapping_name": "lambert_conformal_conic",
        "longitude_of_central_meridian": -_degrees(words[7]),
        "latitude_of_projection_origin": 90.0,
        "standard_parallel": parallels,
    }
    return _projected(mapping, words[2] - lines, elements - words[3], words[6], words[8])


def _rectilinear(words: Sequence[int], lines: Indexes, elements: Indexes) -> Coordinates:
    powers = [power or 4 for power in words[12:16]]
    _require(all(0 < power < 10 for power in powers) and words[6] > 0 and words[7] > 0)
    latitude, longitude, line_step, element_step = (
        words[word] / 10**power for word, power in zip((3, 5, 6, 7), powers, strict=True)
    )
    latitudes = latitude + (words[2] - lines) * line_step
    longitudes = _east(longitude, words[11]) + (elements - words[4]) * element_step
    _require(abs(latitudes).max() <= 90 + line_step and np.ptp(longitudes) <= 361)
    longitudes -= 360 * np.floor((longitudes.mean() + 180) / 360)
    return {"y": ("y", latitudes, _LATITUDE), "x": ("x", longitudes, _LONGITUDE)}


def _mollweide(words: Sequence[int], lines: Indexes, elements: Indexes) -> Coordinates:
    """Return each pixel's position, since CF has no grid mapping for this projection."""
    _require(words[4] > 0 and words[7] in _EARTH_RADII and words[10] >= 0)
    _require(lines.size * elements.size <= _MOST_MOLLWEIDE_PIXELS)
    to_pole = 0.7071 * words[7] / 1000 / words[4] if words[15] in _KILOMETRES_A_PIXEL else words[4]
    y, x = (words[2] - lines[:, None]) / to_pole, (elements - words[3]) / to_pole
    with np.errstate(invalid="ignore", divide="ignore"):
        width = np.sqrt(1 - y**2)
        latitude = np.degrees(np.arcsin((np.arcsin(y) + y * width) / (np.pi / 2)))
        east = 90 * x / width
    east[~(abs(east) <= 180)] = np.nan
    longitude = (east - words[5] + 180) % 360 - 180
    latitude = np.where(np.isnan(east), np.nan, latitude)
    return {
        "latitude": (("y", "x"), latitude.astype(np.float32), _LATITUDE),
        "longitude": (("y", "x"), longitude.astype(np.float32), _LONGITUDE),
    }


def _projected(
    mapping: dict[str, Any], up: Indexes, right: Indexes, spacing: int, radius: int
) -> Coordinates:
    """Return a grid mapping and its axes, from the lines and elements to the map's origin."""
    _require(spacing > 0 and radius in _EARTH_RADII)
    sphere = {"earth_radius": float(radius), "longitude_of_prime_meridian": 0.0}
    return {
        "x": (
            "x",
            right * float(spacing),
            {"standard_name": "projection_x_coordinate", "units": "m"},
        ),
        "y": ("y", up * float(spacing), {"standard_name": "projection_y_coordinate", "units": "m"}),
        "crs": ((), np.int32(0), mapping | sphere),
    }


def _degrees(packed: int) -> float:
    """Convert an angle from DDDMMSS."""
    degrees, rest = divmod(abs(packed), 10_000)
    return float(np.sign(packed)) * (degrees + rest // 100 / 60 + rest % 100 / 3600)


def _east(longitude: float, convention: int) -> float:
    return -longitude if convention >= 0 else longitude


def _require(is_usual: bool | np.bool_) -> None:
    if not is_usual:
        raise UnknownNavigationError("its navigation block has values that Rainshed does not read")


_NAVIGATIONS: dict[str, Callable[[Sequence[int], Indexes, Indexes], Coordinates]] = {
    "PS": _polar_stereographic,
    "MERC": _mercator,
    "LAMB": _lambert_conformal,
    "RECT": _rectilinear,
    "MOLL": _mollweide,
}
