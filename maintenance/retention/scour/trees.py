"""Walking a folder or a bucket, a page of files at a time."""

import errno
import os
import re
import stat
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple, Protocol

from rainshed.store.roots import SHARING_MARKER

if TYPE_CHECKING:
    from rainshed.store.roots.bucket import BucketRoot

PAGE = 1000
DEEPEST = 100
# For how long a file that is being written, or has no row yet, is left to its writer.
WRITING_SECONDS = 3600

_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
# What was a folder a moment ago has gone, or is now a link or a file.
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{16}\.tmp")


class FoundFile(NamedTuple):
    name: str
    size: int
    modified: float
    status: os.stat_result | None = None


class Unreadable(NamedTuple):
    folder: str
    cause: str


class FilePage(Protocol):
    """Some of one folder's files. It is valid only until the walk continues."""

    folder: str

    def files(self, matches: Callable[[str], object]) -> Iterator[FoundFile]: ...

    def delete(self, names: Sequence[str]) -> dict[str, str]:
        """Delete these files, and return the cause for each that could not be deleted."""
        ...


@dataclass
class _FolderPage:
    """A page of a local folder. Names are relative to its descriptor, so links are harmless."""

    folder: str
    descriptor: int
    names: list[str]
    has_deleted: bool = False

    def files(self, matches: Callable[[str], object]) -> Iterator[FoundFile]:
        for name in filter(matches, self.names):
            try:
                status = os.lstat(name, dir_fd=self.descriptor)
            except FileNotFoundError:
                continue
            # A draft may be a new link to an old file.
            if _TEMPORARY_NAME.fullmatch(name) and time.time() - status.st_ctime < WRITING_SECONDS:
                continue
            if stat.S_ISREG(status.st_mode) and name != SHARING_MARKER:
                yield FoundFile(name, status.st_size, status.st_mtime, status)

    def delete(self, names: Sequence[str]) -> dict[str, str]:
        faults = {}
        for name in names:
            try:
                os.unlink(name, dir_fd=self.descriptor)
                self.has_deleted = True
            except FileNotFoundError:
                pass
            except OSError as error:
                faults[name] = str(error.strerror)
        return faults


@dataclass(frozen=True)
class FolderWalk:
    """A walk through a local folder that follows no links.

    `may_remove` is called for each subfolder, with whether anything in it was deleted.
    """

    may_enter: Callable[[str], bool]
    may_remove: Callable[[str, bool], bool]

    def pages(self, top: str) -> Iterator[FilePage | Unreadable]:
        try:
            descriptor = _opened(top)
        except FileNotFoundError:
            return
        except OSError as error:
            yield Unreadable(top, str(error.strerror))
            return
        yield from self._within(top, descriptor, 0)

    def _within(
        self, folder: str, descriptor: int, depth: int
    ) -> Generator[FilePage | Unreadable, None, bool]:
        """Yield a folder's pages, close its descriptor, and return whether anything was deleted."""
        page, has_deleted = _FolderPage(folder, descriptor, []), False
        try:
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        has_deleted |= yield from self._below(page, entry.name, depth + 1)
                        continue
                    page.names.append(entry.name)
                    if len(page.names) == PAGE:
                        yield page
                        page.names = []
            if page.names:
                yield page
        except OSError as error:
            yield Unreadable(folder, str(error.strerror))
        finally:
            os.close(descriptor)
        return has_deleted or page.has_deleted

    def _below(
        self, parent: _FolderPage, name: str, depth: int
    ) -> Generator[FilePage | Unreadable, None, bool]:
        """Yield a subfolder's pages, and return whether the subfolder was removed."""
        if not self.may_enter(folder := f"{parent.folder}/{name}"):
            return False
        if depth > DEEPEST:
            yield Unreadable(folder, f"it is nested over {DEEPEST} deep")
            return False
        try:
            descriptor = os.open(name, os.O_RDONLY | _FOLDER, dir_fd=parent.descriptor)
        except OSError as error:
            if error.errno not in _GONE:
                yield Unreadable(folder, str(error.strerror))
            return False
        if self.may_remove(folder, (yield from self._within(folder, descriptor, depth))):
            with suppress(OSError):  # It is not empty.
                os.rmdir(name, dir_fd=parent.descriptor)
                return True
        return False


def _opened(real_path: str) -> int:
    """Open a folder one component at a time, refusing links put there since it was checked."""
    flags = getattr(os, "O_PATH", os.O_RDONLY) | _FOLDER
    descriptor = os.open("/", flags)
    try:
        for name in real_path.split("/")[1:]:
            outer, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
            os.close(outer)
        return os.open(".", os.O_RDONLY | _FOLDER, dir_fd=descriptor)
    finally:
        os.close(descriptor)


@dataclass
class _BucketPage:
    folder: str
    root: "BucketRoot"
    found: list[FoundFile]

    def files(self, matches: Callable[[str], object]) -> Iterator[FoundFile]:
        return (file for file in self.found if file.name and matches(file.name))

    def delete(self, names: Sequence[str]) -> dict[str, str]:
        prefix = f"{self.folder}/".removeprefix(f"{self.root.location}/")
        refused = self.root.try_deleting(prefix + name for name in names)
        return {url.rpartition("/")[2]: code for url, code in refused.items()}


def bucket_pages(
    tops: Iterable[str], may_enter: Callable[[str], bool]
) -> Iterator[FilePage | Unreadable]:
    from rainshed.store.roots.bucket import BucketRoot

    for root in map(BucketRoot, tops):
        try:
            for listing in root.pages(""):
                located = ((root.url(each.key).rpartition("/"), each) for each in listing)
                for folder, group in groupby(located, lambda pair: pair[0][0]):
                    found = [FoundFile(url[2], o.size, o.modified.timestamp()) for url, o in group]
                    if may_enter(folder):
                        yield _BucketPage(folder, root, found)
        except OSError as error:
            yield Unreadable(root.location, str(error.strerror or error))
