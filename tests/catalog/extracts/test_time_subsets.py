"""Cutting a stored file's arrays by time, where its steps are means or accumulations."""

import netCDF4
import pytest
import xarray as xr

from rainshed.catalog.extracts import subsets, writers
from rainshed.errors import NotFoundError
from rainshed.times import period
from tests.netcdf_files import add, store


def rain(tmp_path, times, cells=None, calendar="standard", **attributes):
    with netCDF4.Dataset(tmp_path / "rain.nc", "w") as file:
        file.setncatts(attributes)
        time = add(file, "time", "time", times, units="days since 2024-01-01", calendar=calendar)
        add(file, "rain", "time", range(1, len(times) + 1))
        if cells:
            time.bounds = "cells"
            add(file, "cells", "time nv", cells)
    return subsets.arrays_in(store(tmp_path / "rain.nc").open(), None, ["rain"])


def steps(arrays, time):
    return subsets.within_span(arrays, *period(time))["rain"].values.tolist()


@pytest.mark.filterwarnings("ignore:Times can.t be serialized faithfully")
@pytest.mark.parametrize("calendar", ["standard", "all_leap"])
def test_a_day_gives_the_mean_of_its_month(tmp_path, calendar):
    means = rain(tmp_path, [15.5, 45.5], [[0, 31], [31, 60]], calendar)
    for time in ("2024-02-10", "2024-02", "2024-02-01T00:00"):
        assert steps(means, time) == [2]
    with pytest.raises(NotFoundError):
        steps(means, "2024-03")

    february = subsets.within_span(means, *period("2024-02"))
    writers.write_as_it_is(february, tmp_path / "part.nc")
    assert xr.load_dataset(tmp_path / "part.nc")["cells"].dt.month.values.tolist() == [[2, 3]]
    writers.write_csv(february, tmp_path / "part.csv", lambda *_: None)
    assert len((tmp_path / "part.csv").read_text().splitlines()) == 2


def test_an_accumulation_belongs_to_its_end(tmp_path):
    sums = rain(tmp_path, [0.25, 0.5], [[0, 0.25], [0.25, 0.5]])
    assert steps(sums, "2024-01-01T03:00") == steps(sums, "2024-01-01T06:00") == [1]


def test_a_lone_time_covers_what_the_attributes_say(tmp_path):
    mean = rain(tmp_path, [45.5], time_coverage_start="2024-02-01", time_coverage_duration="P1M")
    assert steps(mean, "2024-02-10") == [1]
    with pytest.raises(NotFoundError):
        steps(mean, "2024-01")
