import gc
import tempfile
from pathlib import Path

import eccodes
import numpy as np
import pytest
import xarray as xr

from rainshed.catalog.requests import KEYWORDS
from rainshed.errors import BadInputError, RequestError
from tests.support.corpus import manifest, shared
from tests.support.grib_samples import PATTERN, message
from tests.support.wmo_samples import framed


def open_tree(path, **options):
    return xr.open_datatree(path, engine="rainshed", **options)


def wholly_missing(file):
    count = 0
    while handle := eccodes.codes_grib_new_from_file(file):
        if eccodes.codes_is_defined(handle, "numberOfMissing"):
            size = eccodes.codes_get_size(handle, "values")
            count += eccodes.codes_get(handle, "numberOfMissing") == size
        eccodes.codes_release(handle)
    return count


@pytest.mark.slow
@pytest.mark.parametrize("entry", manifest("grib"))
def test_every_grib_field_is_there(entry):
    tree = open_tree(shared("corpus") / entry["path"])
    means = [
        mean
        for node in tree.subtree
        for array in node.data_vars.values()
        for mean in array.astype("f8").mean(set(array.dims) - {*KEYWORDS, "layer"}).values.ravel()
        if not np.isnan(mean)
    ]
    with (shared("corpus") / entry["path"]).open("rb") as file:
        assert len(means) == entry["expect"]["fields"] - wholly_missing(file)
    for sample in entry["expect"]["samples"]:
        if sample["mean"] is not None:
            assert np.isclose(means, sample["mean"], rtol=2e-6, atol=1e-9).any()


@pytest.mark.parametrize(
    ("name", "group", "variable", "size"),
    [
        ("bufr/temp_small.bufr", "observations", "air_temperature", 7),
        ("bulletin/SAIY31_LIIB_050250___51480", "observations", "wind_speed", 11),
        ("bulletin/TAFJFK.txt", "forecasts", "wind_speed", 6),
        ("bulletin/TOR_emergency.txt", "warnings", "vtec", 1),
        ("bulletin/SHEF.txt", "bulletins", "text", 3),
        ("nexrad2/Level2_TSTL_20220213_2357.ar2v", "sweep_0", "DBZH", 360 * 1390),
        ("image/generic-LDM.gif", "/", "image", 720 * 540 * 3),
    ],
)
def test_each_format_opens_and_can_be_saved_as_netcdf(name, group, variable, size, tmp_path):
    tree = open_tree(shared("corpus") / name, received="2018-07")
    assert tree[group][variable].size == size
    tree[group].to_dataset().to_netcdf(tmp_path / "saved.nc")


def test_received_gives_the_month_and_open_dataset_takes_a_group(tmp_path):
    (tmp_path / "metar").write_bytes(framed("SAUS70 KWBC 010000", "KJFK 312351Z 18004KT="))
    options = {"engine": "rainshed", "received": "2020-01-01", "drop_variables": "raw"}
    reports = xr.open_dataset(tmp_path / "metar", group="observations", **options)
    assert reports["time"] == np.datetime64("2019-12-31T23:51")
    assert "raw" not in reports
    branch = xr.open_datatree(tmp_path / "metar", group="observations", **options)
    xr.testing.assert_identical(branch.to_dataset(), reports)
    with pytest.raises(RequestError, match="/bulletins, /observations"):
        xr.open_dataset(tmp_path / "metar", **options)


def test_damage_is_a_warning_and_nothing_readable_is_an_error(tmp_path):
    (tmp_path / "cut").write_bytes(message() + message(step=6)[:-9])
    with pytest.warns(UserWarning, match="cut: message 2 ends 9 bytes early"):
        forecast = xr.open_dataset(tmp_path / "cut", engine="rainshed")
    np.testing.assert_array_equal(forecast["t"].squeeze(), 280 + PATTERN)
    (tmp_path / "empty").touch()
    with pytest.raises(BadInputError, match="empty: it is empty"):
        open_tree(tmp_path / "empty")


@pytest.mark.slow
def test_the_scratch_folder_lasts_as_long_as_any_array(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "grib").write_bytes(message())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    array = open_tree(tmp_path / "grib").leaves[0]["t"].copy(deep=True)
    gc.collect()
    np.testing.assert_array_equal(array.squeeze(), 280 + PATTERN)
    del array
    gc.collect()
    assert not any(Path(tempfile.tempdir).iterdir())


def test_several_radar_products_in_one_file_each_get_a_group(tmp_path):
    names = ("KLSX_SDUS53_N0RLSX_202105041639", "KLSX_SDUS83_DPRLSX_202112110140")
    files = [shared(f"corpus/nexrad3/{name}") for name in names]
    (tmp_path / "both").write_bytes(b"".join(file.read_bytes() for file in files))
    both = open_tree(tmp_path / "both")
    for group, file in zip(("N0RLSX_1", "DPRLSX_2"), files, strict=True):
        xr.testing.assert_equal(both[group].copy(), open_tree(file))
