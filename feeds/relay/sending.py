"""The upstream end of a link, which builds each parcel from the log of products."""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rainshed.db.database import Database, Row
from rainshed.db.restrictions import HiddenDatasets
from rainshed.feeds.relay.link_table import Link, LogPosition
from rainshed.feeds.relay.log import PAGE, decided, products_after, start_of
from rainshed.feeds.relay.parcels import MOST_BYTES, Manifest, ManifestEntry, ResumePoint, forgotten
from rainshed.store.roots import Root

SCOURED = "it was scoured upstream before it could be sent"
GONE = "its raw copy upstream has gone or been cut short"

_BLOCK_BYTES = 4 * 2**20


class Parcel(NamedTuple):
    manifest: Manifest
    blocks: Iterator[bytes]

    @property
    def is_news(self) -> bool:
        """Whether the parcel has anything to tell the downstream."""
        return bool(
            self.manifest.entries or self.manifest.has_more or self.manifest.forgotten_after
        )


@dataclass
class Sender:
    """Builds the parcels of one link.

    With a `span` of creation times, it sends past products and keeps no record of the link.
    """

    database: Database
    raw: Root
    site: str
    link: Link
    wants: Callable[[str, str], bool]
    backlog: timedelta
    hidden: Callable[[], HiddenDatasets]
    span: tuple[datetime, datetime] | None = None
    _noted: LogPosition | None = field(default=None, init=False)

    def parcel(self, resume_point: ResumePoint) -> Parcel:
        """Return the parcel after a position, which also acknowledges everything before it."""
        asked = resume_point.log_position
        with self.database.session() as connection:
            if self.span or (asked and asked == self._noted):
                start, has_gap = asked or LogPosition(0, None), False
            else:
                start, has_gap = start_of(connection, asked, self.backlog)
                if start != self._noted:
                    self.link.move(connection, resume_point.site, start)
                    self._noted = start
            rows = products_after(connection, start.position, self.span)
        manifest = Manifest(
            site=self.site, position=start.position, mark=start.mark, has_more=False, entries=[]
        )
        manifest.forgotten_after = start.mark if has_gap and rows else None
        keys = self._choose(rows, manifest)
        blocks = self._contents(manifest, keys, resume_point)
        misses = [entry.miss(entry.missed) for entry in manifest.entries if entry.missed]
        misses += [forgotten(manifest.forgotten_after)] if manifest.forgotten_after else []
        if misses and not self.span:
            with self.database.session() as connection:
                self.link.note(connection, resume_point.site, misses)
        return Parcel(manifest, blocks)

    def _choose(self, rows: list[Row], manifest: Manifest) -> list[str]:
        """Fill the manifest, and return the raw key of each of its products."""
        keys: list[str] = []
        size = 0
        for row, is_carried in decided(rows, self._is_wanted, self.hidden()):
            if is_carried:
                entry = _manifest_entry(row, self.site)
                if size >= MOST_BYTES or (keys and entry.is_large):
                    manifest.has_more = True
                    return keys
                manifest.entries.append(entry)
                keys.append(row["raw_key"])
                size += MOST_BYTES if entry.is_large else 0 if entry.missed else entry.size
            manifest.position, manifest.mark = row["id"], row["received"]
        manifest.has_more = len(rows) == PAGE and manifest.position == rows[-1]["id"]
        return keys

    def _is_wanted(self, row: Row) -> bool:
        is_timely = not self.span or self.span[0] <= row["created"] <= self.span[1]
        return bool(is_timely and self.wants(row["feed"], row["identifier"]))

    def _contents(
        self, manifest: Manifest, keys: list[str], resume_point: ResumePoint
    ) -> Iterator[bytes]:
        """Return a parcel's bytes, after marking in the manifest any raw copy that has gone."""
        held = [pair for pair in zip(manifest.entries, keys, strict=True) if not pair[0].missed]
        if held and held[0][0].is_large:
            return self._large(manifest, *held[0], resume_point)
        contents = self.raw.read(key for _, key in held) if held else {}
        for entry, key in held:
            if len(contents.get(key, b"")) != entry.size or key not in contents:
                _require_mounted(self.raw)
                entry.missed = GONE
        bodies = (contents[key] for entry, key in held if not entry.missed)
        return iter([b"".join([manifest.line(), *bodies])])

    def _large(
        self, manifest: Manifest, entry: ManifestEntry, key: str, resume_point: ResumePoint
    ) -> Iterator[bytes]:
        opened = ExitStack()
        if not (stream := opened.enter_context(opened_raw_copy(self.raw, key, entry.size))):
            opened.close()
            entry.missed = GONE
            return iter([manifest.line()])
        manifest.offset = (
            min(resume_point.offset, entry.size) if resume_point.partial == entry.checksum else 0
        )
        stream.seek(manifest.offset)

        def blocks() -> Iterator[bytes]:
            with opened:
                yield manifest.line()
                while block := stream.read(_BLOCK_BYTES):
                    yield block

        return blocks()


@contextmanager
def opened_raw_copy(raw: Root, key: str, size: int) -> Iterator[BinaryIO | None]:
    """Open a product's bytes, or yield None if they have gone or been cut short."""
    with ExitStack() as opened:
        try:
            stream = opened.enter_context(raw.open(key))
            is_complete = stream.seek(0, 2) == size
        except FileNotFoundError:
            is_complete = False
        if is_complete:
            stream.seek(0)
        else:
            _require_mounted(raw)
        yield stream if is_complete else None


def _require_mounted(raw: Root) -> None:
    """Raise OSError if the raw store is empty, so that its products are not all taken as missed."""
    if "://" not in raw.location and not any(Path(raw.location).glob("*")):
        raise OSError(errno.ENOENT, "The raw store is empty; mount its disk", raw.location)


def _manifest_entry(row: Row, site: str) -> ManifestEntry:
    missed = SCOURED if row["scoured"] else None
    own = {"position": row["id"], "mark": row["received"], "source": row["source"] or site}
    texts = {"origin": row["origin"][:4096], "folder": row["folder"][:4096], "missed": missed}
    texts["filed_under"] = row["filed_under"][-4096:]
    return ManifestEntry.model_construct(**{name: row[name] for name in _COPIED}, **own, **texts)


_COPIED = (
    *("identifier", "name", "feed", "created", "size", "checksum"),
    *("sequence", "filters", "dataset", "created_from", "modified", "ldm_signature"),
)
