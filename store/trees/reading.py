"""Opening a stored tree lazily.

Chunks are fetched here and not by zarr-python, which reads a missing one as fill values.
"""

import json
import posixpath
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import dask.array
import numpy as np
import xarray as xr
from dask.array.core import normalize_chunks
from numpy.typing import NDArray

from rainshed.decoders.cf.packing import FILLS, RANGES, TRANSFORMS, Packing, is_real
from rainshed.decoders.cf.time_units import TimeUnits
from rainshed.store import zarr_format
from rainshed.store.attributes import CLOCK, decode_attributes
from rainshed.store.losses import reporting_loss
from rainshed.store.sites import filesystem_of
from rainshed.store.tombstones import read_from
from rainshed.store.zarr_format import (
    LAYOUT_ATTRIBUTE,
    METADATA,
    Document,
    chunk_region,
    chunk_shape,
    nodes_of,
    require_known_layout,
    without_padding,
)

Conversion = Callable[[NDArray[Any]], NDArray[Any]]


class TreeSource(Protocol):
    """A reader of one stored tree. It can be pickled, and raises DataLostError for lost data."""

    def root(self) -> Document:
        """Return the root's Zarr metadata, including the consolidated metadata."""

    def chunk(
        self, path: str, index: tuple[int, ...], chunks: tuple[int, ...], dtype: np.dtype[Any]
    ) -> NDArray[Any]:
        """Return a chunk's values. One at the edge of its array may be padded."""


def open_tree(url: str, *, raw: bool = False) -> xr.DataTree:
    """Open the Zarr store at a path or a URL, as `read_tree` does."""
    return read_tree(zarr_source(url), raw=raw)


def zarr_source(url: str) -> TreeSource:
    return _ZarrSource(url, *filesystem_of(url))


def read_tree(source: TreeSource, *, raw: bool = False) -> xr.DataTree:
    """Return a stored tree, backed by dask arrays.

    Values are masked and unpacked, characters are joined, and times are datetime64 where they
    fit and cftime where they do not. With `raw`, the values are the stored ones.
    Raises DataLostError, now or on reading, if a part of the store is gone or damaged.
    """
    root = source.root()
    nodes = {"": root, **nodes_of(root)}
    root["attributes"].pop(LAYOUT_ATTRIBUTE)

    groups: dict[str, dict[str, xr.Variable]] = {}
    for path, node in nodes.items():
        if node["node_type"] == "group":
            groups[path] = {}
        else:
            group, name = posixpath.split(path)
            groups[group][name] = _variable(source, path, node, raw)
    datasets = {
        f"/{path}": xr.Dataset(variables, attrs=decode_attributes(nodes[path]["attributes"]))
        for path, variables in groups.items()
    }
    if not raw:
        datasets = {path: _assembled(dataset) for path, dataset in datasets.items()}
    return xr.DataTree.from_dict(datasets)


@dataclass(frozen=True, slots=True)
class _ZarrSource:
    url: str
    files: Any
    folder: str

    def root(self) -> Document:
        with reporting_loss(f"{self.url}/{METADATA}"):
            root = dict(json.loads(read_from(self.files, posixpath.join(self.folder, METADATA))))
        require_known_layout(root["attributes"].get(LAYOUT_ATTRIBUTE), self.url)
        return root

    def chunk(
        self, path: str, index: tuple[int, ...], chunks: tuple[int, ...], dtype: np.dtype[Any]
    ) -> NDArray[Any]:
        key = f"{path}/{zarr_format.chunk_name(index)}"
        with reporting_loss(f"{self.url}/{key}"):
            encoded = read_from(self.files, posixpath.join(self.folder, key))
            return zarr_format.decode_chunk(encoded, chunks, dtype)


@dataclass(frozen=True, slots=True)
class _Array:
    source: TreeSource
    path: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]

    def lazy(self, convert: Conversion) -> Any:
        name = f"stored-{uuid.uuid4().hex}"
        sizes = normalize_chunks(self.chunks, self.shape)
        tasks = {
            (name, *index): (partial(self.chunk, index, convert),)
            for index in np.ndindex(*map(len, sizes))
        }
        empty = convert(np.empty(0, self.dtype))
        return dask.array.Array(tasks, name, sizes, meta=empty)

    def load(self, convert: Conversion) -> NDArray[Any]:
        """Read all of a one-dimensional array."""
        count = len(range(0, self.shape[0], self.chunks[0])) or 1
        return np.concatenate([self.chunk((index,), convert) for index in range(count)])

    def chunk(self, index: tuple[int, ...], convert: Conversion) -> NDArray[Any]:
        region = chunk_region(index, self.chunks, self.shape)
        if 0 in self.shape:
            shape = [edge.stop - edge.start for edge in region]
            return convert(np.empty(shape, self.dtype))
        padded = self.source.chunk(self.path, index, self.chunks, self.dtype)
        return convert(without_padding(padded, region))


def _variable(source: TreeSource, path: str, node: Document, raw: bool) -> xr.Variable:
    chunks = tuple(chunk_shape(node))
    array = _Array(source, path, tuple(node["shape"]), chunks, zarr_format.array_dtype(node))
    attributes = decode_attributes(node["attributes"])
    timing = attributes.pop(CLOCK, None)
    header = xr.Variable("none", np.empty(0, array.dtype), attributes)

    convert: Conversion = np.asarray
    encoding = {}
    if is_real(header) and not raw:
        packing = Packing.of(header)
        convert = packing.unpack
        spent = [*FILLS, *TRANSFORMS]
        if timing or packing.is_scaled or packing.dtype != array.dtype:
            spent += RANGES
        if timing:
            clock = TimeUnits(timing["units"], timing["calendar"])
            convert = partial(_times, packing, clock, timing["fits"])
            encoding = {"units": clock.units, "calendar": clock.calendar}
            spent += encoding
        attributes = {name: value for name, value in attributes.items() if name not in spent}

    dimensions = node["dimension_names"]
    is_index = dimensions == [posixpath.basename(path)]
    values = array.load(convert) if is_index else array.lazy(convert)
    return xr.Variable(dimensions, values, attributes, encoding)


def _times(packing: Packing, clock: TimeUnits, fits: bool, stored: NDArray[Any]) -> NDArray[Any]:
    times = np.full(stored.shape, "NaT", "M8[ns]") if fits else np.full(stored.shape, np.nan, "O")
    if (known := ~packing.missing(stored) & np.isfinite(stored)).any():
        numbers = packing.exact(stored[known])
        times[known] = clock.datetimes(numbers) if fits else clock.cftimes(numbers)
    return times


def _assembled(dataset: xr.Dataset) -> xr.Dataset:
    """Mark a dataset's coordinates, join its characters, and decode its durations."""
    return xr.decode_cf(
        dataset,
        mask_and_scale=False,
        decode_times=False,
        decode_timedelta=xr.coders.CFTimedeltaCoder(decode_via_units=False),
    )
