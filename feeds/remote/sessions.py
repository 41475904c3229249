"""Reusing FTP and SFTP sessions, since logging in takes longer than most downloads."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Generic, TypeVar

from rainshed.feeds.remote.interface import AbsentError, Login
from rainshed.feeds.remote.places import parse_url

S = TypeVar("S")

_IDLE_SECONDS = 30
_MOST_IDLE = 16


class SessionPool(Generic[S]):
    """The idle sessions of one protocol, by server and login."""

    def __init__(
        self,
        connect: Callable[[str, int, Login], S],
        is_open: Callable[[S], bool],
        close: Callable[[S], object],
    ) -> None:
        self._connect, self._is_open, self._close = connect, is_open, close
        self._idle: list[tuple[object, float, S]] = []
        self._lock = threading.Lock()

    @contextmanager
    def borrowed(self, url: str, login: Login) -> Iterator[tuple[S, str]]:
        """Yield a session and the URL's path. The session is kept unless it may be broken."""
        login.wait_for_rate_limit(url)
        parts = parse_url(url)
        login = replace(
            login, user=login.user or parts.user, password=login.password or parts.password
        )
        key = (parts.host, parts.port, login)
        session, is_usable = self._reused(key) or self._connect(*key), False
        try:
            yield session, parts.path
            is_usable = True
        except AbsentError:
            is_usable = True
            raise
        finally:
            if is_usable:
                with self._lock:
                    self._idle.append((key, time.monotonic(), session))
            else:
                self._end(session)

    def _reused(self, key: object) -> S | None:
        with self._lock:
            since = time.monotonic() - _IDLE_SECONDS
            fresh = [each for each in self._idle[-_MOST_IDLE:] if each[1] > since]
            stale = [each for each in self._idle if each not in fresh]
            found = next((each for each in fresh if each[0] == key), None)
            self._idle = [each for each in fresh if each is not found]
        if found and not self._is_open(found[2]):
            stale, found = [*stale, found], None
        for *_, session in stale:
            self._end(session)
        return found[2] if found else None

    def _end(self, session: S) -> None:
        with suppress(OSError, EOFError):
            self._close(session)
