"""Repositories: folders or bucket prefixes whose files are indexed in place and never changed."""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from rainshed.errors import BadInputError, DataLostError, ServiceError
from rainshed.names import storable
from rainshed.store.roots.s3 import as_os_errors
from rainshed.store.sites import filesystem_of, is_on_a_site
from rainshed.streams import blocks_of

_OUTSIDE = "it lies outside the repository, or leads out of it by a link"


class ListedFile(NamedTuple):
    """A file as a listing found it.

    Any change to the file changes its `signature`. `volume` identifies the disk or bucket.
    """

    key: str
    size: int
    signature: str
    changed: float
    volume: str


class RepositoryListing(NamedTuple):
    """The files found in a repository, by key.

    `refused` has the keys that cannot be indexed, and `unlisted` the folders that cannot be read,
    each with the reason.
    """

    files: dict[str, ListedFile]
    refused: dict[str, str]
    unlisted: dict[str, str]


class Repository:
    """A repository in a folder. Use `at` to open one that may be in a bucket.

    A failure of the storage raises OSError, and an unacceptable path raises BadInputError.
    """

    def __init__(self, location: str, home: Path) -> None:
        self.location = location
        self._home = home

    @staticmethod
    def at(location: str, home: Path) -> "Repository":
        return (_BucketRepository if "://" in location else Repository)(location, home)

    def url(self, key: str) -> str:
        return f"{self.location}/{key}" if key else self.location

    def key_of(self, path: str) -> str:
        """Return the key of an absolute or repository-relative path, following its links."""
        if "\0" in path or "://" in path:
            raise BadInputError(_OUTSIDE)
        top = Path(self.location)
        real = Path(os.path.realpath(top / path))
        if not real.is_relative_to(top) or self._is_in_the_home(real):
            raise BadInputError(_OUTSIDE)
        return "/".join(real.relative_to(top).parts)

    def listing(self, key: str = "") -> RepositoryListing:
        """List the file at a key, or all the files below it that are not hidden."""
        found, top = RepositoryListing({}, {}, {}), os.stat(self.location).st_ino  # noqa: PTH116
        waiting = [key]
        while waiting:
            url = self.url(each := waiting.pop())
            try:
                status = os.lstat(url)
                if storable(each) != each:
                    raise BadInputError("its name is not UTF-8; rename it")
                if stat.S_ISREG(status.st_mode):
                    volume = f"{status.st_dev}:{top}"
                    found.files[each] = ListedFile(
                        each, status.st_size, signature_of(status), status.st_ctime, volume
                    )
                elif stat.S_ISLNK(status.st_mode):
                    self.key_of(each)  # What it leads to is found under its own name.
                elif not stat.S_ISDIR(status.st_mode):
                    raise BadInputError("it is not a regular file")
                elif not self._is_in_the_home(Path(url)):
                    names = (n for n in os.listdir(url) if _is_shown(n))  # noqa: PTH208
                    waiting += [f"{each}/{name}" if each else name for name in names]
            except BadInputError as error:
                found.refused[each] = str(error)
            except OSError as error:
                if not each:
                    raise
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
                    found.unlisted[each] = error.strerror or str(error)
        return found

    def seems_unmounted(self, key: str, volume: str) -> bool:
        """Tell whether a missing file's folder is empty and on another volume than before."""
        top = Path(self.location)
        inode = top.stat().st_ino
        folder = next(each for each in (top / key).parents if each.is_dir())
        if f"{folder.stat().st_dev}:{inode}" == volume:
            return False
        with os.scandir(folder) as entries:
            return not any(entries)

    def _is_in_the_home(self, path: Path) -> bool:
        return self._home.is_relative_to(self.location) and path.is_relative_to(self._home)


class _BucketRepository(Repository):
    def key_of(self, path: str) -> str:
        if f"{path}/".startswith(f"{self.location}/"):
            path = path.removeprefix(self.location).lstrip("/")
        parts = [part for part in path.split("/") if part not in ("", ".")]
        if "://" in path or path.startswith("/") or ".." in parts or storable(path) != path:
            raise BadInputError(_OUTSIDE)
        return "/".join(parts)

    def listing(self, key: str = "") -> RepositoryListing:
        found = RepositoryListing({}, {}, {})
        files, top = filesystem_of(self.location)[0], self.location.removeprefix("s3://")
        with as_os_errors(self.location):
            files.invalidate_cache()
            objects = files.find(f"{top}/{key}".rstrip("/"), detail=True)
            if not objects:  # Only this tells a bucket that is empty from one that has gone.
                files.call_s3("list_objects_v2", Bucket=top.partition("/")[0], MaxKeys=1)
        for name, details in objects.items():
            each = name.removeprefix(f"{top}/")
            below = each.removeprefix(key).split("/")
            if details["type"] != "file" or name.endswith("/") or not all(map(_is_shown, below)):
                continue
            if "" in each.split("/"):
                found.refused[each] = "its key has two slashes in a row; rename it"
            else:  # An object appears atomically, so it need not be waited for.
                signature = _object_signature(details)
                found.files[each] = ListedFile(each, details["size"], signature, 0, self.location)
        return found

    def seems_unmounted(self, key: str, volume: str) -> bool:
        return volume != self.location and not self.listing().files


def blocks_at(url: str) -> Iterator[bytes]:
    files, path = filesystem_of(url)
    with as_os_errors(url), files.open(path, "rb") as stream:
        yield from blocks_of(stream)


def signature_of(status: os.stat_result) -> str:
    """Return a text that changes whenever a local file does."""
    # The ctime catches a rewrite that keeps the size and puts the mtime back, as rsync can.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def signature_at(url: str) -> str:
    """Return a text that changes whenever the file at a URL does."""
    if "://" not in url:
        return signature_of(os.stat(url))  # noqa: PTH116
    files, path = filesystem_of(url)
    with as_os_errors(url):
        files.invalidate_cache(path)
        return _object_signature(files.info(path))


def checksum_at(url: str, on_block: Callable[[bytes], object] = len) -> str:
    """Return the SHA-256 of the file at a URL, calling `on_block` with each block read."""
    digest = hashlib.sha256()
    for block in blocks_at(url):
        digest.update(block)
        on_block(block)
    return digest.hexdigest()


class IndexedFile(NamedTuple):
    """A file as it was when it was indexed."""

    url: str
    name: str
    signature: str
    checksum: str

    def require_unchanged(self) -> None:
        """Raise DataLostError if the file has changed or gone since it was indexed.

        Another site checks its own files, and sends the checksum as the ETag.
        """
        try:
            if is_on_a_site(self.url):
                files, path = filesystem_of(self.url)
                if self.checksum not in (files.info(path)["ETag"] or self.checksum):
                    raise self.lost("has changed")
                return
            now = signature_at(self.url)
            if now != self.signature and _cached_checksum(self.url, now) != self.checksum:
                raise self.lost("has changed")
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise self.lost("has gone") from None
        except OSError as error:
            raise ServiceError(
                f"{self.name} cannot be read in its repository ({error.strerror or error}). "
                "Check that this account may read there, or try again later."
            ) from None

    def lost(self, how: str) -> DataLostError:
        return DataLostError(
            f"{self.name} {how} since it was indexed. See that its repository is mounted, and "
            "open it anew once the watcher, or `rainshed ingest --index-only`, has looked again."
        )


@lru_cache(maxsize=4096)
def _cached_checksum(url: str, signature: str) -> str:
    """Return a file's checksum, cached so that a touched file is not read for each chunk."""
    return checksum_at(url) if "://" in url or Path(url).is_file() else ""


def _object_signature(details: dict[str, Any]) -> str:
    return f"{details['size']}:{details.get('ETag')}"


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name != "lost+found"
