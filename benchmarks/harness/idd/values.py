"""Comparing what was stored of a product with what a reference library reads from it."""

import io

import eccodes
import netCDF4
import numpy as np
from metpy.io import Level2File

from benchmarks.harness.idd.product import IddProduct
from benchmarks.harness.trial import require
from rainshed.catalog import Catalog


def check_values(catalog: Catalog, file_id: int, product: IddProduct) -> None:
    """Check a GRIB message, a GOES file or a complete Level II volume. Others are passed over."""
    if product.kind.startswith("GRIB"):
        handle = eccodes.codes_new_from_message(product.content[product.content.index(b"GRIB") :])
        eccodes.codes_set_double(handle, "missingValue", np.nan)
        sent = eccodes.codes_get_values(handle).astype(np.float32)
        eccodes.codes_release(handle)
        if product.kind == "GRIB, MRMS":
            sent[np.isin(sent, (-1, -3))] = np.nan
        stored = catalog.read(catalog.fields(file=file_id)["id"].item()).to_numpy()
    elif product.kind.startswith("GOES"):
        with netCDF4.Dataset("sent", memory=product.content) as file:
            name = next(name for name in ("CMI", "LST", "event_lat") if name in file.variables)
            sent = file[name][:].filled(np.nan)
        stored = catalog.open(file=file_id)[name].to_numpy()
    elif product.kind == "Level II":
        sweep = Level2File(io.BytesIO(product.content)).sweeps[-1]
        sent = np.array([ray.moments[b"REF"][1] for ray in sweep], np.float32)
        tree = catalog.open(file=file_id)
        stored = tree[str(tree["sweep_group_name"].to_numpy()[-1])]["DBZH"].to_numpy()
    else:
        return
    # Sorted, since rays and alternate rows are stored in another order than they are sent.
    is_same = np.array_equal(np.sort(stored, None), np.sort(sent, None), equal_nan=True)
    require(is_same, f"The stored values of {product.stored_as} differ.")
