"""Reading one field, or a grid's coordinates, from a run's Zarr store."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rainshed.store.losses import reporting_loss
from rainshed.store.roots.s3 import as_os_errors
from rainshed.store.runs.layout import (
    GRIDS,
    Cell,
    GridLayout,
    GroupLayout,
    VariableLayout,
    join_pieces,
    piece_indexes,
)
from rainshed.store.sites import filesystem_of
from rainshed.store.tombstones import read_from
from rainshed.store.zarr_format import chunk_name, chunk_shape, decode_chunk, require_known_layout


def read_field(
    url: str,
    group: GroupLayout,
    variable: VariableLayout,
    cell: Cell,
    into: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Read one field. If it is one chunk, it is decoded directly `into` an array, if given."""
    require_known_layout(group.version, url)
    keys = group.chunk_keys(variable, cell)
    labels = ", ".join(f"{axis}={label}" for axis, label in zip(variable.axes, cell, strict=True))
    what = f"The field {variable.name} ({labels})" if labels else f"The field {variable.name}"
    return _read(what, url, keys, group.grid.shape, group.grid.chunks, np.float32, into)


def read_grid_coordinate(url: str, group: GroupLayout, name: str) -> NDArray[Any]:
    require_known_layout(group.version, url)
    return _coordinate(f"{url}/{group.location}", group.grid, name)


def read_shared_coordinate(scratch: str, grid: GridLayout, name: str) -> NDArray[Any]:
    """Read a coordinate from the site's shared copy of a grid."""
    return _coordinate(f"{scratch}/{GRIDS}/{grid.name}", grid, name)


def _coordinate(url: str, grid: GridLayout, name: str) -> NDArray[Any]:
    document = grid.coordinates[name]
    shape, chunks = document["shape"], chunk_shape(document)
    keys = [f"{name}/{chunk_name(index)}" for index in piece_indexes(shape, chunks)]
    return _read(f"The coordinate {name}", url, keys, shape, chunks, document["data_type"])


def _read(
    what: str,
    url: str,
    keys: Sequence[str],
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: DTypeLike,
    into: NDArray[Any] | None = None,
) -> NDArray[Any]:
    pieces, target = [], into if len(keys) == 1 else None
    for key in keys:
        with reporting_loss(f"{what} at {url}/{key}"):
            pieces.append(decode_chunk(_content(f"{url}/{key}"), chunks, dtype, target))
    return join_pieces(pieces, shape)


def _content(url: str) -> bytes:
    with as_os_errors(url):
        return read_from(*filesystem_of(url))
