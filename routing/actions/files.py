"""Writing products to the files that routes name, with one disk sync for many files."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rainshed.errors import BadInputError
from rainshed.rules.routing.actions import Write
from rainshed.store.roots.flushing import flush


class TargetFile(NamedTuple):
    """The current state of a file to write. `size` is None for a device or a named pipe."""

    path: Path
    exists: bool
    size: int | None


class FileWriter:
    """A batch of writes. None is durable, and no replaced file is visible, until `commit`."""

    def __init__(self, folder: Path) -> None:
        self._real = cache(lambda path: os.path.realpath(folder / path))
        self._written: set[Path] = set()
        self._replacements: dict[Path, Path] = {}
        self._folders: set[Path] = set()

    def target(self, action: Write) -> TargetFile:
        """Resolve an action's path. Raises BadInputError if a link leads out of its folder."""
        parent, slash, name = action.path.rpartition("/")
        path = Path(self._real(parent + slash), name)
        path = path.resolve() if path.is_symlink() else path
        # A link that the entry itself names in full is the operator's choice.
        is_within = str(path).startswith(self._real(action.within).rstrip("/") + "/")
        if not is_within and action.within != action.path:
            raise BadInputError(
                f"a link would take {action.path} out of its entry's folder; "
                "name the linked folder in an entry of its own"
            )
        try:
            status = path.stat()
        except FileNotFoundError:
            return TargetFile(path, False, 0)
        return TargetFile(path, True, status.st_size if stat.S_ISREG(status.st_mode) else None)

    def append(self, target: TargetFile, blocks: Iterable[bytes], since: int | None = None) -> None:
        """Append blocks, skipping what an earlier attempt wrote from the offset `since`."""
        if since is not None and target.size:
            blocks = _unwritten(target.path, since, blocks)
        self._write(target.path, blocks, target.exists)
        if target.size is not None:
            self._written.add(target.path)

    def replace(self, target: TargetFile, blocks: Iterable[bytes]) -> None:
        """Write blocks to a temporary file, which takes the target's place at `commit`."""
        if target.size is None:
            self._write(target.path, blocks, exists=True)
            return
        draft = target.path.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            self._write(draft, blocks, exists=False)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        self._replacements[draft] = target.path

    def commit(self, *, durably: bool = True) -> None:
        """Sync all that was written, and move the replacements into place."""
        try:
            flush([*self._written, *self._replacements] if durably else [])
            for draft in list(self._replacements):
                draft.replace(self._replacements[draft])
                del self._replacements[draft]
            flush(self._folders if durably else [])
        finally:
            for draft in self._replacements:
                draft.unlink(missing_ok=True)

    def _write(self, path: Path, blocks: Iterable[bytes], exists: bool) -> None:
        try:
            stream = open(path, "ab", opener=_open_without_waiting)  # noqa: SIM115
        except FileNotFoundError:
            self._folders.update(folder.parent for folder in path.parents if not folder.exists())
            path.parent.mkdir(parents=True, exist_ok=True)
            stream = open(path, "ab", opener=_open_without_waiting)  # noqa: SIM115
        with stream:
            stream.writelines(blocks)
        if not exists:
            self._folders.add(path.parent)


def _open_without_waiting(path: str, flags: int) -> int:
    """Open a file, but fail instead of blocking on a named pipe that has no reader."""
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW, 0o666)
    os.set_blocking(descriptor, True)
    return descriptor


def _unwritten(path: Path, offset: int, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the part of `blocks` that the file does not already hold at `offset`."""
    blocks = iter(blocks)
    with path.open("rb") as stream:
        stream.seek(offset)
        for block in blocks:
            if (there := stream.read(len(block))) != block:
                yield block.removeprefix(there)
                break
    yield from blocks
