"""Every netCDF file of the corpus, against its manifest and against netCDF4 itself."""

import functools
import json
from datetime import datetime, timedelta

import netCDF4
import numpy as np
import pytest
import xarray as xr

from rainshed.decoders.contract import HEAD_BYTES
from rainshed.decoders.netcdf import NetcdfDecoder
from rainshed.errors import RequestError
from rainshed.store.trees.joining import join_trees
from tests.support.corpus import manifest, shared
from tests.support.netcdf_files import store

pytestmark = pytest.mark.filterwarnings("error", "ignore:numpy.ndarray size changed")
every_file = pytest.mark.parametrize("entry", manifest("netcdf"))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    return functools.cache(lambda path: store(shared("corpus") / path, folder))


def matching(pattern):
    paths = sorted(shared("corpus/netcdf").glob(pattern))
    assert paths
    return [f"netcdf/{path.name}" for path in paths]


@every_file
def test_statistics_are_the_manifests(entry, stored):
    result, expected = stored(entry["path"]), entry["expect"]
    assert NetcdfDecoder().recognises((shared("corpus") / entry["path"]).read_bytes()[:HEAD_BYTES])
    assert {name: each.count for name, each in result.statistics.items()} == {
        name: np.prod(shape) for name, shape in expected["variables"].items()
    }
    for sample in expected["samples"]:
        found = result.statistics[sample["variable"]]
        assert (found.missing, found.quantity.units) == (sample["missing"], sample["units"])
        np.testing.assert_allclose(
            np.float64([found.minimum, found.maximum, found.mean]),
            np.float64([sample["min"], sample["max"], sample["mean"]]),
            rtol=1e-6,
        )
    assert {finding.severity for finding in result.findings} <= {"warn"}


@every_file
def test_every_variable_reads_as_netcdf4_reads_it(entry, stored):
    raw, decoded = (stored(entry["path"]).open(raw=raw).compute() for raw in (True, False))
    with netCDF4.Dataset(shared("corpus") / entry["path"]) as file:
        for name in entry["expect"]["variables"]:
            original = file[name]
            if decoded[name].dtype.kind in "iuf":
                expected = np.ma.filled(np.ma.asarray(original[...]).astype("f8"), np.nan)
                np.testing.assert_allclose(decoded[name], expected, rtol=1e-6, err_msg=name)
            original.set_auto_maskandscale(False)
            np.testing.assert_array_equal(raw[name].values, original[...], name, strict=True)


@every_file
def test_plain_xarray_reads_the_store_as_it_reads_the_file(entry, stored):
    result = stored(entry["path"])
    plain, ours = result.plain(), result.open().compute()
    with xr.open_datatree(shared("corpus") / entry["path"]) as original:
        for name in entry["expect"]["variables"]:
            found, expected = plain[name].values, original[name].values
            assert plain[name].dims == ours[name].dims == original[name].dims
            if expected.dtype.kind in "iuf":
                # The store marks values that were never written, which xarray takes for data.
                known = ~np.isnan(found) | ~np.isnan(ours[name].values)
                scale = np.abs(found[known]).max(initial=0)
                np.testing.assert_allclose(found[known], expected[known], 0, 1e-6 * scale, name)
            elif expected.dtype.kind == "M":
                for times in (found, ours[name].values):
                    np.testing.assert_array_equal(np.isnat(times), np.isnat(expected))
                    assert not (abs(times - expected) > np.timedelta64(10, "us")).any()
            else:
                known = original[name].notnull().values
                assert found[known].tolist() == expected[known].tolist()
                assert ours[name].values[known].tolist() == expected[known].tolist()
    json.loads((result.folder / "zarr.json").read_text(), parse_constant=pytest.fail)


@every_file
def test_the_description_is_the_manifests(entry, stored):
    metadata, expected = stored(entry["path"]).metadata, entry["expect"]
    claimed = expected["attributes"]
    assert {name: metadata.attributes[name] for name in claimed} == claimed

    period = expected["time"] or {end: claimed[f"time_coverage_{end}"] for end in ("start", "end")}
    values = metadata.first_time or metadata.start, metadata.last_time or metadata.end
    for end, found in zip(("start", "end"), values, strict=True):
        assert abs(found - datetime.fromisoformat(period[end])) < timedelta(0, 1)

    if expected["lat"] and expected["lat"]["min"] is not None:
        latitudes = [expected["lat"]["min"], expected["lat"]["max"]]
        assert [metadata.box.south, metadata.box.north] == pytest.approx(latitudes)
        for longitude in (expected["lon"]["min"], expected["lon"]["max"]):
            spans = metadata.box.spans()
            assert any(
                (longitude - west + 1e-4) % 360 <= east - west + 2e-4 for west, east in spans
            )


@pytest.mark.parametrize(
    ("pattern", "start", "end"),
    [
        # As their names say.
        ("nemo*", "2015-01-01", "2015-02-01"),
        ("tas_Amon_HadGEM2*200512*", "2005-12-01", "2030-12-01"),
        ("OR_ABI*", "2021-05-18 17:00:53.8", "2021-05-18 17:00:59.5"),
        ("OR_GLM*G16*", "2020-12-31 23:59:40", "2021-01-01 00:00:00.4"),
        ("seaice*", "2021-12-31", "2021-12-31 23:59:59"),
    ],
)
def test_the_span_includes_bounds_and_coverage(pattern, start, end, stored):
    metadata = stored(*matching(pattern)).metadata
    for found, expected in ((metadata.start, start), (metadata.end, end)):
        assert abs(found.replace(tzinfo=None) - datetime.fromisoformat(expected)) < timedelta(
            0, 0.1
        )


@pytest.mark.parametrize("pattern", ["OR_ABI*", "*Cloud_Top_Height*"])
def test_a_geostationary_box_is_the_one_that_noaa_gives(pattern, stored):
    (path,) = matching(pattern)
    with netCDF4.Dataset(shared("corpus") / path) as file:
        extent = file["geospatial_lat_lon_extent"]
        sides = ("westbound_longitude", "southbound_latitude", "eastbound_longitude")
        expected = [extent.getncattr(f"geospatial_{x}") for x in (*sides, "northbound_latitude")]
    # NOAA gives the edges of the pixels, which are wide near the limb.
    assert stored(path).metadata.box == pytest.approx(expected, abs=0.4)


def test_a_polar_box_is_the_one_that_nsidc_gives(stored):
    box = stored(*matching("seaice*")).metadata.box
    assert box == pytest.approx((-180, 31.35, 180, 90), abs=0.3)


@pytest.mark.parametrize(
    ("pattern", "dataset"),
    [
        ("OR_ABI*", "ABI-L2-LSTM2-G16"),
        ("*Cloud_Top_Height*", "ABI-L2-ACHAC-G16"),
        ("OR_GLM*G17*", "GLM-L2-LCFA-G17"),
        ("tas_Amon_HadGEM2*", "tas.Amon.HadGEM2-ES.rcp85.r1i1p1"),
        ("tas_Amon_CanESM2*", "tas.Amon.CanESM2.rcp85.r1i1p1"),
        ("sgpmet*", "sgpmetE13.b1"),
        ("sgpsonde*", "sgpsondewnpnC1.b1"),
        ("argo*", None),
    ],
)
def test_conventions_name_the_dataset(pattern, dataset, stored):
    assert {stored(path).dataset for path in matching(pattern)} == {dataset}


@pytest.mark.parametrize(
    ("pattern", "variable"), [("tas_Amon_HadGEM2*", "tas"), ("sgpmet*", "temp_mean")]
)
def test_a_dataset_joins_as_xarray_concatenates_it(pattern, variable, stored):
    paths = matching(pattern)
    joined = join_trees({path: stored(path).open() for path in paths})
    parts = [xr.load_dataset(shared("corpus") / path)[variable] for path in paths]
    assert joined[variable].chunks
    xr.testing.assert_equal(joined[variable], xr.concat(parts, "time"))


def test_each_arm_file_keeps_its_base_time(stored):
    joined = join_trees({path: stored(path).open() for path in matching("sgpmet*")})
    np.testing.assert_array_equal(joined["base_time"], joined["time"].dt.floor("D"))
    assert joined["lat"].dims == ()


def test_two_models_do_not_join(stored):
    with pytest.raises(RequestError, match=r"calendar.*CanESM2.*HadGEM2.*time= or name="):
        join_trees({path: stored(path).open() for path in matching("tas_*")})
