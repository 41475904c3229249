"""The raw store: each product's bytes, as they arrived."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import BinaryIO

from rainshed.errors import BadInputError
from rainshed.headings import time_in_name
from rainshed.names import slug, storable
from rainshed.product import LARGEST_PRODUCT_BYTES, Product
from rainshed.store.roots import Root

BLOCK_BYTES = 2**20


def blocks_of(stream: BinaryIO) -> Iterator[bytes]:
    while block := stream.read(BLOCK_BYTES):
        yield block


def keep(
    raw: Root,
    blocks: Iterable[bytes],
    identifier: str,
    origin: str,
    created: datetime | None = None,
) -> Product:
    """Write a product's bytes. They are durable once the root is synced.

    Unless `created` is given, it is the time in a WMO or Sundew name, or else now.
    """
    now = datetime.now(UTC)
    key = f"{now:%Y%m%d/%H}/{secrets.token_hex(6)}-{slug(identifier)}"
    digest = hashlib.sha256()
    size = 0
    with raw.creating(key) as stream:
        for block in blocks:
            digest.update(block)
            size += stream.write(block)
            if size > LARGEST_PRODUCT_BYTES:
                raise BadInputError(
                    f"it is over the limit of {LARGEST_PRODUCT_BYTES >> 30} GiB; split it"
                )
    created = created or time_in_name(identifier) or now
    return Product(
        storable(identifier)[:255], storable(origin), created, size, digest.hexdigest(), key
    )
