"""Checking a netCDF-3 file's size against its header. The C library reads missing data as zeros.

The grammar is that of the netCDF User's Guide, "File Format Specifications", and of CDF-5.
"""

import math
import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rainshed.errors import BadInputError

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")

_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}
_MAX_NAME_BYTES = 256
_MAX_DIMENSIONS = 1024


class Extent(NamedTuple):
    """The bytes of a variable, or of its first record, with the `stride` between records."""

    begin: int
    size: int
    is_record: bool
    stride: int = 0


def require_complete(path: Path) -> None:
    """Raise BadInputError if this is a netCDF-3 file that is cut short or has a broken header."""
    with path.open("rb") as stream:
        signature = stream.read(4)
        if signature not in SIGNATURES:
            return
        promised, size = declared_size(stream, signature[3]), path.stat().st_size
    if promised > size:
        raise BadInputError(
            f"the netCDF file is truncated: it ends {promised - size:,} bytes "
            f"short of the {promised:,} that its header declares.",
            remedy="Send it again.",
        )


def declared_size(stream: BinaryIO, version: int) -> int:
    """Return the size that a netCDF-3 file must have, by its header."""
    records, variables = _HeaderReader(stream, version).layout()
    ends = (
        begin + size + (stride * (records - 1) if is_record else 0)
        for _, (begin, size, is_record, stride) in variables
        if records or not is_record
    )
    return max(ends, default=0)


def extents(stream: BinaryIO, version: int) -> dict[str, Extent]:
    """Return where each variable lies in a netCDF-3 file."""
    return dict(_HeaderReader(stream, version).layout()[1])


def _padded(size: int) -> int:
    return size + -size % 4


class _HeaderReader:
    """A reader of a netCDF-3 header, which raises BadInputError at any damage."""

    def __init__(self, stream: BinaryIO, version: int) -> None:
        self.file_size = stream.seek(0, os.SEEK_END)
        stream.seek(len(SIGNATURES[0]))
        self._stream = stream
        self._count_bytes = 8 if version == 5 else 4
        self._offset_bytes = 4 if version == 1 else 8

    def layout(self) -> tuple[int, list[tuple[str, Extent]]]:
        """Return the number of records, and each variable."""
        records = self._count()
        lengths = [self._dimension() for _ in self._list(_DIMENSIONS)]
        self._skip_attributes()
        found = [(self._name(), self._variable(lengths)) for _ in self._list(_VARIABLES)]
        sizes = [extent.size for _, extent in found if extent.is_record]
        stride = sizes[0] if len(sizes) == 1 else sum(map(_padded, sizes))
        return records, [(name, extent._replace(stride=stride)) for name, extent in found]

    def _dimension(self) -> int:
        self._name()
        return self._count()

    def _variable(self, lengths: list[int]) -> Extent:
        rank = self._count()
        self._require(rank <= _MAX_DIMENSIONS, "a variable has too many dimensions")
        dimensions = [self._count() for _ in range(rank)]
        self._require(all(index < len(lengths) for index in dimensions), "unknown dimension")
        shape = [lengths[index] for index in dimensions]
        self._skip_attributes()
        item_bytes = self._type_bytes()
        self._count()  # The recorded size, which overflows for large variables.
        is_record = shape[:1] == [0]
        size = item_bytes * math.prod(shape[is_record:])
        return Extent(self._integer(self._offset_bytes), size, is_record)

    def _skip_attributes(self) -> None:
        for _ in self._list(_ATTRIBUTES):
            self._name()
            self._skip(self._type_bytes() * self._count())

    def _name(self) -> str:
        length = self._count()
        self._require(0 < length <= _MAX_NAME_BYTES, "a name has an impossible length")
        self._require_bytes(length)
        return self._stream.read(_padded(length))[:length].decode(errors="replace")

    def _list(self, expected_tag: int) -> range:
        tag, length = self._integer(4), self._count()
        self._require(tag == expected_tag or length == 0, "a list has the wrong tag")
        return range(length)

    def _type_bytes(self) -> int:
        code = self._integer(4)
        self._require(code in _TYPE_BYTES, f"unknown type {code}")
        return _TYPE_BYTES[code]

    def _count(self) -> int:
        return self._integer(self._count_bytes)

    def _integer(self, size: int) -> int:
        self._require_bytes(size)
        return int.from_bytes(self._stream.read(size), "big")

    def _skip(self, size: int) -> None:
        self._require_bytes(size)
        self._stream.seek(_padded(size), os.SEEK_CUR)

    def _require_bytes(self, size: int) -> None:
        if self._stream.tell() + size > self.file_size:
            raise BadInputError(
                "the netCDF file is truncated or corrupt: it ends inside its header.",
                remedy="Send it again.",
            )

    def _require(self, holds: bool, fault: str) -> None:
        if not holds:
            raise BadInputError(
                f"the netCDF header is corrupt near byte {self._stream.tell():,}: {fault}.",
                remedy="Send the file again.",
            )
