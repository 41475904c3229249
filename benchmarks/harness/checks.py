"""Holding what was stored against what ecCodes and netCDF4 read from the file that was sent."""

from collections.abc import Iterator
from pathlib import Path

import eccodes
import numpy as np
import xarray as xr

from benchmarks.harness.trial import require
from rainshed.catalog import Catalog


def grib_fields(path: Path, every: int = 1) -> Iterator[np.ndarray | None]:
    """An item per field: its values, flat, or None for those that `every` passes over."""
    eccodes.codes_grib_multi_support_on()
    try:
        with path.open("rb") as file:
            eccodes.codes_grib_multi_support_reset_file(file)
            handles = iter(lambda: eccodes.codes_grib_new_from_file(file), None)
            for position, handle in enumerate(handles):
                eccodes.codes_set_double(handle, "missingValue", np.nan)
                values = None if position % every else eccodes.codes_get_values(handle)
                eccodes.codes_release(handle)
                yield None if values is None else values.astype("float32")
    finally:
        eccodes.codes_grib_multi_support_off()


def check_stored(catalog: Catalog, path: Path, every: int = 1) -> int:
    """Count a file's fields or variables, and compare the values of one in `every`."""
    if path.suffix == ".nc":
        sent = xr.load_dataset(path, engine="netcdf4")
        require(catalog.open(file=path.name).to_dataset().equals(sent), f"{path.name} differs.")
        return len(sent.data_vars)
    fields = catalog.fields(file=path.name)
    ids = dict(zip(fields["position"], fields["id"], strict=True))
    count = 0
    for position, values in enumerate(grib_fields(path, every)):
        count += 1
        require(position in ids, f"Field {position} of {path.name} was not stored.")
        if values is not None:
            stored = catalog.read(ids[position]).to_numpy().ravel()
            is_same = np.array_equal(stored, values, equal_nan=True)
            require(is_same, f"Field {position} of {path.name} differs.")
    require(len(fields) == count, f"{path.name} has {count} fields, yet {len(fields)} are stored.")
    return count
