"""The kinds of product on NOAAPort and the IDD that Rainshed knows, and keeps without decoding."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from xml.parsers import expat

from rainshed.decoders.contract import KEPT, Item, Source
from rainshed.errors import BadInputError
from rainshed.findings import Finding
from rainshed.headings import Heading

# Larger files are not checked for damage.
_MOST_CHECKED_BYTES = 32 * 2**20


@dataclass(frozen=True)
class UndecodedKind:
    """A kind of product, known by patterns for its first bytes, its WMO heading and its name.

    `is_complete` tells whether a file of this kind is undamaged, as far as that can be known.
    """

    name: str
    description: str
    start: bytes = b""
    heading: str = ""
    file_name: str = ""
    is_complete: Callable[[bytes], bool] = bool

    def fits(self, head: bytes, heading: Heading | None, name: str) -> bool:
        return bool(
            re.match(self.start, head, re.DOTALL)
            and re.match(self.heading, str(heading or ""))
            and re.search(self.file_name, name, re.IGNORECASE)
        )

    def decode(self, source: Source) -> Iterator[Item]:
        is_checked = source.path.stat().st_size <= _MOST_CHECKED_BYTES
        if is_checked and not self.is_complete(source.path.read_bytes()):
            message = f"it is {self.description}, but is cut short or corrupt"
            raise BadInputError(message, remedy="send the file again")
        yield Finding("warn", KEPT, f"it is {self.description}, which Rainshed does not decode")


def _reaches_last_block(content: bytes) -> bool:
    """Follow Redbook's blocks. Each has two flags, a length in words, a mode and a submode."""
    place = 0
    while len(block := content[place : place + 4]) == 4:
        has_no_length = block[0] & 0x80
        if has_no_length or block[2:] == b"\1\2":
            return True
        if not (words := int.from_bytes(block[:2]) & 0x3FFF):
            break
        place += 2 * words
    return False


def _is_json(content: bytes) -> bool:
    try:
        return bool(json.loads(content))
    except (ValueError, RecursionError):
        return False


def _is_xml(content: bytes) -> bool:
    try:
        return bool(expat.ParserCreate().Parse(content, True))
    except (expat.ExpatError, ValueError, LookupError):
        return False


UNDECODED_KINDS = (
    UndecodedKind(
        "redbook",
        "a Redbook graphic",
        start=rb"\x40[\x0d-\x20]\x01\x01",
        is_complete=_reaches_last_block,
    ),
    UndecodedKind("fax", "a fax chart", start=rb"DFAX\d{4}"),
    UndecodedKind("binlightning", "NOAAPort's encrypted lightning", heading=r"SF(US|PA)4\d KWBC"),
    UndecodedKind("acars", "encrypted aircraft reports", heading=r"IUAX0[12] "),
    UndecodedKind(
        "probsevere",
        "MRMS ProbSevere in JSON",
        start=rb"\s*\{",
        file_name="MRMS_PROBSEVERE",
        is_complete=_is_json,
    ),
    UndecodedKind(
        "raws",
        "RAWS observations in XML",
        start=rb"\s*<(?!(?i:!doctype html|html))",
        file_name="raws_ldad_",
        is_complete=_is_xml,
    ),
)
