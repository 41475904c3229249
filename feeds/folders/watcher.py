"""The loop that watches folders, by polling and, where they are available, by file events."""

import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from watchdog.events import (
    DirCreatedEvent,
    DirMovedEvent,
    FileCreatedEvent,
    FileModifiedEvent,
    FileMovedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from rainshed.config.settings import WatchSettings
from rainshed.db.database import Connection
from rainshed.feeds.folders.folder import WatchedFolder
from rainshed.store.roots import Root
from rainshed.store.space import DiskSpace

_EVENTS = [FileCreatedEvent, FileModifiedEvent, FileMovedEvent, DirCreatedEvent, DirMovedEvent]
_LONGEST_WAIT_SECONDS = 0.5
# The syncs and statements of a group cost as much as copying dozens of small files.
_SECONDS_BETWEEN_GROUPS = 0.25

_log = logging.getLogger(__name__)

# A folder, a path below it, and whether that was renamed into place.
_Events = SimpleQueue[tuple[WatchedFolder, str, bool]]


def watch(
    watched: Sequence[WatchSettings],
    connection: Connection,
    raw: Root,
    space: DiskSpace,
    on_watching: Callable[[], None],
    should_stop: Callable[[], bool],
) -> None:
    """Take in files until told to stop. Raises if the connection breaks: call it again."""
    folders = [WatchedFolder(settings, connection, raw, space) for settings in watched]
    events = _Events()

    def take_urgent() -> None:
        _dispatch_events(events, 0)
        for folder in folders:
            folder.take_urgent()

    observer = _observer()
    observer.start()
    try:
        for folder in (folder for folder in folders if folder.settings.events):
            path = folder.settings.path
            try:
                observer.schedule(
                    _EventHandler(folder, events), str(path), recursive=True, event_filter=_EVENTS
                )
            except OSError as error:
                _log.warning("%s gives no events (%s), so it is only polled.", path, error.strerror)
        on_watching()
        while not should_stop():
            if space.is_paused():
                _dispatch_events(events, _LONGEST_WAIT_SECONDS)
                continue
            wait = min(_LONGEST_WAIT_SECONDS, *(folder.seconds_to_wait() for folder in folders))
            _dispatch_events(events, wait)
            started = time.monotonic()
            if sum(folder.take_ready(take_urgent) for folder in folders):
                time.sleep(max(0, started + _SECONDS_BETWEEN_GROUPS - time.monotonic()))
    finally:
        observer.stop()
        for folder in folders:
            folder.close()


def _dispatch_events(events: _Events, wait: float) -> None:
    """Wait for file events, and pass the latest one for each path to its folder."""
    latest = {}
    with suppress(Empty):
        for index in range(events.qsize() + 1):
            folder, below, renamed = events.get(timeout=0 if index else wait)
            latest[folder, below] = renamed
    for (folder, below), renamed in latest.items():
        folder.notice(below, renamed=renamed)


def _observer() -> BaseObserver:
    if sys.platform != "linux":
        return Observer()
    from watchdog.observers.inotify import InotifyObserver

    # Otherwise a rename from outside the folder looks like a file being created in it.
    return InotifyObserver(generate_full_events=True)


class _EventHandler(FileSystemEventHandler):
    def __init__(self, folder: WatchedFolder, events: _Events) -> None:
        self._folder = folder
        self._events = events
        self._top = f"{folder.settings.path}{os.sep}"

    def on_any_event(self, event: FileSystemEvent) -> None:
        renamed = isinstance(event, FileMovedEvent | DirMovedEvent)
        path = os.fsdecode(event.dest_path if renamed else event.src_path)
        if path.startswith(self._top):
            self._events.put((self._folder, path.removeprefix(self._top), renamed))
