"""Reading one field, or a grid's coordinates, from a run's store."""

from collections.abc import Sequence
from typing import Any

import fsspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from rainshed.errors import DataLostError
from rainshed.store.runs.layout import Cell, GroupLayout, VariableLayout, piece_indexes
from rainshed.store.zarr_format import chunk_name, decode_chunk


def read_field(url: str, group: GroupLayout, variable: VariableLayout, cell: Cell) -> NDArray[Any]:
    keys = group.chunk_keys(variable, cell)
    return _read(url, keys, group.grid.shape, group.grid.chunks, np.float32)


def read_grid_coordinate(url: str, group: GroupLayout, name: str) -> NDArray[Any]:
    document = group.grid.coordinates[name]
    shape, chunks = document["shape"], document["chunk_grid"]["configuration"]["chunk_shape"]
    keys = [f"{group.path}/{name}/{chunk_name(index)}" for index in piece_indexes(shape, chunks)]
    return _read(url, keys, shape, chunks, document["data_type"])


def _read(
    url: str, keys: Sequence[str], shape: Sequence[int], chunks: Sequence[int], dtype: DTypeLike
) -> NDArray[Any]:
    files, folder = fsspec.url_to_fs(url)
    pieces = []
    for key in keys:
        try:
            pieces.append(decode_chunk(files.cat_file(f"{folder}/{key}"), chunks, dtype))
        except (FileNotFoundError, ValueError) as error:
            state = "has gone" if isinstance(error, FileNotFoundError) else f"is damaged ({error})"
            raise DataLostError(
                f"{url}/{key} is in the catalogue but {state}. "
                "Send its file through again with `rainshed retry NAME`."
            ) from None
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)[: shape[0]]
