"""HDF5's shuffle, deflate and Fletcher-32 filters.

They are applied here, since h5py would run them all under its one global lock.
"""

import posixpath
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numcodecs import Fletcher32
from numpy.typing import DTypeLike, NDArray

from rainshed.store.losses import DamagedFileError

DEFLATE_LEVEL = 1
# netCDF puts this before the name of a variable that is named like a dimension but is not its axis.
NOT_A_COORDINATE = "_nc4_non_coord_"


def dataset_at(file: Any, path: str) -> Any:
    """Return the h5py dataset of a netCDF variable."""
    group, name = posixpath.split(path)
    prefixed = posixpath.join(group, NOT_A_COORDINATE + name)
    return file[prefixed if prefixed in file else path]


def chunk_offset(index: Sequence[int], chunks: Sequence[int]) -> tuple[int, ...]:
    """Return the position of a chunk's first element, by which HDF5 identifies the chunk."""
    return tuple(int(place * size) for place, size in zip(index, chunks, strict=True))


def read_deflated(dataset: Any, index: Sequence[int]) -> bytes:
    """Return a chunk's compressed bytes, after checking its checksum."""
    start = chunk_offset(index, dataset.chunks)
    # For a chunk that was never written, h5py would ask for a random amount of memory.
    if not dataset.id.get_chunk_info_by_coord(start).size:
        raise DamagedFileError("a chunk is absent")
    _, deflated = dataset.id.read_direct_chunk(start)
    if not dataset.fletcher32:  # Layout 1.
        return bytes(deflated)
    try:
        return bytes(Fletcher32().decode(deflated))
    except (RuntimeError, ValueError, IndexError):
        raise DamagedFileError("the checksum of a chunk does not match") from None


def write_deflated(dataset: Any, index: Sequence[int], deflated: bytes) -> None:
    """Write a chunk's compressed bytes, with a checksum."""
    dataset.id.write_direct_chunk(
        chunk_offset(index, dataset.chunks), Fletcher32().encode(deflated)
    )


def deflate(chunk: NDArray[Any]) -> bytes:
    """Shuffle and compress a chunk. One at the edge of its array must already be padded."""
    items = np.ascontiguousarray(chunk, chunk.dtype.newbyteorder("<")).reshape(-1, 1)
    return zlib.compress(items.view(np.uint8).T.tobytes(), DEFLATE_LEVEL)


def inflate(deflated: bytes, chunks: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """Decompress and unshuffle a chunk. Raises DamagedFileError if it is damaged."""
    values = np.empty(chunks, np.dtype(dtype).newbyteorder("<"))
    try:
        shuffled = np.frombuffer(zlib.decompress(deflated, bufsize=values.nbytes), np.uint8)
    except zlib.error as error:
        raise DamagedFileError(str(error)) from error
    if shuffled.size != values.nbytes:
        raise DamagedFileError("a chunk has the wrong size")
    items = values.reshape(-1, 1).view(np.uint8)
    # Plane by plane is several times as fast as one transposition.
    for byte, plane in enumerate(shuffled.reshape(values.itemsize, values.size)):
        items[:, byte] = plane
    return values
