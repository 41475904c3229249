"""Catalogued fields as arrays that are read only when asked for."""

import os
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from rainshed.catalog.index import Layouts
from rainshed.errors import DataLostError, NotFoundError
from rainshed.store.runs.layout import Cell
from rainshed.store.runs.reading import read_field, read_grid_coordinate


class FieldAddress(NamedTuple):
    """Labels, not slots: they still hold after the run has been sorted."""

    group_id: int
    variable: str
    cell: Cell


class FieldReader:
    """Reads fields from their current place, however often their runs are sorted meanwhile."""

    def __init__(self, index: Layouts, group_ids: Collection[int]) -> None:
        self._index = index
        self.groups = index.groups(group_ids)
        self._grids: dict[str, dict[str, NDArray[Any]]] = {}

    def grid_coordinates(self, group_id: int) -> dict[str, NDArray[Any]]:
        group = self.groups[group_id]
        grid = group.layout.grid
        if grid.name not in self._grids:
            self._grids[grid.name] = {
                name: read_grid_coordinate(group.url, group.layout, name)
                for name in grid.coordinates
            }
        return self._grids[grid.name]

    def read(
        self, fields: Sequence[FieldAddress], window: Sequence[Any], into: Sequence[Any]
    ) -> None:
        """Copy a window of each field into its array."""
        group_ids = {field.group_id for field in fields}
        while True:
            groups = {group_id: self.groups[group_id] for group_id in group_ids}

            def copy(field: FieldAddress, target: NDArray[Any], groups: Any = groups) -> None:
                url, layout = groups[field.group_id].url, groups[field.group_id].layout
                variable = next(v for v in layout.variables if v.name == field.variable)
                target[...] = _outer(read_field(url, layout, variable, field.cell), window)

            lost = None
            try:
                with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
                    list((threads.map if len(fields) > 1 else map)(copy, fields, into))
            except DataLostError as error:
                lost = error
            # Only now is it known that the keys meant what was thought while they were read.
            current = self._index.generations(group_ids)
            if current.keys() != group_ids:
                raise NotFoundError("These fields have been deleted since they were opened.")
            if all(groups[i].layout.generation == current[i] for i in group_ids):
                if lost:
                    raise lost
                return
            self.groups |= self._index.groups(group_ids)


class FieldArray(BackendArray):
    """Fields at positions along some leading axes. A position that has none reads as NaN."""

    def __init__(
        self,
        reader: FieldReader,
        fields: dict[tuple[int, ...], FieldAddress],
        leading_shape: Sequence[int],
        grid_shape: Sequence[int],
    ) -> None:
        self._reader = reader
        self._fields = fields
        self._leading = len(leading_shape)
        self.shape = (*leading_shape, *grid_shape)
        self.dtype = np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> NDArray[np.float32]:
        picked = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        leading = [np.atleast_1d(positions) for positions in picked[: self._leading]]
        window_shape = [len(positions) for positions in picked[self._leading :] if positions.ndim]
        values = np.empty([*map(len, leading), *window_shape], self.dtype)
        fields, targets = [], []
        for place in np.ndindex(*map(len, leading)):
            position = tuple(int(axis[at]) for axis, at in zip(leading, place, strict=True))
            if position in self._fields:
                fields.append(self._fields[position])
                targets.append(values[(*place, ...)])
            else:
                values[place] = np.nan
        if fields:
            self._reader.read(fields, key[self._leading :], targets)
        return values.reshape([len(positions) for positions in picked if positions.ndim])


def _outer(values: NDArray[Any], window: Sequence[Any]) -> NDArray[Any]:
    for axis in reversed(range(len(window))):
        values = values[(slice(None),) * axis + (window[axis],)]
    return values
