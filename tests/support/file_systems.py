"""Where the tests keep their files."""

import shutil
import tempfile
from pathlib import Path

from tests.support.corpus import lacking

MEMORY = Path("/dev/shm")
ROOM_FOR_THE_SUITE_BYTES = 8 * 2**30


def roomy_memory_folder():
    """Return a folder in memory with room for all the tests' files, or None if there is none.

    Creating and dropping a database there takes a quarter of the work that it takes on a disk.
    """
    has_room = MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > ROOM_FOR_THE_SUITE_BYTES
    return MEMORY if has_room else None


def folder_on_another_file_system(path):
    """Return a TemporaryDirectory that is not on the file system of `path`."""
    for parent in (MEMORY, Path(tempfile.gettempdir())):
        if parent.is_dir() and parent.stat().st_dev != path.stat().st_dev:
            return tempfile.TemporaryDirectory(dir=parent)
    return lacking("a second file system")
