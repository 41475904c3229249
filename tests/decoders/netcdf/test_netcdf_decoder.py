import netCDF4
import numpy as np
import pytest

from rainshed.decoders.netcdf import NetcdfDecoder
from rainshed.decoders.netcdf.classic import require_complete
from rainshed.errors import BadInputError
from tests.support.netcdf_files import add, decode, store

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.nc"


def write_records(path, file_format, record_variables=2):
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        file.title = "odd"
        file.createDimension("record", None)
        add(file, "fixed", "x", np.float32([1, 2, 3]), units="m")
        for number in range(record_variables):
            add(
                file, f"v{number}", "record x", np.arange(12, dtype=f"i{2 << number}").reshape(4, 3)
            )


def both_readings(stored):
    return stored.open(), stored.plain()


@pytest.mark.parametrize("file_format", [*CLASSIC, "NETCDF4", "NETCDF4_CLASSIC"])
def test_every_format_is_read(path, file_format):
    write_records(path, file_format)
    assert NetcdfDecoder().recognises(path.read_bytes())
    assert store(path).open()["v1"].values.ravel().tolist() == list(range(12))


@pytest.mark.parametrize("record_variables", [0, 1, 2])
@pytest.mark.parametrize("file_format", CLASSIC)
def test_a_classic_file_cut_anywhere_is_refused(path, file_format, record_variables):
    write_records(path, file_format, record_variables)
    require_complete(path)
    whole = path.read_bytes()
    for length in range(4, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(BadInputError, match="truncated"):
            list(decode(path))


def test_a_classic_file_with_any_byte_changed_is_stored_or_refused(path, tmp_path):
    write_records(path, "NETCDF3_CLASSIC")
    whole, refused = path.read_bytes(), 0
    for position in range(4, len(whole) - 80):
        path.write_bytes(whole[:position] + b"\xff" + whole[position + 1 :])
        try:
            assert store(path, tmp_path / str(position)).statistics
        except BadInputError:
            refused += 1
    assert refused > 100


def test_a_truncated_netcdf4_file_is_refused(path):
    write_records(path, "NETCDF4")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(BadInputError, match=r"^the netCDF file is truncated or corrupt: [^(=]+$"):
        list(decode(path))


def test_corruption_that_shows_only_in_the_values_is_refused(path):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("n", 50_000)
        file.createVariable("v", "f8", ["n"], zlib=True)[:] = np.random.default_rng(0).random(
            50_000
        )
    whole = path.read_bytes()
    path.write_bytes(whole[:100_000] + bytes(500) + whole[100_500:])
    with pytest.raises(BadInputError, match="variable 'v' cannot be read"):
        store(path)


def test_a_small_file_that_declares_huge_arrays_is_refused(path):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("n", 2**40)
        file.createVariable("n", "f4", ["n"], chunksizes=[1024])
    with pytest.raises(BadInputError, match=r"declares 4,096\.0 GiB"):
        list(decode(path))


@pytest.mark.parametrize("values", [[5, 6], [5, 6, 7]])
def test_a_group_may_redefine_a_dimension(path, values):
    with netCDF4.Dataset(path, "w") as file:
        add(file, "x", "x", [0, 1])
        add(file.createGroup("same"), "x", "x", [0, 1])
        add(file.createGroup("other"), "x", "x", values)
        file.createGroup("other/inner").createVariable("v", "i4", ["x"])[:] = values
    stored = store(path)
    (message,) = stored.messages("renamed")
    assert "'x_other'" in message
    for tree in both_readings(stored):
        assert tree["same/x"].values.tolist() == [0, 1]
        assert tree["other/inner/v"].coords["x_other"].values.tolist() == values


def test_names_that_xarray_or_zarr_would_refuse(path):
    with netCDF4.Dataset(path, "w") as file:
        add(file, "covariance", "n n", np.eye(2))
        add(file, "n", "", 7)
        for name in ("zarr.json", "a\\b", "rain (mm) 100%", "température", "c"):
            add(file, name, "n", [1, 2])
    stored = store(path)
    assert len(stored.messages("renamed")) == 4
    for tree in both_readings(stored):
        assert tree["covariance"].dims == ("n", "n_2")
        assert tree["n_values"] == 7
        assert [each.values.tolist() for each in tree.data_vars.values()].count([1, 2]) == 5


def test_text_and_empty_variables(path):
    with netCDF4.Dataset(path, "w") as file:
        letters = np.array([b"Oslo", b"\xc5s"], "S4").view("S1").reshape(2, 4)
        add(file, "bytes", "station length", letters, _FillValue=b" ")
        add(file, "latin", "station length", letters, _Encoding="latin-1")
        add(file, "strings", "station", np.array(["Tromsø", ""], object))
        file.createVariable("one", str)[...] = "alone"
        add(file, "empty", "none station", np.empty((0, 2)), units="days since 2000-01-01")
    for tree in both_readings(store(path)):
        assert tree["bytes"].values.tolist() == [b"Oslo", b"\xc5s"]
        assert tree["latin"].values.tolist() == ["Oslo", "Ås"]
        assert tree["strings"].values.tolist() == ["Tromsø", ""]
        assert tree["one"].values == "alone"
        assert tree["empty"].values.shape == (0, 2)


def test_user_defined_types_are_kept_or_named(path):
    wind = np.dtype([("speed", "f4"), ("vector", "i2", (3,))], align=True)
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("n", 2)
        sky = file.createEnumType("u1", "sky_t", {"clear": 0, "broken cloud": 1, "unknown": 255})
        file.createVariable("sky", sky, ["n"])[:] = np.uint8([1, 0])
        winds = file.createVariable("wind", file.createCompoundType(wind, "wind_t"), ["n"])
        winds[:] = np.array([(1.5, (1, 2, 3)), (2.5, (4, 5, 6))], wind)
        file.createVariable("ragged", file.createVLType("i4", "row_t"), ["n"])[0] = np.int32([1])
    stored = store(path)
    assert "'ragged'" in stored.messages("left-out")[0]
    for tree in both_readings(stored):
        assert tree["sky"].values.tolist() == [1, 0]
        assert tree["sky"].attrs["flag_meanings"] == "clear broken_cloud unknown"
        assert tree["wind_speed"].values.tolist() == [1.5, 2.5]
        assert tree["wind_vector"].values.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("attributes", "dataset"),
    [
        (
            {"dataset_name": "OR_ABI-L1b-RadF-M6C13_G19_s20251001200205_e1_c1.nc"},
            "ABI-L1b-RadF-C13-G19",
        ),
        (
            {
                "variable_id": "pr",
                "table_id": "day",
                "source_id": "NorESM2-LM",
                "experiment_id": "ssp245",
                "variant_label": "r1i1p1f1",
                "grid_label": "gn",
            },
            "pr.day.NorESM2-LM.ssp245.r1i1p1f1.gn",
        ),
        ({"datastream": "../elsewhere"}, None),
    ],
)
def test_a_convention_names_the_dataset(path, attributes, dataset):
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(attributes)
    assert store(path).dataset == dataset
