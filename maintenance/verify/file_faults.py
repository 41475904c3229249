"""Checking the stores of single files, and raw and quarantined copies, against their rows."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, Literal, NamedTuple

import numpy as np

from rainshed.db.database import Connection, Row
from rainshed.db.locks import Lock, stores_locked
from rainshed.errors import BadInputError, DataLostError, RainshedError
from rainshed.locations import REPOSITORY
from rainshed.maintenance.verify.faults import Discrepancy, Kind
from rainshed.store.checksums import checksum_of
from rainshed.store.roots import Root
from rainshed.store.zarr_format import (
    METADATA,
    Document,
    array_dtype,
    chunk_name,
    decode_chunk,
    encode_metadata,
)
from rainshed.streams import blocks_of

# Add conditions with AND. A file has no kind until its outcome is recorded.
FILE_STORES_QUERY = f"""
    SELECT id, name, dataset, root, store_key, stored_size, stored_checksum FROM files
    WHERE held > reports AND kind <> 'grib' AND store_key IS NOT NULL
      AND NOT starts_with(root, '{REPOSITORY}')
"""

_Damage = tuple[Kind, str]


class Copies(NamedTuple):
    """A root of files as they arrived, with SQL to list them and to record that one has gone."""

    root: Literal["raw", "quarantine"]
    noun: str
    listed: str
    forgetting: str


RAW = Copies(
    "raw",
    "raw file",
    """
    SELECT id, id AS product_id, name, raw_key AS key, checksum,
           (SELECT min(dataset) FROM files WHERE product_id = products.id) AS dataset
    FROM products WHERE scoured IS NULL
    """,
    "UPDATE products SET scoured = now() WHERE id = %s",
)
QUARANTINED = Copies(
    "quarantine",
    "quarantined file",
    """
    SELECT files.id, product_id, files.name, quarantine_key AS key, checksum, dataset
    FROM files JOIN products ON products.id = product_id WHERE quarantine_key IS NOT NULL
    """,
    "UPDATE files SET quarantine_key = NULL WHERE id = %s",
)


def file_store_faults(
    connection: Connection, root: Root, row: Row, quick: bool
) -> list[Discrepancy]:
    """Check a single file's store. A fault is confirmed under its dataset's lock."""
    if not _store_damage(root, row, quick):
        return []
    with stores_locked(connection, [row["dataset"]]):
        now = connection.execute(f"{FILE_STORES_QUERY} AND id = %s", [row["id"]]).fetchone()
        if not now or now["root"] != row["root"] or not (damage := _store_damage(root, now, quick)):
            return []
    url = root.url(now["store_key"])
    return [Discrepancy(damage[0], "store", url, damage[1], now["dataset"], now["name"])]


def copy_faults(
    connection: Connection, copies: Copies, root: Root, rows: Sequence[Row], quick: bool
) -> list[tuple[int, Discrepancy]]:
    """Check raw or quarantined copies, and return each fault with the id of its row."""
    faults = {}
    for row in rows:
        if damage := _copy_damage(root, row, quick):
            (kind, why), url, dataset = damage, root.url(row["key"]), row["dataset"]
            faults[row["id"]] = Discrepancy(kind, copies.root, url, why, dataset, row["name"])
    if not faults:
        return []
    # A scour that is under way has not yet recorded what it deleted.
    with Lock.SCOUR.held(connection):
        query = f"SELECT id FROM ({copies.listed}) AS listed WHERE id = ANY(%s) ORDER BY id"
        return [(row["id"], faults[row["id"]]) for row in connection.execute(query, [list(faults)])]


def _copy_damage(root: Root, copy: Row, quick: bool) -> _Damage | None:
    gone: _Damage = ("missing", "it has gone, though scour did not delete it")
    if quick:
        return None if root.exists(copy["key"]) else gone
    digest = hashlib.sha256()
    try:
        with root.open(copy["key"]) as stream:
            for block in blocks_of(stream):
                digest.update(block)
    except FileNotFoundError:
        return gone
    except (PermissionError, IsADirectoryError) as error:
        return "unreadable", error.strerror or str(error)
    is_intact = digest.hexdigest() == copy["checksum"]
    return None if is_intact else ("damaged", "its checksum has changed since it arrived")


def _store_damage(root: Root, row: Row, quick: bool) -> _Damage | None:
    key = row["store_key"]
    try:
        if not root.exists(key):
            raise FileNotFoundError
        if key.endswith(".zarr"):
            if damage := _zarr_damage(root, key, quick):
                return damage
            key = f"{key}/{METADATA}"
        elif not quick:
            _read_file(root, row)
        if not quick and row["stored_checksum"] is not None:
            with root.open(key) as stream:
                if checksum_of(stream) != row["stored_checksum"]:
                    return "damaged", "its checksum has changed since it was stored"
    except FileNotFoundError:
        return "missing", "it has gone"
    except (DataLostError, BadInputError, KeyError, TypeError, ValueError) as error:
        cause = error.problem if isinstance(error, RainshedError) else str(error)
        return "damaged", f"it cannot be read ({cause.rstrip('.')})"
    return None


def _zarr_damage(root: Root, top: str, quick: bool) -> _Damage | None:
    def read(key: str) -> bytes:
        return root.read([f"{top}/{key}"]).get(f"{top}/{key}", b"")

    key, present = METADATA, set(root.keys(top))
    try:
        if key not in present:
            return "missing", f"{key} has gone"
        nodes = dict(json.loads(read(key))["consolidated_metadata"]["metadata"])
        for path, node in nodes.items():
            if (key := f"{path}/{METADATA}") not in present:
                return "missing", f"{key} has gone"
            if not quick and encode_metadata(json.loads(read(key))) != encode_metadata(node):
                return "damaged", f"{key} differs from its copy in {METADATA}"
        for path, index, chunks, dtype in _chunks(nodes):
            if (key := f"{path}/{chunk_name(index)}") not in present:
                return "missing", f"{key} has gone"
            if not quick:
                decode_chunk(read(key), chunks, dtype)
    except (KeyError, TypeError, ValueError) as error:
        return "damaged", f"{key} cannot be decoded ({error})"
    return None


def _read_file(root: Root, row: Row) -> None:
    """Read all of an HDF5 file or an image, which raises if it is damaged."""
    from rainshed.store.hdf5.trees import Hdf5Source
    from rainshed.store.whole_files import open_whole_file

    with root.open(key := row["store_key"]) as stream:
        size = stream.seek(0, 2)
    if row["stored_size"] and size != row["stored_size"]:
        raise ValueError(f"it has {size:,} bytes, and was stored with {row['stored_size']:,}")
    if key.endswith(".nc"):
        source = Hdf5Source(root.url(key))
        for chunk in _chunks(source.root()["consolidated_metadata"]["metadata"]):
            source.chunk(*chunk)
    else:
        open_whole_file(root.url(key))


def _chunks(
    nodes: dict[str, Document],
) -> Iterator[tuple[str, tuple[int, ...], tuple[int, ...], np.dtype[Any]]]:
    for path, node in nodes.items():
        if node["node_type"] == "array" and 0 not in node["shape"]:
            chunks = tuple(node["chunk_grid"]["configuration"]["chunk_shape"])
            counts = (ceil(size / chunk) for size, chunk in zip(node["shape"], chunks, strict=True))
            for index in np.ndindex(*counts):
                yield path, index, chunks, array_dtype(node)
