import random

import pandas as pd
import pytest

from rainshed.errors import RequestError
from tests.corpus import shared
from tests.wmo_samples import warning

WIDE, EAST = "4200 9400 4300 9400 4300 9200 4200 9200", "4200 9300 4300 9300 4300 9200 4200 9200"
IN_WEST, IN_EAST = (-93.5, 42.5), (-92.5, 42.5)


def vtec(action, end, start="000000T0000", number=43):
    return f"O.{action}.KDMX.TO.W.{number:04}.{start}Z-{end}Z"


# Issued in the old year, cancelled in its west, extended into the new year, then cancelled.
STORY = [
    warning("312300", ("IAC001-003", vtec("NEW", "241231T2345", "241231T2300"), WIDE)),
    warning(
        "312320",
        ("IAC001", vtec("CAN", "241231T2345"), EAST),
        ("IAC003", vtec("CON", "241231T2345"), EAST),
    ),
    warning("312340", ("IAC003", vtec("EXT", "250101T0100"), EAST)),
    warning("010030", ("IAC003", vtec("CAN", "250101T0100"), EAST)),
]


@pytest.fixture(scope="module", params=range(3))
def cat(new_site, request):
    story = [*STORY, warning("150000", ("IAC005", vtec("NEW", "250515T0100", "250515T0000"), WIDE))]
    random.Random(request.param).shuffle(story)
    with new_site() as site:
        for bulletin in story:
            site.queue(bulletin, received="2025-01-01T01:00")
        site.work()
        yield site.catalog


@pytest.mark.parametrize(
    ("time", "west", "east"),
    [
        ("2024-12-31T22:59", 0, 0),
        ("2024-12-31T23:00", 1, 1),
        ("2024-12-31T23:19", 1, 1),
        ("2024-12-31T23:20", 0, 1),
        ("2025-01-01T00:29", 0, 1),
        ("2025-01-01T00:30", 0, 0),
        (("2024-12-31T23:10", "2025-01-01T06:00"), 1, 1),
    ],
)
def test_validity_and_shape_follow_the_statements_in_any_order(cat, time, west, east):
    assert [len(cat.warnings(time=time, point=p)) for p in (IN_WEST, IN_EAST)] == [west, east]
    assert [len(cat.warnings(time=time, zone=z)) for z in ("iac001", "IAC003")] == [west, east]
    assert cat.warnings(time=time, point=(-91, 42.5)).empty


def test_a_number_used_again_is_another_event(cat):
    first, second = cat.warnings(phenomenon="to", office="KDMX").itertuples()
    assert (first.start, first.end) == tuple(
        pd.to_datetime(["2024-12-31T23:00Z", "2025-01-01T00:30Z"])
    )
    assert (first.action, len(first.history), second.history) == ("CAN", 5, [second.vtec])


def test_a_point_with_its_latitude_first_is_refused(cat):
    with pytest.raises(RequestError, match="longitude, then the latitude"):
        cat.warnings(point=(42.5, -93.5))


def test_a_real_warning_ends_when_it_is_cancelled(site):
    site.ingest(shared("corpus/bulletin/warnings_20210606_15.txt"))
    empire = (-89.6, 29.39)
    (event,) = site.catalog.warnings(
        time="2021-06-06T15:20", point=empire, phenomenon="TO"
    ).itertuples()
    assert (event.number, event.end) == (32, pd.Timestamp("2021-06-06T15:33Z"))
    assert site.catalog.warnings(time="2021-06-06T15:40", phenomenon="TO").empty
