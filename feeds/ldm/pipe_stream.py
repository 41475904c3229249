"""The format of LDM's `PIPE -metadata`: a header in the host's byte order, then the product."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import BinaryIO

from rainshed.errors import BadInputError
from rainshed.feed_types import feed_mask, feed_name
from rainshed.product import Product
from rainshed.store.raw import write_raw
from rainshed.store.roots import Root
from rainshed.streams import BLOCK_BYTES

LARGEST_BYTES = 2**32 - 1

_FIXED = struct.Struct("=I16sIQiIII")
_LENGTH = struct.Struct("=I")
_LONGEST_HEADER = 4096
_LATEST_SECONDS = 2**33
# pqact makes this empty product up as it starts.
_BEGIN = "_BEGIN_"


@dataclass(frozen=True)
class _Header:
    identifier: str
    origin: str
    created: datetime
    feed: str
    sequence: int
    size: int
    signature: str | None


def header_of(product: Product, size: int, signature: bytes) -> bytes:
    """Return the header for a product that is `size` bytes long as it is sent."""
    identifier, origin = product.identifier.encode()[:255], product.origin.encode()[:255]
    tail = identifier + _LENGTH.pack(len(origin)) + origin
    created = product.created
    numbers = (max(0, int(created.timestamp())), created.microsecond, feed_mask(product.feed))
    length = _FIXED.size + len(tail)
    return _FIXED.pack(length, signature, size, *numbers, product.sequence, len(identifier)) + tail


def read_products(stream: BinaryIO, raw: Root) -> Iterator[Product]:
    """Write each product of a stream to the raw store, and yield it.

    An error ends the stream, since nothing marks the start of the next product.
    """
    count = 0
    while start := stream.read(_FIXED.size):
        count += 1
        header = _header(start, stream, count)
        if header.identifier != _BEGIN or header.size:
            yield write_raw(
                raw,
                _data(stream, header),
                header.identifier,
                header.origin,
                header.created,
                identifier=header.identifier,
                feed=header.feed,
                sequence=header.sequence,
                ldm_signature=header.signature,
            )


def _header(start: bytes, stream: BinaryIO, count: int) -> _Header:
    if len(start) == _FIXED.size:
        length, digest, size, seconds, micros, feed, sequence, named = _FIXED.unpack(start)
        is_likely = _FIXED.size + named + _LENGTH.size <= length <= _LONGEST_HEADER
        if not is_likely or seconds > _LATEST_SECONDS or not 0 <= micros < 10**6:
            raise BadInputError(
                f"Product {count:,} of the stream has no header of LDM's: it starts with "
                f"{start[:16]!r}. Give PIPE the option -metadata, and not -nodata."
            )
        if len(rest := stream.read(length - _FIXED.size)) == length - _FIXED.size:
            identifier, origin = (
                text.decode(errors="backslashreplace")
                for text in (rest[:named], rest[named + _LENGTH.size :])
            )
            created = datetime.fromtimestamp(seconds, UTC).replace(microsecond=micros)
            signature = digest.hex() if any(digest) else None
            return _Header(identifier, origin, created, feed_name(feed), sequence, size, signature)
    raise BadInputError(f"The stream ends inside the header of product {count:,}. Send it again.")


def _data(stream: BinaryIO, header: _Header) -> Iterator[bytes]:
    remaining = header.size
    while remaining:
        if not (block := stream.read(min(remaining, BLOCK_BYTES))):
            raise BadInputError(
                f"{header.identifier}: the stream ends {remaining:,} bytes before it does. "
                "Send it again."
            )
        remaining -= len(block)
        yield block
