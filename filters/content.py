"""Reading products a piece at a time, so that memory does not grow with their size."""

import hashlib
import mmap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from rainshed.decoders.unpacking import decompress_file
from rainshed.errors import BadInputError


def short_digest(blocks: Iterable[bytes]) -> str:
    """Return twelve hex digits of SHA-256, to tell apart products with the same name."""
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()[:12]


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="rainshed-filter-") as folder:
        yield Path(folder)


@contextmanager
def uncompressed(path: Path) -> Iterator[Path]:
    """Provide the file itself or, if it is gzip or bzip2, a temporary plain copy."""
    with scratch_folder() as folder:
        yield decompress_file(path, folder / "plain", lambda: None)


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    """Map a file into memory for reading. Raises BadInputError if it is empty."""
    if not path.stat().st_size:
        raise BadInputError("it is empty", remedy="send it again")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content
