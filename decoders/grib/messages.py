"""Finds the messages in a file, and accounts for every byte between them.

Octet numbers are those of the WMO Manual on Codes (No. 306), FM 92, less one.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from rainshed.decoders.message_files import (
    CONTAINER,
    END,
    SCAN_BYTES,
    MessageFile,
    damage,
    limit_findings,
    stray_bytes,
)
from rainshed.errors import BadInputError
from rainshed.findings import Finding

MAX_MESSAGE_BYTES = 2**31

# The marker and edition, then the start of a first section that has a credible length.
_START = re.compile(rb"GRIB(?:...\x01\x00..|...\x02\x00\x00.{6}\x00\x00..\x01)", re.DOTALL)
_START_BYTES = 21
_MARKER = re.compile(rb"GRIB...[\x01\x02]", re.DOTALL)
_EDITIONS = (b"\x01", b"\x02")
# Fortran's record lengths, and the odd byte left by a transfer, are too few to have been data.
_NEGLIGIBLE_BYTES = 16
_ENVELOPE_BYTES = 256
# The most that may stand between two messages as the second one's header.
_HEADER_BYTES = 1024
_TEXT = re.compile(rb"[\x01\t\x1e -~]*")
_HEADING = re.compile(rb"[A-Z]{4}[0-9]{0,2}[A-Z0-9]{4}[0-9]{6}")
_OPENING = re.compile(rb"GRIB|(?:G|GR|GRI)\Z|\A(?:\x01|\*|[A-Z0-9]+\Z)")
_TRAILER = re.compile(rb"NNNN|\*{4}0{10}\*{4}")

_MAY_FOLLOW = {0: (1,), 1: (2, 3), 2: (3,), 3: (4,), 4: (5,), 5: (6,), 6: (7,), 7: (2, 3, 4)}
_SHORTEST_SECTION = {1: 21, 2: 5, 3: 14, 4: 11, 5: 11, 6: 6, 7: 5}
_BITMAP_FOLLOWS, _EARLIER_BITMAP = 0, 254


@dataclass(frozen=True, slots=True)
class Message:
    """A complete message, and the sections of its first field. `label` names it in findings."""

    label: str
    data: bytes
    sections: dict[int, memoryview]

    @property
    def edition(self) -> int:
        return self.data[7]


def holds_grib(head: bytes) -> bool:
    """Tell whether a message starts in these first bytes of a file."""
    if head.startswith(b"GRIB") and head[7:8] in _EDITIONS:
        return True
    return _START.search(head) is not None and not CONTAINER.match(head)


def read_messages(file: BinaryIO, *, split_fields: bool = True) -> Iterator[Message | Finding]:
    """Yield each field as a message of its own, and a finding for each damaged part.

    Without `split_fields`, a message that holds several fields is left as it is.
    """
    return limit_findings(_read(_GribFile(file), split_fields))


class _GribFile(MessageFile):
    start_pattern = _START
    shortest_message = _START_BYTES + 1

    def stated_length(self, start: int) -> int:
        head = self.read(start, 16)
        if head[7] == 2:
            return int.from_bytes(head[8:16])
        length = int.from_bytes(head[4:7])
        if length < 0x800000 or len(head) < 16:
            return length
        # ECMWF's coding for long GRIB1: the length counts blocks of 120 bytes, and the data
        # section's own length, too small to be true, says by how much that overshoots.
        offset = start + 8
        for _ in _sections_before_data(head[15]):
            offset += int.from_bytes(self.read(offset, 3))
        overshoot = int.from_bytes(self.read(offset, 3))
        return (length & 0x7FFFFF) * 120 - overshoot + 4 if overshoot < 120 else length


def _read(file: MessageFile, split_fields: bool) -> Iterator[Message | Finding]:
    if not file.size:
        raise BadInputError("the file is empty", remedy="send it again")
    offset = number = 0
    while offset < file.size:
        start = file.next_start(offset, file.size)
        if stray := _check_gap(file, offset, start, number):
            yield stray
        if start == file.size:
            return
        number += 1
        label, length = f"message {number}", file.stated_length(start)
        offset = start + length
        if length > MAX_MESSAGE_BYTES and file.ends_as_stated(start, file.size):
            cause = f"{label} is over the limit of {MAX_MESSAGE_BYTES:,} bytes"
            yield damage(cause, "split it into smaller messages")
        elif file.is_complete(start):
            # Fortran ends a record with its length, which can look like the start of a heading.
            if file.read(offset, 4) in (length.to_bytes(4, "big"), length.to_bytes(4, "little")):
                offset += 4
            try:
                yield from _fields(file.read(start, length), label, split_fields)
            except BadInputError as error:
                yield damage(f"{label} is corrupt: {error}")
        else:
            offset, fault = file.skip_incomplete(start, label)
            yield fault


def _check_gap(file: MessageFile, start: int, end: int, after: int) -> Finding | None:
    """Return a finding for bytes outside any message, unless they are padding or an envelope."""
    residue, is_tail = b"", end == file.size
    for block in file.without_padding(start, end):
        residue += block
        if len(residue) > SCAN_BYTES:
            break
    if not residue or _TRAILER.fullmatch(residue):
        return None
    is_text = _TEXT.fullmatch(residue) is not None
    is_short = len(residue) <= _ENVELOPE_BYTES
    is_envelope = is_text and is_short and _HEADING.search(residue) is not None
    if is_tail and residue == b"G":
        # A byte range that is asked for with its end included brings one byte too many.
        return None
    if is_tail and is_short and (is_envelope or _OPENING.search(residue)):
        return damage(f"the file ends in the first bytes of message {after + 1}")
    if is_envelope or (len(residue) <= _NEGLIGIBLE_BYTES and b"GR" not in residue):
        return None
    if is_tail:
        # A file that was written over a longer one ends with the remains of that one.
        is_damage = b"GRIB" in residue or _has_lost_marker(file, start, end)
    else:
        is_too_long = after > 0 and end - start > _HEADER_BYTES
        is_damage = is_too_long or _holds_part_of_message(file, start, end)
    return stray_bytes(end - start, after, "GRIB", is_damage=is_damage and not is_text)


def _holds_part_of_message(file: MessageFile, start: int, end: int) -> bool:
    """Tell whether these bytes start or end as a message does, which a preamble does not."""
    head = file.read(start, min(SCAN_BYTES, end - start))
    last = max(start, end - _ENVELOPE_BYTES)
    has_end = END in file.read(last, end - last)
    return has_end or _MARKER.search(head) is not None or _has_lost_marker(file, start, end)


def _has_lost_marker(file: MessageFile, start: int, end: int) -> bool:
    """Tell whether these bytes are a complete message whose `GRIB` has been overwritten."""
    for offset in range(start, min(start + _ENVELOPE_BYTES, end - _START_BYTES)):
        if file.read(offset + 7, 1) in _EDITIONS and file.ends_as_stated(offset, end):
            return True
    return False


def _sections_before_data(flags: int) -> list[int]:
    return [1, *(number for number, bit in ((2, 0x80), (3, 0x40)) if flags & bit)]


def _fields(data: bytes, label: str, split_fields: bool) -> Iterator[Message]:
    if data[7] == 1:
        yield Message(label, data, _edition_1_sections(data))
        return
    fields = _edition_2_fields(data)
    if len(fields) == 1 or not split_fields:
        yield Message(label, data, fields[0])
        return
    for count, sections in enumerate(fields, 1):
        parts = [sections[number] for number in sorted(sections)]
        length = 16 + sum(map(len, parts)) + len(END)
        single = b"".join([data[:8], length.to_bytes(8), *parts, END])
        yield Message(f"field {count} of {label}", single, sections)


def _edition_1_sections(data: bytes) -> dict[int, memoryview]:
    view, offset, end = memoryview(data), 8, len(data) - len(END)
    sections = {}
    for number in _sections_before_data(data[15]):
        length = int.from_bytes(view[offset : offset + 3])
        if not {1: 28, 2: 32, 3: 6}[number] <= length <= end - offset - 11:
            raise BadInputError(f"section {number} has an impossible length")
        sections[number] = view[offset : offset + length]
        offset += length
    if len(data) < 0x800000 and not 11 <= int.from_bytes(view[offset : offset + 3]) <= end - offset:
        raise BadInputError("section 4 has an impossible length")
    return sections | {4: view[offset:end]}


def _edition_2_fields(data: bytes) -> list[dict[int, memoryview]]:
    """Return each field's sections. One that is not repeated applies to the next field too."""
    view, offset, end = memoryview(data), 16, len(data) - len(END)
    fields = []
    sections: dict[int, memoryview] = {}
    bitmap = None
    previous = 0
    while offset < end:
        length, number = int.from_bytes(view[offset : offset + 4]), data[offset + 4]
        if number not in _MAY_FOLLOW[previous]:
            raise BadInputError(f"section {previous} is not followed by one that can follow it")
        if not _SHORTEST_SECTION[number] <= length <= end - offset:
            raise BadInputError(f"section {number} has an impossible length")
        section = view[offset : offset + length]
        if number == 6 and section[5] == _BITMAP_FOLLOWS:
            bitmap = section
        elif number == 6 and section[5] == _EARLIER_BITMAP:
            if bitmap is None:
                raise BadInputError("it refers to an earlier bitmap, and has none")
            section = bitmap
        sections[number] = section
        if number == 7:
            fields.append(dict(sections))
        offset, previous = offset + length, number
    if previous != 7:
        raise BadInputError("its last field has no data section")
    return fields
