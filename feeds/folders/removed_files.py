"""Keeping open the files that were removed from a watched folder, in case they still grow.

A writer that pauses between two messages leaves a file that looks complete. If it still has the
file open, what it writes after the removal would otherwise be lost.
"""

import logging
import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from rainshed.streams import blocks_of

# Well below the usual limit on a process's open files.
_MOST_FILES = 200

_log = logging.getLogger(__name__)


@dataclass
class _HeldFile:
    path: Path
    stream: BinaryIO
    size_taken: int
    size_seen: int
    changed: float


class RemovedFiles:
    """Puts a file back in its place if it grows within `patience` seconds of its last change."""

    def __init__(self, quiet_seconds: float, patience: float) -> None:
        self._quiet_seconds, self._patience = quiet_seconds, patience
        self._held: list[_HeldFile] = []

    def hold(self, path: Path, stream: BinaryIO, size: int) -> None:
        """Take over an open file, of which `size` bytes have been queued."""
        self._held.append(_HeldFile(path, stream, size, size, time.monotonic()))
        if len(self._held) > _MOST_FILES:
            unchanged = (held for held in self._held if not self._has_grown(held))
            self._release(next(unchanged, self._held[-1]))

    def restore_grown(self) -> None:
        """Put back each file that has grown and gone quiet again, and close the expired ones."""
        now = time.monotonic()
        for held in list(self._held):
            try:
                if (size := os.fstat(held.stream.fileno()).st_size) != held.size_seen:
                    held.size_seen, held.changed = size, now
                elif size != held.size_taken and now - held.changed >= self._quiet_seconds:
                    _put_back(held)
                elif size == held.size_taken and now - held.changed > self._patience:
                    self._release(held)
            except FileExistsError:
                pass  # A newer file has its name, and will soon have been taken.
            except OSError as error:
                _log.warning("%s may have grown, but cannot be put back: %s.", held.path, error)
                self._release(held)

    def close(self) -> None:
        """Put back the files that have grown, and close them all."""
        for held in list(self._held):
            with suppress(OSError):
                if self._has_grown(held):
                    _put_back(held)
            self._release(held)

    def _has_grown(self, held: _HeldFile) -> bool:
        with suppress(OSError):
            return os.fstat(held.stream.fileno()).st_size != held.size_taken
        return False

    def _release(self, held: _HeldFile) -> None:
        self._held.remove(held)
        held.stream.close()


def _put_back(held: _HeldFile) -> None:
    if os.path.lexists(held.path):
        raise FileExistsError(held.path)
    draft = held.path.with_name(f".restored-{secrets.token_hex(6)}")
    held.stream.seek(0)
    try:
        with draft.open("xb") as copy:
            size = sum(map(copy.write, blocks_of(held.stream)))
        held.path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)
    held.size_taken = held.size_seen = size
