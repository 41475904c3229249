"""Real files go through every step, and read back as their reference libraries read them."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from tests.corpus import manifest, shared

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")


@pytest.fixture(scope="module")
def site(new_site):
    with new_site() as bare:
        for kind in ("grib", "netcdf"):
            for path in sorted(shared(f"corpus/{kind}").iterdir()):
                # Some samples hold the same field, and one would rightly replace the other's.
                bare.queue(path, dataset=f"sample-{path.name}" if kind == "grib" else None)
        bare.work()
        yield bare


def stored_row(site, entry):
    (row,) = site.catalog.files(name=Path(entry["path"]).name).to_dict("records")
    assert (row["status"], row["kind"]) == ("stored", entry["kind"]), row["reason"]
    assert row["checksum"] == entry["sha256"]
    return row


def check_values(values, sample):
    present = values[~np.isnan(values)].astype(np.float64)
    assert values.size - present.size == sample["missing"]
    if present.size:
        found = [present.min(), present.max(), present.mean()]
        expected = [sample[name] for name in ("min", "max", "mean")]
        assert found == pytest.approx(expected, rel=2e-6, abs=1e-9)


@pytest.mark.parametrize("entry", manifest("grib"))
def test_every_grib_field_reads_back(site, entry):
    row = stored_row(site, entry)
    fields = site.catalog.fields(file=row["id"])
    assert row["items"] == entry["expect"]["fields"]
    assert list(fields["position"]) == list(range(row["items"]))
    for sample in entry["expect"]["samples"]:
        field = fields.iloc[sample["index"]]
        check_values(site.catalog.read(field["id"]).values, sample)
        valid = f"{sample['validityDate']}{sample['validityTime']:04}"
        assert f"{field['valid_time']:%Y%m%d%H%M}" == valid

    tree = site.catalog.open(file=row["name"])
    assert sum(len(node.data_vars) for node in tree.subtree) >= fields["param"].nunique()


@pytest.mark.parametrize("entry", manifest("grib"))
def test_plain_xarray_opens_a_run(site, entry):
    field = site.catalog.fields(file=Path(entry["path"]).name).iloc[0]
    array = xr.open_datatree(field["url"], engine="zarr")[field["group"]][field["variable"]]
    ours = site.catalog.read(field["id"])
    slices = array.values.reshape(-1, *ours.shape)
    assert any(np.array_equal(each, ours.values, equal_nan=True) for each in slices)


@pytest.mark.parametrize("entry", manifest("netcdf"))
def test_every_netcdf_file_reads_back(site, entry):
    tree = site.catalog.open(file=stored_row(site, entry)["id"])
    for sample in entry["expect"]["samples"]:
        check_values(tree[sample["variable"]].values.astype(np.float64), sample)


def test_the_parts_of_a_climate_series_join_in_order_of_time(site):
    parts = site.catalog.files(name="tas_Amon_HadGEM2-ES_*")
    (dataset,) = parts["dataset"].unique()
    joined = site.catalog.open(dataset=dataset)["tas"]
    expected = xr.concat(
        [xr.load_dataset(shared(f"corpus/netcdf/{name}"))["tas"] for name in sorted(parts["name"])],
        "time",
    )
    assert len(parts) == 3
    np.testing.assert_array_equal(joined.values, expected.values)
    assert list(joined["time"].values) == list(expected["time"].values)
