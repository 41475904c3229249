import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainshed.geography import Box, box_between, enclosing

seeded = settings(derandomize=True, max_examples=200, deadline=None)
boxes = st.builds(
    lambda west, width, south, height: box_between(west, south, west + width, south + height),
    st.integers(-180, 359),
    st.integers(0, 360),
    st.integers(-90, 0),
    st.integers(0, 90),
)


def meridians(box):
    """Its longitudes, in half degrees east of Greenwich."""
    return {
        half % 720 for west, east in box.spans() for half in range(int(2 * west), int(2 * east) + 1)
    }


@seeded
@given(st.integers(-180, 359), st.integers(0, 360))
def test_a_box_runs_eastward_from_its_west(west, width):
    box = box_between(west, 0, west + width, 1)
    assert meridians(box) == {half % 720 for half in range(2 * west, 2 * (west + width) + 1)}
    assert max(abs(box.west), abs(box.east)) <= 180


@seeded
@given(st.lists(boxes, min_size=1, max_size=6))
def test_the_enclosing_box_holds_them_all_and_leaves_out_the_widest_gap(parts):
    whole = enclosing(parts)
    covered = set().union(*map(meridians, parts))
    circle = "".join("x" if half in covered else "." for half in range(720))
    assert covered <= meridians(whole)
    assert 720 - len(meridians(whole)) == max(map(len, (circle * 2).split("x")))
    assert whole.south == min(part.south for part in parts)
    assert whole.north == max(part.north for part in parts)


@pytest.mark.parametrize(
    ("parts", "whole"),
    [
        ([], None),
        ([Box(170, 0, 175, 1), Box(-175, 2, -170, 3)], Box(170, 0, -170, 3)),
        ([Box(-10, 0, -5, 1), Box(5, 0, 10, 1)], Box(-10, 0, 10, 1)),
        ([Box(0, 0, 180, 1), Box(170, 0, 10, 1)], Box(-180, 0, 180, 1)),
    ],
)
def test_enclosing(parts, whole):
    assert enclosing(parts) == whole
