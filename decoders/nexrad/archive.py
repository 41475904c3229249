"""The rays of a Level II file, a few at a time.

Given a whole volume, MetPy holds every gate as float64, unpacks without a limit, and stops at
the first damaged block. So it is given only the messages that are needed, in small batches.
"""

import io
import math
import struct
from collections.abc import Iterator
from datetime import datetime
from typing import Any, BinaryIO

from metpy.io import Level2File

from rainshed.decoders.nexrad.model import nexrad_time
from rainshed.decoders.noaaport import decompress_bzip2, metpy_reading, require_size_within
from rainshed.errors import BadInputError

MAX_VOLUME_BYTES = 512 * 2**20
MAX_BLOCK_BYTES = 64 * 2**20

_VOLUME_HEADER = struct.Struct(">12x2I4s")
_LINK_BYTES = 12
_MESSAGE_HEADER = struct.Struct(f">{_LINK_BYTES}xHxB8xI")
_FRAME_BYTES = 2432
_SIZE_IS_ELSEWHERE = 0xFFFF
_LEGACY_RAY, _COVERAGE_PATTERN, _MODEL_DATA, _RAY = 1, 5, 29, 31
_NEEDED = (_LEGACY_RAY, _COVERAGE_PATTERN, _RAY)
_BATCH_MESSAGES = 120
_PLAIN_BYTES = 2**20
# A batch starts in mid-volume, which MetPy remarks on. Sweeps are checked when they are complete.
_OUT_OF_CONTEXT = ("Missed start of volume", "Missed elevation")


class _Batch(Level2File):  # type: ignore[misc]
    RANGE_FOLD = math.inf


class Level2Reader:
    """A reader of an Archive II file. It collects `damage` and MetPy's warnings as it reads."""

    def __init__(self, file: BinaryIO) -> None:
        self.damage: list[str] = []
        self.metpy_warnings: list[str] = []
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

    def rays(self) -> Iterator[Any]:
        """Yield each ray as MetPy gives it, with the header first and the moments last."""
        batch: list[bytes] = []
        for message in self._messages():
            batch.append(message)
            if len(batch) == _BATCH_MESSAGES:
                yield from self._decoded(batch)
                batch = []
        yield from self._decoded(batch)

    def _decoded(self, messages: list[bytes]) -> Iterator[Any]:
        try:
            with metpy_reading() as logged:
                batch = _Batch(io.BytesIO(b"".join(messages)), has_volume_header=False)
        except BadInputError:
            if len(messages) == 1:
                self.damage.append("a message is corrupt")
            else:
                for message in messages:
                    yield from self._decoded([message])
            return
        self.metpy_warnings += [text for text in logged if not text.startswith(_OUT_OF_CONTEXT)]
        if hasattr(batch, "vcp_info"):
            self.fixed_angles = [cut.el_angle for cut in batch.vcp_info.els]
        for sweep in batch.sweeps:
            yield from sweep

    def _messages(self) -> Iterator[bytes]:
        rest, total = b"", 0
        for block in self._blocks():
            require_size_within(total := total + len(block), MAX_VOLUME_BYTES)
            content, start = rest + block if block else b"", 0
            while start + _MESSAGE_HEADER.size <= len(content):
                halfwords, kind, long_size = _MESSAGE_HEADER.unpack_from(content, start)
                size = _FRAME_BYTES
                if halfwords == _SIZE_IS_ELSEWHERE:
                    size = _LINK_BYTES + long_size
                elif halfwords and kind in (_MODEL_DATA, _RAY):
                    size = _LINK_BYTES + 2 * halfwords
                if start + size > len(content):
                    break
                if 0 < halfwords < _SIZE_IS_ELSEWHERE and kind in _NEEDED:
                    # The link's bytes mean nothing, and these cannot be taken for compression.
                    yield b"\xff" * _LINK_BYTES + content[start + _LINK_BYTES : start + size]
                start += size
            rest = content[start:]
        if rest.strip(b"\0"):
            self.damage.append("it ends within a message")

    def _blocks(self) -> Iterator[bytes]:
        """Yield each decompressed block, with an empty one in place of each that is damaged."""
        file = self._file
        start = file.tell()
        is_packed = file.read(7)[4:] == b"BZh"
        file.seek(start)
        if not is_packed:
            yield from iter(lambda: file.read(_PLAIN_BYTES), b"")
            return
        # The length of the last block is negative.
        while size := abs(int.from_bytes(file.read(4), signed=True)):
            offset = file.tell()
            packed = file.read(min(size, MAX_BLOCK_BYTES))
            try:
                yield decompress_bzip2(packed, MAX_BLOCK_BYTES)
            except ValueError as fault:
                self.damage.append(f"the bzip2 block at byte {offset:,} {fault}")
                yield b""
