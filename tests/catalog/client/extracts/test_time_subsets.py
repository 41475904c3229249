"""`open(time=)`, for each kind of thing that it gives."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

from rainshed.catalog.client.extracts import subsets, writers
from rainshed.catalog.client.time_subsets import TimeWindow, tree_within
from rainshed.errors import NotFoundError
from rainshed.times import parse_period
from tests.support.grib_samples import message
from tests.support.netcdf_files import add, store
from tests.support.wmo_samples import framed

DAYS = "days since 2024-01-01"
METARS = b"METAR" + b"".join(
    b"\r\r\n%sZ 27010KT 10SM CLR 10/05 A3001=" % start for start in (b"KBOS 151051", b"KORD 151151")
)


def rain(path, times, cells=None, calendar="standard", **attributes):
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(attributes)
        time = add(file, "time", "time", times, units=DAYS, calendar=calendar)
        add(file, "rain", "time", np.arange(1, len(times) + 1, dtype="i2"), scale_factor=2.0)
        if cells:
            time.bounds = "cells"
            add(file, "cells", "time nv", cells)
    return path


def cut_to_each(path, *times):
    tree = store(path).open()
    return [tree_within(tree, TimeWindow(*parse_period(time)), tree) for time in times]


@pytest.fixture(scope="module")
def cat(new_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rain")
    with new_site() as site:
        site.queue(rain(folder / "a.nc", [0, 1 / 24, 2 / 24, 1]), dataset="hourly")
        site.queue(rain(folder / "b.nc", [2, 3]), dataset="hourly")
        month = {"time_coverage_start": "2024-02-01", "time_coverage_duration": "P1M"}
        site.queue(rain(folder / "mean.nc", [45.5], **month), dataset="mean")
        fields = [message(step) for step in (0, 6, 12)]
        fields += [message(step, None, "tp") for step in ("0-6", "0-12")]
        site.queue(b"".join(fields), "run")
        site.queue(framed("SAUS70 KWBC 151100", METARS), "metars", received="2024-03-15T12:00Z")
        site.work()
        yield site.catalog


def test_a_dataset_or_a_file_is_cut_to_one_time_or_to_a_span(cat):
    assert cat.open(dataset="hourly", time="2024-01-01T01:00")["rain"].values.tolist() == [4]
    joined = cat.open(dataset="hourly", time=("2024-01-02", "2024-01-03"))
    assert joined["time"].dt.day.values.tolist() == [2, 3]
    assert cat.open(file="a.nc", time="2024-01-01")["rain"].values.tolist() == [2, 4, 6]
    assert cat.open(file="a.nc", time=("2024-01-02", None), raw=True)["rain"].values.tolist() == [4]
    for asked in ({"dataset": "hourly"}, {"file": "a.nc"}, {"file": "b.nc"}):
        with pytest.raises(NotFoundError, match="has no data at 2024-01-01T01:30"):
            cat.open(**asked, time="2024-01-01T01:30")


def test_a_lone_time_covers_what_the_attributes_say(cat):
    assert cat.open(file="mean.nc", time="2024-02-10")["rain"].values.tolist() == [2]
    with pytest.raises(NotFoundError):
        cat.open(file="mean.nc", time="2024-01")


@pytest.mark.parametrize("asked", [{"dataset": "gfs"}, {"file": "run"}])
def test_grib_gives_the_fields_that_are_valid_then_or_else_cover_that_time(cat, asked):
    def hours(time):
        tree = cat.open(**asked, time=time)
        return {
            name: node["valid_time"].dt.hour.values.tolist()
            for node in tree.leaves
            for name in node.data_vars
        }

    assert hours("2024-01-01T06:00") == {"t": [6], "tp": [6]}
    assert hours(("2024-01-01T03:00", None)) == {"t": [6, 12], "tp": [6, 12]}
    assert hours("2024-01-01T09:00") == {"tp": [12]}


def test_a_file_of_reports_gives_those_of_that_time(cat):
    tree = cat.open(file="metars", time=("2024-03-15T11:30", None))
    assert (list(tree), tree["observations"]["station"].item()) == (["observations"], "KORD")
    with pytest.raises(NotFoundError):
        cat.open(file="metars", time="2024-03-14")


@pytest.mark.parametrize("calendar", ["standard", "all_leap"])
def test_a_day_gives_the_mean_of_its_month(tmp_path, calendar):
    path = rain(tmp_path / "rain.nc", [15.5, 45.5], [[0, 31], [31, 60]], calendar)
    *found, none = cut_to_each(path, "2024-02-10", "2024-02", "2024-02-01T00:00", "2024-03")
    assert ([tree["rain"].values.tolist() for tree in found], none) == ([[4]] * 3, None)

    february = subsets.arrays_in(found[1], None, ["rain"])
    writers.write_netcdf(february, tmp_path / "part.nc")
    assert xr.load_dataset(tmp_path / "part.nc")["cells"].dt.month.values.tolist() == [[2, 3]]
    writers.write_csv(february, tmp_path / "part.csv", lambda *_: None)
    assert len((tmp_path / "part.csv").read_text().splitlines()) == 2


def test_an_accumulation_belongs_to_its_end(tmp_path):
    path = rain(tmp_path / "rain.nc", [0.25, 0.5], [[0, 0.25], [0.25, 0.5]])
    for tree in cut_to_each(path, "2024-01-01T03:00", "2024-01-01T06:00"):
        assert tree["rain"].values.tolist() == [2]


@pytest.mark.parametrize(("along", "days"), [("profile", [0, 1]), ("obs", [0, 0, 1, 1, 1])])
def test_ragged_arrays_keep_each_sample_with_its_profile(tmp_path, along, days):
    with netCDF4.Dataset(tmp_path / "ragged.nc", "w") as file:
        add(file, "count", "profile", [2, 3], sample_dimension="obs")
        add(file, "depth", "obs", [10, 20, 1, 2, 3])
        add(file, "time", along, days, units=DAYS)
    (tree,) = cut_to_each(tmp_path / "ragged.nc", "2024-01-02")
    counts = [3] if along == "profile" else [0, 3]
    assert (tree["count"].values.tolist(), tree["depth"].values.tolist()) == (counts, [1, 2, 3])


def test_groups_that_share_a_swath_are_cut_alike(tmp_path):
    with netCDF4.Dataset(tmp_path / "swath.nc", "w") as file:
        times = [[0, 0.5], [1, 1.5], [2, 2.5]]
        add(file.createGroup("geolocation"), "time", "row column", times, units=DAYS)
        add(file.createGroup("product"), "ozone", "row column", [[1, 2], [3, 4], [5, 6]])
    (tree,) = cut_to_each(tmp_path / "swath.nc", "2024-01-02")
    assert tree["product/ozone"].values.tolist() == [[3, 4]]
