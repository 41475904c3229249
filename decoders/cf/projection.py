"""The bounding box of a projected, rotated or geostationary grid (CF section 5.6)."""

import functools
import json
from collections.abc import Callable
from typing import Any

import cf_units
import numpy as np
import pyproj
import xarray as xr
from numpy.typing import NDArray

from rainshed.decoders.cf.packing import Packing, is_real
from rainshed.decoders.cf.variables import (
    Variables,
    attribute_text,
    own_variables,
    referenced_names,
)
from rainshed.decoders.footprint import box_of_points
from rainshed.geography import Box, enclosing

# A grid's extremes lie on its edges, on the Earth's limb or at a pole. A coarse mesh finds the
# last two, so that the work does not grow with the grid.
_MESH_POINTS = 128
_EDGE_POINTS = 8192
_LIMB_BISECTIONS = 14
_MALFORMED = (pyproj.exceptions.ProjError, TypeError, AttributeError, IndexError)

_STANDARD_NAMES = {
    "x": ("projection_x_coordinate", "projection_x_angular_coordinate", "grid_longitude"),
    "y": ("projection_y_coordinate", "projection_y_angular_coordinate", "grid_latitude"),
}

Floats = NDArray[np.float64]
Locator = Callable[[Floats, Floats], tuple[Floats, Floats]]


def box_of_projected(node: xr.DataTree) -> Box | None:
    """Return the box of a group's projected grid, or None if it has no such grid.

    Raises ValueError if the grid is malformed.
    """
    own = own_variables(node)
    visible: dict[str, xr.Variable] = {}
    for group in (*reversed(node.parents), node):
        visible |= own_variables(group)
    names = [name.rpartition("/")[2] for name in sorted(referenced_names(own, "grid_mapping"))]
    names += [name for name, variable in own.items() if "grid_mapping_name" in variable.attrs]
    mapping = next((visible[name] for name in names if name in visible), None)
    x_axis, y_axis = axis_along(visible, "x"), axis_along(visible, "y")
    if mapping is None or x_axis is None or y_axis is None:
        return None
    transformer, scale = georeference(mapping, x_axis)
    try:
        x, y = (_sampled(axis) * scale for axis in (x_axis, y_axis))
        return _box(transformer.transform, x.tobytes(), y.tobytes()) if x.size and y.size else None
    except _MALFORMED as error:
        raise ValueError(str(error)[:200]) from error


def georeference(mapping: xr.Variable, x_axis: xr.Variable) -> tuple[pyproj.Transformer, float]:
    """Return the transformer to degrees, and the factor that brings the axes to its units.

    Raises ValueError if the grid mapping is malformed.
    """
    try:
        parameters = {key: np.asarray(value).tolist() for key, value in mapping.attrs.items()}
        is_angular = attribute_text(mapping, "grid_mapping_name").endswith("latitude_longitude")
        factor = (
            1.0 if is_angular else _metres_per_unit(attribute_text(x_axis, "units"), parameters)
        )
        for offset in {"false_easting", "false_northing"} & parameters.keys():
            parameters[offset] = float(parameters[offset]) * factor
        transformer, unit = _to_degrees(json.dumps(parameters, default=str))
        return transformer, factor / unit
    except KeyError as error:
        raise ValueError(f"it lacks {error}") from error
    except _MALFORMED as error:
        raise ValueError(str(error)[:200]) from error


def axis_along(variables: Variables, letter: str) -> xr.Variable | None:
    """Return the variable that is most likely to be the `x` or the `y` axis, if any."""

    def likelihood(name: str) -> tuple[bool, ...]:
        return (
            attribute_text(variables[name], "standard_name") in _STANDARD_NAMES[letter],
            attribute_text(variables[name], "axis").lower() == letter,
            name.lower() in (letter, f"{letter}c", "rlon" if letter == "x" else "rlat"),
        )

    lines = [name for name, each in variables.items() if each.ndim == 1 and is_real(each)]
    best = max(lines, key=likelihood, default=None)
    return variables[best] if best is not None and any(likelihood(best)) else None


def _metres_per_unit(units: str, parameters: dict[str, Any]) -> float:
    unit = cf_units.Unit(units or "m")
    if parameters.get("grid_mapping_name") == "geostationary" and unit.is_convertible("rad"):
        return float(unit.convert(1.0, "rad")) * float(parameters["perspective_point_height"])
    return float(unit.convert(1.0, "m"))


@functools.lru_cache(maxsize=64)
def _to_degrees(parameters: str) -> tuple[pyproj.Transformer, float]:
    """Return the transformer, and the metres in a unit of its input (1 if that is in degrees)."""
    # Left to itself, pyproj searches its database for Greenwich by name, which is slow.
    crs = pyproj.CRS.from_cf({"longitude_of_prime_meridian": 0.0} | json.loads(parameters))
    geographic = crs.source_crs if crs.is_derived else crs.geodetic_crs
    unit = crs.axis_info[0].unit_conversion_factor if crs.is_projected else 1.0
    return pyproj.Transformer.from_crs(crs, geographic, always_xy=True), unit


def _sampled(axis: xr.Variable) -> Floats:
    stride = axis.size // _EDGE_POINTS + 1
    stored = np.concatenate([axis[:-1:stride].values, axis[-1:].values])
    values = Packing.of(axis).unpack(stored)
    return np.asarray(values[np.isfinite(values)], np.float64)


# A feed sends the same few grids all day.
@functools.lru_cache(maxsize=64)
def _box(locate: Locator, x_bytes: bytes, y_bytes: bytes) -> Box | None:
    x, y = np.frombuffer(x_bytes), np.frombuffer(y_bytes)

    def thinned(axis: Floats) -> Floats:
        return axis[np.linspace(0, axis.size - 1, min(axis.size, _MESH_POINTS), dtype=np.intp)]

    mesh = np.array(np.meshgrid(thinned(x), thinned(y)))
    longitudes, latitudes = locate(*mesh)
    edges = [np.reshape(np.meshgrid(*axes), (2, -1)) for axes in ((x, y[[0, -1]]), (x[[0, -1]], y))]
    limb = _limb(locate, mesh, np.isfinite(latitudes))
    outline = locate(*np.concatenate([*edges, limb], axis=1))
    boxes = (
        box_of_points(latitudes, longitudes),
        box_of_points(np.append(latitudes, outline[1]), np.append(longitudes, outline[0])),
    )
    return enclosing(filter(None, boxes))


def _limb(locate: Locator, mesh: Floats, on_earth: NDArray[np.bool_]) -> Floats:
    """Find the Earth's edge, by bisection between points of the mesh on it and off it."""
    inner, outer = [], []
    for points, on in ((mesh, on_earth), (mesh.transpose(0, 2, 1), on_earth.T)):
        for here, there in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
            crossing = on[here] & ~on[there]
            inner.append(points[:, here][:, crossing])
            outer.append(points[:, there][:, crossing])
    inside, outside = np.concatenate(inner, axis=1), np.concatenate(outer, axis=1)
    for _ in range(_LIMB_BISECTIONS if inside.size else 0):
        middle = (inside + outside) / 2
        is_on = np.isfinite(locate(*middle)[1])
        inside, outside = np.where(is_on, middle, inside), np.where(is_on, outside, middle)
    return inside
