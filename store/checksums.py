"""Checksums of whole stored files, for what the checksums of their chunks do not cover."""

from functools import reduce
from pathlib import Path
from typing import BinaryIO

import google_crc32c

from rainshed.store.zarr_format import METADATA
from rainshed.streams import blocks_of


def checksum_of(stream: BinaryIO) -> int:
    """Return the CRC-32C of the rest of a stream."""
    return int(reduce(google_crc32c.extend, blocks_of(stream), 0))


def checksum_of_path(path: Path) -> int:
    """Return the CRC-32C of a local file or, if it is a Zarr store, of its metadata."""
    with (path / METADATA if path.is_dir() else path).open("rb") as stream:
        return checksum_of(stream)
