"""The raw store, which keeps each product's bytes as they arrived."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from rainshed.decoders.labels import label_of
from rainshed.errors import BadInputError
from rainshed.headings import time_in_name
from rainshed.names import slug, storable
from rainshed.product import LARGEST_PRODUCT_BYTES, LONGEST_NAME, CreatedFrom, Product
from rainshed.store.roots import Root
from rainshed.streams import BLOCK_BYTES


def write_raw(
    raw: Root | None,
    blocks: Iterable[bytes],
    name: str,
    origin: str,
    created: datetime | None = None,
    *,
    identifier: str | None = None,
    feed: str | None = None,
    sequence: int | None = None,
    folder: str = "",
    created_from: CreatedFrom = "feed",
    modified: datetime | None = None,
    filed_under: str = "",
    ldm_signature: str | None = None,
) -> Product:
    """Write a product's bytes to the raw store, and return its description.

    They are durable once the root is synced. If `raw` is None, they are only read. Labels that are
    not given come from the WMO heading and the name; failing those, `created` is now.
    `created_from` says where a given `created` came from.
    """
    if not created:
        named = time_in_name(name)
        created, created_from = (named, "name") if named else (datetime.now(UTC), "arrival")
    key = _new_key(name) if raw else ""
    rest = iter(blocks)
    head = head_of(rest)
    label = label_of(head[:BLOCK_BYTES], name)
    checksum = hashlib.sha256(head[: label.counter_bytes])
    signature = hashlib.sha256() if label.counter_bytes else checksum
    with raw.creating(key) if raw else Path(os.devnull).open("wb") as stream:
        size = stream.write(head[: label.counter_bytes])
        for block in chain([head[label.counter_bytes :]], rest):
            for digest in {checksum, signature}:
                digest.update(block)
            size += stream.write(block)
            if size > LARGEST_PRODUCT_BYTES:
                raise BadInputError(
                    f"it is over the limit of {LARGEST_PRODUCT_BYTES >> 30} GiB", remedy="split it"
                )
    return Product(
        identifier=storable(identifier or label.identifier)[:LONGEST_NAME],
        name=storable(name)[:LONGEST_NAME],
        origin=storable(origin),
        created=created,
        size=size,
        checksum=checksum.hexdigest(),
        raw_key=key,
        feed=feed or label.feed,
        sequence=label.sequence if sequence is None else sequence,
        folder=storable(folder),
        signature=signature.hexdigest()[:32],
        created_from=created_from,
        modified=modified,
        filed_under=storable(filed_under),
        ldm_signature=ldm_signature,
    )


def move_to_raw(raw: Root, file: Path, checksum: str, name: str, **labels: Any) -> Product:
    """Move a local file into the raw store, and describe it as `write_raw` does."""
    with file.open("rb") as stream:
        product = write_raw(None, [head := stream.read(BLOCK_BYTES)], name, **labels)
        signature = checksum
        if counter_bytes := label_of(head, name).counter_bytes:
            stream.seek(counter_bytes)
            signature = hashlib.file_digest(stream, "sha256").hexdigest()
    key, size = _new_key(name), file.stat().st_size
    raw.adopt({key: file})
    return replace(product, size=size, checksum=checksum, raw_key=key, signature=signature[:32])


def _new_key(name: str) -> str:
    return f"{datetime.now(UTC):%Y%m%d/%H}/{secrets.token_hex(6)}-{slug(name)}"


def head_of(blocks: Iterator[bytes]) -> bytes:
    """Consume and join the first blocks, until they make at least BLOCK_BYTES."""
    head = bytearray()
    for block in blocks:
        head += block
        if len(head) >= BLOCK_BYTES:
            break
    return bytes(head)
