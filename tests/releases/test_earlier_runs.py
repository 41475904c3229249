"""A run that a release stored, in layout 1, goes on being used."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from rainshed.catalog.records.writing import write_records
from tests.releases.contents import LEVELS, temperature
from tests.releases.generate import forecast
from tests.support.recovery import lose_catalogue, reindex, verify
from tests.support.run_samples import HOUR, wipe_fields


def plain(site, dataset="in-zarr"):
    field = site.catalog.fields(dataset=dataset).iloc[0]
    return xr.open_dataset(field["url"], group=field["group"], engine="zarr", cache=False)["t"]


def require_steps(array, steps):
    assert list(array["step"].values // HOUR) == steps
    expected = [[temperature(step, level) for level in LEVELS] for step in steps]
    np.testing.assert_array_equal(array.transpose("step", "levelist", ...), expected)


def test_it_is_repaired_wiped_extended_and_reindexed(old):
    first = plain(old)
    for chunk in (old.home / "store/in-zarr").glob("*/*/[ts]*/[0-9]*"):
        chunk.unlink()
    assert all(fault.mended for fault in verify(old, repair=True))
    require_steps(first, [0, 6])

    wipe_fields(old, "dataset=in-zarr,step=0")
    require_steps(second := plain(old), [6])
    assert verify(old) == []

    for dataset in ("in-zarr", "in-hdf5"):
        old.ingest(forecast(3), "f003", dataset)
    for array in (plain(old), old.catalog.retrieve(dataset="in-zarr", param="t")["t"]):
        require_steps(array, [3, 6])
    require_steps(second, [6])
    assert (
        b"crc32c" in Path(old.catalog.fields(dataset="in-zarr")["url"][0], "zarr.json").read_bytes()
    )
    require_steps(old.catalog.retrieve(dataset="in-hdf5", param="t")["t"], [0, 3, 6])

    old.sort_runs()
    old.end_grace()
    for array in (first, second):
        with pytest.raises(OSError, match="symbolic links"):
            array.load()
    assert verify(old) == []
    write_records(old.connection, old.settings)
    lose_catalogue(old)
    reindex(old)
    for dataset, steps in (("in-zarr", [3, 6]), ("in-hdf5", [0, 3, 6])):
        require_steps(old.catalog.retrieve(dataset=dataset, param="t")["t"], steps)
    assert verify(old) == []
