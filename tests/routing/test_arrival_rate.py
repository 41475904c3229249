"""Only a feed that has lasted for seconds is steady."""

import pytest

from rainshed.routing.arrival_rate import ArrivalRate


@pytest.mark.parametrize(
    ("files_each_second", "is_steady"),
    [
        ([5, 5, 0], True),
        ([0, 900, 900], False),
        ([4, 900, 900], False),
        ([5, 5, 0, 900], False),
    ],
)
def test_the_last_two_complete_seconds_decide(files_each_second, is_steady):
    now = 100.5
    rate = ArrivalRate(lambda: now)
    for files in files_each_second:
        now += 1
        for _ in range(files):
            rate.add(1)
    assert rate.is_steady() is is_steady
