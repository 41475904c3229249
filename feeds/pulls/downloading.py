"""Downloading the wanted files of a pull, queueing them, and remembering which have been taken."""

import json
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, islice
from typing import BinaryIO, Literal

from rainshed.config.settings import Settings
from rainshed.db.database import Connection
from rainshed.db.locks import Lock, lock_number
from rainshed.db.products import enqueue
from rainshed.errors import SettingsError
from rainshed.feeds import remote, seen_files
from rainshed.feeds.pulls.cropping import cropped
from rainshed.feeds.pulls.fields import FileDownload, StaleIndexError
from rainshed.feeds.pulls.finding import MirrorListing, growing, listed_among
from rainshed.feeds.pulls.mirrors import Mirrors, UnavailableError, is_denial
from rainshed.feeds.pulls.plans import PullPlan, WantedFile
from rainshed.feeds.pulls.rate_limits import RateLimiter
from rainshed.feeds.seen_files import signatures_taken
from rainshed.product import Product
from rainshed.rules.pulls.indexes import byte_ranges
from rainshed.store.raw import write_raw
from rainshed.store.roots import open_root
from rainshed.store.space import DiskSpace
from rainshed.streams import blocks_of

_FORGOTTEN = (
    "it may have been pulled before, but the record of its day is older than "
    "retention.history_days. Add --again to download it"
)
_LARGEST_BATCH = 12


@dataclass(frozen=True)
class PullResult:
    """What became of one file of a pull.

    The status `known` means that it was taken before, and `wanted` is for a dry run. `lacking`
    means that no mirror gave it. `unmatched` names the wanted fields that it does not have. It
    `is_forgotten` if it was not asked for, since the record of its day has expired.
    """

    file: WantedFile
    status: Literal["taken", "known", "lacking", "wanted"]
    reason: str | None = None
    unmatched: Sequence[str] = ()
    is_absent: bool = False
    mirror: str = ""
    product: Product | None = None
    file_id: int | None = None
    size: int | None = None
    is_forgotten: bool = False


def listing_failure(plan: PullPlan, listing: MirrorListing, moment: datetime) -> list[PullResult]:
    """Return a result that reports a listing as missing if no mirror gave it, or else none."""
    name = f"the listing of {moment:%Y-%m-%d %H:%M}" if plan.period else "the listing"
    return [
        PullResult(WantedFile(name, {}), "lacking", "; ".join(listing.faults))
    ] * listing.all_failed


class Downloader:
    """Downloads the files of one round. Those pulled `by_hand` are always ingested."""

    def __init__(
        self,
        settings: Settings,
        connection: Connection,
        plan: PullPlan,
        limiter: RateLimiter,
        *,
        by_hand: bool = False,
    ) -> None:
        self._settings, self._connection, self._plan = settings, connection, plan
        self._by_hand = by_hand
        self._raw, self._space = open_root(settings.roots["raw"]), DiskSpace(settings)
        self.mirrors = Mirrors(plan.login(), self._space, limiter)

    def take(
        self,
        files: Sequence[WantedFile],
        moment: datetime,
        *,
        is_last_try: bool = False,
        again: bool = False,
    ) -> Iterator[PullResult]:
        """Download the files of one run or folder, and yield each result once it is durable.

        On the last try, a file that has no index is read without.
        """
        with Lock.PULL.held(self._connection, lock_number(f"{self._plan.memory} {moment}")):
            known = {} if again else self._known(files, moment)
            yield from known.values()
            period = _period_text(self._plan, moment)
            files = [file._replace(period=period) for file in files if file.path not in known]
            if not self._plan.has_runs:
                changing = growing(self._plan, self.mirrors, moment, files)
                for file in (file for file in files if file.path in changing):
                    yield PullResult(file, "lacking", "it is still being written")
                files = [file for file in files if file.path not in changing]
            each = partial(self._download_all, moment=moment, is_last_try=is_last_try)
            yield from self._while_present(files, known, each, looks_past_gaps=is_last_try)

    def forget_unlisted(self, listing: MirrorListing) -> None:
        """Forget the files that have left an undated folder. A faulty listing proves nothing."""
        if not self._plan.period and listing.files and not listing.faults:
            known = seen_files.recall(self._connection, self._plan.memory)
            gone = known.keys() - {file.path for file in listing.files}
            seen_files.forget(self._connection, self._plan.memory, gone)

    def preview(
        self, files: Sequence[WantedFile], moment: datetime, *, again: bool = False
    ) -> Iterator[PullResult]:
        """Yield what `take` would download. Only indexes and each file's first byte are read."""
        known = {} if again else self._known(files, moment)
        yield from known.values()
        files = [file for file in files if file.path not in known]
        with ThreadPoolExecutor(self._plan.entry.downloads) as pool:
            each = partial(pool.map, self._preview_file)
            yield from self._while_present(files, known, each, looks_past_gaps=True)

    def _while_present(
        self,
        files: Sequence[WantedFile],
        known: Mapping[str, PullResult],
        each: Callable[[Sequence[WantedFile]], Iterator[PullResult]],
        *,
        looks_past_gaps: bool,
    ) -> Iterator[PullResult]:
        """Ask for a run's files in batches, and stop where the published ones end.

        Steps are published in order. So unless the last is there, a batch that is all absent means
        that the later ones are too. To look past a gap, the run's folder is listed.
        """
        if not self._plan.has_runs or len(files) <= 3:
            yield from each(files)
            return
        batch, rest, last = [*files[:2], files[-1]], files[2:-1], files[-1].path
        present = [result.file for result in known.values() if result.status == "known"]
        while batch:
            absent = {}
            for result in each(batch):
                if result.is_absent:
                    absent[result.file.path] = result.reason
                elif result.status != "lacking":
                    present.append(result.file)
                yield result
            size = min(2 * len(batch), _LARGEST_BATCH)
            if batch[-1].path == last and last not in absent:
                size = len(rest)
            elif rest and len(absent) == len(batch):
                if not (looks_past_gaps and self._may_have_any(rest, present)):
                    reason = absent[batch[0].path]
                    yield from (
                        PullResult(file, "lacking", reason, is_absent=True) for file in rest
                    )
                    return
                size = len(rest)
            batch, rest = list(rest[:size]), rest[size:]

    def _may_have_any(self, rest: Sequence[WantedFile], present: Sequence[WantedFile]) -> bool:
        """Tell whether a mirror may have any of a run's files beyond a gap."""
        listed = listed_among(self.mirrors, [*rest, *present])
        # Listings that show none of the files which are known to be there prove nothing.
        return any(file.path in listed for file in rest) or bool(present and not listed)

    def _known(self, files: Sequence[WantedFile], moment: datetime) -> dict[str, PullResult]:
        """Return a result for each file that was taken before and has not changed, or may be so."""
        seen = signatures_taken(self._connection, self._plan.memory, [f.path for f in files])
        known = {}
        for file in (file for file in files if file.path in seen):
            source, version, unmatched = json.loads(seen[file.path])
            # Mirrors differ in their dates, so only the one that it came from tells of a change.
            if all(v == version for m, v in file.versions.items() if _mirror_id(m) == source):
                known[file.path] = PullResult(file, "known", unmatched=unmatched)
        # Asked second, so that a file whose record expires meanwhile is found by one of the two.
        if seen_files.is_forgotten(self._connection, self._plan.memory, moment):
            for file in (file for file in files if file.path not in seen):
                known[file.path] = PullResult(file, "lacking", _FORGOTTEN, is_forgotten=True)
        return known

    def _download_all(
        self, files: Sequence[WantedFile], moment: datetime, is_last_try: bool
    ) -> Iterator[PullResult]:
        """Download files in parallel, and yield each result once it is recorded."""
        waiting, most = iter(files), self._plan.entry.downloads
        running: set[Future[PullResult]] = set()
        pool = ThreadPoolExecutor(most)
        try:
            while running := running | {
                pool.submit(self._get, file, is_last_try)
                for file in islice(waiting, most - len(running))
            }:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                results = [each.result() for each in done if not each.exception()]
                yield from self._record(results, moment)
                for future in done:
                    future.result()
        finally:
            self.mirrors.is_abandoned = bool(running)
            pool.shutdown(wait=False)

    def _record(self, results: list[PullResult], moment: datetime) -> list[PullResult]:
        taken = [result for result in results if result.status == "taken"]
        if not taken:
            return results
        stored = {result.file.path: result.product for result in taken if result.product}
        signatures = {
            each.file.path: json.dumps(
                [_mirror_id(each.mirror), each.file.versions[each.mirror], each.unmatched]
            )
            for each in taken
        }
        self._raw.sync()
        with self._connection.transaction():
            dates = self._plan.dates(moment)
            seen_files.remember(self._connection, self._plan.memory, signatures, dates)
            logged = enqueue(
                self._connection,
                list(stored.values()),
                self._plan.layout.dataset,
                handed_in=self._by_hand,
                way_in="pull",
                repeat_seconds=None if self._by_hand else self._settings.routing.repeat_seconds,
            )
        ids = {path: each.file_id for path, each in zip(stored, logged, strict=True)}
        return [replace(result, file_id=ids.get(result.file.path)) for result in results]

    def _get(self, file: WantedFile, is_last_try: bool) -> PullResult:
        """Download one file from the first mirror that has it, by its index if possible."""
        has_index = bool(self._plan.layout.index)
        # Not in /tmp, which may be memory.
        with tempfile.TemporaryFile(dir=self._settings.home) as spool:
            copy = partial(self._copy, file, spool)
            try:
                return self.mirrors.try_each(file.versions, partial(copy, needs_index=has_index))
            except UnavailableError as error:
                failure = error
            stale = [
                mirror
                for mirror, fault in failure.faults.items()
                if isinstance(fault, StaleIndexError) or (is_last_try and is_denial(fault))
            ]
            try:
                if has_index and stale:
                    return self.mirrors.try_each(stale, partial(copy, needs_index=False))
            except UnavailableError as error:
                failure = UnavailableError(failure.faults | error.faults)
        return PullResult(file, "lacking", str(failure), is_absent=failure.seems_absent)

    def _copy(
        self, file: WantedFile, spool: BinaryIO, mirror: str, *, needs_index: bool
    ) -> PullResult:
        plan = self._plan
        fetch = FileDownload(plan, self.mirrors, mirror, file, spool)
        if fetch.choice:
            messages = fetch.by_index() if needs_index else fetch.by_reading_all()
        elif not fetch.download_all(needs_index=needs_index) and plan.box:
            raise SettingsError(f"{file.path} is not GRIB, so it cannot be cropped. Leave it out.")
        else:
            messages = fetch.messages()
        blocks: Iterator[bytes]
        if fetch.choice or plan.box:
            blocks = (cropped(each, plan.box) if plan.box else each.data for each in messages)
        else:
            spool.seek(0)
            blocks = blocks_of(spool)
        product = None
        if first := next(blocks, None):
            folder, _, name = file.path.rpartition("/")
            content = self._space.guarding(chain([first], blocks))
            origin = remote.without_secrets(fetch.url)
            product = write_raw(
                self._raw,
                content,
                name,
                origin,
                feed=plan.layout.feed,
                folder=folder,
                filed_under=file.period,
                modified=self.mirrors.modified.get(fetch.url),
            )
        size = product.size if product else 0
        return PullResult(file, "taken", None, fetch.unmatched, False, mirror, product, size=size)

    def _preview_file(self, file: WantedFile) -> PullResult:
        def look(mirror: str) -> PullResult:
            fetch = FileDownload(self._plan, self.mirrors, mirror, file, spool)
            size = self.mirrors.read_part(fetch.url, 0, 1)[1]
            if not fetch.choice:
                return PullResult(file, "wanted", mirror=mirror, size=size)
            chosen, unmatched = fetch.choice.among(fetch.index())
            size = sum((stop or size or start) - start for start, stop in byte_ranges(chosen))
            return PullResult(
                file, "wanted", ", ".join(map(str, chosen)), unmatched, False, mirror, size=size
            )

        try:
            with tempfile.TemporaryFile() as spool:
                return self.mirrors.try_each(file.versions, look)
        except UnavailableError as error:
            return PullResult(file, "lacking", str(error), is_absent=error.seems_absent)


def _period_text(plan: PullPlan, moment: datetime) -> str:
    """Return the day or the month of a run or dated folder, which can date a bulletin in it."""
    if not plan.period or plan.period > timedelta(days=31):
        return ""
    return f"{moment:%Y-%m-%d}" if plan.period <= timedelta(days=1) else f"{moment:%Y-%m}"


def _mirror_id(mirror: str) -> int:
    """Return a short id of a mirror that does not depend on its password."""
    return zlib.crc32(remote.without_secrets(mirror).encode())
