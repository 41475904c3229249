"""Opening a file that is stored whole: as Zarr, as netCDF-4 or, if it is an image, unchanged."""

import xarray as xr

from rainshed.decoders.image import open_image
from rainshed.errors import DataLostError
from rainshed.store.hdf5.trees import Hdf5Source
from rainshed.store.sites import filesystem_of
from rainshed.store.trees.reading import open_tree, read_tree


def open_whole_file(url: str, *, raw: bool = False) -> xr.DataTree:
    if url.endswith(".zarr"):
        return open_tree(url, raw=raw)
    if url.endswith(".nc"):
        return read_tree(Hdf5Source(url), raw=raw)
    files, path = filesystem_of(url)
    try:
        with files.open(path) as stream:
            return xr.DataTree(open_image(stream))
    except OSError as error:
        raise DataLostError(
            f"{url} is in the catalogue but cannot be read ({error}).",
            remedy="Send it through again with `rainshed retry NAME`.",
        ) from None
