"""Unpacking archives, and making them."""

import bz2
import gzip
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Literal

from rainshed.decoders.unpacking import (
    XZ_SIGNATURE,
    decompress_file,
    decompress_once,
    is_compressed,
    size_limit,
)
from rainshed.errors import BadInputError
from rainshed.filters.content import scratch_folder, short_digest
from rainshed.filters.contract import Input, Output, collector
from rainshed.filters.members import (
    MOST_MEMBERS,
    Uncompressed,
    UnpackLimits,
    is_desktop_metadata,
    is_tar,
    is_zip,
    tar_members,
    zip_members,
)
from rainshed.filters.sundew import split_extension
from rainshed.names import slug, unused_name
from rainshed.product import LARGEST_PRODUCT_BYTES
from rainshed.streams import blocks_of

_COMPRESSION_SUFFIXES = re.compile(r"(?<=[^/])(?:\.gz|\.bz2|\.xz)+\Z", re.IGNORECASE)
_EARLIEST_ZIP_TIME = (1980, 1, 1, 0, 0, 0)


def unpack(
    product: Input, *, most_bytes: int = LARGEST_PRODUCT_BYTES, most_files: int = MOST_MEMBERS
) -> Iterator[Output]:
    """Yield each file of a tar or zip archive, or the one file in gzip, bzip2 or xz.

    The options are for an archive within another, with which it shares the limits.
    """
    has_data = False
    with scratch_folder() as folder:
        allowance = UnpackLimits(most_bytes, most_files)
        for output in files_in(product.path, product.name, folder, allowance):
            if not is_desktop_metadata(output.name):
                has_data = True
                yield output
    if not has_data:
        raise BadInputError("the archive holds no files of data", remedy="send it again")


def needs_unpacking(plain_head: bytes) -> bool:
    """Tell whether a file is tar, zip or xz, from its first bytes with gzip or bzip2 taken off."""
    return plain_head.startswith(XZ_SIGNATURE) or is_zip(plain_head) or is_tar(plain_head)


def plain_head_of(path: Path, size: int) -> bytes:
    """Return a file's first bytes with gzip or bzip2 taken off, or nothing if that is damaged."""
    with path.open("rb") as file:
        head = file.read(size)
        if not is_compressed(head):
            return head
        file.seek(0)
        try:
            with (bz2.open if head.startswith(b"BZh") else gzip.open)(file) as plain:
                return plain.read(size)
        except (EOFError, OSError, zlib.error) as error:
            if isinstance(error, OSError) and error.errno:  # An error of the disk.
                raise
            return b""


def is_packed(head: bytes) -> bool:
    """Tell whether a file is compressed or is an archive, from its first bytes."""
    return is_compressed(head) or needs_unpacking(head)


def files_in(
    packed: Path,
    name: str,
    folder: Path,
    allowance: UnpackLimits,
    progress: Callable[[], None] = lambda: None,
) -> Iterator[Output]:
    """Yield the files of an archive, or the one file that is compressed.

    `progress` is called while an uncompressed copy grows in `folder`, and may raise.
    """

    def on_growth() -> None:
        progress()
        if allowance.bytes < limit:
            allowance.require(max(copy.stat().st_size for copy in folder.glob("plain*")))

    limit = size_limit(packed)
    path = decompress_file(packed, folder / "plain", on_growth)
    if _head(path).startswith(XZ_SIGNATURE):
        decompress_once(path, "xz", folder / "plain", limit, on_growth)
        path = folder / "plain"
    head = _head(path)
    if is_tar(head):
        yield from tar_members(path, limit, allowance)
    elif is_zip(head):
        yield from zip_members(path, limit, allowance)
    elif path != packed:
        proper, extension = split_extension(name)
        yield Uncompressed(_COMPRESSION_SUFFIXES.sub("", proper) + extension, path)
    else:
        raise BadInputError("it is not tar, zip, gzip, bzip2 or xz", remedy="route only those here")


@collector()
def archive(
    products: Sequence[Input], *, format: Literal["tar", "tar.gz", "zip"] = "tar"
) -> Iterator[Output]:
    """Put all the products in one archive. The same products always give the same bytes."""
    members = _by_member_name(products)
    with TemporaryFile() as file:
        if format == "zip":
            _write_zip(members, file)
        elif format == "tar":
            _write_tar(members, file)
        else:
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as compressed:
                _write_tar(members, compressed)
        file.seek(0)
        name = f"{products[0].created:%Y%m%dT%H%M%SZ}_{short_digest(blocks_of(file))}.{format}"
        file.seek(0)
        yield Output(name, blocks_of(file))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(tarfile.BLOCKSIZE)


def _by_member_name(products: Sequence[Input]) -> dict[str, Input]:
    names = [
        "/".join(slug(part) for part in product.name.split("/") if part.strip(".")) or "unnamed"
        for product in products
    ]
    # A file cannot be extracted under the name of a folder.
    taken = {str(folder) for name in names for folder in PurePosixPath(name).parents}
    members = {}
    for name, product in zip(names, products, strict=True):
        taken.add(free := unused_name(name, taken))
        members[free] = product
    return members


def _write_tar(members: dict[str, Input], file: IO[bytes] | gzip.GzipFile) -> None:
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name, product in members.items():
            member = tarfile.TarInfo(name)
            member.size = product.path.stat().st_size
            member.mtime = int(product.created.timestamp())
            with product.path.open("rb") as content:
                tar.addfile(member, content)


def _write_zip(members: dict[str, Input], file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as zipped:
        for name, product in members.items():
            member = zipfile.ZipInfo(name, max(product.created.timetuple()[:6], _EARLIEST_ZIP_TIME))
            member.compress_type = zipfile.ZIP_DEFLATED
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            member.file_size = product.path.stat().st_size  # It decides whether ZIP64 is needed.
            with product.path.open("rb") as content, zipped.open(member, "w") as packed:
                shutil.copyfileobj(content, packed)
