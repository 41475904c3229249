from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from matplotlib.transforms import Bbox

from rainshed.geography import Box
from rainshed.server.stac.geometry import Shape, geometry_of

points = st.tuples(st.integers(-20, 20), st.integers(-20, 20))
longitudes, latitudes = st.integers(-180, 180), st.integers(-90, 90)


@given(st.lists(points, min_size=3, max_size=3, unique=True), points, points, st.booleans())
def test_meeting_a_box_agrees_with_matplotlib(corners, first, second, is_filled):
    # Off the lattice, so that nothing only touches.
    (west, east), (south, north) = (sorted(pair) for pair in zip(first, second, strict=True))
    box = Box(west + 0.013, south + 0.0071, east + 0.517, north + 0.5093)
    ring = [*corners, corners[0]]
    kind, coordinates = ("Polygon", [ring]) if is_filled else ("LineString", ring)
    expected = Path(ring).intersects_bbox(Bbox.from_extents(*box), filled=is_filled)
    assert Shape.of({"type": kind, "coordinates": coordinates}).meets(box) == expected


@given(longitudes, longitudes, latitudes, latitudes, st.integers(-179, 179), latitudes)
def test_a_boxs_geometry_holds_just_the_points_of_the_box(west, east, one, other, x, y):
    south, north = sorted((one, other))
    shape = Shape.of(geometry_of(Box(west, south, east, north)))
    along = west <= x <= east if west <= east else x >= west or x <= east
    assert shape.meets(Box(x, y, x, y)) == (along and south <= y <= north)


def test_a_box_in_a_hole_is_not_met():
    rings = [[[-n, -n], [n, -n], [n, n], [-n, n], [-n, -n]] for n in (20, 10)]
    shape = Shape.of({"type": "Polygon", "coordinates": rings})
    assert not shape.meets(Box(-5, -5, 5, 5))
    assert shape.meets(Box(12, -5, 15, 5))
