"""A root in a folder, where every object appears by rename."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rainshed.store.roots.base import MARKER, Root
from rainshed.store.roots.flushing import flush


class FolderRoot(Root):
    """A root in a local folder.

    Except in `creating`, an object's content is on the disk before it gets its name.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.location = str(folder)
        # Strings and not Paths, so that each operation on the set is atomic between threads.
        self._unflushed: set[str] = set()

    def exists(self, key: str) -> bool:
        return (self.folder / key).exists()

    def keys(self, prefix: str) -> list[str]:
        return list(_files_below(self.url(prefix)))

    def read(self, keys: Iterable[str]) -> dict[str, bytes]:
        return {key: (self.folder / key).read_bytes() for key in keys if self.exists(key)}

    def open(self, key: str) -> BinaryIO:
        return (self.folder / key).open("rb", buffering=0)

    def local(self, key: str, spare: Path) -> Path:
        (path := self.folder / key).stat()
        return path

    @contextmanager
    def creating(self, key: str) -> Iterator[BinaryIO]:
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
        with self._replacing(objects) as temporaries:
            for temporary, content in zip(temporaries, objects.values(), strict=True):
                temporary.write_bytes(content)
            flush(temporaries)

    def adopt(self, staged: Mapping[str, Path]) -> None:
        elsewhere = {}
        for key, path in staged.items():
            try:
                path.replace(self._prepared(key))
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                elsewhere[key] = path
        with self._replacing(elsewhere) as temporaries:
            for temporary, path in zip(temporaries, elsewhere.values(), strict=True):
                (shutil.copytree if path.is_dir() else shutil.copyfile)(path, temporary)
            flush(each for top in temporaries for each in (*top.rglob("*"), top))

    def copy(self, sources: Mapping[str, str]) -> None:
        """Make hard links where possible, which is safe since objects are never changed."""
        for key in {key.rpartition("/")[0]: key for key in sources}.values():
            self._prepared(key)
        replaced = {}
        for key, source in sources.items():
            try:
                os.link(source, self.url(key))  # A new name needs no rename to be atomic.
            except OSError:
                replaced[key] = source
        with self._replacing(replaced) as temporaries:
            copies = []
            for temporary, source in zip(temporaries, replaced.values(), strict=True):
                try:
                    os.link(source, temporary)
                except FileNotFoundError:
                    raise
                except OSError:  # Another file system, one without links, or too many of them.
                    copies.append(shutil.copyfile(source, temporary))
            flush(copies)

    def delete(self, *keys: str) -> None:
        for key in keys:
            (self.folder / key).unlink(missing_ok=True)

    def delete_tree(self, key: str) -> None:
        _remove(self.folder / key)

    def sync(self) -> None:
        changed = self._unflushed.copy()
        self._unflushed -= changed
        try:
            flush(changed)
        except OSError:
            self._unflushed |= changed
            raise

    def probe(self, *, should_hold_data: bool) -> None:
        """Write a test file. A root that has lost its marker is taken for an unmounted disk."""
        if not self.exists(MARKER):
            if should_hold_data:
                cause = (
                    f"it lacks its file {MARKER}; mount its disk or, if this is it, make that file"
                )
                raise OSError(errno.ENOENT, cause)
            self.write({MARKER: b""})
            self.sync()
        name = f".probe-{secrets.token_hex(4)}"
        with self.creating(name) as stream:
            stream.write(b"\n")
        self.delete(name)
        self._unflushed.discard(self.url(name))

    def forget_unsynced(self) -> None:
        """Drop the list of paths to flush. This is for scratch space, which is never synced."""
        self._unflushed.clear()

    @contextmanager
    def _replacing(self, keys: Iterable[str]) -> Iterator[list[Path]]:
        """Yield a temporary path for each key, and rename them into place on success."""
        targets = [self._prepared(key) for key in keys]
        temporaries = [target.with_name(f".{secrets.token_hex(8)}.tmp") for target in targets]
        with ExitStack() as cleaning:
            for temporary in temporaries:
                cleaning.callback(_remove, temporary)
            yield temporaries
            for temporary, target in zip(temporaries, targets, strict=True):
                temporary.replace(target)

    def _prepared(self, key: str) -> Path:
        """Create a key's parent folders, note them for `sync`, and return its path."""
        target = self.folder / key
        for parent in target.parents:
            self._unflushed.add(str(parent))
            if parent.exists():
                break
        if parent != target.parent:
            target.parent.mkdir(parents=True, exist_ok=True)
        return target


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _files_below(folder: str, prefix: str = "") -> Iterator[str]:
    """List files by their relative paths. A tombstone, which is a link to itself, is not one."""
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _files_below(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file(follow_symlinks=False) or Path(entry.path).is_file():
            yield prefix + entry.name
