"""The files in a tar or zip archive, given only once the whole of it is known to be safe."""

import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from rainshed.decoders.unpacking import require_size
from rainshed.errors import BadInputError
from rainshed.filters.content import blocks_of
from rainshed.filters.contract import Output
from rainshed.names import storable

MOST_MEMBERS = 100_000

_ESCAPES = re.compile(r"\A(?:[A-Za-z]:)?[/\\]|(?:\A|[/\\])\.\.(?:[/\\]|\Z)")
_ENCRYPTED = 1
# zipfile unpacks the other methods with no bound on memory.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_tar(head: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return head[257:262] == b"ustar"
    return True


def tar_members(path: Path, limit: int) -> Iterator[Output]:
    with _reading(), path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
        files, total = [], 0
        for count, member in enumerate(tar, 1):
            total += member.size
            _require_safe(member.name, member.isfile() or member.isdir(), count, total, limit)
            if member.isfile():
                files.append(member)
        # tarfile takes a damaged or missing header for the end of the archive.
        if file.seek(0, 2) <= tar.offset or _holds_more(file, tar.offset):
            raise tarfile.ReadError(f"no header or end at byte {tar.offset:,}")
        _require_files(len(files))
        for member in files:
            yield Output(_name(member.name), _content(partial(tar.extractfile, member)))


def zip_members(path: Path, limit: int) -> Iterator[Output]:
    with _reading(), zipfile.ZipFile(path) as archive:
        total = 0
        for count, member in enumerate(archive.infolist(), 1):
            total += member.file_size  # zipfile reads no more than is stated.
            is_plain = stat.S_IFMT(member.external_attr >> 16) in (0, stat.S_IFREG, stat.S_IFDIR)
            _require_safe(member.filename, is_plain, count, total, limit)
            if member.flag_bits & _ENCRYPTED:
                raise BadInputError(f"its member {member.filename!r} is encrypted; send it plain")
            if member.compress_type not in _ZIP_METHODS:
                raise BadInputError(
                    f"its member {member.filename!r} is neither stored nor deflated; use deflate"
                )
        files = [member for member in archive.infolist() if not member.is_dir()]
        _require_files(len(files))
        for member in files:
            yield Output(_name(member.filename), _content(partial(archive.open, member)))


def _require_safe(name: str, is_plain: bool, count: int, total: int, limit: int) -> None:
    if _ESCAPES.search(name):
        raise BadInputError(f"its member {name!r} lies outside the archive; use relative paths")
    if not is_plain:
        raise BadInputError(f"its member {name!r} is a link or a device; pack only plain files")
    if count > MOST_MEMBERS:
        raise BadInputError(
            f"it has over {MOST_MEMBERS:,} members, like an archive bomb; send smaller archives"
        )
    require_size(total, limit)


def _require_files(count: int) -> None:
    if not count:
        raise BadInputError("the archive holds no files; send it again")


def _holds_more(file: IO[bytes], offset: int) -> bool:
    file.seek(offset)
    return any(block.strip(b"\0") for block in blocks_of(file))


def _name(path: str) -> str:
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]
    return storable("/".join(parts)) or "unnamed"


def _content(open_member: Callable[[], Any]) -> Iterator[bytes]:
    with _reading(), open_member() as stream:
        yield from blocks_of(stream)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        NotImplementedError,
        ValueError,
    ) as error:
        raise BadInputError(f"the archive is damaged ({error}); send it again") from None
