"""The questions that a notebook asks."""

import pickle
import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest

from rainshed.catalog import Catalog
from rainshed.catalog.tables.datasets import refresh_datasets
from rainshed.db.site_state import record_roots
from rainshed.errors import DataLostError, NotFoundError, RequestError
from rainshed.maintenance.retention.history import prune_events
from rainshed.maintenance.retention.withdrawing_by_hand import files_to_withdraw, withdraw_file
from tests.support.grib_samples import PATTERN, message
from tests.support.netcdf_files import sea_ice
from tests.support.served_site import WAYS, asked

HOUR = np.timedelta64(1, "h")


@pytest.fixture(scope="module")
def stocked(new_site):
    with new_site() as site:
        for day in (1, 2):
            run = {"date": 20240100 + day}
            for step in (12, 0, 6):
                parts = [
                    message(step, level, param, base + day + step + level / 100, **run)
                    for param, base in (("t", 230), ("u", 0))
                    for level in (850, 500)
                ]
                parts += [message(step, None, "2t", 280, **run), message(step, None, "t", **run)]
                parts += [message(f"0-{step}", None, "tp", step, **run)] if step else []
                site.queue(b"".join(parts), f"gfs.{day}.f{step:03}")
        site.queue(sea_ice(2, west=170, title="Bering Sea ice"), "ice-nh_2.nc")
        site.queue(sea_ice(1, west=170, title="Bering Sea ice"), "ice-nh_1.nc")
        site.queue(sea_ice(20, west=-40, south=-70, title="100% Weddell"), "ice-sh_20.nc")
        site.queue(b"no weather here", "it's_%_junk")
        site.work()
        yield site


@pytest.fixture(scope="module", params=WAYS)
def cat(stocked, request):
    with asked(stocked, request.param):
        yield stocked.catalog


@pytest.fixture(params=WAYS)
def site(site, request):
    with asked(site, request.param):
        yield site


@pytest.mark.parametrize(
    ("question", "names"),
    [
        ({}, ["gfs", "ice-nh", "ice-sh"]),
        ({"text": "SEA ice bering"}, ["ice-nh"]),
        ({"text": "%"}, ["ice-sh"]),
        ({"text": "'; DROP TABLE files; --"}, []),
        ({"variable": "air_temperature"}, ["gfs"]),
        ({"variable": "sea_ice_area_fraction", "time": "2024-01-20"}, ["ice-sh"]),
        ({"time": ("2024-01-02T13:00", None)}, ["ice-sh"]),
        ({"time": "2023"}, []),
        ({"bbox": (-175, 60, -172, 65)}, ["gfs", "ice-nh"]),
        ({"bbox": (185, 60, 188, 65)}, ["gfs", "ice-nh"]),
        ({"bbox": (175, 60, -175, 65)}, ["gfs", "ice-nh"]),
        ({"bbox": (-100, 60, 100, 65)}, ["gfs"]),
        ({"bbox": (0, -90, 360, -60)}, ["gfs", "ice-sh"]),
    ],
)
def test_datasets_are_found(cat, question, names):
    assert list(cat.datasets(**question)["name"]) == names


def test_a_dataset_sums_up_its_files(cat):
    ice = cat.datasets("bering").iloc[0]
    assert (ice["title"], ice["files"], ice["kinds"]) == ("Bering Sea ice", 2, ["netcdf"])
    assert (ice["start"], ice["end"]) == tuple(pd.date_range("2024-01-01", periods=2, tz="UTC"))
    assert list(ice[["west", "south", "east", "north"]]) == [170, 60, -170, 70]


def test_a_dataset_shrinks_when_a_file_goes(site):
    site.ingest(sea_ice(1), "ice_a.nc")
    site.ingest(sea_ice(30, west=100), "ice_b.nc")
    refresh_datasets(site.connection)
    withdraw_file(site.connection, site.store, *files_to_withdraw(site.connection, [2]))
    site.ingest(sea_ice(2), "ice_b.nc")
    before_refreshing = site.catalog.datasets()
    refresh_datasets(site.connection)
    pd.testing.assert_frame_equal(site.catalog.datasets(), before_refreshing)
    ice = before_refreshing.iloc[0]
    assert (ice["files"], ice["end"].day, ice["east"]) == (2, 2, 20)


def test_files_are_found(cat):
    assert list(cat.files("ice-*", time="2024-01-01")["name"]) == ["ice-nh_1.nc"]
    assert list(cat.files(name="gfs.2.*", limit=2)["name"]) == ["gfs.2.f000", "gfs.2.f006"]
    assert list(cat.files(status="Quarantined")["name"]) == ["it's_%_junk"]
    assert list(cat.files(name="*_%_*")["status"]) == ["quarantined"]
    assert list(cat.files(name="none").columns) == list(cat.files().columns)


def test_fields_are_listed_and_read(cat):
    fields = cat.fields(file="gfs.1.f006", param="t", levelist=[500, 850])
    assert list(fields["position"]) == [0, 1]
    array = cat.read(fields["id"][1])
    np.testing.assert_array_equal(array.values, 242 + PATTERN)
    assert (array.attrs["standard_name"], array.attrs["units"]) == ("air_temperature", "K")
    assert array["valid_time"] == np.datetime64("2024-01-01T06")


@pytest.mark.parametrize("day", ["latest", 20240102, "2024-01-02", date(2024, 1, 2)])
def test_retrieve_gives_a_sorted_cube(cat, day):
    cube = cat.retrieve(dataset="gfs", date=day, param=["t", "u"], step="0/to/12/by/6")
    assert cube["t"].dims == ("step", "levelist", "latitude", "longitude")
    assert list(cube["step"].values // HOUR) == [0, 6, 12]
    assert list(cube["levelist"].values) == [500, 850]
    np.testing.assert_array_equal(cube["u"].sel(step="6h", levelist=850), 16.5 + PATTERN)


def test_retrieve_spans_runs_and_kinds_of_level(cat):
    with pytest.warns(UserWarning, match="2 fields are missing: param=tp,step=0"):
        cube = cat.retrieve(param="t/2t/tp")
    assert cube["t"].dims[:3] == ("time", "step", "levelist")
    assert cube["2t"].dims == ("time", "step", "latitude", "longitude")
    rain = cube["tp"].isel(time=0, latitude=0, longitude=0).values
    np.testing.assert_array_equal(rain, [np.nan, 6, 12])
    assert "levelist" not in cat.retrieve(param="t", levtype="surface").dims


def test_a_lazy_result_can_be_cut_chunked_and_sent_to_another_process(cat):
    array = cat.retrieve(param="t", date=20240101)["t"]
    cut = {"step": [2, 0], "latitude": slice(None, None, -2), "longitude": [5, 1]}
    expected = array.copy().load().isel(cut).values
    np.testing.assert_array_equal(array.isel(cut).values, expected)
    np.testing.assert_array_equal(array.chunk(step=1).isel(cut).compute().values, expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(array)).isel(cut).values, expected)


def test_a_dataset_opens_in_order_of_time(cat):
    assert list(cat.open(dataset="ice-nh")["time"].dt.day.values) == [1, 2]
    assert {node.sizes["time"] for node in cat.open(dataset="gfs").leaves} == {2}


@pytest.mark.parametrize(
    ("ask", "error", "words"),
    [
        (lambda cat: cat.retrieve(param="t", levelist=300), NotFoundError, "are: .*500/850"),
        (lambda cat: cat.retrieve(height=300), RequestError, "not a keyword"),
        (lambda cat: cat.retrieve(step="0/to/999999999"), RequestError, "at most 100,000"),
        (lambda cat: cat.open(file="it's_%_junk"), NotFoundError, "quarantined.: its format"),
        (lambda cat: cat.open(file="absent"), NotFoundError, "No file 'absent'"),
        (lambda cat: cat.read(10**9), NotFoundError, "no field"),
        (lambda cat: cat.files(time="01/02/2024"), RequestError, "year first"),
        (lambda cat: cat.files(bbox=(0, 50, 10, 40)), RequestError, "not a box"),
    ],
)
def test_a_question_with_no_answer_says_why(cat, ask, error, words):
    with pytest.raises(error, match=words):
        ask(cat)


def test_a_subscriber_misses_nothing_and_can_resume(site):
    site.ingest(message(0), "before")
    arrivals = site.catalog.subscribe("gfs", timeout=0.2)
    site.ingest(message(6), "first")
    site.ingest(message(6), "elsewhere", dataset="other")
    site.ingest(message(12), "second")
    first, second = arrivals
    assert (first.name, first.status, second.name) == ("first", "stored", "second")
    assert list(site.catalog.subscribe("gfs", after=first.cursor, timeout=0)) == [second]


def test_a_subscriber_is_told_of_events_that_have_been_forgotten(site):
    for step in (0, 6, 12):
        site.ingest(message(step), f"f{step}")
    first, second, third = site.catalog.subscribe(after=0, timeout=0)
    prune_events(site.connection, third.time, dry_run=False)
    assert list(site.catalog.subscribe(after=second.cursor, timeout=0)) == [third]
    with pytest.raises(DataLostError, match="forgotten"):
        list(site.catalog.subscribe(after=first.cursor, timeout=0))


def test_a_database_url_is_enough_to_read(stocked):
    record_roots(stocked.connection, stocked.settings.roots)
    with Catalog(stocked.database_url) as cat:
        assert cat.retrieve(param="2t")["2t"].min() == 280


@pytest.mark.slow
def test_the_engine_and_the_catalogue_import_only_what_they_need():
    program = (
        "import sys, xarray; assert 'rainshed' in xarray.backends.list_engines();"
        "print(*sys.modules); from rainshed.catalog import Catalog; print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    for_engines, for_catalog = (set(line.split()) for line in output.splitlines())
    assert not {"psycopg", "rainshed.decoders"} & for_engines
    assert "rainshed.catalog.client.catalog" in for_catalog
    assert not {"prefect", "great_expectations"} & for_catalog


@pytest.mark.filterwarnings("ignore:No field has date")
def test_a_star_matches_in_every_call(new_site):
    with new_site() as site:
        site.ingest(message(date=20240117), "gfs.f000")
        assert len(site.catalog.fields(dataset="g*", date="2024-01")) == 1
        assert [len(site.catalog.files(time=t)) for t in ("2024", "2024-01", "2024-02")] == [
            1,
            1,
            0,
        ]
        assert list(site.catalog.retrieve(file="gfs.*")) == ["t"]
        assert len(list(site.catalog.subscribe("g*", after=0, timeout=0))) == 1


def test_a_request_that_is_met_in_part_says_what_it_lacks(new_site):
    with new_site() as site:
        site.ingest(message(step=6) + message(step="0-6", param="tp", level=None))
        with pytest.warns(UserWarning, match="No field has param=uu or step=12. The rest"):
            assert list(site.catalog.retrieve(param="t/tp/uu", step="6/12")) == ["t", "tp"]
        with pytest.raises(NotFoundError, match="No file 'typo' has arrived"):
            site.catalog.fields(file="typo")
        with pytest.raises(RequestError, match="dataset takes one piece of text"):
            site.catalog.files(dataset=["gfs", "hrrr"])
