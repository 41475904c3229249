"""Reading and removing files that someone else may still be writing."""

import fcntl
import os
import secrets
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from rainshed.store.repositories import signature_of


def remove_if_same(file: Path, copied: os.stat_result) -> bool:
    """Delete the file that was copied, and never a newer one that has just taken its name.

    Returns whether the file that had this name has lost it.
    """
    is_removed = False
    aside = file.with_name(f".taken-{secrets.token_hex(6)}")
    with suppress(FileNotFoundError):
        if signature_of(file.lstat()) == signature_of(copied):
            file.rename(aside)
            is_removed = True
            if content_version(aside.lstat()) != content_version(copied):
                with suppress(FileExistsError):
                    file.hardlink_to(aside)
                    is_removed = False
            aside.unlink()
    return is_removed


def content_version(status: os.stat_result) -> tuple[int, int, int]:
    """Return a value that changes with a file's content but, unlike its signature, not its name."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def open_without_following(file: Path) -> BinaryIO:
    """Open a file for reading, but never through a link, and without waiting on a pipe."""
    more = os.O_NOFOLLOW | os.O_NONBLOCK
    return open(file, "rb", opener=lambda path, flags: os.open(path, flags | more))


def files_below(top: Path, faults: list[OSError]) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder that is not hidden, with the sorted names of its files and links.

    `faults` gets the errors of the folders that cannot be listed.
    """
    for parent, subfolders, names in os.walk(top, onerror=faults.append):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        links = [name for name in subfolders if Path(parent, name).is_symlink()]
        yield Path(parent), sorted(names + links)


def is_being_written(stream: BinaryIO) -> bool | None:
    """Tell whether a local process has the file open for writing.

    Only Linux can tell, and only to the file's owner. Otherwise the answer is None.
    """
    if sys.platform != "linux":
        return None
    try:
        # The kernel refuses a read lease on such a file. Its signal must be a harmless one.
        fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError) or None
    return False
