"""The bounding box of a set of positions, in degrees."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rainshed.geography import Box

# Longitudes go round the globe if their widest gap is negligible, or is just one more grid step.
_NEGLIGIBLE_GAP = 0.5
_COARSEST_STEP = 45.0
_STEP_TOLERANCE = 1.5

_CELLS_AROUND_POLE = 2


def box_of_points(latitudes: ArrayLike, longitudes: ArrayLike) -> Box | None:
    """The box of points or a track (1-D), or of a grid or swath (2-D), which may hold a pole.

    Positions that are NaN or not on the globe are left out. None if none is left.
    """
    latitudes, longitudes = np.asarray(latitudes), np.asarray(longitudes)
    known = _is_latitude(latitudes) & _is_longitude(longitudes)
    box = _box(latitudes[known], longitudes[known])
    if box is None or latitudes.ndim != 2 or min(latitudes.shape) < 2:
        return box
    if box.north > 0 and _surrounds_pole(np.where(known, latitudes, np.nan), longitudes):
        box = Box(-180.0, box.south, 180.0, 90.0)
    if box.south < 0 and _surrounds_pole(np.where(known, -latitudes, np.nan), longitudes):
        box = Box(-180.0, -90.0, 180.0, box.north)
    return box


def box_of_axes(latitudes: ArrayLike, longitudes: ArrayLike) -> Box | None:
    """The box of the grid that has a point at each of these latitudes and longitudes."""
    latitudes, longitudes = np.asarray(latitudes), np.asarray(longitudes)
    return _box(latitudes[_is_latitude(latitudes)], longitudes[_is_longitude(longitudes)])


def _is_latitude(values: NDArray[Any]) -> NDArray[np.bool_]:
    # An axis made by adding up steps may overshoot the pole by a rounding error.
    return (values >= -90.01) & (values <= 90.01)


def _is_longitude(values: NDArray[Any]) -> NDArray[np.bool_]:
    return (values >= -720.0) & (values <= 720.0)


def _box(latitudes: NDArray[Any], longitudes: NDArray[Any]) -> Box | None:
    if not latitudes.size or not longitudes.size:
        return None
    west, east = _extent(longitudes)
    south, north = np.clip([float(latitudes.min()), float(latitudes.max())], -90, 90).tolist()
    return Box(west, south, east, north)


def _extent(longitudes: NDArray[Any]) -> tuple[float, float]:
    """West and east: the two sides of the widest gap."""
    longitudes = longitudes.astype(np.float64)
    meridians = np.unique(longitudes - 360 * np.floor((longitudes + 180) / 360))
    if meridians.size == 1:
        return float(meridians[0]), float(meridians[0])
    # The gap over the date line comes first, so that it wins a tie.
    gaps = np.diff(meridians, prepend=meridians[-1] - 360)
    widest = int(gaps.argmax())
    step = min(np.delete(gaps, widest).max() * _STEP_TOLERANCE, _COARSEST_STEP)
    if gaps[widest] <= max(step, _NEGLIGIBLE_GAP):
        return -180.0, 180.0
    west, east = float(meridians[widest]), float(meridians[widest - 1])
    return max(west, -180.0), 180.0 if east <= -180 else east


def _surrounds_pole(latitudes: NDArray[Any], longitudes: NDArray[Any]) -> bool:
    """Whether a walk round the grid's northernmost point passes through every longitude."""
    centre = np.unravel_index(np.nanargmax(latitudes), latitudes.shape)
    window = tuple(
        slice(max(index - _CELLS_AROUND_POLE, 0), index + _CELLS_AROUND_POLE + 1)
        for index in map(int, centre)
    )
    rim = _rim(latitudes[window])
    walk = _rim(longitudes[window])[~np.isnan(rim)].astype(np.float64)
    if walk.size < 3 or np.nanmean(rim) <= 0:
        return False
    unwrapped = np.unwrap(np.append(walk, walk[0]), period=360)
    return bool(abs(unwrapped[-1] - unwrapped[0]) > 180)


def _rim(grid: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([grid[0, :-1], grid[:-1, -1], grid[-1, :0:-1], grid[:0:-1, 0]])
