"""Unpacking archives, and making them."""

import gzip
import lzma
import re
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Literal

from rainshed.decoders.unpacking import is_compressed, require_size, size_limit, unpacked
from rainshed.errors import BadInputError
from rainshed.filters.content import blocks_of, scratch_folder, short_digest
from rainshed.filters.contract import Input, Output, collector
from rainshed.filters.members import is_tar, is_zip, tar_members, zip_members
from rainshed.filters.sundew import split_extension
from rainshed.names import slug, unused

_XZ = b"\xfd7zXZ\0"
_COMPRESSION_SUFFIXES = re.compile(r"(?<=[^/])(?:\.gz|\.bz2|\.xz)+\Z", re.IGNORECASE)
_EARLIEST_ZIP_TIME = (1980, 1, 1, 0, 0, 0)


def unpack(product: Input) -> Iterator[Output]:
    """Each file of a tar or zip archive, or the one file that gzip, bzip2 or xz holds."""
    with scratch_folder() as folder:
        yield from files_in(product.path, product.name, folder)


def is_packed(head: bytes) -> bool:
    return is_compressed(head) or head.startswith(_XZ) or is_tar(head) or is_zip(head)


def files_in(
    packed: Path, name: str, folder: Path, progress: Callable[[], None] = lambda: None
) -> Iterator[Output]:
    """`progress` is called while an uncompressed copy grows in `folder`, and may raise."""
    limit = size_limit(packed)
    path = unpacked(packed, folder / "plain", progress)
    if _head(path).startswith(_XZ):
        path = _without_xz(path, folder / "plain", limit, progress)
    head = _head(path)
    if is_tar(head):
        yield from tar_members(path, limit)
    elif is_zip(head):
        yield from zip_members(path, limit)
    elif path != packed:
        proper, extension = split_extension(name)
        yield Output(_COMPRESSION_SUFFIXES.sub("", proper) + extension, path)
    else:
        raise BadInputError("it is not tar, zip, gzip, bzip2 or xz; route only those here")


@collector()
def archive(
    products: Sequence[Input], *, format: Literal["tar", "tar.gz", "zip"] = "tar"
) -> Iterator[Output]:
    """All the products in one archive. The same products always give the same bytes."""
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


def _without_xz(path: Path, target: Path, limit: int, progress: Callable[[], None]) -> Path:
    try:
        with lzma.open(path) as stream, target.open("wb") as plain:
            for block in blocks_of(stream):
                require_size(plain.tell() + len(block), limit)
                plain.write(block)
                progress()
    except (lzma.LZMAError, EOFError) as error:
        raise BadInputError(f"its xz stream is damaged ({error}); send it again") from None
    return target


def _by_member_name(products: Sequence[Input]) -> dict[str, Input]:
    names = [
        "/".join(slug(part) for part in product.name.split("/") if part.strip(".")) or "unnamed"
        for product in products
    ]
    # A file cannot be extracted under the name of a folder.
    taken = {str(folder) for name in names for folder in PurePosixPath(name).parents}
    members = {}
    for name, product in zip(names, products, strict=True):
        taken.add(free := unused(name, taken))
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
