"""Zarr v3 metadata and chunks, made directly.

A run has hundreds of small arrays and is republished with every file. Going through zarr-python
costs milliseconds for each, and leaves no say in the order in which readers see the writes.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numcodecs import VLenUTF8, blosc
from numpy.typing import DTypeLike, NDArray

Document = dict[str, Any]

METADATA = "zarr.json"
LAYOUT_ATTRIBUTE = "rainshed_layout"
LAYOUT_VERSION = 1
_SMALL_BYTES = 2**17
# Blosc's own choice at this level is 32 KiB, which is slower and packs less well.
_BLOCK_BYTES = 2**20

# Three spellings of a chunk's key that never collide, so that an array can hold three
# generations of its chunks at one URL.
_KEY_ENCODINGS = (("default", "."), ("v2", "."), ("default", "/"))
GENERATIONS = len(_KEY_ENCODINGS)


def chunk_name(index: Sequence[int], generation: int = 0) -> str:
    """A chunk's key below its array."""
    encoding, separator = _KEY_ENCODINGS[generation % GENERATIONS]
    prefix = ["c"] if encoding == "default" else []
    return separator.join([*prefix, *map(str, index)]) or "0"


def is_chunk_of(name: str, generation: int) -> bool:
    """Whether a key below an array, of one dimension or more, is spelt as in this generation."""
    sample = chunk_name([0], generation)
    return name[0].isdigit() if sample[0].isdigit() else name.startswith(sample[:2])


def array_metadata(
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: DTypeLike,
    dims: Sequence[str],
    attributes: Mapping[str, Any],
    generation: int = 0,
) -> Document:
    """An array of numbers, of fixed-length bytes or, if `dtype` is object, of text."""
    dtype = np.dtype(dtype)
    encoding, separator = _KEY_ENCODINGS[generation % GENERATIONS]
    is_text = dtype.kind == "O"
    compression = {
        "cname": "zstd",
        "clevel": 1,
        "shuffle": "shuffle",
        "typesize": 1 if is_text else dtype.itemsize,
        "blocksize": _BLOCK_BYTES,
    }
    serializer = (
        {"name": "vlen-utf8", "configuration": {}}
        if is_text
        else {"name": "bytes", "configuration": {"endian": "little"}}
    )
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": _data_type(dtype),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunks)}},
        "chunk_key_encoding": {"name": encoding, "configuration": {"separator": separator}},
        "fill_value": {"f": "NaN", "c": [0, 0], "O": "", "S": "", "b": False}.get(dtype.kind, 0),
        "codecs": [serializer, {"name": "blosc", "configuration": compression}],
        "dimension_names": list(dims),
        "attributes": dict(attributes),
    }


def _data_type(dtype: np.dtype[Any]) -> str | Document:
    if dtype.kind == "S":
        return {"name": "null_terminated_bytes", "configuration": {"length_bytes": dtype.itemsize}}
    return "string" if dtype.kind == "O" else dtype.name


def array_dtype(array: Document) -> np.dtype[Any]:
    """The type that `array_metadata` was given."""
    data_type = array["data_type"]
    if isinstance(data_type, dict):
        return np.dtype(f"S{data_type['configuration']['length_bytes']}")
    return np.dtype(object if data_type == "string" else data_type)


def group_metadata(attributes: Mapping[str, Any]) -> Document:
    return {"zarr_format": 3, "node_type": "group", "attributes": dict(attributes)}


def consolidated(attributes: Mapping[str, Any], nodes: Mapping[str, Document]) -> Document:
    """The root group, holding a copy of the metadata of every node below it, by path."""
    return group_metadata({**attributes, LAYOUT_ATTRIBUTE: LAYOUT_VERSION}) | {
        "consolidated_metadata": {
            "kind": "inline",
            "must_understand": False,
            "metadata": dict(nodes),
        }
    }


def encode_metadata(document: Document) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def encode_chunk(values: NDArray[Any], chunks: Sequence[int]) -> bytes:
    """Compress one chunk. One at the edge of its array is padded, as Zarr demands."""
    if values.shape != tuple(chunks):
        whole = np.full(chunks, "" if values.dtype.kind == "O" else 0, values.dtype)
        whole[tuple(map(slice, values.shape))] = values
        values = whole
    if values.dtype.kind == "O":
        plain = np.frombuffer(VLenUTF8().encode(values), np.uint8)
    else:
        plain = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    # A chunk says for itself whether it is shuffled. With few distinct values it is smaller if not,
    # and for a small one that is cheap to find out.
    ways = (blosc.SHUFFLE, blosc.NOSHUFFLE) if plain.nbytes <= _SMALL_BYTES else (blosc.SHUFFLE,)
    packed = (blosc.compress(plain, b"zstd", 1, way, _BLOCK_BYTES) for way in ways)
    return bytes(min(packed, key=len))


def decode_chunk(
    encoded: bytes, chunks: Sequence[int], dtype: DTypeLike, into: NDArray[Any] | None = None
) -> NDArray[Any]:
    """One chunk. Raises ValueError if it is damaged."""
    values = np.empty(chunks, np.dtype(dtype).newbyteorder("<")) if into is None else into
    is_text = values.dtype.kind == "O"
    # Blosc trusts its header, and would read past the end of a chunk that was cut short.
    plain_size, _, stored_size = np.frombuffer(encoded, "<u4", count=3, offset=4)
    if stored_size != len(encoded) or not (is_text or plain_size == values.nbytes):
        raise ValueError("its size is not what its header says")
    try:
        if is_text:
            values[...] = VLenUTF8().decode(blosc.decompress(encoded)).reshape(chunks)
        else:
            blosc.decompress(encoded, values)
    except RuntimeError as error:
        raise ValueError(str(error)) from error
    return values
