"""Waking the requests that wait for a new event or product."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from rainshed.db.database import OUTAGES, Database
from rainshed.db.events import EVENTS_CHANNEL
from rainshed.db.products import PRODUCTS_CHANNEL

_CHANNELS = (EVENTS_CHANNEL, PRODUCTS_CHANNEL)


class Listener:
    """One Postgres session that listens for notifications on behalf of all waiting requests."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._next = {channel: asyncio.Event() for channel in _CHANNELS}
        self._stopping = threading.Event()

    def next_notification(self, channel: str) -> asyncio.Event:
        """Return an event that is set at the channel's next notification.

        Get it before querying, so that a notification in between is not missed.
        """
        return self._next[channel]

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    def stop(self) -> None:
        """Wake all waiting requests for the last time, so that they answer before shutdown."""
        self._stopping.set()
        for event in self._next.values():
            event.set()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        listener = threading.Thread(target=self._listen, args=[loop], daemon=True)
        listener.start()
        try:
            yield
        finally:
            self.stop()
            await asyncio.to_thread(listener.join, 2)

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        while not self._stopping.is_set():
            try:
                with self._database.connect() as connection:
                    for channel in _CHANNELS:
                        connection.execute(f"LISTEN {channel}")
                        loop.call_soon_threadsafe(self._wake, channel)
                    while not self._stopping.is_set():
                        for notice in connection.notifies(timeout=0.25):
                            loop.call_soon_threadsafe(self._wake, notice.channel)
            except OUTAGES:
                self._stopping.wait(1)

    def _wake(self, channel: str) -> None:
        self._next[channel].set()
        if not self.is_stopping:
            self._next[channel] = asyncio.Event()


async def wait_for_event(event: asyncio.Event, seconds: float) -> None:
    """Wait until the event is set, or until the time is up."""
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
