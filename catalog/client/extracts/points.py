"""Extracts series at many points, as lazy arrays that read each field once."""

from math import prod
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from rainshed.catalog.client.extracts.blocks import block_shape, blocks
from rainshed.catalog.client.extracts.boxes import positions_of
from rainshed.catalog.client.extracts.nearest import Nearest, nearest_to
from rainshed.catalog.client.extracts.places import NamedPoints
from rainshed.wording import listed


def at_points(fields: xr.Dataset, places: NamedPoints) -> tuple[xr.Dataset, str]:
    """Return the fields at these points, and a warning (or "") about those outside the grid."""
    longitude, latitude = positions_of(fields)
    nearest = nearest_to(places, longitude, latitude)
    grid_dims = {*longitude.dims, *latitude.dims}
    coordinates: dict[Any, Any] = {
        name: coordinate.variable
        for name, coordinate in fields.coords.items()
        if name != "crs" and grid_dims.isdisjoint(coordinate.dims)
    }
    coordinates |= {
        "point": ("point", places.names),
        "longitude": ("point", places.longitudes, longitude.attrs),
        "latitude": ("point", places.latitudes, latitude.attrs),
        "nearest_longitude": _of_nearest(nearest.longitudes, "longitude of", "degrees"),
        "nearest_latitude": _of_nearest(nearest.latitudes, "latitude of", "degrees"),
        "distance": _of_nearest(nearest.metres, "distance to", "m"),
    }
    series = {
        name: xr.Variable(
            (*array.dims[: -len(grid_dims)], "point"),
            indexing.LazilyIndexedArray(_PointArray(array.variable, nearest)),
            {key: value for key, value in array.attrs.items() if key != "grid_mapping"},
        )
        for name, array in fields.data_vars.items()
    }
    return xr.Dataset(series, coordinates, fields.attrs), _outside_warning(
        places.names[nearest.outside]
    )


class _PointArray(BackendArray):
    """A lazy array of the values at the nearest grid points."""

    def __init__(self, fields: xr.Variable, nearest: Nearest) -> None:
        self._fields = fields
        self._nearest = nearest
        self.shape = (*fields.shape[: -len(nearest.indexes)], len(nearest.outside))
        self.dtype = fields.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> NDArray[Any]:
        picked = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        *leading, points = map(np.atleast_1d, picked)
        shape = list(map(len, leading))
        values = np.empty([*shape, len(points)], self.dtype)
        # Fields support only outer indexing, so read the rows and columns that the points lie on.
        lines = [np.unique(along[points], return_inverse=True) for along in self._nearest.indexes]
        window, within = zip(*lines, strict=True)
        for block in blocks(shape, block_shape(shape, prod(map(len, window)))):
            some = [positions[part] for positions, part in zip(leading, block, strict=True)]
            values[block] = self._fields[(*some, *window)].values[(..., *within)]
        values[..., self._nearest.outside[points]] = np.nan
        return values.reshape([len(positions) for positions in picked if positions.ndim])


def _of_nearest(values: NDArray[Any], what: str, units: str) -> xr.Variable:
    attributes = {"long_name": f"{what} the nearest grid point", "units": units}
    return xr.Variable("point", values, attributes)


def _outside_warning(names: NDArray[Any]) -> str:
    if not len(names):
        return ""
    return (
        f"These points lie outside the grid, and have no values: {listed(map(str, names))}. "
        "A position is the longitude, then the latitude."
    )
