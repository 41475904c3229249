"""Finds the levels of a sounding, whatever its template."""

import math
from collections import Counter
from dataclasses import dataclass

from rainshed.decoders.bufr.quantities import number_at
from rainshed.decoders.bufr.subsets import Subset
from rainshed.reports import PROFILE_QUANTITIES, QUANTITIES

_GRAVITY = 9.80665
_COORDINATES = ("pressure", "geopotentialHeight", "geopotential", "height", "heightAboveStation")
# The elements that a profile holds as they are.
_QUANTITY_OF = {
    "pressure": "air_pressure",
    "nonCoordinatePressure": "air_pressure",
    "nonCoordinateGeopotentialHeight": "geopotential_height",
    "geopotentialHeight": "geopotential_height",
    "nonCoordinateHeight": "geopotential_height",
    "height": "geopotential_height",
    "airTemperature": "air_temperature",
    "dewpointTemperature": "dew_point_temperature",
    "windDirection": "wind_from_direction",
    "windSpeed": "wind_speed",
    "timePeriod": "time_displacement",
    "latitudeDisplacement": "latitude_displacement",
    "longitudeDisplacement": "longitude_displacement",
}
_GEOPOTENTIALS = ("nonCoordinateGeopotential", "geopotential")
_MEASURED = {"airTemperature", "dewpointTemperature", "windDirection", "windSpeed", "u"}
_MEASURED |= {"nonCoordinateGeopotential", "nonCoordinateGeopotentialHeight", "virtualTemperature"}
_SURFACE_FLAGS = {"extendedVerticalSoundingSignificance": 2**17, "verticalSoundingSignificance": 64}
# These stand before the coordinate of their level in the WMO templates.
_LEADING = {"timePeriod", "extendedVerticalSoundingSignificance"}

_Level = dict[str, int]


@dataclass(frozen=True, slots=True)
class Sounding:
    """The levels of a sounding as columns, and the values at its surface.

    `positions` are those of the levels' elements in the subset. `held` names the elements of which
    `columns` has every value.
    """

    columns: dict[str, list[float | None]]
    surface: dict[str, float]
    positions: set[int]
    held: set[str]


def read_profile(subset: Subset, altitude: float | None) -> Sounding | None:
    """Return a sounding's levels in the order of the report, or None if it has none."""
    levels = _levels(subset)
    taken: set[int] = set()
    rows = [_row(subset, level, altitude, taken) for level in levels]
    columns = {
        quantity: [row.get(quantity) for row in rows]
        for quantity in PROFILE_QUANTITIES
        if any(quantity in row for row in rows)
    }
    if not columns:
        return None
    flagged = next((at for at, level in enumerate(levels) if _is_surface(subset, level)), None)
    surface = {name: value for name, value in rows[flagged or 0].items() if name in QUANTITIES}
    if flagged is not None and "air_pressure" in surface:
        surface["surface_air_pressure"] = surface.pop("air_pressure")
    elsewhere = {
        name
        for index, name in enumerate(subset.names)
        if index not in taken and subset.values[index] is not None
    }
    # What follows the last level cannot be told from it, unless an earlier one has the same.
    positions = {index for level in levels for name, index in level.items() if name in levels[0]}
    return Sounding(columns, surface, positions, _QUANTITY_OF.keys() - elsewhere)


def _levels(subset: Subset) -> list[_Level]:
    """Split a subset at each vertical coordinate. A level maps names to their positions."""
    elements = [(index, name) for index, name in enumerate(subset.names) if "->" not in name]
    counts = Counter(subset.names)
    coordinate = max(_COORDINATES, key=lambda name: counts[name])
    levels: list[_Level] = []
    level: _Level = {}
    leading: _Level = {}
    for index, name in elements:
        if name in _LEADING:
            leading[name] = index
            continue
        if name == coordinate:
            level, leading = leading, {}
            levels.append(level)
        elif name == "dataPresentIndicator":
            break
        elif "WindShear" in name:
            level = {}
        if leading:
            level.update(leading | level)
            leading = {}
        level.setdefault(name, index)
    return [level for level in levels if not _MEASURED.isdisjoint(level)]


def _row(
    subset: Subset, level: _Level, altitude: float | None, taken: set[int]
) -> dict[str, float]:
    """Return one level's quantities, and add to `taken` the positions of those not converted."""
    given = {
        name: value
        for name, index in level.items()
        if (value := number_at(subset, index)) is not None
    }
    # Only in the templates with this flag is it the seconds since the launch.
    if "extendedVerticalSoundingSignificance" not in level:
        given.pop("timePeriod", None)
    row = {}
    for name, quantity in _QUANTITY_OF.items():
        if name in given and quantity not in row:
            row[quantity] = given[name]
            taken.add(level[name])
    for name in _GEOPOTENTIALS:
        if name in given:
            row.setdefault("geopotential_height", round(given[name] / _GRAVITY, 1))
    if "heightAboveStation" in given and altitude is not None:
        row.setdefault("geopotential_height", round(given["heightAboveStation"] + altitude, 1))
    if "u" in given and "v" in given and "wind_speed" not in row:
        row["wind_speed"] = round(math.hypot(given["u"], given["v"]), 2)
        bearing = round(math.degrees(math.atan2(given["u"], given["v"])) + 180, 1)
        row["wind_from_direction"] = (bearing or 360.0) if row["wind_speed"] else 0.0
    return row


def _is_surface(subset: Subset, level: _Level) -> bool:
    return any(
        int(number_at(subset, level[name]) or 0) & flag
        for name, flag in _SURFACE_FLAGS.items()
        if name in level
    )
