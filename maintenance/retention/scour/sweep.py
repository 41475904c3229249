"""Putting the scour rules into effect, one after another."""

import math
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from rainshed.catalog.safeguards.holds import Hold, current_holds
from rainshed.catalog.write.indexed_files import roots_within
from rainshed.config.settings import Settings
from rainshed.db.database import Connection
from rainshed.feeds.seen_files import signatures_taken
from rainshed.findings import Finding
from rainshed.locations import is_repository
from rainshed.maintenance.retention.removals import Fate, Removal
from rainshed.maintenance.retention.scour import tables
from rainshed.maintenance.retention.scour.trees import (
    PAGE,
    WRITING_SECONDS,
    FilePage,
    FolderWalk,
    FoundFile,
    Unreadable,
    bucket_pages,
)
from rainshed.names import storable
from rainshed.rules.files import collecting_faults
from rainshed.rules.scour import EXCLUDES_FILE, ScourRule, load_scour_rules, no_such_exclusion
from rainshed.rules.scour_folders import ProtectedPlaces, is_within, scourable_roots
from rainshed.store.repositories import signature_of

_HOLDS_CACHED_SECONDS = 0.2
_CLOCK_SKEW = timedelta(minutes=10)
# A file system can hold times that datetime cannot.
_YEAR_1000 = datetime(1000, 1, 1, tzinfo=UTC).timestamp()

# A file, its fate, and why it stays if it does.
FileDecision = tuple[FoundFile, Fate, str]


def scour(
    connection: Connection, settings: Settings, now: datetime, *, dry_run: bool
) -> Iterator[Removal]:
    """Apply the scour rules, and yield what happens to each old file.

    Files are deleted as the iterator is consumed. No transaction is open while it is suspended.
    """
    rules, remarks = load_scour_rules(settings)
    rules = _clear_of_recorded_roots(connection, settings, rules, remarks)
    for remark in remarks:
        if remark.severity == "error":
            file, place = storable(str(remark.place.file)), remark.place.brief
            yield Removal(file, storable(str(remark)), place, 0, 0, Fate.FAILED)
    sweep = _Scour(connection, settings, now, dry_run)
    for rule in rules:
        yield from sweep.apply(rule)


def _clear_of_recorded_roots(
    connection: Connection, settings: Settings, rules: list[ScourRule], remarks: list[Finding]
) -> list[ScourRule]:
    """Drop the rules that overlap a root which the catalogue records, with a fault for each.

    A root that has left the configuration still holds data.
    """
    if not rules:
        return []
    ours, recorded = scourable_roots(settings), tables.recorded_roots(connection)
    recorded = {name: url for name, url in recorded.items() if not is_repository(name)}
    places = [url for name, url in recorded.items() if name not in ours]
    places += [settings.roots[name] for name in recorded if name not in ours]
    # Until it restarts, the site still writes to a raw store that the settings no longer name.
    places += [recorded[n] for n in ours if settings.roots[recorded.get(n, ours[n])] != ours[n]]
    bounds, clear = ProtectedPlaces.of(settings).with_stores(places), []
    for rule in rules:
        with collecting_faults(rule.place, remarks):
            bounds.with_repositories(roots_within(connection, rule.folder)).check(rule.folder)
            clear.append(rule)
    return clear


class _Scour:
    def __init__(
        self, connection: Connection, settings: Settings, now: datetime, dry_run: bool
    ) -> None:
        self._connection = connection
        self._retention = settings.retention
        self._now = now
        self._dry_run = dry_run
        self._roots = scourable_roots(settings)
        self._watched = [str(folder.path) for folder in settings.watched]
        self._watched += [str(settings.path(settings.ftp.path))] if settings.ftp.path else []
        self._tops = {*self._roots.values(), str(settings.data)}
        self._applied: list[tuple[ScourRule, float]] = []
        self._holds: list[Hold] = []
        self._holds_expire, self._files_on_these_holds = 0.0, 0

    def apply(self, rule: ScourRule) -> Iterator[Removal]:
        cutoff, of, by = self._cutoff(rule), storable(rule.folder), storable(str(rule))

        def failure(message: str, items: int = 0, size: int = 0) -> Removal:
            return Removal(of, storable(message), by, items, size, Fate.FAILED)

        for folder in rule.excluded if "://" in rule.folder else ():
            if not any(bucket_pages([folder], lambda _: True)):
                yield failure(f"{EXCLUDES_FILE}: {no_such_exclusion(folder)}")
                return
        for page in self._pages(rule, tidying=not self._dry_run):
            if isinstance(page, Unreadable):
                yield failure(f"{page.folder} cannot be read: {page.cause}. Fix or exclude it.")
                continue
            decisions: list[FileDecision] = []
            try:
                decisions.extend(self._judged(page, self._old_files(page, rule, cutoff)))
            except OSError as error:
                cause = error.strerror or error
                yield failure(f"{page.folder} was not finished: {cause}. The next scour resumes.")
            for file, fate, why in decisions:
                path = storable(f"{page.folder}/{file.name}")
                if fate is Fate.DELETED:
                    yield Removal(of, path, by, 1, file.size)
                elif fate is Fate.HELD:
                    yield Removal(of, path, f"{by}; kept: {why}", 1, file.size, fate)
                else:
                    message = f"{path} cannot be deleted: {why}. Check its permissions."
                    yield failure(message, 1, file.size)
        self._applied.append((rule, cutoff))

    def _cutoff(self, rule: ScourRule) -> float:
        """Return the time at or before which a file must have been modified to be deleted."""
        now, age = self._now.timestamp(), rule.age.total_seconds()
        if not rule.keep_last:
            return now - age
        newest = -math.inf
        for page in self._pages(rule, tidying=False):
            try:
                times = [] if isinstance(page, Unreadable) else page.files(rule.matches)
                newest = max([newest, *(f.modified for f in times if f.modified <= now)])
            except OSError:  # Fewer files go for it, and the second walk reports it.
                continue
        return min(newest - age, math.nextafter(newest, -math.inf))

    def _pages(self, rule: ScourRule, *, tidying: bool) -> Iterator[FilePage | Unreadable]:
        if "://" not in rule.folder:
            walk = FolderWalk(rule.reaches, self._may_remove if tidying else lambda *_: False)
            return walk.pages(rule.folder)
        # The rest of a bucket is someone else's.
        roots = self._roots.values()
        if any(is_within(rule.folder, root) for root in roots):
            return bucket_pages([rule.folder], rule.reaches)
        below = [root for root in roots if is_within(root, rule.folder)]
        tops = [top for top in below if not any(top.startswith(f"{root}/") for root in below)]
        return bucket_pages(tops, rule.reaches)

    def _may_remove(self, folder: str, was_emptied: bool) -> bool:
        if folder in self._tops or any(is_within(folder, top) for top in self._watched):
            return False
        if not is_within(folder, raw := self._roots["raw"]):
            return was_emptied
        # Writers use only the present hour's. Others that are empty were left by an earlier scour.
        hours = (datetime.now(UTC) + side * _CLOCK_SKEW for side in (-1, 1))
        return not any(is_within(f"{raw}/{hour:%Y%m%d/%H}", folder) for hour in hours)

    def _old_files(self, page: FilePage, rule: ScourRule, cutoff: float) -> Iterator[FoundFile]:
        """Return a page's old files, except those that an earlier rule has already reported."""
        old = (file for file in page.files(rule.matches) if file.modified <= cutoff)
        if not (earlier := [each for each in self._applied if each[0].reaches(page.folder)]):
            return old
        return (
            f for f in old if not any(f.modified <= t and r.matches(f.name) for r, t in earlier)
        )

    def _judged(self, page: FilePage, old: Iterator[FoundFile]) -> Iterator[FileDecision]:
        if roots := [name for name, top in self._roots.items() if is_within(page.folder, top)]:
            innermost = max(roots, key=lambda name: len(self._roots[name]))
            return self._in_root(page, list(old), innermost)
        for top in self._watched:
            if is_within(page.folder, top):
                return self._in_watched(page, list(old), top)
        return self._in_folder(page, old)

    def _in_folder(self, page: FilePage, old: Iterable[FoundFile]) -> Iterator[FileDecision]:
        """Delete each old file at once, before a route can append to it, unless it is held."""
        for file in old:
            if hold := self._hold_on(file):
                yield file, Fate.HELD, hold
            elif not self._dry_run and (faults := page.delete([file.name])):
                yield file, Fate.FAILED, faults[file.name]
            else:
                yield file, Fate.DELETED, ""

    def _in_watched(self, page: FilePage, old: list[FoundFile], top: str) -> Iterator[FileDecision]:
        prefix = f"{page.folder}/".removeprefix(f"{top}/")
        taken = signatures_taken(self._connection, top, [prefix + f.name for f in old])
        names = {file.name for file in old}
        # They are looked at again, since one may have been sent anew meanwhile.
        for file in page.files(names.__contains__):
            if file.status and taken.get(prefix + file.name) == signature_of(file.status):
                yield from self._in_folder(page, [file])
            else:
                yield file, Fate.HELD, "it has not been taken in"

    def _in_root(self, page: FilePage, old: list[FoundFile], root: str) -> Iterator[FileDecision]:
        if not old:
            return
        connection = self._connection
        prefix = f"{page.folder}/".removeprefix(f"{self._roots[root]}/")
        files = {prefix + file.name: file for file in old}
        copies = tables.copies_at(connection, root, files)
        reasons = tables.reasons_to_keep(connection, copies, self._retention, self._now)
        kept = {copy.key: reasons[copy.product_id] for copy in copies if copy.product_id in reasons}
        # By the real clock too, so that no pretended time can take a file from its writer.
        written_by = min(self._now.timestamp(), time.time()) - WRITING_SECONDS
        for key in files.keys() - {copy.key for copy in copies}:
            if files[key].modified > written_by:
                kept[key] = "it may be about to be queued"
            elif hold := self._hold_on(files[key]):
                kept[key] = hold
        faults: dict[str, str] = {}
        if not self._dry_run:
            to_delete = [copy for copy in copies if copy.key not in kept]
            unlisted = [copy for copy in copies if copy.key in kept and not copy.listed]
            with tables.marked_deleted(connection, to_delete) as staying:
                kept |= dict.fromkeys(staying, tables.WORK_WAITS)
                faults = page.delete([file.name for key, file in files.items() if key not in kept])
            unlisted += [c for c in to_delete if c.key in kept or files[c.key].name in faults]
            tables.relist(connection, unlisted)
        for key, file in files.items():
            if key in kept:
                yield file, Fate.HELD, kept[key]
            elif file.name in faults:
                yield file, Fate.FAILED, faults[file.name]
            else:
                yield file, Fate.DELETED, ""

    def _hold_on(self, file: FoundFile) -> str | None:
        """Name the hold, if any, that covers the modification time of an uncatalogued file."""
        self._files_on_these_holds += 1
        if time.monotonic() > self._holds_expire or self._files_on_these_holds > PAGE:
            self._holds = [h for h in current_holds(self._connection) if h.is_timed]
            self._holds_expire = time.monotonic() + _HOLDS_CACHED_SECONDS
            self._files_on_these_holds = 1
        for hold in self._holds:
            modified = datetime.fromtimestamp(max(file.modified, _YEAR_1000), UTC)
            if hold.overlaps(modified, modified):
                return f"the hold {hold.name}"
        return None
