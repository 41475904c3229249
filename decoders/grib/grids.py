"""A message's grid: its name, its coordinates, and the order in which its values come."""

import json
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np
import pyproj
import xarray as xr
from numpy.typing import NDArray

from rainshed.decoders.footprint import box_of_axes, box_of_points
from rainshed.decoders.grib import geometry
from rainshed.decoders.grib.geometry import Axes, Projection, UnlocatedError
from rainshed.decoders.grib.handle import EccodesError, Handle
from rainshed.decoders.grib.recent import Recent
from rainshed.fields import Grid

_AXES = {
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
    "rlat": {"standard_name": "grid_latitude", "units": "degrees", "axis": "Y"},
    "rlon": {"standard_name": "grid_longitude", "units": "degrees", "axis": "X"},
    "y": {"standard_name": "projection_y_coordinate", "units": "m", "axis": "Y"},
    "x": {"standard_name": "projection_x_coordinate", "units": "m", "axis": "X"},
}
_REDUCED = {"reduced_gg": "rgg", "reduced_ll": "rll"}
_CORNERS = [
    f"{name}Of{end}GridPointInDegrees"
    for end in ("First", "Last")
    for name in ("latitude", "longitude")
]
# Flag table 3.4. The staggering bits shift some points by half a step.
_COLUMNS_FIRST, _ALTERNATE, _STAGGERED = 0x20, 0x10, 0x0E


@dataclass(frozen=True, slots=True)
class Layout:
    """A grid, the scanning mode of its values, and why it has no coordinates if it should."""

    grid: Grid
    scanning: int = 0
    caution: str | None = None

    def arrange(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Bring values from the order of the message to the shape of the grid."""
        columns_first = self.scanning & _COLUMNS_FIRST
        lines = values.reshape(self.grid.shape[::-1] if columns_first else self.grid.shape)
        if self.scanning & _ALTERNATE:
            lines[1::2] = lines[1::2, ::-1]
        return lines.T if columns_first else lines


# Few, since the coordinates of one fine grid can take 100 MB.
_layouts: Recent[Layout] = Recent(6)


def layout_of(handle: Handle) -> Layout:
    return _layouts.get(_definition(handle), lambda: _layout(handle))


def _definition(handle: Handle) -> bytes:
    sections = handle.message.sections
    if handle.edition == 2:
        return bytes(sections[3])
    # Without a grid section, GRIB1 names a grid in its centre's catalogue.
    return bytes(sections.get(2) or (sections[1][4], sections[1][6]))


def _layout(handle: Handle) -> Layout:
    grid_type = handle.word("gridType") or "unknown"
    points = handle.code("numberOfDataPoints")
    if grid_type == "sh":
        return Layout(_bare("sh", (points,), [handle.integer(name) for name in "JKM"]))
    if grid_type == "unstructured_grid":
        mesh = [
            handle.text(n) for n in ("uuidOfHGrid", "numberOfGridUsed", "numberOfGridInReference")
        ]
        return Layout(_bare("unstructured", (points,), mesh))

    rows, columns = handle.integer("Nj") or 0, handle.integer("Ni") or 0
    is_rectangle = rows * columns == points
    scanning = (handle.integer("scanningMode") or 0) if is_rectangle else 0
    if handle.edition == 1:
        scanning &= ~(_ALTERNATE | _STAGGERED)
    try:
        if grid_type in _REDUCED:
            return Layout(_reduced(handle, grid_type, points))
        if not is_rectangle:
            raise UnlocatedError("its points do not form rows and columns")
        if scanning & _STAGGERED:
            raise UnlocatedError("its points are staggered")
        return Layout(_rectangular(geometry.axes_of(handle, rows, columns)), scanning)
    except (UnlocatedError, EccodesError, pyproj.exceptions.ProjError) as error:
        shape = (rows, columns) if is_rectangle else (points,)
        grid = _bare("unlocated", shape, _definition(handle).hex())
        caution = f"the {grid_type} grid {grid.name} is stored without coordinates: {error}"
        return Layout(grid, scanning, caution)


def _name(kind: str, shape: tuple[int, ...], definition: object) -> str:
    """Stores are laid out by this name, so the same definition must always give the same one."""
    digest = sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()
    return f"{kind}-{'x'.join(map(str, reversed(shape)))}-{digest[:6]}"


def _bare(kind: str, shape: tuple[int, ...], definition: object) -> Grid:
    dims = ("y", "x") if len(shape) == 2 else ("values",)
    return Grid(_name(kind, shape, definition), dims, shape, xr.Dataset(), None)


def _reduced(handle: Handle, grid_type: str, points: int) -> Grid:
    number = geometry.gaussian_number(handle) if grid_type == "reduced_gg" else None
    projection = geometry.geographic_projection(handle)
    latitudes, longitudes = handle.reals("latitudes"), handle.reals("longitudes")
    if latitudes.size != points:
        raise UnlocatedError("its rows do not add up to its number of points")
    # To the thousandth of a degree, which is all that GRIB1 can say.
    corners = [round(handle.real(name) * 1000) for name in _CORNERS]
    name = _name(
        _REDUCED[grid_type], (points,), [projection, number, corners, handle.integers("pl")]
    )
    coordinates = _coordinates(
        projection, latitude=("values", latitudes), longitude=("values", longitudes)
    )
    return Grid(name, ("values",), (points,), coordinates, box_of_axes(latitudes, longitudes))


def _rectangular(axes: Axes) -> Grid:
    shape = (axes.y.size, axes.x.size)
    ends = [round(float(axis[end]) * 1e6) for axis in (axes.y, axes.x) for end in (0, -1)]
    name = _name(axes.kind, shape, [axes.projection, ends])
    if axes.kind in ("ll", "gg"):
        coordinates = _coordinates(
            axes.projection, latitude=("latitude", axes.y), longitude=("longitude", axes.x)
        )
        box = box_of_axes(axes.y, axes.x)
        return Grid(name, ("latitude", "longitude"), shape, coordinates, box)

    y, x = dims = ("rlat", "rlon") if axes.kind == "rotated" else ("y", "x")
    transformer = geometry.to_degrees(axes.projection)
    longitudes, latitudes = transformer.transform(*np.meshgrid(axes.x, axes.y), inplace=True)
    for degrees in (latitudes, longitudes):
        degrees[np.isinf(degrees)] = np.nan
    coordinates = _coordinates(
        axes.projection,
        **{y: (y, axes.y), x: (x, axes.x)},
        latitude=(dims, latitudes),
        longitude=(dims, longitudes),
    )
    return Grid(name, dims, shape, coordinates, box_of_points(latitudes, longitudes))


def _coordinates(projection: Projection, **axes: tuple[Any, NDArray[Any]]) -> xr.Dataset:
    variables = {name: xr.Variable(*axis, attrs=_AXES[name]) for name, axis in axes.items()}
    if projection:
        variables["crs"] = xr.Variable((), np.int32(0), attrs=_grid_mapping(projection))
    return xr.Dataset(coords=variables)


def _grid_mapping(projection: Projection) -> dict[str, Any]:
    attributes = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in pyproj.CRS(projection).to_cf().items()
        if value != "unknown"
    }
    # CF requires this, and pyproj leaves it out.
    if projection["proj"] == "stere":
        attributes["latitude_of_projection_origin"] = projection["lat_0"]
    return attributes
