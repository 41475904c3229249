"""Asking mirrors in turn, with retries, and reading entire files or ranges of them."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import BinaryIO, TypeVar
from urllib.parse import quote

from tenacity import RetryCallState, Retrying, retry_if_exception

from rainshed.backoff import Backoff
from rainshed.errors import BadInputError, PassingError
from rainshed.feeds import remote
from rainshed.feeds.pulls.rate_limits import PausedError, RateLimiter
from rainshed.product import LARGEST_PRODUCT_BYTES
from rainshed.rules.pulls.indexes import ByteRange
from rainshed.store.space import DiskFullError, DiskSpace

T = TypeVar("T")

ATTEMPTS = 7
_ATTEMPTS_IF_NEVER_REACHED = 2
_BACKOFF = Backoff(0.25, 8, jitter=0.25)
# A mirror that fails for so many files in a row counts as down, for so long.
_FAILURES_UNTIL_DOWN, _DOWN_SECONDS = 3, 60


class BadCopyError(PassingError):
    """The server answers, but its copy is empty, cut off, or not the expected file."""


class UnavailableError(PassingError):
    """No mirror gave the file. `faults` has each mirror's error.

    It `is_absent` if all say that it does not exist. It `seems_absent` if one answers 403 or 404,
    and none has a bad copy.
    """

    def __init__(self, faults: dict[str, Exception]) -> None:
        self.faults = faults
        self.is_absent = all(isinstance(each, remote.AbsentError) for each in faults.values())
        self.seems_absent = any(map(is_denial, faults.values())) and not any(
            isinstance(each, BadCopyError) for each in faults.values()
        )
        causes = (
            f"{remote.without_secrets(mirror)}: "
            + ("it is not there" if isinstance(fault, remote.AbsentError) else str(fault))
            for mirror, fault in faults.items()
        )
        super().__init__("it is not there" if self.is_absent else "; ".join(causes))


def is_denial(fault: Exception) -> bool:
    """Tell whether a file may not exist. NOMADS and some buckets answer 403 for that, not 404."""
    return isinstance(fault, remote.AbsentError | remote.ForbiddenError)


def url_at(mirror: str, path: str) -> str:
    is_plain = mirror.lower().startswith(("s3://", "/"))
    return f"{mirror}/{path if is_plain else quote(path, errors='surrogateescape')}"


@dataclass
class _DownloadProgress:
    """How far a download has got, and the size and time of the file that it is reading."""

    place: int = 0
    version: tuple[int | None, datetime | None] | None = None


class Mirrors:
    """The requests of one round of a pull. Each is retried, and a mirror that is down goes last."""

    def __init__(self, login: remote.Login, space: DiskSpace, limiter: RateLimiter) -> None:
        self.login = replace(login, before_request=limiter.before_request)
        self._space, self._limiter = space, limiter
        self.heard: set[str] = set()
        # By mirror, the pause that kept this round from it.
        self.pauses: dict[str, PausedError] = {}
        # By URL, the modification time that the server gave with a file's content.
        self.modified: dict[str, datetime | None] = {}
        # Ends the downloads that are under way.
        self.is_abandoned = False
        self._failures = Counter[str]()
        self._faults: dict[str, tuple[float, Exception]] = {}
        # So that a round asks only once for an index that is not there.
        self._denied: dict[str, Exception] = {}

    def try_each(self, mirrors: Iterable[str], ask: Callable[[str], T]) -> T:
        """Call `ask` with each mirror until it succeeds, and return its answer."""
        faults: dict[str, Exception] = {}
        for mirror in sorted(mirrors, key=self._is_down):
            if mirror not in self.heard and self._is_down(mirror):
                faults[mirror] = self._faults[mirror][1]
                continue
            try:
                answer = ask(mirror)
            except DiskFullError:
                raise
            except PausedError as error:
                faults[mirror] = self.pauses[mirror] = error
            except (BadInputError, BadCopyError) as error:
                faults[mirror] = error
                self._note_answer(mirror)
            except PassingError as error:
                faults[mirror], self._faults[mirror] = error, (time.monotonic(), error)
                self._failures[mirror] += 1
            else:
                self._note_answer(mirror)
                return answer
        raise UnavailableError(faults)

    def retried(
        self, url: str, request: Callable[[], T], progress: Callable[[], int] = lambda: 0
    ) -> T:
        """Make a request, and repeat it with backoff while it fails with a transient error.

        The attempts are counted anew whenever `progress` has grown.
        """
        reached = progress()

        def attempt() -> T:
            try:
                return request()
            except remote.ThrottledError as error:
                self._limiter.obey(error, is_last_attempt=False)
                raise

        def should_stop(state: RetryCallState) -> bool:
            nonlocal reached
            if progress() > reached:
                reached, state.attempt_number = progress(), 1
                return False
            error = state.outcome.exception() if state.outcome else None
            return state.attempt_number >= self._attempts(url, error)

        retry = retry_if_exception(_is_transient)
        try:
            return Retrying(self._limiter.sleep, should_stop, _BACKOFF, retry, reraise=True)(
                attempt
            )
        except remote.ThrottledError as error:
            self._limiter.obey(error, is_last_attempt=True)
            raise

    def read_part(self, url: str, start: int, count: int) -> tuple[bytes, int | None]:
        """Return up to `count` bytes from `start`, and the file's size if the server gives it."""

        def request() -> tuple[bytes, int | None]:
            content = bytearray()
            with remote.reading(url, start, start + count, login=self.login) as body:
                place = body.start
                for block in body.blocks:
                    content += block[max(0, start - place) :]
                    if (place := place + len(block)) > start + count:
                        break
                return bytes(content[:count]), body.size

        if url in self._denied:
            raise copy(self._denied[url])
        try:
            return self.retried(url, request)
        except (remote.AbsentError, remote.ForbiddenError) as error:
            self._denied[url] = copy(error)
            raise

    def listing(self, folder: str, prefix: str) -> list[remote.ListingEntry]:
        """List what is directly in a folder, and has a name that starts with `prefix`."""
        return self.retried(folder, lambda: list(remote.listing(folder, prefix, self.login)))

    def copy(self, url: str, spans: Sequence[ByteRange], spool: BinaryIO) -> int | None:
        """Download each span to its own offset in `spool`, and return the file's size if known.

        A server that ignores Range is read once, as far as the last span.
        """
        size = None
        while spans:
            progress = _DownloadProgress()
            request = partial(self._copy_first, url, spans, spool, progress)
            place, size = self.retried(url, request, partial(getattr, progress, "place"))
            is_at_end = place == size if size is not None else spans[0][1] is None
            rest = [(a, b) for a, b in spans if not (place >= b if b else is_at_end and place > a)]
            if len(rest) == len(spans):
                raise BadCopyError("it is cut off" if place and size != 0 else "it is empty")
            spans, size = rest, place if is_at_end else size
        return size

    def _copy_first(
        self, url: str, spans: Sequence[ByteRange], spool: BinaryIO, progress: _DownloadProgress
    ) -> tuple[int, int | None]:
        """Request what is left of the first span. Return the place reached and the file's size."""
        (first, last), end = spans[0], spans[-1][1]
        # Without a size and a time, the rest could be that of another version of the file.
        can_resume = bool(progress.version and all(progress.version))
        if can_resume and first < progress.place < (last or LARGEST_PRODUCT_BYTES):
            first = progress.place
        with remote.reading(url, first, last, login=self.login) as body:
            if progress.version not in (None, (body.size, body.modified)):
                raise BadCopyError("it changed while it was being read")
            progress.version, self.modified[url] = (body.size, body.modified), body.modified
            place = body.start
            for block in self._space.guarding(body.blocks):
                if self.is_abandoned:
                    raise CancelledError
                for start, stop in spans:
                    part = block[max(0, start - place) : stop and max(0, stop - place)]
                    if part:
                        spool.seek(max(start, place))
                        spool.write(part)
                progress.place = place = place + len(block)
                if place > LARGEST_PRODUCT_BYTES:
                    raise BadInputError(f"it is over {LARGEST_PRODUCT_BYTES >> 30} GiB")
                if end and place > end:
                    break
        return place, body.size

    def _note_answer(self, mirror: str) -> None:
        self.heard.add(mirror)
        self._failures[mirror] = 0

    def _is_down(self, mirror: str) -> bool:
        return (
            self._failures[mirror] >= _FAILURES_UNTIL_DOWN
            and time.monotonic() < self._faults[mirror][0] + _DOWN_SECONDS
        )

    def _attempts(self, url: str, error: BaseException | None) -> int:
        """Return how many attempts a request gets. Mirrors that seem to be down get fewer."""

        def is_at(mirrors: Iterable[str]) -> bool:
            return url.startswith(tuple(f"{mirror}/" for mirror in mirrors))

        if url.startswith(("/", "file:")) or is_at(filter(self._is_down, self._faults.copy())):
            return 1
        if isinstance(error, remote.UnreachableError) and not is_at(self.heard.copy()):
            return _ATTEMPTS_IF_NEVER_REACHED
        return ATTEMPTS


def _is_transient(error: BaseException) -> bool:
    is_final = isinstance(error, DiskFullError | PausedError | BadCopyError)
    return isinstance(error, PassingError) and not is_final
