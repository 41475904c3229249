"""Reading the files of a tar or zip archive, after checking that all of it is safe to unpack."""

import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO, Any

from rainshed.decoders.unpacking import require_size
from rainshed.errors import BadInputError
from rainshed.filters.contract import Output
from rainshed.names import storable
from rainshed.product import LARGEST_PRODUCT_BYTES, LONGEST_NAME
from rainshed.streams import blocks_of

MOST_MEMBERS = 100_000
MAX_NESTED_ARCHIVES = 3

_ESCAPES = re.compile(r"\A(?:[A-Za-z]:)?[/\\]|(?:\A|[/\\])\.\.(?:[/\\]|\Z)")
_ENCRYPTED = 1
# zipfile unpacks the other methods with no bound on memory.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DESKTOP_METADATA = re.compile(
    r"(?:\A|/)(?:__MACOSX/.*|\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)\Z", re.I | re.DOTALL
)


class ArchiveMember(Output):
    """A file of an archive. Its name is its path within the archive."""

    __slots__ = ()


class Uncompressed(Output):
    """The one file that gzip, bzip2 or xz held."""

    __slots__ = ()


def member_origin(origin: str, folder: str, name: str, member_path: str) -> str:
    """Return a member's origin, from the origin, folder and name of its archive."""
    if not origin.endswith(f"/{name}"):
        origin = "/".join(filter(None, [origin, folder, name]))
    member_folder, _, member_name = member_path.rpartition("/")
    return "/".join(filter(None, [origin, member_folder, member_name[:LONGEST_NAME]]))


def sibling_origin(origin: str, name: str, new_name: str) -> str:
    """Return the origin of a file that takes another's place under a new name."""
    return origin.removesuffix(name) + new_name if origin.endswith(f"/{name}") else origin


@dataclass(frozen=True)
class UnpackLimits:
    """The bytes and files that an archive may unpack to, within the limits of any around it."""

    bytes: int = LARGEST_PRODUCT_BYTES
    files: int = MOST_MEMBERS

    def require(self, size: int, count: int = 0) -> None:
        if size > self.bytes or count > self.files:
            raise BadInputError(
                "with the rest of the archive that it lies in, it unpacks past that "
                f"archive's limit on {('size' if size > self.bytes else 'files')}, like an "
                "archive bomb",
                remedy="if it is real, send it by itself",
            )


def require_depth(enclosing_archives: int) -> None:
    if enclosing_archives >= MAX_NESTED_ARCHIVES:
        raise BadInputError(
            f"archives are unpacked {MAX_NESTED_ARCHIVES} deep at most, and it lies "
            f"within {enclosing_archives} others",
            remedy="send it by itself",
        )


def is_desktop_metadata(path: str) -> bool:
    """Tell whether a member is one of those that macOS or Windows adds to a folder."""
    return bool(_DESKTOP_METADATA.search(path))


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_tar(head: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return head[257:262] == b"ustar"
    return True


def tar_members(path: Path, limit: int, allowance: UnpackLimits) -> Iterator[Output]:
    """Check a tar archive's paths and sizes, and then yield each of its files."""
    with _reading(), path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
        files, total = [], 0
        for count, member in enumerate(tar, 1):
            total += member.size
            _require_safe(member.name, member.isfile() or member.isdir(), count, total, limit)
            allowance.require(total, count)
            if member.isfile():
                files.append(member)
        # tarfile takes a damaged or missing header for the end of the archive.
        if file.seek(0, 2) <= tar.offset or _holds_more(file, tar.offset):
            raise tarfile.ReadError(f"no header or end at byte {tar.offset:,}")
        _require_files(len(files))
        for member in files:
            content = _content(partial(tar.extractfile, member))
            yield ArchiveMember(_name(member.name), content, modified=_modified(member))


def zip_members(path: Path, limit: int, allowance: UnpackLimits) -> Iterator[Output]:
    """Check a zip archive's paths and sizes, and then yield each of its files."""
    with _reading(), zipfile.ZipFile(path) as archive:
        total = 0
        for count, member in enumerate(archive.infolist(), 1):
            total += member.file_size  # zipfile reads no more than is stated.
            is_plain = stat.S_IFMT(member.external_attr >> 16) in (0, stat.S_IFREG, stat.S_IFDIR)
            _require_safe(member.filename, is_plain, count, total, limit)
            allowance.require(total, count)
            if member.flag_bits & _ENCRYPTED:
                raise BadInputError(
                    f"its member {member.filename!r} is encrypted", remedy="send it plain"
                )
            if member.compress_type not in _ZIP_METHODS:
                raise BadInputError(
                    f"its member {member.filename!r} is neither stored nor deflated",
                    remedy="use deflate",
                )
        files = [member for member in archive.infolist() if not member.is_dir()]
        _require_files(len(files))
        for member in files:
            content = _content(partial(archive.open, member))
            yield ArchiveMember(_name(member.filename), content, modified=_modified(member))


def _modified(member: tarfile.TarInfo | zipfile.ZipInfo) -> datetime | None:
    """Return a member's modification time. A zip file states no zone, so UTC is assumed."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(member, tarfile.TarInfo):
            time = datetime.fromtimestamp(member.mtime, UTC)
        else:
            time = datetime(*member.date_time, tzinfo=UTC)
        # Programs that record no time write 1970 in a tar file, and 1980 in a zip file.
        if time > datetime(1980, 1, 2, tzinfo=UTC):
            return time
    return None


def _require_safe(name: str, is_plain: bool, count: int, total: int, limit: int) -> None:
    if _ESCAPES.search(name):
        raise BadInputError(
            f"its member {name!r} lies outside the archive", remedy="use relative paths"
        )
    if not is_plain:
        raise BadInputError(
            f"its member {name!r} is a link or a device", remedy="pack only plain files"
        )
    if count > MOST_MEMBERS:
        raise BadInputError(
            f"it has over {MOST_MEMBERS:,} members, like an archive bomb",
            remedy="send smaller archives",
        )
    require_size(total, limit)


def _require_files(count: int) -> None:
    if not count:
        raise BadInputError("the archive holds no files", remedy="send it again")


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
        raise BadInputError(f"the archive is damaged ({error})", remedy="send it again") from None
