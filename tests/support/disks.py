"""A disk with as much free space as a test says, and a folder that is watched."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from rainshed.config.settings import WatchSettings
from rainshed.feeds.folders.watcher import watch
from rainshed.store import space
from rainshed.store.space import DiskSpace

GIB = 2**30


@pytest.fixture(name="free")
def free_space(monkeypatch):
    """Sets how many GiB a disk of 100 says it has free."""

    def set_to(gib):
        monkeypatch.setattr(shutil, "disk_usage", lambda path: (100 * GIB, 0, int(gib * GIB)))

    monkeypatch.setattr(space, "_TRUSTED_SECONDS", 0)
    return set_to


@contextmanager
def watching(site, folder):
    stopping = threading.Event()
    settings = [WatchSettings(path=folder, quiet_seconds=0, poll_seconds=0.1, remove=True)]
    with site.database.connect() as connection, ThreadPoolExecutor(1) as thread:
        arguments = (settings, connection, site.raw, DiskSpace(site.settings), lambda: None)
        watcher = thread.submit(watch, *arguments, stopping.is_set)
        try:
            yield
        finally:
            stopping.set()
        watcher.result()
