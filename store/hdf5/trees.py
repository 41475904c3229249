"""Storing a file's DataTree as netCDF-4, and reading its chunks back."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rainshed.store.hdf5.chunks import (
    dataset_at,
    deflate,
    inflate,
    read_deflated,
    write_deflated,
)
from rainshed.store.hdf5.reading import Hdf5Reader
from rainshed.store.hdf5.writing import create_netcdf, netcdf_values, refuse
from rainshed.store.losses import reporting_loss
from rainshed.store.zarr_format import (
    LAYOUT_ATTRIBUTE,
    METADATA,
    Document,
    array_dtype,
    chunk_name,
    chunk_region,
    chunk_shape,
    decode_chunk,
    nodes_of,
    require_known_layout,
    without_padding,
)

# The tree's consolidated metadata, which opens it in one read and keeps what netCDF's types lose.
# It is an attribute of a dimension that nothing uses, where netCDF's programs do not look.
_CONSOLIDATED = "rainshed_consolidated"


def tree_to_hdf5(folder: Path, path: Path) -> None:
    """Convert a staged Zarr store. Raises BadInputError if netCDF cannot hold it."""
    consolidated = (folder / METADATA).read_bytes()
    root = json.loads(consolidated)
    nodes = {"": root, **nodes_of(root)}
    with create_netcdf(path, nodes, spare_dimension=_CONSOLIDATED) as file:
        attributes = file[_CONSOLIDATED].attrs
        attributes["size"] = len(consolidated)
        attributes["deflated"] = np.frombuffer(deflate(np.frombuffer(consolidated, "u1")), "u1")
        for name, node in nodes.items():
            if node["node_type"] == "array":
                _copy_array(folder, name, node, dataset_at(file, name))


def _copy_array(folder: Path, name: str, node: Document, dataset: Any) -> None:
    shape, chunks = node["shape"], chunk_shape(node)
    counts = [math.ceil(size / chunk) for size, chunk in zip(shape, chunks, strict=True)]
    for index in np.ndindex(*counts):
        encoded = (folder / name / chunk_name(index)).read_bytes()
        values = decode_chunk(encoded, chunks, array_dtype(node))
        if _is_deflated(chunks, values.dtype):
            write_deflated(dataset, _extended(index, dataset), deflate(netcdf_values(values)))
            continue
        if values.dtype.kind == "O" and any("\0" in text for text in values.flat):
            refuse(f"the text of {name!r} has a NUL character, at which netCDF would cut it off")
        region = chunk_region(index, chunks, shape)
        dataset[(*region, ...)] = netcdf_values(without_padding(values, region))


def _is_deflated(chunks: Sequence[int], dtype: np.dtype[Any]) -> bool:
    """Tell whether an array is compressed. HDF5 compresses neither scalars nor text."""
    return bool(chunks) and dtype.kind != "O"


def _extended(index: tuple[int, ...], dataset: Any) -> tuple[int, ...]:
    """Extend a chunk's index by the character dimension, if the dataset has one."""
    return index + (0,) * (len(dataset.shape) - len(index))


@dataclass(frozen=True, slots=True)
class Hdf5Source:
    """Reads the metadata and chunks of a file that `tree_to_hdf5` wrote."""

    url: str

    def root(self) -> Document:
        with reporting_loss(self.url), Hdf5Reader(self.url) as reader:
            stored = reader.read(lambda file: dict(file[_CONSOLIDATED].attrs))
            consolidated = inflate(stored["deflated"].tobytes(), [stored["size"]], "u1")
        root = dict(json.loads(consolidated.tobytes()))
        require_known_layout(root["attributes"].get(LAYOUT_ATTRIBUTE), self.url)
        return root

    def chunk(
        self, path: str, index: tuple[int, ...], chunks: tuple[int, ...], dtype: np.dtype[Any]
    ) -> NDArray[Any]:
        def deflated(file: Any) -> bytes:
            dataset = dataset_at(file, path)
            return read_deflated(dataset, _extended(index, dataset))

        def plain(file: Any) -> Any:
            dataset = dataset_at(file, path)
            region = chunk_region(index, chunks, dataset.shape[: len(index)])
            return (dataset.asstr() if dtype.kind == "O" else dataset)[region]

        sample = netcdf_values(np.empty(0, dtype))
        with reporting_loss(f"{path} of {self.url}"), Hdf5Reader(self.url) as reader:
            if _is_deflated(chunks, dtype):
                values = inflate(reader.read(deflated), chunks + sample.shape[1:], sample.dtype)
            else:
                values = np.asarray(reader.read(plain), sample.dtype)
        return values.view(dtype)[..., 0] if sample.ndim > 1 else values.astype(dtype, copy=False)
