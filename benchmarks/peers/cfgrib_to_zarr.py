"""cfgrib, then `to_zarr`, with Dask's threads on every core."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import cfgrib
import xarray as xr
from zarr.codecs import BloscCodec

warnings.filterwarnings("ignore", module="cfgrib|zarr")


def convert_run(files: Sequence[Path], store: Path, *, blosc: bool = False) -> None:
    """A file per step, into one store with a chunk per field. `blosc` takes Rainshed's codec."""
    with xr.open_mfdataset(
        files,
        engine="cfgrib",
        combine="nested",
        concat_dim="step",
        coords=["valid_time"],
        compat="override",
        data_vars="all",
        chunks={"isobaricInhPa": 1},
        parallel=True,
        indexpath="",
    ) as run:
        codec = BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
        encoding = {name: {"compressors": [codec]} for name in run.data_vars} if blosc else None
        run.to_zarr(store, encoding=encoding)


def convert_mixed(file: Path, store: Path) -> int:
    """Each hypercube that cfgrib finds, into a group. Give the number of fields that it kept."""
    # It opens the file once per parameter, so here it needs the index that it leaves beside it.
    cubes = cfgrib.open_datasets(str(file), chunks={})
    for number, cube in enumerate(cubes):
        cube.to_zarr(store, group=str(number), consolidated=False)
    return sum(math.prod(array.shape[:-2]) for cube in cubes for array in cube.data_vars.values())
