"""Made-up winds on projected grids, and the values that they have relative to the earth."""

import eccodes
import numpy as np
import pyproj

from tests.support.grib_samples import PATTERN, message

U, V = 3 + PATTERN, -8 + PATTERN
FIRST = {"latitudeOfFirstGridPointInDegrees": 40, "longitudeOfFirstGridPointInDegrees": 300}
SOUTH = {"latitudeOfFirstGridPointInDegrees": -60}
PLANE = {"Nx": 8, "Ny": 4, "scanningMode": 64, "DxInMetres": 20_000, "DyInMetres": 20_000} | FIRST
CONE = {"Latin1InDegrees": 30, "Latin2InDegrees": 60, "LoVInDegrees": 260}
LAMBERT = {"gridType": "lambert", **PLANE, **CONE}
POLAR = {"gridType": "polar_stereographic", **PLANE, "orientationOfTheGridInDegrees": 100}
ROTATED = {"gridType": "rotated_ll", "jScansPositively": 1}
ROTATED |= {"latitudeOfFirstGridPointInDegrees": 20, "latitudeOfLastGridPointInDegrees": 20.75}
ROTATED |= {"longitudeOfFirstGridPointInDegrees": 15, "longitudeOfLastGridPointInDegrees": 16.75}
ROTATED |= {"iDirectionIncrementInDegrees": 0.25, "jDirectionIncrementInDegrees": 0.25}
ROTATED |= {"latitudeOfSouthernPoleInDegrees": -40, "longitudeOfSouthernPoleInDegrees": 10}
GRIDS = {
    "lambert": LAMBERT | {"LaDInDegrees": 30},
    "lambert-1": {"edition": 1} | LAMBERT,
    "lambert-south": LAMBERT
    | SOUTH
    | {"Latin1InDegrees": -30, "Latin2InDegrees": -60, "LaDInDegrees": -30}
    | {"projectionCentreFlag": 128},
    "north": POLAR | {"LaDInDegrees": 60},
    "north-1": {"edition": 1} | POLAR,
    "south": POLAR | SOUTH | {"projectionCentreFlag": 128, "LaDInDegrees": -60},
    "south-1": {"edition": 1} | POLAR | SOUTH | {"projectionCentreFlag": 128},
    "rotated": ROTATED,
    "rotated-1": {"edition": 1} | ROTATED,
    "mercator": {"gridType": "mercator", "Ni": 8, "Nj": 4, "scanningMode": 64, **FIRST}
    | {"LaDInDegrees": 20, "DiInMetres": 20_000, "DjInMetres": 20_000}
    | {"latitudeOfLastGridPointInDegrees": 40.4, "longitudeOfLastGridPointInDegrees": 301.3},
}


def on(grid, param, value, along_grid=True, **keys):
    flags = {
        "resolutionAndComponentFlags": 8 * along_grid + (0 if "edition" in GRIDS[grid] else 48)
    }
    return message(
        param=param, value=value, packingType="grid_simple", **keys | GRIDS[grid] | flags
    )


def positions(data, shape=(4, 8)):
    handle = eccodes.codes_new_from_message(data)
    try:
        return [
            eccodes.codes_get_array(handle, k).reshape(shape) for k in ("longitudes", "latitudes")
        ]
    finally:
        eccodes.codes_release(handle)


def on_earth(grid, u=U, v=V):
    """Rotate by the azimuth of the grid's columns. The last row has no next point to aim at."""
    # ecCodes misplaces GRIB1's south polar grid, so each is taken in GRIB2.
    longitudes, latitudes = positions(on(grid.removesuffix("-1"), "u", 0))
    sphere = pyproj.Geod(a=6371229, b=6371229)
    forward, back, _ = sphere.inv(longitudes[:-1], latitudes[:-1], longitudes[1:], latitudes[1:])
    angle = np.radians(np.vstack([forward, back[-1:] + 180]))
    return u * np.cos(angle) + v * np.sin(angle), v * np.cos(angle) - u * np.sin(angle)


def assert_close(found, expected):
    np.testing.assert_allclose(np.squeeze(found), expected, atol=0.02)
