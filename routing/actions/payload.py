"""The bytes that an action writes or pipes for a product."""

import hashlib
import re
from collections.abc import Collection, Iterator

from rainshed.errors import BadInputError
from rainshed.feeds.ldm import pipe_stream
from rainshed.product import Product
from rainshed.rules.routing.actions import Option
from rainshed.store.roots import Root
from rainshed.streams import BLOCK_BYTES

_CONTROLS = bytes([*range(10), *range(11, 32), 127])
_FRAME = re.compile(rb"\x01\r\r\n\d{3} \r\r\n")
_TRAILER_BYTES = 4
_SHORTEST_BULLETIN = 21
_HEADING = re.compile(
    rb"[A-Z]{4}\d{0,2} [A-Z0-9]{4} \d{6}(?: [A-Z0-9]{3})? *\r*\n(?:[A-Za-z0-9]{6}\r*\n)?"
)


def payload(product: Product, raw: Root, options: Collection[Option]) -> Iterator[bytes]:
    """Yield a product's bytes as LDM's options, such as -strip and -metadata, change them."""
    if Option.METADATA in options:
        digest, size = hashlib.md5(usedforsecurity=False), 0
        for block in _data(product, raw, options):
            digest.update(block)
            size += len(block)
        if size > pipe_stream.LARGEST_BYTES:
            raise BadInputError("it is too large for -metadata, whose sizes end at 4 GiB")
        signature = bytes.fromhex(product.ldm_signature or digest.hexdigest())
        yield pipe_stream.header_of(product, size, signature)
    if Option.NODATA not in options:
        yield from _data(product, raw, options)


def _data(product: Product, raw: Root, options: Collection[Option]) -> Iterator[bytes]:
    with raw.open(product.raw_key) as stream:
        start, end = 0, product.size
        if Option.REMOVEWMO in options and end >= _SHORTEST_BULLETIN:
            head = stream.read(256)
            if frame := _FRAME.match(head):
                start, end = frame.end(), end - _TRAILER_BYTES
            if heading := _HEADING.match(head, start):
                start = heading.end()
            stream.seek(start)
        while start < end and (block := stream.read(min(end - start, BLOCK_BYTES))):
            start += len(block)
            yield block.translate(None, _CONTROLS) if Option.STRIP in options else block
