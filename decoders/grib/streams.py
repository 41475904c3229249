"""Cutting a stream of GRIB, which cannot be read twice, between its messages."""

import os
import re
import select
from collections.abc import Iterator
from io import BytesIO

from rainshed.decoders.grib.messages import MAX_MESSAGE_BYTES, Message, read_messages
from rainshed.decoders.message_files import END
from rainshed.errors import BadInputError

# A message's marker, and the start of a first section, as far as it is the same in all.
_START = re.compile(rb"GRIB(?:...\x01\x00|...\x02\x00\x00)", re.DOTALL)
_START_BYTES = 10
_READ_BYTES = 2**20


def split_stream(descriptor: int, pause_seconds: float) -> Iterator[bytes | None]:
    """Yield the stream in pieces that end with a message, and None when its writer pauses."""
    held, has_grib = bytearray(), False
    while True:
        if not select.select([descriptor], [], [], pause_seconds)[0]:
            if _ends_with_message(held):
                yield bytes(held)
                held.clear()
            yield None
        if not (block := os.read(descriptor, _READ_BYTES)):
            break
        searched = max(0, len(held) - _START_BYTES)
        held += block
        start = max((found.start() for found in _START.finditer(held, searched)), default=0)
        has_grib = has_grib or _START.search(held, searched) is not None
        # Any envelope between the two stays with the message that it announces.
        if (end := held.rfind(END, 0, start)) >= 0:
            yield bytes(held[: end + len(END)])
            del held[: end + len(END)]
        if len(held) > (MAX_MESSAGE_BYTES if b"GRIB" in held[:_READ_BYTES] else _READ_BYTES):
            raise BadInputError(
                f"{len(held):,} bytes in a row hold no GRIB message", remedy="send GRIB"
            )
    if not has_grib:
        raise BadInputError("it holds no GRIB message", remedy="send GRIB")
    # What follows the last message may be mere padding.
    if held and any(read_messages(BytesIO(held))):
        yield bytes(held)


def _ends_with_message(held: bytearray) -> bool:
    items = list(read_messages(BytesIO(held), split_fields=False)) if held else []
    return bool(items) and isinstance(items[-1], Message)
