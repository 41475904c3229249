"""Finding the files that are given by path or URL, copying them, and queueing them."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path

from tenacity import Retrying, retry_if_exception, stop_after_attempt

from rainshed.backoff import Backoff
from rainshed.db.database import Connection
from rainshed.db.products import enqueue
from rainshed.errors import BadInputError, PassingError
from rainshed.feeds import remote
from rainshed.feeds.pulls.rate_limits import PausedError, RateLimiter
from rainshed.feeds.source_files import SourceFile, is_unfinished
from rainshed.findings import Finding, Severity, SourceLocation
from rainshed.names import checked_dataset
from rainshed.product import Product
from rainshed.store.raw import write_raw
from rainshed.store.roots import Root
from rainshed.store.space import DiskFullError, DiskSpace
from rainshed.streams import blocks_of
from rainshed.times import modification_time_of

DOWNLOAD_ATTEMPTS = 5
# Files are queued in groups, so that workers can start and a commit serves many.
_GROUP_SECONDS = 0.25


OnFinding = Callable[[Finding], None]


def not_taken(source: str, cause: str, *, is_failure: bool = True) -> Finding:
    """Report a source that was not taken in, either through a failure or because of its name."""
    severity: Severity = "error" if is_failure else "note"
    return Finding(severity, "source", f"{cause}.", place=SourceLocation(source))


def find_files(
    sources: Iterable[str], home: Path, report: OnFinding, pacer: RateLimiter | None = None
) -> list[SourceFile]:
    """Return each file at or below these paths and URLs.

    With a `pacer`, their downloads share the site's request rates and obey Retry-After.
    """
    offers: list[SourceFile] = []
    for source in sources:
        shown = remote.without_secrets(source)
        try:
            if "://" in source and not source.startswith("file://"):
                found, is_folder = (
                    _rate_limited_files(source, pacer) if pacer else remote.files_at(source)
                )
            else:
                path = Path(source.removeprefix("file://")).expanduser().absolute()
                found, is_folder = _local_files(path, home, report), path.is_dir()
        except (BadInputError, PassingError) as error:
            report(not_taken(shown, str(error)))
            continue
        for offer in found:
            if is_folder and is_unfinished(offer.name):
                report(
                    not_taken(
                        offer.origin, "left out for its hidden or temporary name", is_failure=False
                    )
                )
            else:
                offers.append(offer)
        if not found:
            report(not_taken(shown, "it holds no files", is_failure=False))
    return _disambiguated(offers)


def _rate_limited_files(url: str, pacer: RateLimiter) -> tuple[list[SourceFile], bool]:
    def blocks(offer: SourceFile, attempts: Iterator[int]) -> Iterator[bytes]:
        attempt = next(attempts)
        try:
            yield from offer.blocks()
        except remote.ThrottledError as error:
            pacer.obey(error, is_last_attempt=attempt >= DOWNLOAD_ATTEMPTS)
            raise

    found, is_folder = remote.files_at(url, remote.Login(before_request=pacer.before_request))
    return [replace(each, blocks=partial(blocks, each, count(1))) for each in found], is_folder


def _disambiguated(offers: list[SourceFile]) -> list[SourceFile]:
    """Give local files that have the same name and folder their full directory as folder.

    Otherwise `member1/data.nc` would be taken for an earlier version of `member2/data.nc`.
    """
    tops = defaultdict(set)
    for offer in (offer for offer in offers if offer.filed_under):
        tops[offer.folder, offer.name].add(offer.filed_under)

    def moved(offer: SourceFile) -> SourceFile:
        if not offer.filed_under or len(tops[offer.folder, offer.name]) == 1:
            return offer
        folder = str(Path(offer.filed_under, offer.folder)).lstrip("/")
        return replace(offer, folder=folder, filed_under="")

    return [moved(offer) for offer in offers]


@dataclass(frozen=True)
class SourceIntake:
    """Copies files to the raw store and queues them for ingest, whatever the routes say."""

    connection: Connection
    raw: Root
    dataset: str | None
    report: OnFinding
    holder: int | None = None
    created: datetime | None = None
    on_bytes: Callable[[int], None] = lambda size: None
    feed: str | None = None
    disk_space: DiskSpace | None = None

    def take(self, offers: Iterable[SourceFile]) -> Iterator[list[int]]:
        """Copy and queue files, and yield the ids of each group once it is durable.

        Raises NoRoomError, once those before it are queued, at the first that has no room.
        """
        dataset = checked_dataset(self.dataset) if self.dataset else None
        group: list[Product] = []
        started = time.monotonic()
        for offer in offers:
            try:
                group.append(self._copy(offer))
            except DiskFullError as error:
                yield self._queue(group, dataset)
                raise DiskFullError(
                    f"{offer.origin} was not taken in, nor any after it. {error}"
                ) from None
            except PausedError as error:
                self.report(not_taken(offer.origin, f"{error}; try it again then"))
            except (BadInputError, PassingError, OSError) as error:
                self.report(not_taken(offer.origin, f"it could not be copied: {error}"))
            if time.monotonic() - started > _GROUP_SECONDS:
                yield self._queue(group, dataset)
                group, started = [], time.monotonic()
        yield self._queue(group, dataset)

    def _copy(self, offer: SourceFile) -> Product:
        retrying = Retrying(
            retry=retry_if_exception(
                lambda error: (
                    isinstance(error, PassingError)
                    and not isinstance(error, DiskFullError | PausedError)
                )
            ),
            stop=stop_after_attempt(DOWNLOAD_ATTEMPTS),
            wait=Backoff(0.5, 30),
            reraise=True,
        )
        return retrying(
            lambda: write_raw(
                self.raw,
                self._counted(offer),
                offer.name,
                offer.origin,
                self.created,
                feed=self.feed,
                folder=offer.folder,
                created_from="stated",
                modified=offer.modified,
                filed_under=offer.filed_under,
            )
        )

    def _counted(self, offer: SourceFile) -> Iterator[bytes]:
        space = self.disk_space
        for block in space.guarding(offer.blocks()) if space else offer.blocks():
            self.on_bytes(len(block))
            yield block

    def _queue(self, products: list[Product], dataset: str | None) -> list[int]:
        self.raw.sync()
        logged = enqueue(self.connection, products, dataset, handed_in=True, holder=self.holder)
        return [each.file_id for each in logged]


def _local_files(path: Path, home: Path, report: OnFinding) -> list[SourceFile]:
    if not path.is_dir():
        if not os.path.lexists(path):
            raise BadInputError("there is no such file or folder; check the path")
        return [_local_file(path, path.parent)]
    offers = []
    walk = os.walk(path, onerror=lambda e: report(not_taken(e.filename, f"{e.strerror}")))
    for parent, subfolders, names in walk:
        for name in list(subfolders):
            folder = Path(parent, name)
            if name.startswith(".") or folder.is_symlink() or folder.resolve() == home:
                subfolders.remove(name)
                report(
                    not_taken(
                        str(folder), "left out: it is hidden, a link or the home", is_failure=False
                    )
                )
        subfolders.sort()
        offers += [_local_file(Path(parent, name), path) for name in sorted(names)]
    return offers


def _local_file(file: Path, top: Path) -> SourceFile:
    below = "/".join(file.parent.relative_to(top).parts)
    modified = modification_time_of(file)
    return SourceFile(
        file.name, str(file), partial(_read, file), below, modified, os.path.normpath(top)
    )


def _read(path: Path) -> Iterator[bytes]:
    if not path.is_file():
        raise BadInputError("it is not a regular file")
    with path.open("rb") as stream:
        yield from blocks_of(stream)
