"""A root: one named place that holds objects under relative keys."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rainshed.store.flushing import flush


class Root:
    """A folder in which every object appears whole, by rename.

    Content is on the disk before it gets its name. Names are on the disk after `sync`.
    Only `creating` does otherwise.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Of text, not of paths, so that each operation on it is atomic.
        self._unflushed: set[str] = set()

    def url(self, key: str) -> str:
        return str(self.folder / key)

    def exists(self, key: str) -> bool:
        return (self.folder / key).exists()

    def read(self, key: str) -> bytes:
        return (self.folder / key).read_bytes()

    def keys(self, prefix: str) -> list[str]:
        """Every key below a prefix, relative to it."""
        top = self.folder / prefix
        return [str(path.relative_to(top)) for path in top.rglob("*") if path.is_file()]

    @contextmanager
    def creating(self, key: str) -> Iterator[BinaryIO]:
        """Write under a new key, of which nobody may be told until after `sync`."""
        target = self.folder / key
        try:
            stream = target.open("xb")
        except FileNotFoundError:
            stream = self._prepared(key).open("xb")
        try:
            with stream:
                yield stream
        except BaseException:
            target.unlink(missing_ok=True)
            raise
        self._unflushed.update((str(target), str(target.parent)))

    def write(self, objects: Mapping[str, bytes]) -> None:
        """Write several objects, with one wait for the disk. They appear in no set order."""
        with ExitStack() as stack:
            temporaries = [stack.enter_context(self._replacing(key)) for key in objects]
            for temporary, content in zip(temporaries, objects.values(), strict=True):
                temporary.write_bytes(content)
            flush(temporaries)

    def adopt(self, staged: Path, key: str) -> None:
        """Move in a file or a folder from `staging`, already flushed to the disk."""
        staged.replace(self._prepared(key))

    def copy(self, source: str, key: str) -> None:
        """Give the object at a URL a second key. Objects never change, so a link will do."""
        with self._replacing(key) as temporary:
            try:
                os.link(source, temporary)
            except FileNotFoundError:
                raise
            except OSError:  # Another file system, one without links, or too many of them.
                shutil.copyfile(source, temporary)
                flush([temporary])

    def delete(self, key: str) -> None:
        """Delete an object, or all below a prefix. One that is absent is no error."""
        path = self.folder / key
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def sync(self) -> None:
        """One thread may call this while another is `creating`."""
        changed = self._unflushed.copy()
        self._unflushed -= changed
        flush(changed)

    def forget_unsynced(self) -> None:
        """For scratch space, which is never synced."""
        self._unflushed.clear()

    @property
    def staging(self) -> Path:
        """Scratch space from which `adopt` is a rename."""
        return self.folder / ".staging"

    @contextmanager
    def _replacing(self, key: str) -> Iterator[Path]:
        target = self._prepared(key)
        temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)

    def _prepared(self, key: str) -> Path:
        target = self.folder / key
        for parent in target.parents:
            self._unflushed.add(str(parent))
            if parent.exists():
                break
        if parent != target.parent:
            target.parent.mkdir(parents=True, exist_ok=True)
        return target


def open_root(location: str | Path) -> Root:
    return Root(Path(location))
