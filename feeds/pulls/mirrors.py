"""Asking mirrors in turn, and reading whole files or ranges of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from datetime import datetime
from typing import BinaryIO, TypeVar
from urllib.parse import quote

from rainshed.errors import BadInputError, PassingError
from rainshed.feeds import remote
from rainshed.product import LARGEST_PRODUCT_BYTES
from rainshed.rules.pulls.indexes import Span
from rainshed.store.space import NoRoomError, Room

T = TypeVar("T")

_TRIES_OF_A_DEAD_MIRROR = 3


class UnsoundError(PassingError):
    """The server answers, but its copy is empty, cut off, or not what it should be."""


class LackingError(PassingError):
    """No mirror gave it."""

    def __init__(self, faults: dict[str, Exception]) -> None:
        self.faults = faults
        self.is_absent = all(isinstance(each, remote.AbsentError) for each in faults.values())
        causes = (
            f"{remote.without_secrets(mirror)}: "
            + ("it is not there" if isinstance(fault, remote.AbsentError) else str(fault))
            for mirror, fault in faults.items()
        )
        super().__init__("it is not there" if self.is_absent else "; ".join(causes))


def url_at(mirror: str, path: str) -> str:
    is_plain = mirror.lower().startswith(("s3://", "/"))
    return f"{mirror}/{path if is_plain else quote(path, errors='surrogateescape')}"


class Mirrors:
    """For one round. One that fails goes last, and one that never answers is left alone."""

    def __init__(self, login: remote.Login, room: Room) -> None:
        self.login, self._room = login, room
        self.heard: set[str] = set()
        # By URL, the modification time that the server gave with a file's content.
        self.modified: dict[str, datetime | None] = {}
        # Ends the downloads that are under way.
        self.is_abandoned = False
        self._failures = Counter[str]()
        self._faults: dict[str, Exception] = {}

    def in_turn(self, mirrors: Iterable[str], ask: Callable[[str], T]) -> tuple[str, T]:
        """The first mirror that gives an answer, and that answer."""
        faults: dict[str, Exception] = {}
        for mirror in sorted(mirrors, key=lambda mirror: self._failures[mirror]):
            if mirror not in self.heard and self._failures[mirror] >= _TRIES_OF_A_DEAD_MIRROR:
                faults[mirror] = self._faults[mirror]
                continue
            try:
                answer = ask(mirror)
            except NoRoomError:
                raise
            except (BadInputError, UnsoundError) as error:
                faults[mirror] = error
                self.heard.add(mirror)
            except PassingError as error:
                faults[mirror] = self._faults[mirror] = error
                self._failures[mirror] += 1
            else:
                self.heard.add(mirror)
                return mirror, answer
        raise LackingError(faults)

    def head(self, url: str, start: int, count: int) -> tuple[bytes, int | None]:
        """Up to `count` bytes from `start`, and the size of the file if the server tells it."""
        content = bytearray()
        with self._reading(url, start, start + count) as body:
            place = body.start
            for block in body.blocks:
                content += block[max(0, start - place) :]
                if (place := place + len(block)) > start + count:
                    break
            return bytes(content[:count]), body.size

    def copy(self, url: str, spans: Sequence[Span], spool: BinaryIO) -> int | None:
        """Write each span at its own place in the spool. Returns the file's size, if it is told.

        A server that ignores Range is read once, as far as the last span.
        """
        size, end = None, spans[-1][1]
        while spans:
            with self._reading(url, *spans[0]) as body:
                place, size, self.modified[url] = body.start, body.size, body.modified
                for block in self._room.guarding(body.blocks):
                    if self.is_abandoned:
                        raise CancelledError
                    for start, stop in spans:
                        part = block[max(0, start - place) : stop and max(0, stop - place)]
                        if part:
                            spool.seek(max(start, place))
                            spool.write(part)
                    place += len(block)
                    if place > LARGEST_PRODUCT_BYTES:
                        raise BadInputError(f"it is over {LARGEST_PRODUCT_BYTES >> 30} GiB")
                    if end and place > end:
                        break
            is_at_end = place == size if size is not None else spans[0][1] is None
            rest = [(a, b) for a, b in spans if not (place >= b if b else is_at_end and place > a)]
            if len(rest) == len(spans):
                raise UnsoundError("it is cut off" if place and size != 0 else "it is empty")
            spans, size = rest, place if is_at_end else size
        return size

    @contextmanager
    def _reading(self, url: str, start: int, stop: int | None) -> Iterator[remote.Body]:
        is_open = False
        try:
            with remote.reading(url, start, stop, login=self.login) as body:
                is_open = True
                yield body
        except PassingError as error:
            if is_open and not isinstance(error, NoRoomError):
                raise UnsoundError(str(error)) from None
            raise
