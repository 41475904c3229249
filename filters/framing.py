"""The bulletins of a product, each between SOH and ETX as WMO-386 has it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rainshed.decoders import envelopes
from rainshed.decoders.envelopes import Content, Envelope
from rainshed.errors import BadInputError
from rainshed.filters.content import mapped, uncompressed
from rainshed.filters.contract import Input
from rainshed.headings import Heading, heading_in_name
from rainshed.streams import BLOCK_BYTES

_EOL = b"\r\r\n"
_CLOSING = re.compile(rb"(?:\r{0,2}\n)?\x03")
# What stands before a heading. The last digits of a stated length are no sequence number.
_STARTING_LINE = re.compile(rb"(?P<soh>\x01\s*)?(?:(?<!\d)(?P<sequence>\d{3,5}) *[\r\n]+)?\Z")
_HEAD_BYTES = 1024


@dataclass(frozen=True, slots=True)
class FramedBulletin:
    """A framed bulletin. Its body stays in `content`, so read it before asking for the next."""

    content: Content
    envelope: Envelope
    opening: bytes
    closing: bytes

    @property
    def heading(self) -> Heading:
        return self.envelope.heading

    @property
    def size(self) -> int:
        return len(self.opening) + self.envelope.end - self.envelope.start + len(self.closing)

    @property
    def is_text(self) -> bool:
        start, end = self.envelope.start, self.envelope.end
        head = self.content[start : min(end, start + _HEAD_BYTES)]
        return envelopes.is_text(head) and not head.startswith((b"GRIB", b"BUFR"))

    def blocks(self) -> Iterator[bytes]:
        yield self.opening
        for start in range(self.envelope.start, self.envelope.end, BLOCK_BYTES):
            yield self.content[start : min(start + BLOCK_BYTES, self.envelope.end)]
        yield self.closing


def bulletins_of(product: Input) -> Iterator[FramedBulletin]:
    """Yield each bulletin of a product, framed by SOH and ETX.

    Raises BadInputError if bytes would be left out, or if a bulletin is known to be truncated.
    """
    with uncompressed(product.path) as path, mapped(path) as content:
        stray = envelopes.preamble(content[:_HEAD_BYTES])
        if stray is None:
            yield _headed_by_name(content, product.name)
            return
        if stray:
            raise BadInputError(
                f"{len(stray)} bytes before its first heading belong to no bulletin",
                remedy="remove them",
            )
        previous_end = 0
        for number, envelope in enumerate(envelopes.split(content), 1):
            label = f"bulletin {number} ({envelope.heading})"
            if envelope.missing_bytes:
                raise BadInputError(
                    f"{label} ends {envelope.missing_bytes:,} bytes early", remedy="send it again"
                )
            if envelope.start == len(content):
                raise BadInputError(f"{label} ends after its heading", remedy="send it again")
            yield _framed(content, envelope, previous_end)
            previous_end = envelope.end


def _headed_by_name(content: Content, name: str) -> FramedBulletin:
    if not (heading := heading_in_name(name.rpartition("/")[2])):
        raise BadInputError(
            "it has no WMO heading, at its start or in its name", remedy="route only bulletins here"
        )
    return FramedBulletin(
        content, Envelope(heading, 0, len(content)), _opening(heading), _EOL + b"\x03"
    )


def _framed(content: Content, envelope: Envelope, previous_end: int) -> FramedBulletin:
    heading = envelope.heading
    before_body = content[max(previous_end, envelope.start - _HEAD_BYTES) : envelope.start]
    *_, line = re.finditer(f"{heading.designator} +{heading.centre}".encode(), before_body)
    starting_line = _STARTING_LINE.search(before_body, 0, line.start())
    assert starting_line  # All of it is optional.
    if starting_line["soh"] and (closing := _CLOSING.match(content, envelope.end)):
        return FramedBulletin(content, envelope, before_body[starting_line.start() :], closing[0])
    return FramedBulletin(
        content, envelope, _opening(heading, starting_line["sequence"]), _EOL + b"\x03"
    )


def _opening(heading: Heading, sequence: bytes | None = None) -> bytes:
    lines = [b"\x01", sequence or b"000", str(heading).encode()]
    if heading.awips_id:
        lines.append(heading.awips_id.encode())
    return _EOL.join(lines) + _EOL
