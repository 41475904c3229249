import numpy as np
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainshed.decoders import footprint
from rainshed.decoders.footprint import box_of_axes, box_of_points
from rainshed.geography import Box

seeded = settings(derandomize=True, max_examples=150, deadline=None)
# Quarters of a degree, so that adding whole turns is exact.
quarters = st.integers(-720, 1440).map(lambda count: count / 4)
positions = st.lists(st.tuples(st.floats(-90, 90), quarters), min_size=1, max_size=30)


def polar_grid(pole, x, y):
    projection = pyproj.Proj(proj="stere", lat_0=pole, lon_0=-45)
    longitudes, latitudes = projection(*np.meshgrid(x, y), inverse=True)
    return latitudes, longitudes


@seeded
@given(positions)
def test_the_box_holds_every_point(points):
    box = box_of_points(*np.transpose(points))
    assert -180 <= box.west <= 180
    assert -180 <= box.east <= 180
    for latitude, longitude in points:
        assert box.south <= latitude <= box.north
        assert any((longitude - west) % 360 <= east - west for west, east in box.spans())


@seeded
@given(positions)
def test_the_longitude_convention_does_not_matter(points):
    latitudes, longitudes = np.transpose(points)
    assert box_of_points(latitudes, longitudes % 360) == box_of_points(latitudes, longitudes)


@seeded
@given(quarters, st.integers(1, 340))
def test_a_regional_grid_keeps_its_edges(west, width):
    latitudes, longitudes = np.arange(-10.0, 91, 10), west + np.arange(width + 1)
    box = box_of_axes(latitudes, longitudes)
    assert (box.west % 360, box.east % 360) == (west % 360, (west + width) % 360)
    assert sum(end - start for start, end in box.spans()) == width
    assert box_of_points(*np.meshgrid(latitudes, longitudes, indexing="ij")) == box


@pytest.mark.parametrize("step", [0.1, 2.5, 30])
@pytest.mark.parametrize("first", [0, -180, 1.25])
def test_a_global_grid_has_every_longitude_but_only_its_own_latitudes(first, step):
    latitudes, longitudes = np.linspace(-88, 88, 9), np.arange(first, first + 360, step, "f4")
    grid = np.meshgrid(latitudes, longitudes, indexing="ij")
    assert box_of_axes(latitudes, longitudes) == box_of_points(*grid) == Box(-180, -88, 180, 88)


@pytest.mark.parametrize("pole", [90, -90])
def test_a_grid_that_is_read_in_bands_keeps_its_edges_and_its_pole(pole, monkeypatch):
    monkeypatch.setattr(footprint, "_POINTS_AT_ONCE", 500)
    axis = np.linspace(-1e6, 1e6, 100)
    latitudes, longitudes = polar_grid(pole, axis, axis + 3e6 * np.sign(-pole))
    edges = longitudes.min(), latitudes.min(), longitudes.max(), latitudes.max()
    assert box_of_points(latitudes, longitudes) == pytest.approx(edges)
    assert pole in box_of_points(*polar_grid(pole, axis, axis))


def test_a_reduced_grid_is_global():
    longitudes = np.concatenate([np.arange(count) * 360 / count for count in range(20, 148, 4)])
    assert box_of_points(np.zeros_like(longitudes), longitudes) == Box(-180, 0, 180, 0)


@seeded
@given(st.sampled_from([90, -90]), st.integers(1, 39), st.integers(1, 39), st.booleans())
def test_a_grid_around_a_pole_reaches_it(pole, column, row, on_a_point):
    x, y = (np.arange(41.0) - index + (0 if on_a_point else 0.4) for index in (column, row))
    latitudes, longitudes = polar_grid(pole, x * 1e5, y * 1e5)
    south, north = (latitudes.min(), 90) if pole > 0 else (-90, latitudes.max())
    assert box_of_points(latitudes, longitudes) == Box(-180, south, 180, north)


def test_a_grid_beside_a_pole_does_not_reach_it():
    latitudes, longitudes = polar_grid(90, np.arange(-20, 21) * 1e5, np.arange(-30, 0) * 1e5)
    expected = Box(longitudes.min(), latitudes.min(), longitudes.max(), latitudes.max())
    assert box_of_points(latitudes, longitudes) == expected


def test_positions_that_are_missing_are_left_out():
    assert box_of_points([1, np.nan, 3, -999], [170, 0, 190, 5]) == Box(170, 1, -170, 3)
    assert box_of_points([[np.nan, 1], [np.inf, 2]], [[0, np.nan], [0, np.inf]]) is None
    assert box_of_axes([], [1]) is None
