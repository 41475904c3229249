"""Reading an indexed netCDF file in place, as though it had been converted to a Zarr store.

Its outline is the metadata that the store would have. Each chunk is read from the file on demand.
The file is not held open in between, since that would lock its owner out.
"""

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rainshed.decoders.netcdf.classic import SIGNATURES, Extent, extents
from rainshed.errors import BadInputError
from rainshed.store.hdf5.chunks import dataset_at
from rainshed.store.hdf5.reading import BLOCK_BYTES, Hdf5Reader
from rainshed.store.losses import DamagedFileError
from rainshed.store.repositories import IndexedFile
from rainshed.store.sites import filesystem_of
from rainshed.store.zarr_format import Document, chunk_region

_SPAN_BYTES = 16 * 2**20
_HDF5 = b"\x89HDF"

Region = tuple[slice, ...]


@dataclass(frozen=True, slots=True)
class InPlaceSource:
    """Reads the chunks of an indexed file.

    If the file is gzipped, or decoding changes the values, `decoded` reads them from a temporary
    copy.
    """

    file: IndexedFile
    outline: Document
    decoded: Callable[..., NDArray[Any]]

    def root(self) -> Document:
        self.file.require_unchanged()
        return copy.deepcopy(self.outline)

    def chunk(
        self, path: str, index: tuple[int, ...], chunks: tuple[int, ...], dtype: np.dtype[Any]
    ) -> NDArray[Any]:
        shape = tuple(self.outline["consolidated_metadata"]["metadata"][path]["shape"])
        region = chunk_region(index, chunks, shape)
        values = None
        try:
            with suppress(DamagedFileError, BadInputError):
                values = _read(self.file, path, shape, region, dtype)
        except FileNotFoundError:
            raise self.file.lost("has gone") from None
        finally:
            # Afterwards, so that a change in the midst of reading is seen too.
            self.file.require_unchanged()
        return self.decoded(path, index, chunks, dtype) if values is None else values


def _read(
    file: IndexedFile, path: str, shape: tuple[int, ...], region: Region, dtype: np.dtype[Any]
) -> NDArray[Any] | None:
    """Read a region of a variable, or return None if its values need decoding."""

    def from_hdf5(opened: Any) -> Any:
        from rainshed.decoders.netcdf.unwritten import has_unwritten_parts

        dataset = dataset_at(opened, path)
        # A variable may be shorter than its unlimited dimension.
        if getattr(dataset, "shape", None) != shape or dataset.dtype.newbyteorder("=") != dtype:
            return None
        if has_unwritten_parts(dataset.id):
            return None
        return np.asarray((dataset.asstr() if dtype.kind == "O" else dataset)[region], dtype)

    layout = _layout(file)
    if layout is None:
        with Hdf5Reader(file.url) as reader:
            values: NDArray[Any] | None = reader.read(from_hdf5)
            return values
    extent = layout.get(path)
    if not extent or extent.size != dtype.itemsize * math.prod(shape[extent.is_record :]):
        return None
    return _from_classic(file.url, extent, shape, region, dtype)


@lru_cache(maxsize=256)
def _layout(file: IndexedFile) -> dict[str, Extent] | None:
    """Return where the variables of a netCDF-3 file lie, or None for an HDF5 file."""
    files, path = filesystem_of(file.url)
    with files.open(path, "rb", block_size=BLOCK_BYTES) as stream:
        signature = stream.read(4)
        if signature in SIGNATURES:
            return extents(stream, signature[3])
    return None if signature == _HDF5 else {}


def _from_classic(
    url: str, extent: Extent, shape: tuple[int, ...], region: Region, dtype: np.dtype[Any]
) -> NDArray[Any]:
    files, path = filesystem_of(url)
    strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if extent.is_record:
        strides[0] = extent.stride

    def read(part: Region) -> NDArray[Any]:
        start = extent.begin + sum(e.start * n for e, n in zip(part, strides, strict=True))
        last = extent.begin + sum((e.stop - 1) * n for e, n in zip(part, strides, strict=True))
        content = files.cat_file(path, start=start, end=last + dtype.itemsize)
        if len(content) != last + dtype.itemsize - start:
            raise DamagedFileError("it is cut short")
        sizes = [edge.stop - edge.start for edge in part]
        return np.ndarray(sizes, dtype.newbyteorder(">"), content, strides=strides).astype(dtype)

    if not extent.is_record:
        return read(region)
    # Other variables lie between its records, and are read along only if they are small.
    step = 1 if extent.stride - extent.size > BLOCK_BYTES else max(1, _SPAN_BYTES // extent.stride)
    first, end = region[0].start, region[0].stop
    records = (slice(start, min(start + step, end)) for start in range(first, end, step))
    return np.concatenate([read((some, *region[1:])) for some in records])
