"""The interface that each URL scheme implements, with its types and errors."""

import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Protocol

from rainshed.errors import BadInputError, PassingError
from rainshed.feeds.remote.places import AllowedPlaces
from rainshed.streams import BLOCK_BYTES

UNREACHABLE = (ConnectionRefusedError, TimeoutError, socket.gaierror)


class AbsentError(BadInputError):
    """The server says that it has no such file or folder."""


class ForbiddenError(BadInputError):
    """The server refuses access, as some also do for a file that does not exist."""


class UnreachableError(PassingError):
    """No connection to the server could be made."""


@dataclass(frozen=True)
class Login:
    """Credentials and options for a server. For S3, `user` and `password` are the access keys.

    `before_request` is called with the URL of each request, and may wait or raise. A caller that
    gives it does its own retrying.
    """

    user: str | None = None
    password: str | None = field(default=None, repr=False)
    key_file: Path | None = None
    known_hosts: Path | None = None
    anonymous: bool = False
    endpoint: str | None = None
    before_request: Callable[[str], None] | None = field(default=None, compare=False, repr=False)

    def wait_for_rate_limit(self, url: str) -> None:
        """Call `before_request`, if there is one."""
        if self.before_request:
            self.before_request(url)


class Body(NamedTuple):
    """The content of a response.

    `start` is the offset at which `blocks` begin, which is 0 from a server that ignores Range.
    `size` and `modified` are those of the entire file, if the server gives them.
    """

    blocks: Iterator[bytes]
    start: int
    size: int | None
    modified: datetime | None = None


class ListingEntry(NamedTuple):
    """A listed file or folder. `version` changes with the file, if the listing shows one."""

    name: str
    is_folder: bool = False
    size: int | None = None
    version: str | None = None


class Scheme(Protocol):
    """The functions that the module of each URL scheme has."""

    def reading(
        self, url: str, start: int, stop: int | None, login: Login, allowed: AllowedPlaces | None
    ) -> AbstractContextManager[Body]: ...

    def listing(self, folder: str, prefix: str, login: Login) -> Iterator[ListingEntry]: ...


def body_of(read: Callable[[int], bytes], start: int, stop: int | None, size: int | None) -> Body:
    """Wrap a stream that is positioned at `start`, raising PassingError if it ends too early."""

    def blocks() -> Iterator[bytes]:
        place = start
        while stop is None or place < stop:
            block = read(BLOCK_BYTES if stop is None else min(BLOCK_BYTES, stop - place))
            if not block:
                if size is not None and place < size:
                    raise PassingError(f"the download was cut off at byte {place} of {size}")
                return
            place += len(block)
            yield block

    return Body(blocks(), start, size)
