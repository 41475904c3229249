import shutil
import tracemalloc

import cftime
import fsspec
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from rainshed.decoders.cf import blocks
from rainshed.errors import DataLostError
from rainshed.store.trees.reading import open_tree
from tests.support.netcdf_files import add, decode, store, store_items, store_one, write_tree

NAN = np.nan


@st.composite
def packed_variables(draw):
    dtype = np.dtype(draw(st.sampled_from(["i1", "u1", "i2", "u2", "i4", "f4", "f8"])))
    numbers = st.integers(0 if dtype.kind == "u" else -4, 6).map(dtype.type)
    optional = dict.fromkeys(["_FillValue", "missing_value", "valid_min", "valid_max"], numbers)
    optional["scale_factor"] = st.sampled_from([np.float32(0.1), -2.5])
    optional["add_offset"] = st.sampled_from([np.float32(273.15), 7.0])
    if dtype.kind == "i":
        optional["_Unsigned"] = st.just("true")
    attributes = draw(st.fixed_dictionaries({}, optional=optional))
    if "_Unsigned" in attributes:  # Without one, netCDF4 fails on making its masked array.
        attributes.setdefault("_FillValue", dtype.type(-1))
    if {"valid_min", "valid_max"} <= attributes.keys():
        # By a backwards range, netCDF4 masks everything and Rainshed nothing.
        limits = np.array([attributes["valid_min"], attributes["valid_max"]])
        compared = limits.view(f"u{dtype.itemsize}") if "_Unsigned" in attributes else limits
        attributes["valid_min"], attributes["valid_max"] = limits[compared.argsort()]
    never_written = st.just(netCDF4.default_fillvals[dtype.str[1:]])
    return np.array(draw(st.lists(numbers | never_written, min_size=1)), dtype), attributes


@settings(derandomize=True, max_examples=80, deadline=None)
@given(variable=packed_variables())
def test_values_and_statistics_are_those_of_netcdf4(tmp_path_factory, variable):
    values, attributes = variable
    folder = tmp_path_factory.mktemp("packing")
    stored = store_one(folder, values, **attributes)
    with netCDF4.Dataset(folder / "one.nc") as file:
        expected = file["v"][:].astype("f8")
    np.testing.assert_allclose(stored.open()["v"], expected.filled(NAN), rtol=1e-6)
    np.testing.assert_array_equal(stored.open(raw=True)["v"].values, values, strict=True)
    found = stored.statistics["v"]
    assert found.missing == np.ma.count_masked(expected)
    if expected.count():
        assert [found.minimum, found.maximum, found.mean] == pytest.approx(
            [expected.min(), expected.max(), expected.mean()], rel=1e-5, abs=1e-4
        )


@pytest.mark.filterwarnings("ignore:.*multiple fill values")
@pytest.mark.parametrize(
    ("values", "attributes", "expected"),
    [
        (np.int16([1, -9, -8]), {"_FillValue": -9, "missing_value": np.int16(-8)}, [1, NAN, NAN]),
        (np.float32([1, 1e20]), {"_FillValue": NAN, "missing_value": 1e20}, [1, NAN]),
        (np.float32([1, NAN]), {"missing_value": np.float32(NAN)}, [1, NAN]),
        (np.float32([1, -999]), {"missing_value": "-999"}, [1, NAN]),
        (np.int8([-2, -1]), {"_Unsigned": "True", "missing_value": np.int8(-1)}, [254, NAN]),
        (np.int8([-2, -1]), {"_Unsigned": "true", "_FillValue": -1}, [254, NAN]),
        (np.int16([3, -32767]), {}, [3, NAN]),
        (np.array([1, 258], ">i4"), {"scale_factor": "0.5"}, [0.5, 129]),
        (np.int64([2**62 + 1]), {}, [2**62 + 1]),
    ],
)
def test_awkward_packing_reads_alike_in_plain_xarray(tmp_path, values, attributes, expected):
    stored = store_one(tmp_path, values, **attributes)
    np.testing.assert_array_equal(stored.open()["v"], expected)
    np.testing.assert_array_equal(stored.plain()["v"], expected)
    assert not stored.messages("packing")


@pytest.mark.parametrize(
    "attributes",
    [
        {"scale_factor": "none"},
        {"add_offset": NAN},
        {"missing_value": 1e20},
    ],
)
def test_packing_that_makes_no_sense_is_reported_and_not_applied(tmp_path, attributes):
    stored = store_one(tmp_path, np.int16([-20000, 2]), **attributes)
    assert next(iter(attributes)) in stored.messages("packing")[0]
    for tree in (stored.open(), stored.plain()):
        np.testing.assert_array_equal(tree["v"], [-20000, 2])


def test_infinities_are_kept_and_reported(tmp_path):
    stored = store_one(tmp_path, [1.0, np.inf, 3.0])
    assert (stored.statistics["v"].maximum, stored.statistics["v"].mean) == (3, 2)
    assert stored.messages("infinite")
    np.testing.assert_array_equal(stored.open()["v"], [1, np.inf, 3])


@pytest.mark.filterwarnings("ignore:Unable to decode time axis")
@pytest.mark.parametrize("calendar", ["360_day", "NOLEAP", "all_leap", "julian", "standard"])
def test_odd_calendars_and_dates_past_2262_are_cftime(tmp_path, calendar):
    days, units = [0, 59, 40000], "days since 2250-01-01"
    stored = store_one(tmp_path, np.int32(days), units=units, calendar=calendar)
    for tree in (stored.open(), stored.plain()):
        assert tree["v"].values.tolist() == cftime.num2date(days, units, calendar.lower()).tolist()


@pytest.mark.parametrize(
    ("units", "number", "expected"),
    [
        ("seconds since 1992-10-8 15:15:42.5 -6:00", 0, "1992-10-08T21:15:42.5"),
        ("seconds since 2019-01-01 05:32:00 0:00", 1, "2019-01-01T05:32:01"),
        ("hours since 1-1-1 00:00:0.0", 17067072, "1948-01-01"),
        ("Hrs since 2000-01-01T06Z", 1, "2000-01-01T07"),
        ("days since 1850", 31, "1850-02-01"),
        ("minutes since 20000102 0600", 1, "2000-01-02T06:01"),
        ("nanoseconds since 1970-01-01", 1700000000123456789, "2023-11-14T22:13:20.123456789"),
    ],
)
def test_time_units_are_read_as_udunits_defines_them(tmp_path, units, number, expected):
    stored = store_one(tmp_path, np.int64([number]), units=units)
    for tree in (stored.open(), stored.plain()):
        assert tree["v"].values[0] == np.datetime64(expected)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("days", [[-1, 5, -1], [-1, -1, -1], [5, -1, 6]])
def test_a_missing_time_stays_missing(tmp_path, calendar, days):
    units = "days since 2000-01-01"
    stored = store_one(tmp_path, np.float64(days), units=units, calendar=calendar, _FillValue=-1)
    assert pd.isna(stored.open()["v"].values).tolist() == [day < 0 for day in days]
    assert stored.plain()["v"].values.shape == (3,)


@pytest.mark.parametrize(
    ("units", "calendar", "number"),
    [
        ("days since the flood", "standard", 1),
        ("months since 1960-01-01", "standard", 1),
        ("days since 0000-00-00", "standard", 1),
        ("days since 2001-02-30", "standard", 1),
        ("days since 2000-01-01", "martian", 1),
        ("days since 2000-01-01", "standard", 1e30),
    ],
)
def test_senseless_time_units_do_not_sink_the_file(tmp_path, units, calendar, number):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        add(file, "time", "time", [1.0], units="days since 2000-01-01")
        add(file, "age", "time", [number], units=units, calendar=calendar, bounds="age_bounds")
        add(file, "age_bounds", "time two", [[number, number]])
    stored = store(tmp_path / "a.nc")
    assert "'age'" in stored.messages("time-units")[0]
    assert stored.metadata.start.day == 2
    for tree in (stored.open(), stored.plain()):
        assert tree["age"].values == [number]
        assert tree["age"].attrs["original_units"] == units
        assert tree["time"].values == [np.datetime64("2000-01-02")]


def test_attributes_keep_their_values_and_types(tmp_path):
    attributes = {"a": np.float32(0.1), "b": np.float64([NAN, -np.inf]), "c": np.uint8([1, 2])}
    stored = store_one(tmp_path, [1.0], text="blåbær", several=["x", "y"], **attributes)
    found = stored.open()["v"].attrs
    for name, value in attributes.items():
        np.testing.assert_array_equal(found.pop(name), value, strict=True)
    assert found == {"text": "blåbær", "several": ["x", "y"]}


@pytest.mark.filterwarnings("ignore:Unable to decode time axis")
def test_a_decoded_tree_comes_back_as_it_was(tmp_path):
    root = xr.Dataset(
        {
            "echo": (("time", "gate"), [[1.5, NAN], [3, 4]], {"units": "dBZ", "raw": b"\xff"}),
            "pixel": ("gate", np.uint8([0, 255])),
            "lag": ("time", np.array([90, "NaT"], "m8[s]")),
            "seen": ("time", np.array(["NaT", "2020-01-01T00:00:00.000000001"], "M8[ns]")),
            "never": ("time", np.array(["NaT", "NaT"], "M8[ns]")),
            "ok": ("gate", [True, False]),
            "wave": ("gate", [1 + 2j, 3j]),
            "remark": ((), "ålesund"),
        },
        {"time": pd.date_range("2020-01-01", periods=2), "gate": ["a", "bc"], "height": 10.0},
    )
    child = xr.Dataset(coords={"month": xr.date_range("2300-02-30", periods=2, calendar="360_day")})
    tree = xr.DataTree.from_dict({"/": root, "/model": child})
    stored = store_items([tree], tmp_path / "store")
    xr.testing.assert_equal(stored.open(), tree)
    xr.testing.assert_equal(stored.plain(), tree)
    assert len(stored.statistics) == 12
    assert (stored.statistics["echo"].missing, stored.statistics["seen"].missing) == (1, 1)
    assert stored.statistics["remark"].minimum is None


def test_a_packed_range_is_not_applied_to_values_that_xarray_unpacked(tmp_path):
    store_one(tmp_path, np.int16([1, 9]), add_offset=300.0, valid_range=np.int16([0, 10]))
    with xr.open_datatree(tmp_path / "one.nc") as tree:
        stored = store_items([tree], tmp_path / "decoded")
    np.testing.assert_array_equal(stored.open()["v"], [301, 309])


@pytest.mark.parametrize("chunks", [None, (1, 5, 7), (7, 11, 13), (2, 11, 3)])
def test_a_variable_of_many_blocks(tmp_path, monkeypatch, chunks):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 400)
    values = np.random.default_rng(0).normal(size=(7, 11, 13)).astype("f4")
    values[:3] = NAN
    encoding = {"v": {"chunksizes": chunks}}
    xr.Dataset({"v": (("t", "y", "x"), values)}).to_netcdf(tmp_path / "a.nc", encoding=encoding)
    calls = []
    for tree in decode(tmp_path / "a.nc"):
        (found,), _ = write_tree(tree, tmp_path / "store", lambda: calls.append(1))
    opened = open_tree(str(tmp_path / "store"))["v"]
    assert len(calls) == len(list(tmp_path.glob("store/v/c*"))) == opened.data.npartitions > 9
    np.testing.assert_array_equal(opened, values)
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "store")["v"], values)
    assert found.mean == pytest.approx(np.nanmean(values, dtype="f8"))


def test_memory_is_bounded_whatever_the_size_of_a_coordinate(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 16_000_000)
        for name, units in {"time": "days since 2000-01-01", "lat": "", "lon": ""}.items():
            variable = file.createVariable(name, "f8", ["time"], chunksizes=[1000])
            variable.units = units
            variable[-1] = 10
    tracemalloc.start()
    try:
        stored = store(tmp_path / "a.nc")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert stored.metadata.box == (10, 10, 10, 10)
    assert peak < 16_000_000 * 8 / 2


def test_a_store_opens_at_an_fsspec_url(tmp_path):
    stored = store_one(tmp_path, [1.0, 2.0])
    fsspec.filesystem("memory").put(str(stored.folder), f"/{tmp_path.name}", recursive=True)
    xr.testing.assert_identical(open_tree(f"memory://{tmp_path.name}"), stored.open())


@pytest.mark.parametrize("values", [np.float32([1, 2]), np.array(["a", "b"], object)])
def test_what_is_lost_is_an_error_and_not_fill(tmp_path, values):
    stored = store_one(tmp_path, values)
    tree, chunk = stored.open(), stored.folder / "v" / "c.0"
    chunk.write_bytes(chunk.read_bytes()[:-1])
    with pytest.raises(DataLostError, match=r"v/c\.0 is damaged"):
        tree.compute()
    chunk.unlink()
    with pytest.raises(DataLostError, match=r"v/c\.0 has gone"):
        tree.compute()
    shutil.rmtree(stored.folder)
    with pytest.raises(DataLostError, match="has gone"):
        stored.open()
