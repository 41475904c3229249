"""Changes to a run's store, each in an order that is safe under a reader and can be repeated."""

from collections.abc import Collection, Iterable, Iterator

from rainshed.store.roots import Root
from rainshed.store.runs.axes import Coordinate
from rainshed.store.runs.description import (
    AXIS_CHUNK,
    cf_encoded,
    group_coordinates,
    group_documents,
)
from rainshed.store.runs.layout import GRIDS, Cell, GroupLayout, RunLayout, VariableLayout
from rainshed.store.runs.staging import StagedField
from rainshed.store.zarr_format import (
    METADATA,
    Document,
    chunk_name,
    consolidated,
    encode_chunk,
    encode_metadata,
    is_chunk_of,
)


def place_fields(
    store: Root,
    run: RunLayout,
    fields: Iterable[tuple[GroupLayout, VariableLayout, Cell, StagedField]],
) -> None:
    store.adopt(
        {
            f"{run.path}/{key}": chunk
            for group, variable, cell, field in fields
            for chunk, key in zip(field.chunks, group.chunk_keys(variable, cell), strict=True)
        }
    )


def write_metadata(store: Root, scratch: Root, run: RunLayout, changed: Collection[str]) -> None:
    """Bring the groups at these paths up to date: coordinates first, the root's copy last."""
    nodes: dict[str, Document] = {}
    chunks: dict[str, bytes] = {}
    described: dict[str, bytes] = {}
    for group in run.groups:
        coordinates = group_coordinates(run, group)
        documents = group_documents(group, coordinates)
        nodes |= documents
        if group.path in changed:
            _link_grid(store, scratch, f"{run.path}/{group.path}", group)
            chunks.update(_coordinate_chunks(f"{run.path}/{group.path}", group, coordinates))
            for path, document in documents.items():
                described[f"{run.path}/{path}/{METADATA}"] = encode_metadata(document)
    _write_if_changed(store, chunks)
    _write_if_changed(store, described)
    store.sync()
    store.write({f"{run.path}/{METADATA}": encode_metadata(consolidated(run.key, nodes))})
    store.sync()


def copy_generation(
    store: Root,
    run: RunLayout,
    old: GroupLayout,
    new: GroupLayout,
    fields: Iterable[tuple[VariableLayout, Cell]],
) -> None:
    """Give each field its keys in a new generation, leaving the old keys as they are."""
    delete_generation(store, run, new, new.generation)  # What an interrupted try left.
    top = f"{run.path}/{old.path}"
    # A chunk that is lost stays lost, and must not keep the others from being sorted.
    present = {f"{old.path}/{key}" for key in store.keys(top)}
    sources = {}
    for variable, cell in fields:
        keys = zip(old.chunk_keys(variable, cell), new.chunk_keys(variable, cell), strict=True)
        for old_key, new_key in keys:
            if old_key in present:
                sources[f"{run.path}/{new_key}"] = store.url(f"{run.path}/{old_key}")
    store.copy(sources)
    store.sync()


def delete_generation(store: Root, run: RunLayout, group: GroupLayout, generation: int) -> None:
    along_axes = [name for name, array in group_coordinates(run, group).items() if array.dims]
    arrays = {*along_axes, *(variable.name for variable in group.variables)}
    top = f"{run.path}/{group.path}"
    store.delete(
        *(
            f"{top}/{key}"
            for key in store.keys(top)
            for array, _, name in [key.partition("/")]
            if array in arrays and is_chunk_of(name, generation)
        )
    )


def stray_chunks(store: Root, run: RunLayout, wanted: Collection[str]) -> list[str]:
    """The keys of fields' chunks, in their current generation, that are not among these."""
    return [
        f"{run.path}/{group.path}/{key}"
        for group in run.groups
        for names in [{variable.name for variable in group.variables}]
        for key in store.keys(f"{run.path}/{group.path}")
        for array, _, name in [key.partition("/")]
        if array in names and is_chunk_of(name, group.generation)
        if f"{group.path}/{key}" not in wanted
    ]


def _link_grid(store: Root, scratch: Root, folder: str, group: GroupLayout) -> None:
    if not store.exists(f"{folder}/{METADATA}"):
        shared = f"{GRIDS}/{group.grid.name}"
        keys = [key for key in scratch.keys(shared) if "/" in key and "/." not in key]
        store.copy({f"{folder}/{key}": scratch.url(f"{shared}/{key}") for key in keys})


def _coordinate_chunks(
    folder: str, group: GroupLayout, coordinates: dict[str, Coordinate]
) -> Iterator[tuple[str, bytes]]:
    for name, coordinate in coordinates.items():
        numbers, _ = cf_encoded(coordinate.values)
        if not coordinate.dims:
            yield f"{folder}/{name}/{chunk_name([])}", encode_chunk(numbers, [])
            continue
        for index, start in enumerate(range(0, len(numbers), AXIS_CHUNK)):
            chunk = encode_chunk(numbers[start : start + AXIS_CHUNK], [AXIS_CHUNK])
            yield f"{folder}/{name}/{chunk_name([index], group.generation)}", chunk


def _write_if_changed(store: Root, objects: dict[str, bytes]) -> None:
    old = store.read(objects)
    store.write({key: new for key, new in objects.items() if old.get(key) != new})
