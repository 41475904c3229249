"""Telling cheaply whether a file ends in mid-message, from lengths and end marks alone.

A wrong answer only makes a file wait, or be taken as it would have been without this check.
"""

import os
import re
import tarfile
import zlib
from collections.abc import Callable
from itertools import islice
from typing import BinaryIO

from rainshed.decoders import envelopes
from rainshed.decoders.netcdf import classic
from rainshed.decoders.text import BulletinDecoder
from rainshed.errors import BadInputError

_HEAD_BYTES = 4096
# A zip's last record may have a comment of 64 KiB.
_TAIL_BYTES = 2**16 + 22
_BLOCK_BYTES = 2**16
_MAX_INFLATED_BYTES = 256 * 2**20
_MAX_RECORDS = 20_000

_HDF5 = b"\x89HDF\r\n\x1a\n"
_PNG, _JPEG, _GIF = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF8"
_GZIP, _ZIP, _LEVEL2 = b"\x1f\x8b", b"PK\x03\x04", b"AR2V00"
_SIGNATURES = (b"GRIB", b"BUFR", b"CDF\x01", b"BZh", _HDF5, _PNG, _JPEG, _GIF, _GZIP, _ZIP, _LEVEL2)
_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_BZIP2_END = 0x177245385090
_PADDING = b"\0\t\n\r "

_MESSAGE = re.compile(rb"(GRIB)...[\x01\x02]|(BUFR)...[\x02-\x04]", re.DOTALL)
# After its 7777 a message may have a trailer, or the length that Fortran ends a record with.
# A download by byte range often has the G of the next message too.
_END_OF_MESSAGE = re.compile(rb"7777(?:[\s\0\x03]*|G|(?!GRIB|BUFR|0000)[\s\S]{4})\Z")
_END_OF_FRAME = re.compile(rb"(?:[\n=$]\x03|7777\x03|NNNN)\Z")
_TERMINATOR = re.compile(rb"(?:0{10}|\*{4}0{10}\*{4})\Z")
_START_OF_ENVELOPE = re.compile(rb"\d{10}[\x01\r\n]|\x01[\r\n]|\*{4}\d")
_BATCH = re.compile(rb"(\d{8})0[01]")
_REPORTS = re.compile(r"S[AIMNP]|F[CT]")


def unfinished_part(file: BinaryIO, pause: Callable[[], None] = lambda: None) -> str | None:
    """Name what the file ends inside, as in "a GRIB message", or return None if it seems complete.

    `pause` is called now and then while a compressed file is read.
    """
    content = _Content(file, pause)
    head = content.head
    if len(head) < len(_HDF5) and any(each.startswith(head[:4]) for each in _SIGNATURES):
        return "its first message"
    for name, is_of_format, is_complete in _FORMATS:
        if is_of_format(head):
            return None if is_complete(content) else name
    if envelopes.preamble(head) is not None:
        return None if _ends_a_bulletin(content) else "a bulletin"
    if message := _MESSAGE.search(head):
        return None if _ends_a_message(content) else f"a {message[0][:4].decode()} message"
    if len(head) < 64 and _START_OF_ENVELOPE.match(head):
        return "a bulletin"
    return "a report" if BulletinDecoder().recognises(head) and _ends_in_mid_line(content) else None


class _Content:
    """An open file that is read by position, since a memory map crashes if the file shrinks."""

    def __init__(self, file: BinaryIO, pause: Callable[[], None]) -> None:
        self.file, self.pause = file, pause
        self.size = os.fstat(file.fileno()).st_size
        self.head = self.at(0, _HEAD_BYTES)
        self.tail = self.at(max(0, self.size - _TAIL_BYTES), _TAIL_BYTES)

    def at(self, offset: int, count: int) -> bytes:
        return os.pread(self.file.fileno(), count, offset)

    def last_bytes(self) -> bytes:
        """Return the end of the file, without padding or the mark that ends a batch file."""
        return _TERMINATOR.sub(b"", self.tail.rstrip(_PADDING)[-256:]).rstrip(_PADDING)


def _ends_a_message(content: _Content) -> bool:
    return any(_END_OF_MESSAGE.search(end) for end in (content.tail[-8:], content.last_bytes()))


def _ends_a_bulletin(content: _Content) -> bool:
    head = content.head
    if _END_OF_FRAME.search(content.last_bytes()):
        return True
    first = next(envelopes.split(head))
    body = head[first.start :]
    has_messages = bool(_MESSAGE.search(body, 0, 256))
    if has_messages and _ends_a_message(content):
        return True
    if _BATCH.match(head):
        return _batch_size(content) <= content.size
    if has_messages or re.search(rb"\x01|ZCZC", head[: first.start]) or not body:
        return False
    if body.startswith(_ZLIB):
        return _inflates(content, first.start, _ZLIB)
    if body[18:20] == b"\xff\xff":  # A Level III product, whose header gives its length.
        return first.start + int.from_bytes(body[8:12]) <= content.size
    return not (_REPORTS.match(first.heading.designator) and _ends_in_mid_line(content))


def _batch_size(content: _Content) -> int:
    """Return where the lengths of a batch file say that it ends."""
    offset = 0
    for _ in range(_MAX_RECORDS):
        prefix = content.at(offset, 10)
        if not (length := _BATCH.match(prefix)):
            return offset + 10 * prefix.isdigit()
        offset += 10 + int(length[1])
    return offset


def _ends_in_mid_line(content: _Content) -> bool:
    """Tell whether text stops inside a line. A lone line often has no line end, so it passes."""
    tail = content.tail.rstrip(b"\0\t ")
    return b"\n" in tail and not tail.endswith((b"=", b"\n", b"\r", b"\x03", b">", b"NIL"))


def _inflates(content: _Content, offset: int, signatures: tuple[bytes, ...]) -> bool:
    """Tell whether the last of a series of gzip or zlib streams reaches its end.

    One that is too large to check counts as unfinished, since waiting does no harm.
    """
    inflated = 0
    while content.at(offset, 2) in signatures:
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
        while not stream.eof:
            block = content.at(offset, _BLOCK_BYTES // 8)
            if not block or inflated > _MAX_INFLATED_BYTES:
                return False
            try:
                count = len(stream.decompress(block))
            except zlib.error:
                return True  # More bytes would not repair it.
            offset += len(block) - len(stream.unused_data)
            if inflated >> 24 != (inflated := inflated + count) >> 24:
                content.pause()
    return content.at(offset, 2) != signatures[0][:1]


def _ends_a_bzip2_stream(content: _Content) -> bool:
    """Look for the 48-bit end mark, which a 32-bit checksum and up to 7 spare bits follow."""
    bits = int.from_bytes(content.tail[-11:])
    return any(bits >> (32 + padding) & (2**48 - 1) == _BZIP2_END for padding in range(8))


def _ends_a_zip(content: _Content) -> bool:
    record = content.tail.rfind(b"PK\x05\x06")
    comment = int.from_bytes(content.tail[record + 20 : record + 22], "little")
    return record >= 0 and record + 22 + comment <= len(content.tail)


def _ends_a_tar(content: _Content) -> bool:
    """Tell whether a block of zeros follows the last member."""
    content.file.seek(0)
    try:
        with tarfile.open(fileobj=content.file, mode="r:") as archive:
            has_more = sum(1 for _ in islice(archive, _MAX_RECORDS)) == _MAX_RECORDS
            end = content.size - tarfile.BLOCKSIZE if has_more else archive.offset
    except (tarfile.TarError, ValueError, OverflowError, RecursionError):
        return False
    return content.at(end, tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)


def _ends_a_classic_netcdf(content: _Content) -> bool:
    try:
        return classic.declared_size(content.file, content.head[3]) <= content.size
    except BadInputError:
        return False


def _ends_an_hdf5(content: _Content) -> bool:
    """Tell whether the file reaches its end address, which is the third in the superblock."""
    block = content.head[content.head.index(_HDF5) :]
    if len(block) < 64:
        return False
    version = block[8]
    width, first = (block[13], 24 + 4 * version) if version < 2 else (block[9], 12)
    return int.from_bytes(block[first + 2 * width : first + 3 * width], "little") <= content.size


def _ends_a_level2(content: _Content) -> bool:
    """Follow the records by their lengths, of which the last of a volume is negative."""
    has_header = content.head.startswith(_LEVEL2)
    offset, length, records = 24 * has_header, 0, 0
    while records < _MAX_RECORDS and (word := content.at(offset, 7))[4:] == b"BZh":
        length = int.from_bytes(word[:4], signed=True)
        offset, records = offset + 4 + abs(length), records + 1
    if len(word) == 7:
        return True  # It is not compressed, or has bytes that only its decoder can judge.
    # The chunks of a feed are the header with one record, or records with no header.
    return offset == content.size and records > 0 and (length < 0 or records == 1 or not has_header)


def _starting(*signatures: bytes) -> Callable[[bytes], bool]:
    return lambda head: head.startswith(signatures)


def _ending(mark: bytes, within: int) -> Callable[[_Content], bool]:
    return lambda content: mark in content.tail.rstrip(_PADDING)[-within:]


_FORMATS: list[tuple[str, Callable[[bytes], bool], Callable[[_Content], bool]]] = [
    ("a tar archive", lambda head: head[257:262] == b"ustar", _ends_a_tar),
    ("a zip archive", _starting(_ZIP), _ends_a_zip),
    ("a gzip stream", _starting(_GZIP), lambda content: _inflates(content, 0, (_GZIP,))),
    ("a bzip2 stream", _starting(b"BZh"), _ends_a_bzip2_stream),
    ("its netCDF data", _starting(*classic.SIGNATURES), _ends_a_classic_netcdf),
    (
        "its HDF5 data",
        lambda head: any(head.startswith(_HDF5, offset) for offset in (0, 512, 1024, 2048)),
        _ends_an_hdf5,
    ),
    ("an image", _starting(_PNG), _ending(b"IEND\xaeB`\x82", 64)),
    ("an image", _starting(_JPEG), _ending(b"\xff\xd9", 2)),
    ("an image", _starting(_GIF), _ending(b"\0;", 2)),
    (
        "a radar volume",
        lambda head: head.startswith(_LEVEL2) or head[4:7] == b"BZh",
        _ends_a_level2,
    ),
]
