"""Finds the messages in a file, and accounts for every byte between them.

Octet numbers are those of the WMO Manual on Codes (No. 306), FM 94, less one.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from rainshed.errors import BadInputError
from rainshed.findings import Finding

MAX_FAULTS = 1000
MAX_WARNINGS = 10

# The marker and edition, then a first section with a credible length and master table.
_START = re.compile(rb"BUFR...[\x02-\x04]\x00..[\x00\x0a]", re.DOTALL)
_START_BYTES = 12
_END = b"7777"
_SCAN_BYTES = 4096
# These can hold BUFR messages without being BUFR.
_CONTAINER = re.compile(rb"GRIB|CDF[\x01\x02\x05]|\x89HDF|PK\x03\x04|.{257}ustar", re.DOTALL)
_PADDING = b"\x00\x03\r\n "
_WORD_BYTES, _LONGEST_WORD_BYTES = 4, 8
_SHORTEST_MESSAGE = 40
_WIDEST_ELEMENT_BYTES = 1024


@dataclass(frozen=True, slots=True)
class Message:
    """A complete message. Its section 3, which describes the data, starts at `description`."""

    label: str
    data: bytes
    description: int

    @property
    def subsets(self) -> int:
        return int.from_bytes(self.data[self.description + 4 : self.description + 6])

    @property
    def is_compressed(self) -> bool:
        return bool(self.data[self.description + 6] & 0x40)

    @property
    def descriptors(self) -> list[int]:
        """The unexpanded descriptors, as the numbers FXXYYY."""
        octets = self.data[self.description + 7 : _section_end(self.data, self.description)]
        return [
            (high >> 6) * 100_000 + (high & 0x3F) * 1000 + low
            for high, low in zip(octets[::2], octets[1::2], strict=False)
        ]

    @property
    def packed(self) -> bytes:
        """The data in section 4."""
        start = _section_end(self.data, self.description)
        return self.data[start + 4 : _section_end(self.data, start)]

    def describing(self, descriptor: int) -> bytes:
        """Return a message with the same tables, this one descriptor and zeros for data."""
        code = (descriptor // 100_000) << 14 | (descriptor // 1000 % 100) << 8 | descriptor % 1000
        description = b"\0\0\x0a\0\0\x01\x80" + code.to_bytes(2) + b"\0"
        zeros = (4 + _WIDEST_ELEMENT_BYTES).to_bytes(3) + bytes(1 + _WIDEST_ELEMENT_BYTES)
        body = self.data[7 : self.description] + description + zeros + _END
        return b"BUFR" + (7 + len(body)).to_bytes(3) + body


def holds_bufr(head: bytes) -> bool:
    """Tell whether a message starts in these first bytes of a file."""
    if head.startswith(b"BUFR") and head[7:8] in (b"\x02", b"\x03", b"\x04"):
        return True
    return _START.search(head) is not None and not _CONTAINER.match(head)


def read_messages(file: BinaryIO) -> Iterator[Message | Finding]:
    """Yield each message, and a finding for each stretch that is damaged."""
    faults = warnings = 0
    for item in _read(file):
        if isinstance(item, Finding) and item.severity == "warn":
            if (warnings := warnings + 1) > MAX_WARNINGS:
                continue
        elif isinstance(item, Finding):
            faults += 1
        if faults > MAX_FAULTS:
            yield _fault(f"the file is damaged in over {MAX_FAULTS:,} places and was read no more")
            return
        yield item
    if (more := warnings - MAX_WARNINGS) > 0:
        yield Finding("warn", "stray", f"stray bytes were passed over in {more:,} more places")


def _read(file: BinaryIO) -> Iterator[Message | Finding]:
    size = file.seek(0, os.SEEK_END)
    offset = number = length = 0
    while offset < size:
        start = _next_start(file, offset, size)
        is_fill = number and _fills_last_word(file, offset, start, length)
        if not is_fill and (stray := _check_gap(file, offset, start, number)):
            yield stray
        if start == size:
            return
        number += 1
        label, length = f"message {number}", _stated_length(file, start)
        if _is_complete(file, start, size):
            offset = start + length
            data = _read_at(file, start, length)
            try:
                yield Message(label, data, _find_description(data))
            except BadInputError as error:
                yield _fault(f"{label} is corrupt: {error}")
            continue
        offset = _next_start(file, start + len(b"BUFR"), size)
        if (missing_bytes := start + length - offset) > 0:
            yield _fault(
                f"{label} ends {missing_bytes:,} {'byte' if missing_bytes == 1 else 'bytes'} early"
            )
        else:
            yield _fault(f"{label} is corrupt: it does not end where it says it does")


def _fault(cause: str) -> Finding:
    return Finding("quarantine", "message", cause, remedy="send the file again")


def _read_at(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _next_start(file: BinaryIO, offset: int, limit: int) -> int:
    """Return where the next message starts, or `limit` if none does before it."""
    for block in range(offset, limit, _SCAN_BYTES):
        match = _START.search(_read_at(file, block, _SCAN_BYTES + _START_BYTES))
        if match and match.start() < _SCAN_BYTES:
            return min(block + match.start(), limit)
    return limit


def _fills_last_word(file: BinaryIO, start: int, end: int, length: int) -> bool:
    """Tell whether a gap only rounds a message of this length up to a whole number of words.

    ECMWF's software writes whole words, and leaves in the last whatever its buffer held.
    """
    if not 0 < end - start < _LONGEST_WORD_BYTES or (length + end - start) % _WORD_BYTES:
        return False
    return not b"BUFR".startswith(_read_at(file, start, min(end - start, len(b"BUFR"))))


def _check_gap(file: BinaryIO, start: int, end: int, after: int) -> Finding | None:
    """Return a finding for bytes outside any message, unless they are padding."""
    residue, is_damage = b"", False
    for block in range(start, end, _SCAN_BYTES):
        more = _read_at(file, block, min(_SCAN_BYTES, end - block)).translate(None, _PADDING)
        residue = residue[-len(_END) :] + more
        is_damage = is_damage or b"BUFR" in residue or _END in residue
    if not residue:
        return None
    where = f"after message {after}" if after else "at the start of the file"
    stray = f"{end - start:,} bytes {where} are not BUFR of edition 3 or 4"
    if is_damage or b"BUFR".startswith(residue):
        return _fault(f"{stray}, and may be a damaged message")
    return Finding("warn", "stray", f"{stray}, and were passed over")


def _stated_length(file: BinaryIO, start: int) -> int:
    return int.from_bytes(_read_at(file, start + 4, 3))


def _ends_as_stated(file: BinaryIO, start: int, limit: int) -> bool:
    length = _stated_length(file, start)
    return (
        _SHORTEST_MESSAGE <= length <= limit - start
        and _read_at(file, start + length - 4, 4) == _END
    )


def _is_complete(file: BinaryIO, start: int, size: int) -> bool:
    if not _ends_as_stated(file, start, size):
        return False
    # A message that was cut short can seem complete, if a later one ends just where it should have.
    inner, end = start, start + _stated_length(file, start)
    while (inner := _next_start(file, inner + 4, end)) < end:
        if _ends_as_stated(file, inner, end):
            return False
    return True


def _section_end(data: bytes, start: int) -> int:
    return start + int.from_bytes(data[start : start + 3])


def _find_description(data: bytes) -> int:
    """Check that every section lies inside the message, and return where section 3 starts."""
    is_edition_4 = data[7] == 4
    shortest = {1: 22 if is_edition_4 else 17, 2: 4, 3: 9, 4: 4}
    if not data[17 if is_edition_4 else 15] & 0x80:
        del shortest[2]
    starts, offset = {}, 8
    for number, least in shortest.items():
        starts[number], offset = offset, _section_end(data, offset)
        if not starts[number] + least <= offset <= len(data) - len(_END):
            raise BadInputError(f"section {number} has an impossible length")
    return starts[3]
