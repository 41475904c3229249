"""The raw store: each product's bytes, as they arrived."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from rainshed.decoders.labels import label_of
from rainshed.errors import BadInputError
from rainshed.headings import time_in_name
from rainshed.names import slug, storable
from rainshed.product import LARGEST_PRODUCT_BYTES, LONGEST_NAME, Product
from rainshed.store.roots import Root

BLOCK_BYTES = 2**20


def blocks_of(stream: BinaryIO) -> Iterator[bytes]:
    while block := stream.read(BLOCK_BYTES):
        yield block


def keep(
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
) -> Product:
    """Write a product's bytes. They are durable once the root is synced. With none, only read them.

    What is not given comes from its WMO heading and its name; failing those, `created` is now.
    """
    now = datetime.now(UTC)
    key = f"{now:%Y%m%d/%H}/{secrets.token_hex(6)}-{slug(name)}" if raw else ""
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
                    f"it is over the limit of {LARGEST_PRODUCT_BYTES >> 30} GiB; split it"
                )
    return Product(
        identifier=storable(identifier or label.identifier)[:LONGEST_NAME],
        name=storable(name)[:LONGEST_NAME],
        origin=storable(origin),
        created=created or time_in_name(name) or now,
        size=size,
        checksum=checksum.hexdigest(),
        raw_key=key,
        feed=feed or label.feed,
        sequence=label.sequence if sequence is None else sequence,
        folder=storable(folder),
        signature=signature.hexdigest()[:32],
    )


def head_of(blocks: Iterator[bytes]) -> bytes:
    head = bytearray()
    for block in blocks:
        head += block
        if len(head) >= BLOCK_BYTES:
            break
    return bytes(head)
