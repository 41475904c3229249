"""Checking that one tree has every time, level, member and station that another has."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from rainshed.decoders.cf.extent import position_names
from rainshed.decoders.cf.time_units import holds_dates
from rainshed.decoders.cf.variables import (
    Variables,
    as_text,
    attribute_text,
    own_variables,
    time_coordinates,
    without_bounds,
)

# In lower case, as variables or as global attributes.
_REFERENCE_TIMES = {
    *("forecast_reference_time", "reference_time", "reftime", "ref_time", "analysis_time"),
    *("initial_time", "init_time", "simulation_start_date", "_coordinatemodelrundate"),
}
_STATIONS = {
    *("station", "station_id", "station_name", "site", "site_id", "site_name"),
    *("platform_code", "platform_number", "wmo_id", "wmo_platform_code"),
}
_POSITION_ATTRIBUTE = re.compile(r"(?:(?:station|site|platform)_)?(?:lat|lon|latitude|longitude)")
_TIME_NAMES = ("time", "date", "year", "month", "day")
_PROJECTED = (
    *("projection_x_coordinate", "projection_y_coordinate", "grid_latitude", "grid_longitude"),
    *("projection_x_angular_coordinate", "projection_y_angular_coordinate"),
)
# Writing the same coordinates again in other units, or in 32 bits, moves them by less than this.
_RELATIVE_ERROR = 1e-6
_TIME_ERROR_SECONDS = 1


def find_missing(new: xr.DataTree, old: xr.DataTree, *, skip_grid: bool) -> str | None:
    """Name something of `old` that `new` lacks, such as "times". Only coordinates are read.

    With `skip_grid`, the horizontal axes of a grid are not compared.
    """
    claimed = {str(name).lower(): as_text(value) for name, value in new.attrs.items()}
    for name, value in old.attrs.items():
        role = "place" if _POSITION_ATTRIBUTE.fullmatch(str(name).lower()) else _role(str(name))
        if role and claimed.get(str(name).lower(), as_text(value)) != as_text(value):
            return role
    groups = {node.path: own_variables(node) for node in new.subtree}
    for node in old.subtree:
        coordinates = set(map(str, node.coords))
        missing = _missing_in_group(
            groups.get(node.path, {}), own_variables(node), coordinates, skip_grid
        )
        if what := next(missing, None):
            return what
    return None


def misses_undecoded_times(new: xr.DataTree, old: xr.DataTree) -> bool:
    """Tell whether `new` lacks times that are plain numbers or text in `old`, such as years."""
    return any(
        name in new.variables and not _includes(new.variables[name].values, coordinate.values)
        for name, coordinate in old.coords.items()
        if str(name).lower() in _TIME_NAMES
    )


def _missing_in_group(
    new: Variables, old: Variables, coordinates: set[str], skip_grid: bool
) -> Iterator[str]:
    if _reference_times(new) - _reference_times(old):
        yield "reference time"
    positions = position_names(old) or ()
    grid = _grid_dimensions(old, positions) if skip_grid else set()
    time_name, time = next(time_coordinates(old), (None, None))
    if time_name and not _has_times(new, old, time_name):
        yield _role(time_name, time) or "times"
    along_time = set(time.dims) if time is not None else set()
    for name, variable in without_bounds(old).items():
        dimensions = set(variable.dims)
        if name == time_name or variable.ndim > 1 or dimensions & grid:
            continue
        role = "positions" if name in positions else _role(name, variable)
        # A coordinate along time, such as ERA5's `expver`, describes the values and may change.
        if not role and name in coordinates and not dimensions & along_time:
            role = f"values of {name!r}"
        if role and not (name in new and _includes(new[name].values, variable.values)):
            yield role
    sizes = {dim: size for variable in new.values() for dim, size in variable.sizes.items()}
    for variable in old.values():
        for dimension, size in variable.sizes.items():
            if dimension not in grid and sizes.get(dimension, size) < size:
                yield f"extent along {dimension!r}"


def _role(name: str, variable: xr.Variable | None = None) -> str | None:
    names = {name.lower(), "" if variable is None else attribute_text(variable, "standard_name")}
    if names & _REFERENCE_TIMES:
        return "reference time"
    if names & _STATIONS or (variable is not None and attribute_text(variable, "cf_role")):
        return "stations"
    return None


def _reference_times(variables: Variables) -> set[str]:
    return {name for name, each in variables.items() if _role(name, each) == "reference time"}


def _grid_dimensions(variables: Variables, positions: tuple[str, ...]) -> set[Any]:
    """Stations and tracks have latitudes and longitudes along one dimension, and are no grid."""
    dimensions = {dimension for name in positions for dimension in variables[name].dims}
    projected = (
        each for each in variables.values() if attribute_text(each, "standard_name") in _PROJECTED
    )
    return (dimensions if len(dimensions) > 1 else set()).union(*(each.dims for each in projected))


def _has_times(new: Variables, old: Variables, name: str) -> bool:
    new_name = name if name in new else next(time_coordinates(new), (None,))[0]
    if new_name is None:
        return False
    if _includes(new[new_name].values, old[name].values):
        return True
    # The time of a mean moves as its period grows, but the period's start does not.
    new_bounds = new.get(attribute_text(new[new_name], "bounds"))
    old_bounds = old.get(attribute_text(old[name], "bounds"))
    if new_bounds is None or old_bounds is None:
        return False
    if not (holds_dates(new_bounds) and holds_dates(old_bounds)):
        return False
    # A total up to its own time, such as the rain of a forecast's first hours, is another value.
    if _includes(old_bounds.values[..., -1:], old[name].values):
        return False
    return _includes(new_bounds.values[..., :1], old_bounds.values[..., :1])


def _includes(new: NDArray[Any], old: NDArray[Any]) -> bool:
    new, old = (values[pd.notna(values)] for values in (np.ravel(new), np.ravel(old)))
    if not (new.size and old.size):
        return not old.size
    kinds = {new.dtype.kind, old.dtype.kind}
    if kinds in ({"M"}, {"m"}):
        unit = f"{new.dtype.kind}8[us]"
        new, old = (values.astype(unit).astype(np.int64) / 1e6 for values in (new, old))
        return bool((_distances(new, old) < _TIME_ERROR_SECONDS).all())
    if kinds <= set("iuf") and "f" in kinds:
        new, old = new.astype(np.float64), old.astype(np.float64)
        return bool((_distances(new, old) <= _RELATIVE_ERROR * np.abs(old)).all())
    return set(map(as_text, old.tolist())) <= set(map(as_text, new.tolist()))


def _distances(new: NDArray[np.float64], old: NDArray[np.float64]) -> Any:
    """Return the distance from each old number to the nearest new one."""
    new = np.unique(new)
    above = np.searchsorted(new, old).clip(0, new.size - 1)
    return np.minimum(np.abs(new[above] - old), np.abs(new[(above - 1).clip(0)] - old))
