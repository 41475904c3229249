"""Indexing the files of repositories where they lie, and noticing those that change or vanish."""

import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from rainshed.catalog.write import indexed_files
from rainshed.config.providers import RepositorySettings
from rainshed.config.settings import SETTINGS_FILE, Settings, own_places
from rainshed.db.database import Connection, Row
from rainshed.db.site_state import post_notice, record_roots
from rainshed.errors import BadInputError, PassingError
from rainshed.feeds.remote import without_secrets
from rainshed.feeds.source_files import is_unfinished
from rainshed.feeds.sources import OnFinding, not_taken
from rainshed.findings import Finding
from rainshed.locations import REPOSITORY, is_repository
from rainshed.names import storable
from rainshed.product import LARGEST_PRODUCT_BYTES, Product, Status
from rainshed.rules.scour_folders import is_within
from rainshed.store.raw import write_raw
from rainshed.store.repositories import ListedFile, Repository, blocks_at, signature_at
from rainshed.times import modification_time_of
from rainshed.wording import counted

_GROUP_SECONDS = 0.25
_PROBLEMS_SHOWN = 5


@dataclass
class RepositoryScan:
    """The files now at or below one key of a repository, and those already indexed there."""

    root: str
    repository: Repository
    present: list[ListedFile]
    known: dict[str, Row]
    gone: list[Row]

    @classmethod
    def of(
        cls, connection: Connection, settings: Settings, root: str, path: str, report: OnFinding
    ) -> "RepositoryScan":
        """List a path in a repository, and compare it with the catalogue.

        Raises BadInputError if the path leads outside the repository, and PassingError if the
        repository cannot be reached.
        """
        repository = Repository.at(settings.roots[root], settings.home)
        key = repository.key_of(path)
        if storable(key) != key:
            raise BadInputError("its name is not UTF-8; rename it")
        known = indexed_files.indexed_files_at(connection, root, key)
        try:
            files, refused, unlisted = repository.listing(key)
            absent = [
                row
                for each, row in known.items()
                if each not in files and not any(f"{each}/".startswith(f"{f}/") for f in unlisted)
                # A hidden file that was once named is in no listing.
                if each == key or "/." not in f"/{each}" or not repository.listing(each).files
            ]
            places = {(_folder(row["key"]), row["volume"]): row["key"] for row in absent}
            away = {at for at, each in places.items() if repository.seems_unmounted(each, at[1])}
        except OSError as error:
            raise PassingError(
                f"the repository cannot be reached ({error.strerror or error}). Its files stay in "
                "the catalogue. Mount it, or correct its path"
            ) from None
        gone = [row for row in absent if (_folder(row["key"]), row["volume"]) not in away]
        if away:
            cause = (
                f"it seems not to be mounted, and its {counted(len(absent) - len(gone), 'file')} "
                "will stay in the catalogue. If all have gone for good, put a file .keep there"
            )
            report(not_taken(repository.url(min(away)[0]), cause))
        for each, cause in refused.items():
            report(not_taken(repository.url(each), cause, is_failure=each == key))
        for each, cause in unlisted.items():
            report(not_taken(repository.url(each), f"it cannot be listed ({cause})"))
        if key and not (files or refused or unlisted or known):
            raise BadInputError("there is no file there; check the path")
        present = [
            files[each]
            for each in sorted(files)
            if each == key or not is_unfinished(each.rpartition("/")[2])
        ]
        return cls(root, repository, present, known, gone)


@dataclass
class Indexer:
    """Queues the new and changed files of a scan, and records those that have vanished.

    With `again`, an unchanged file is queued too, unless it is current in that dataset.
    """

    connection: Connection
    report: OnFinding
    again: bool = True
    feed: str | None = None
    created: datetime | None = None
    on_bytes: Callable[[int], None] = lambda count: None
    vanished: list[str] = field(default_factory=list)

    def take(self, scan: RepositoryScan, dataset: str | None) -> Iterator[list[int]]:
        """Yield the ids of each group of files once it is queued, or found to be unchanged."""
        connection, root = self.connection, scan.root
        if scan.present:
            record_roots(connection, {root: scan.repository.location})
        if gone := [row for row in scan.gone if row["status"] != Status.WAITING]:
            indexed_files.note_vanished(connection, root, gone)
            self.vanished += [row["key"] for row in gone]
        group: list[tuple[ListedFile, Product, int | None]] = []
        unchanged: list[int] = []
        started = time.monotonic()
        for file in scan.present:
            row = scan.known.get(file.key)
            kept = row if row and self._can_keep(row, dataset) else {}
            if kept.get("signature") == file.signature:
                unchanged.append(kept["file_id"])
            elif not (product := self._read(scan.repository, file)):
                pass
            elif kept.get("checksum") == product.checksum:
                indexed_files.note_unchanged(connection, root, file)
                unchanged.append(kept["file_id"])
            else:
                group.append((file, product, row["file_id"] if row else None))
            if time.monotonic() - started > _GROUP_SECONDS or file is scan.present[-1]:
                queued = (
                    indexed_files.queue_in_place(connection, root, group, dataset) if group else []
                )
                yield [*filter(None, unchanged), *queued]
                group, unchanged, started = [], [], time.monotonic()

    def _can_keep(self, row: Row, dataset: str | None) -> bool:
        """Tell whether a file's catalogue entry can be kept, provided the file is unchanged."""
        is_current = row["status"] in (Status.STORED, Status.WAITING)
        if self.again and not (is_current and dataset in (None, row["dataset"])):
            return False
        query = """
            SELECT FROM files JOIN products ON products.id = product_id
            WHERE files.id = %s AND kind = 'bulletin' AND created <> %s
        """
        # Text that is given another date must be read again.
        asked = [row["file_id"], self.created]
        return not (self.created and self.connection.execute(query, asked).rowcount)

    def _read(self, repository: Repository, file: ListedFile) -> Product | None:
        url = repository.url(file.key)
        folder, _, name = file.key.rpartition("/")
        try:
            if file.size > LARGEST_PRODUCT_BYTES:
                raise BadInputError(f"it is over the limit of {LARGEST_PRODUCT_BYTES >> 30} GiB")
            product = write_raw(
                None,
                self._counted(url),
                name,
                url,
                self.created,
                feed=self.feed,
                folder=folder,
                created_from="stated",
                modified=None if "://" in url else modification_time_of(url),
                filed_under=repository.location.rstrip("/"),
            )
            if signature_at(url) != file.signature:
                raise BadInputError("it is still being written; index it once it is complete")
        except BadInputError as error:
            self.report(not_taken(url, str(error)))
        except OSError as error:
            self.report(not_taken(url, f"it cannot be read ({error.strerror or error})"))
        else:
            return product
        return None

    def _counted(self, url: str) -> Iterator[bytes]:
        for block in blocks_at(url):
            self.on_bytes(len(block))
            yield block


def scan_sources(
    connection: Connection, settings: Settings, sources: Iterable[str], report: OnFinding
) -> Iterator[RepositoryScan]:
    """Yield a scan of each path or URL that the operator names, and report those that fail."""
    for source in sources:
        try:
            yield RepositoryScan.of(
                connection, settings, *_root_of(connection, settings, source), report
            )
        except (BadInputError, PassingError) as error:
            report(not_taken(without_secrets(source), str(error)))


def _root_of(connection: Connection, settings: Settings, source: str) -> tuple[str, str]:
    """Return the repository that holds a source, and the source's path.

    A local folder that is in no repository becomes one, and so does the folder of such a file.
    """
    given = source.removeprefix("file://")
    written = given if "://" in given else str(Path(given).expanduser().absolute())
    real = written if "://" in given else os.path.realpath(written)
    for path, section in itertools.product((real, written), settings.repository):
        if is_within(path, settings.roots[section.root]):
            return section.root, path
    if "://" in real:
        if not real.startswith("s3://"):
            raise BadInputError("only a path or an s3:// URL can be indexed where it lies")
        bucket = "/".join(without_secrets(real).split("/")[:3])
        raise BadInputError(
            f"it is in no repository. Add three lines to {settings.home / SETTINGS_FILE}: "
            f'[[repository]], name = "NAME" and path = "{bucket}" or a place below that'
        )
    for place in own_places(settings):
        # A listing of a folder above the home skips the home.
        is_skipped = is_within(place, str(settings.home)) and is_within(
            str(settings.home.parent), real
        )
        if is_within(real, place) or (is_within(place, real) and not is_skipped):
            raise BadInputError(f"it overlaps {place}, whose files Rainshed moves and deletes")
    for row in connection.execute("SELECT name, url FROM roots ORDER BY length(name)").fetchall():
        is_hidden = is_within(real, str(settings.home)) and is_within(
            str(settings.home), row["url"]
        )
        if row["name"] == REPOSITORY + row["url"] and is_within(real, row["url"]) and not is_hidden:
            return row["name"], real
    if not os.path.lexists(real):
        raise BadInputError("there is no such file or folder; check the path")
    folder = Path(real) if Path(real).is_dir() else Path(real).parent
    if folder in (folder.parent, settings.home) or storable(str(folder)) != str(folder):
        raise BadInputError("its folder cannot be a repository; move it to one of its own")
    return f"{REPOSITORY}{folder}", real


def dataset_of(settings: Settings, root: str) -> str | None:
    return next((each.dataset for each in settings.repository if each.root == root), None)


def update_repository(
    connection: Connection, settings: Settings, watched: RepositorySettings
) -> float:
    """Update the catalogue from one repository, and return the seconds until the next scan."""
    problems: list[Finding] = []
    wait = watched.poll_seconds
    try:
        scan = RepositoryScan.of(connection, settings, watched.root, "", problems.append)
    except PassingError as error:
        problems.append(not_taken(settings.roots[watched.root], str(error)))
    else:
        now, quiet = time.time(), watched.quiet_seconds
        ready = [file for file in scan.present if abs(now - file.changed) >= quiet]
        wait = min(wait, quiet) if len(ready) < len(scan.present) else wait
        scan.present = ready
        deque(Indexer(connection, problems.append, again=False).take(scan, watched.dataset), 0)
    post_notice(connection, watched.root, _lines(problems))
    return wait


def note_repositories(connection: Connection, settings: Settings) -> None:
    """Warn of repositories that have left the settings, and clear the notices of unwatched ones."""
    watched = [each.root for each in settings.repository if each.watch]
    query = "DELETE FROM notices WHERE starts_with(subject, %s) AND subject <> ALL(%s)"
    connection.execute(query, [REPOSITORY, watched])
    query = "SELECT name, url FROM roots WHERE EXISTS (SELECT FROM indexed WHERE root = name)"
    for name, url in ((row["name"], row["url"]) for row in connection.execute(query).fetchall()):
        if is_repository(name) and name not in settings.roots and "/" not in name:
            line = f"{name}, at {url}, has left {SETTINGS_FILE}, so its files cannot be opened."
            post_notice(connection, name, [f"{line} Put its section back."])


def _lines(problems: Sequence[Finding]) -> list[str]:
    ordered = sorted(problems, key=lambda problem: problem.severity != "error")
    more = len(ordered[_PROBLEMS_SHOWN:])
    rest = [f"And {more:,} more in that repository."] if more else []
    return [*map(str, ordered[:_PROBLEMS_SHOWN]), *rest]


def _folder(key: str) -> str:
    return key.rpartition("/")[0]
