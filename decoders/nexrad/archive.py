"""The blocks and messages of a Level II file. Damage to one of them costs only its own rays."""

import os
import struct
from collections.abc import Iterator
from datetime import datetime
from typing import BinaryIO

import numpy as np

from rainshed.decoders.nexrad.bzip2 import decompress_if_valid, decompress_stream
from rainshed.decoders.nexrad.model import nexrad_time
from rainshed.decoders.nexrad.rays import (
    DEGREES_PER_STEP,
    Messages,
    Rays,
    count_alike,
    read_legacy_rays,
    read_rays,
)
from rainshed.decoders.noaaport import require_size_within
from rainshed.errors import BadInputError

MAX_VOLUME_BYTES = 512 * 2**20
MAX_BLOCK_BYTES = 64 * 2**20
# A real volume has under 20,000.
MAX_MESSAGES = 2**18

_VOLUME_HEADER = struct.Struct(">14xHI4s")
_LINK_BYTES = 12
_MESSAGE_HEADER = struct.Struct(f">{_LINK_BYTES}xHxB8xI")
_SIZE_AND_TYPE = [_LINK_BYTES, _LINK_BYTES + 1, _LINK_BYTES + 3]
_FRAME_BYTES = 2432
_SIZE_IS_ELSEWHERE = 0xFFFF
_LEGACY_RAY, _COVERAGE_PATTERN, _MODEL_DATA, _RAY = 1, 5, 29, 31
_RAY_READERS = {_LEGACY_RAY: read_legacy_rays, _RAY: read_rays}
_PATTERN_HEADER = struct.Struct(">H4xH14x")
_PATTERN_CUT = struct.Struct(">H44x")
# As many as a block holds. Comparing more would be slow where each ray has another layout.
_RAYS_AT_ONCE = 120
_PLAIN_BYTES = 2**20
# So many real blocks unpack to less than MAX_BLOCK_BYTES.
_BLOCKS_AT_ONCE = 32


class Level2Reader:
    """A reader of an Archive II file. It collects `damage` and `warnings` as it reads."""

    def __init__(self, file: BinaryIO) -> None:
        self.damage: list[str] = []
        self.warnings: list[str] = []
        self.fixed_angles: list[float] = []
        self.site = b""
        self.time: datetime | None = None
        self._file = file
        header = file.read(_VOLUME_HEADER.size)
        self.is_chunk = not header.startswith(b"AR")
        if self.is_chunk:
            file.seek(0)
        elif len(header) < _VOLUME_HEADER.size:
            raise BadInputError("it ends within its header", remedy="send the file again")
        else:
            day, milliseconds, self.site = _VOLUME_HEADER.unpack(header)
            self.time = nexrad_time(day, milliseconds)

    def rays(self) -> Iterator[Rays]:
        """Yield the rays in the order of the file, several at a time."""
        for kind, stated_bytes, messages in self._messages():
            while len(messages):
                count = 1
                try:
                    if kind == _COVERAGE_PATTERN:
                        self._read_pattern(messages[0].tobytes(), stated_bytes)
                    else:
                        rays = _RAY_READERS[kind](messages)
                        self.warnings += rays.warnings
                        count = len(rays)
                        yield rays
                except (ValueError, struct.error):
                    self.damage.append("a message is corrupt")
                messages = messages[count:]

    def _read_pattern(self, message: bytes, stated_bytes: int) -> None:
        """Take the fixed angles from message 5, which may be empty."""
        is_filled, cuts = _PATTERN_HEADER.unpack_from(message)
        if is_filled:
            size = _PATTERN_HEADER.size + cuts * _PATTERN_CUT.size
            self.fixed_angles = [
                _PATTERN_CUT.unpack_from(message, start)[0] * DEGREES_PER_STEP
                for start in range(_PATTERN_HEADER.size, size, _PATTERN_CUT.size)
            ]
            if size != stated_bytes:
                self.warnings.append(f"its coverage pattern has {stated_bytes} bytes, not {size}")

    def _messages(self) -> Iterator[tuple[int, int, Messages]]:
        """Yield a type, a stated size, and the bodies of consecutive messages that have both."""
        rest, total_bytes, total_messages = b"", 0, 0
        for piece in self._content():
            require_size_within(total_bytes := total_bytes + len(piece), MAX_VOLUME_BYTES)
            content, start = rest + piece if piece else b"", 0
            while start + _MESSAGE_HEADER.size <= len(content):
                halfwords, kind, long_size = _MESSAGE_HEADER.unpack_from(content, start)
                size, count = _FRAME_BYTES, 1
                if halfwords == _SIZE_IS_ELSEWHERE:
                    size = _LINK_BYTES + long_size
                elif halfwords and kind in (_MODEL_DATA, _RAY):
                    size = _LINK_BYTES + 2 * halfwords
                if not (room := min((len(content) - start) // size, _RAYS_AT_ONCE)):
                    break
                is_needed = kind in _RAY_READERS or kind == _COVERAGE_PATTERN
                if is_needed and 0 < halfwords < _SIZE_IS_ELSEWHERE:
                    rows = np.frombuffer(content, np.uint8, room * size, start).reshape(room, size)
                    count = count_alike(rows, _SIZE_AND_TYPE) if size > _SIZE_AND_TYPE[-1] else 1
                    stated_bytes = _LINK_BYTES + 2 * halfwords - _MESSAGE_HEADER.size
                    yield kind, stated_bytes, rows[:count, _MESSAGE_HEADER.size :]
                start += count * size
                if (total_messages := total_messages + count) > MAX_MESSAGES:
                    raise BadInputError(
                        "it has more messages than any volume", remedy="check its source"
                    )
            rest = content[start:]
        if rest.strip(b"\0"):
            self.damage.append("it ends within a message")

    def _content(self) -> Iterator[bytes]:
        """Yield the decompressed content, with an empty piece in place of each damaged block."""
        file = self._file
        start = file.tell()
        is_packed = file.read(7)[4:] == b"BZh"
        file.seek(start)
        if not is_packed:
            yield from iter(lambda: file.read(_PLAIN_BYTES), b"")
            return
        while blocks := self._next_blocks():
            if pieces := decompress_if_valid(list(blocks.values()), MAX_BLOCK_BYTES):
                yield from pieces
                continue
            for place, packed in blocks.items():
                try:
                    yield decompress_stream(packed, MAX_BLOCK_BYTES)
                except ValueError as fault:
                    self.damage.append(f"the bzip2 block at byte {place:,} {fault}")
                    yield b""

    def _next_blocks(self) -> dict[int, bytes]:
        """Read the next few compressed blocks, by their places in the file."""
        file = self._file
        blocks: dict[int, bytes] = {}
        end = file.tell() + MAX_BLOCK_BYTES
        while len(blocks) < _BLOCKS_AT_ONCE and file.tell() < end:
            # The length of the last block is negative.
            if not (size := abs(int.from_bytes(file.read(4), signed=True))):
                file.seek(0, os.SEEK_END)
                break
            place = file.tell()
            blocks[place] = file.read(min(size, MAX_BLOCK_BYTES))
        return blocks
