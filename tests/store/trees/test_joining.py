import cftime
import netCDF4
import numpy as np
import pytest

from rainshed.errors import RequestError
from rainshed.store.trees.joining import join_trees
from tests.support.netcdf_files import add, store


@pytest.fixture
def series(tmp_path):
    """Makes a file in which `v` is the time's number, and opens its store."""

    def make(name, days, *, dim="time", x=(0, 1), since="2000-01-01", scale=1.0, edit=None):
        with netCDF4.Dataset(tmp_path / name, "w") as file:
            add(file, "time", dim, np.float64(days), units=f"days since {since}")
            add(file, "x", "x", x)
            add(file, "mask", "x", np.ones(len(x)))
            values = np.multiply.outer(days, np.ones(len(x))) / scale
            add(file, "v", f"{dim} x", values.astype("i2"), scale_factor=scale, units="K")
            file.setncatts({"title": "the same", "history": name})
            if edit:
                edit(file)
        return {name: store(tmp_path / name).open()}

    return make


def days_of(tree):
    return tree["time"].dt.day.values.tolist()


def test_one_file_is_returned_as_it_is(series):
    trees = series("a", [0])
    assert join_trees(trees) is trees["a"]


@pytest.mark.parametrize("dim", ["time", "record"])
def test_each_file_keeps_its_packing_and_time_units(series, dim):
    later = series("b", [0.25], dim=dim, since="2000-01-10", scale=0.125)
    joined = join_trees(series("a", [0, 1], dim=dim) | later)
    assert days_of(joined) == [1, 2, 10]
    assert joined["v"].chunks
    assert joined["v"][:, 0].values.tolist() == [0, 1, 0.25]
    assert joined["v"].sel(time="2000-01-10T06").values.tolist() == [0.25, 0.25]
    assert joined["mask"].dims == ("x",)
    assert joined.attrs == {"title": "the same"}


def test_a_scalar_time_becomes_a_dimension(series):
    joined = join_trees(series("a", 3, dim="") | series("b", 4, dim=""))
    assert days_of(joined) == [4, 5]
    assert joined["v"].dims == ("time", "x")
    assert joined["v"].values.tolist() == [[3, 3], [4, 4]]


def test_interleaved_times_are_sorted_with_their_values_in_every_group(series):
    def copy_to_group(file):
        file.createGroup("inner").createVariable("w", "f8", ["time"])[:] = file["time"][:]

    trees = series("a", [0, 2, 4], edit=copy_to_group) | series("b", [1, 3], edit=copy_to_group)
    joined = join_trees(trees)
    assert days_of(joined) == [1, 2, 3, 4, 5]
    assert joined["v"][:, 0].values.tolist() == joined["inner/w"].values.tolist() == [0, 1, 2, 3, 4]


def test_observations_may_share_a_time(series):
    options = {"dim": "obs", "edit": lambda file: file.setncattr("featureType", "point")}
    joined = join_trees(series("a", [0, 2], **options) | series("b", [1, 2], **options))
    assert days_of(joined) == [1, 2, 3, 3]


def test_what_differs_between_files_gains_time(series):
    def lower_mask(file):
        file["mask"][0] = 0

    joined = join_trees(series("a", [0, 1]) | series("b", [2], edit=lower_mask))
    assert joined["mask"].values.tolist() == [[1, 1], [1, 1], [0, 1]]


def test_files_on_either_side_of_2262(series):
    joined = join_trees(series("a", [0]) | series("b", [0], since="2300-01-01"))
    expected = [cftime.DatetimeGregorian(year, 1, 1) for year in (2000, 2300)]
    assert joined["time"].values.tolist() == expected


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"x": (0, 2)}, "grid differs: 'x'"),
        ({"x": (0, 1, 2)}, "the grid of"),
        ({"since": "1999-12-30"}, "overlap in time, first at 2000-01-01"),
        ({"edit": lambda file: add(file, "extra", "", 1)}, r"variables of .*\(extra\)"),
        ({"edit": lambda file: file.createGroup("g")}, r"groups of .*\(/g\)"),
        ({"edit": lambda file: file["time"].setncattr("calendar", "noleap")}, "calendar"),
        ({"edit": lambda file: file["v"].setncattr("units", "degC")}, "units of 'v'"),
        ({"edit": lambda file: file["time"].delncattr("units")}, "type of 'time'"),
    ],
)
def test_a_file_that_does_not_fit_is_named(series, options, reason):
    trees = series("first.nc", [0]) | series("good.nc", [1]) | series("odd.nc", [2], **options)
    with pytest.raises(RequestError, match=reason) as refusal:
        join_trees(trees)
    message = str(refusal.value)
    assert all(part in message for part in ("odd.nc", "time=", "name=", "open(file="))
    assert "good.nc" not in message


def test_two_satellites_do_not_share_a_grid(series):
    def over(longitude):
        mapping = {
            "grid_mapping_name": "geostationary",
            "longitude_of_projection_origin": longitude,
        }
        return {"dim": "", "edit": lambda file: add(file, "crs", "", 0, **mapping)}

    with pytest.raises(RequestError, match="grid mapping of 'crs'"):
        join_trees(series("east", 0, **over(-75.0)) | series("west", 1, **over(-137.0)))


def test_files_without_time_do_not_join(series):
    options = {"edit": lambda file: file["time"].delncattr("units")}
    with pytest.raises(RequestError, match="a, b have no time coordinate"):
        join_trees(series("a", [0], **options) | series("b", [1], **options))
