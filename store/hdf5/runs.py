"""Writing and reading a run's fields in a netCDF-4 file, which is laid out like its Zarr store."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rainshed.store.hdf5.chunks import dataset_at, deflate, inflate, read_deflated, write_deflated
from rainshed.store.hdf5.reading import Hdf5Reader
from rainshed.store.hdf5.writing import create_netcdf, make_view
from rainshed.store.losses import reporting_loss
from rainshed.store.runs.axes import sorted_labels
from rainshed.store.runs.description import cf_encoded, group_coordinates, group_documents
from rainshed.store.runs.layout import (
    Cell,
    GroupLayout,
    RunLayout,
    VariableLayout,
    join_pieces,
    piece_indexes,
)
from rainshed.store.zarr_format import (
    LAYOUT_ATTRIBUTE,
    LAYOUT_VERSION,
    chunk_shape,
    decode_chunk,
    group_metadata,
    require_known_layout,
)

Slots = tuple[int, ...]
GridCoordinate = Callable[[GroupLayout, str], NDArray[Any]]

_OPEN_DATASETS = 64


class StoredField(NamedTuple):
    """The location of a field in an existing file."""

    url: str
    slots: Slots


class FieldToWrite(NamedTuple):
    """A field to write. `source` is its staged chunks, or its location in an existing file."""

    group: GroupLayout
    variable: VariableLayout
    cell: Cell
    source: Sequence[Path] | StoredField


def write_run(
    path: Path, run: RunLayout, entries: Sequence[FieldToWrite], grid_coordinate: GridCoordinate
) -> list[Slots]:
    """Write a file of just these fields, on sorted axes, and return each entry's slots.

    Of two entries for one cell the later is kept. Raises DataLostError if a source has gone.
    """
    originals = {entry.group.path: entry.group for entry in entries}
    groups = _used_groups(entries)
    coordinates = {group.path: group_coordinates(run, group) for group in groups}
    nodes = {"": group_metadata({**run.key, LAYOUT_ATTRIBUTE: LAYOUT_VERSION})}
    for group in groups:
        nodes |= group_documents(group, coordinates[group.path])
        for variable in group.variables:
            nodes[_path(group, variable.name)]["attributes"]["_FillValue"] = np.nan
    slots = _slots(groups, entries)

    with create_netcdf(path, nodes) as file:
        for group in groups:
            for name, coordinate in coordinates[group.path].items():
                dataset_at(file, _path(group, name))[...] = cf_encoded(coordinate.values)[0]
        _write_grids(file, list(originals.values()), grid_coordinate)
        target = lru_cache(_OPEN_DATASETS)(partial(dataset_at, file))
        for entry, place, pieces in _deflated_fields(entries, slots):
            dataset = target(_path(entry.group, entry.variable.name))
            for index, piece in zip(_indexes(entry.group, place), pieces, strict=True):
                write_deflated(dataset, index, piece)
    return slots


def read_field(
    url: str, group: GroupLayout, variable: VariableLayout, slots: Sequence[int]
) -> NDArray[np.float32]:
    require_known_layout(group.version, url)
    path, grid = _path(group, variable.name), group.grid
    with reporting_loss(f"{path}{list(slots)} of {url}"), Hdf5Reader(url) as reader:
        pieces = reader.read(partial(_pieces, path, _indexes(group, slots)))
        return join_pieces([inflate(each, grid.chunks, np.float32) for each in pieces], grid.shape)


def read_grid_coordinate(url: str, group: GroupLayout, name: str) -> NDArray[Any]:
    path, document = _path(group, name), group.grid.coordinates[name]
    shape, chunks = document["shape"], chunk_shape(document)
    with reporting_loss(f"{path} of {url}"), Hdf5Reader(url) as reader:
        if not shape:
            return np.asarray(reader.read(lambda file: dataset_at(file, path)[...]))
        pieces = reader.read(
            partial(_pieces, path, piece_indexes(shape, chunks), find=_source_dataset)
        )
        return join_pieces([inflate(each, chunks, document["data_type"]) for each in pieces], shape)


def _path(group: GroupLayout, name: str) -> str:
    return f"{group.path}/{name}"


def _indexes(group: GroupLayout, slots: Sequence[int]) -> list[list[int]]:
    return [[*slots, *piece] for piece in piece_indexes(group.grid.shape, group.grid.chunks)]


def _pieces(
    path: str, indexes: list[list[int]], file: Any, find: Callable[[Any, str], Any] = dataset_at
) -> list[bytes]:
    dataset = find(file, path)
    return [read_deflated(dataset, index) for index in indexes]


def _source_dataset(file: Any, path: str) -> Any:
    """Return the dataset at a path or, if that is a virtual one, the dataset behind it."""
    dataset = dataset_at(file, path)
    return file[dataset.virtual_sources()[0].dset_name] if dataset.is_virtual else dataset


def _used_groups(entries: Sequence[FieldToWrite]) -> list[GroupLayout]:
    """Return the entries' groups, with only the variables and labels that they use."""
    groups: dict[str, GroupLayout] = {}
    variables: dict[str, dict[str, VariableLayout]] = defaultdict(dict)
    labels: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for group, variable, cell, _ in entries:
        groups[group.path] = group
        variables[group.path][variable.name] = variable
        for axis, label in zip(variable.axes, cell, strict=True):
            labels[group.path][axis].add(label)
    return [
        replace(
            group,
            axes={axis: sorted_labels(axis, used) for axis, used in labels[path].items()},
            variables=list(variables[path].values()),
        )
        for path, group in groups.items()
    ]


def _slots(groups: list[GroupLayout], entries: Sequence[FieldToWrite]) -> list[Slots]:
    places = {
        (group.path, axis, label): slot
        for group in groups
        for axis, labels in group.axes.items()
        for slot, label in enumerate(labels)
    }
    return [
        tuple(places[group.path, *place] for place in zip(variable.axes, cell, strict=True))
        for group, variable, cell, _ in entries
    ]


def _write_grids(file: Any, groups: list[GroupLayout], grid_coordinate: GridCoordinate) -> None:
    """Write the grids' coordinates. Groups on one grid share a copy, since it can be large."""
    written: dict[tuple[str, str], str] = {}
    for group in groups:
        for name in group.grid.coordinates:
            path = _path(group, name)
            first = written.setdefault((group.grid.name, name), path)
            dataset = dataset_at(file, path)
            if first == path:
                dataset[...] = grid_coordinate(group, name)
                dataset.flush()
            elif dataset.is_scale or not dataset.shape:
                dataset[...] = dataset_at(file, first)[...]
            else:
                make_view(dataset, dataset_at(file, first))


def _deflated_fields(
    entries: Sequence[FieldToWrite], slots: list[Slots]
) -> Iterator[tuple[FieldToWrite, Slots, list[bytes]]]:
    """Yield each field's compressed chunks, in an order that opens each source file once."""
    latest = {
        (entry.group.path, entry.variable.name, place): entry
        for entry, place in zip(entries, slots, strict=True)
    }
    earlier: dict[str, list[tuple[FieldToWrite, Slots, Slots]]] = defaultdict(list)
    for (*_, place), entry in latest.items():
        if isinstance(entry.source, StoredField):
            earlier[entry.source.url].append((entry, place, entry.source.slots))
            continue
        staged = (chunk.read_bytes() for chunk in entry.source)
        bands = (decode_chunk(chunk, entry.group.grid.chunks, np.float32) for chunk in staged)
        yield entry, place, [deflate(band) for band in bands]
    for url, fields in earlier.items():
        with reporting_loss(url), Hdf5Reader(url) as reader:
            find = lru_cache(_OPEN_DATASETS)(dataset_at)
            for entry, place, old_place in fields:
                path = _path(entry.group, entry.variable.name)
                indexes = _indexes(entry.group, old_place)
                yield entry, place, reader.read(partial(_pieces, path, indexes, find=find))
