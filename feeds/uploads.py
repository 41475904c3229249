"""Files that are handed in together: unpacked, kept, and queued as one upload."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from rainshed.catalog.database import Database, Row
from rainshed.catalog.uploads import Member, add_upload, note_quarantined, upload_of
from rainshed.complaints import Complaint
from rainshed.errors import BadInputError, LimitError
from rainshed.feeds.cdl import compiled, is_cdl, netcdf_name
from rainshed.feeds.offers import Offer
from rainshed.filters.archives import files_in, is_packed
from rainshed.filters.members import MOST_MEMBERS
from rainshed.names import checked_dataset, dataset_from_file_name, slug, storable
from rainshed.settings import Settings
from rainshed.store.raw import blocks_of, head_of, keep
from rainshed.store.roots import Root, open_root
from rainshed.store.space import Room

__all__ = ["Gathering", "named_dataset", "take_batch", "too_large", "upload_of"]

_ABANDONED_SECONDS = 24 * 3600


def take_batch(
    database: Database,
    settings: Settings,
    offers: Sequence[Offer],
    *,
    name: str,
    sender: str,
    dataset: str | None,
) -> int:
    """Unpack, keep and queue files as one upload, and give its id once they are durable.

    What cannot be unpacked goes to quarantine, and its neighbours go on. After an error, such as
    NoRoomError or an offer's OSError, nothing is queued.
    """
    dataset = dataset and checked_dataset(dataset)
    with Gathering(settings) as gathering:
        for offer in offers:
            gathering.add(offer)
        gathering.assign(lambda member: dataset or named_dataset(member))
        return gathering.queue(database, name=name, sender=sender)


def named_dataset(member: Member) -> str | None:
    """What stands before an underscore in its name, or else in its archive's."""
    names = (member.product.name, member.packed_in or "")
    return next((dataset_from_file_name(name) for name in names if "_" in name.lstrip("_")), None)


class Gathering(ExitStack):
    """An upload's files as they come. Unless they are queued, they go when the block ends.

    A plain file is written once, straight to the raw store. `most_bytes` counts unpacked bytes.
    """

    def __init__(self, settings: Settings, most_bytes: int | None = None) -> None:
        super().__init__()
        self.members: list[Member] = []
        self.notes: list[Row] = []
        self.room = Room(settings)
        self._settings = settings
        self._most_bytes = most_bytes
        self._root: Root = open_root(settings.roots["raw"])
        self._is_queued = False
        self._size = 0
        self.callback(self._forget_unless_queued)

    @cached_property
    def folder(self) -> Path:
        """For passing copies. It is in the home, since /tmp may be memory."""
        (self._settings.home / "run").mkdir(mode=0o700, exist_ok=True)
        (parent := self._settings.home / "run" / "uploads").mkdir(exist_ok=True)
        for other in parent.iterdir():
            with suppress(FileNotFoundError):
                if other.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
        return Path(self.enter_context(TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)))

    def keep_aside(self) -> None:
        """They will not be queued, so spare the raw store if it is not too late."""
        if not self.members:
            self._root = open_root(self.folder / "raw")

    def add(self, offer: Offer) -> None:
        self._take(offer, None)

    def refuse(self, offer: Offer, reason: str) -> None:
        """Keep a file as it is, for the quarantine."""
        self._keep(offer, offer.blocks(), None, reason)

    def assign(self, dataset_of: Callable[[Member], str | None]) -> None:
        """With None, a file's routes and content decide."""
        self.members = [replace(member, dataset=dataset_of(member)) for member in self.members]

    def local(self, member: Member) -> Path:
        self._root.sync()
        return self._root.local(key := member.product.raw_key, self.folder / "copies" / key)

    def queue(self, database: Database, *, name: str, sender: str, token: str | None = None) -> int:
        if not self.members:
            raise BadInputError(f"{name} has no files. Send at least one.")
        self._root.sync()
        roots = self._settings.roots
        with database.session() as connection:
            # A commit that seems to fail may have gone through, and must then find its bytes.
            self._is_queued = True
            upload_id, refused = add_upload(
                connection, self.members, self.notes, name=name, sender=sender, token=token,
                roots=roots,
            )  # fmt: skip
        if refused:
            self._quarantine(database, refused)
        return upload_id

    def _quarantine(self, database: Database, refused: dict[int, Member]) -> None:
        keys = {id: f"{id}-{slug(member.product.name)}" for id, member in refused.items()}
        # The upload stands whatever happens here, and the raw store has these bytes too.
        with suppress(OSError):
            quarantine = open_root(self._settings.roots["quarantine"])
            quarantine.copy({keys[id]: str(self.local(member)) for id, member in refused.items()})
            quarantine.sync()
            with database.session() as connection:
                note_quarantined(connection, keys)

    def _take(self, offer: Offer, packed_in: str | None) -> None:
        """An archive within an archive is not unpacked."""
        rest = iter(offer.blocks())
        blocks = chain([head := head_of(rest)], rest)
        if is_cdl(head):
            convert = self._compile
        elif is_packed(head) and not packed_in:
            convert = self._unpack
        else:
            self._keep(offer, blocks, packed_in)
            return
        with self._spooled(blocks) as (path, folder):
            count, noted = len(self.members), len(self.notes)
            try:
                convert(offer, path, folder, packed_in)
            except BadInputError as error:
                self._forget_from(count)
                del self.notes[noted:]
                self._keep(offer, _blocks(path), packed_in, str(error))

    def _compile(self, offer: Offer, path: Path, folder: Path, packed_in: str | None) -> None:
        made = compiled(path, folder, self.room.require)
        named = replace(offer, name=netcdf_name(offer.name))
        self._keep(named, _blocks(made), packed_in or offer.name)

    def _unpack(self, offer: Offer, path: Path, folder: Path, packed_in: str | None) -> None:
        def progress() -> None:
            self.room.require()
            self._require_within(max(each.stat().st_size for each in folder.iterdir()))

        paths: dict[str, str] = {}
        for output in files_in(path, offer.name, folder, progress):
            below, _, name = output.name.rpartition("/")
            if name.startswith("._") or name == ".DS_Store":
                self._note(offer.name, output.name)
                continue
            content = output.content
            blocks = _blocks(content) if isinstance(content, Path) else content
            assert not isinstance(blocks, bytes)
            member = Offer(name, offer.origin, iter(blocks).__iter__, below or offer.folder)
            self._take(member, offer.name)
            if (name := self.members[-1].product.name) in paths:
                raise BadInputError(
                    f"its members {paths[name]!r} and {output.name!r} would both be {name!r}, as "
                    "folders are left out; give each file a name of its own"
                )
            paths[name] = output.name
        if not paths:
            raise BadInputError("the archive holds no files of data; send it again")

    def _note(self, archive: str, member: str) -> None:
        message = "it was left out, as macOS adds such files unasked; use COPYFILE_DISABLE=1 tar"
        fault = Complaint.saying("packaging", "warn", message, value=member)
        self.notes.append({"file": storable(archive), **asdict(fault)})

    @contextmanager
    def _spooled(self, blocks: Iterable[bytes]) -> Iterator[tuple[Path, Path]]:
        with TemporaryDirectory(dir=self.folder) as name:
            with (path := Path(name, "given")).open("wb") as file:
                for block in self.room.guarding(blocks):
                    self._require_within(file.tell() + len(block))
                    file.write(block)
            yield path, path.parent

    def _keep(
        self,
        offer: Offer,
        blocks: Iterable[bytes],
        packed_in: str | None,
        refusal: str | None = None,
    ) -> None:
        def counted() -> Iterator[bytes]:
            size = 0
            for block in self.room.guarding(blocks):
                self._require_within(size := size + len(block))
                yield block

        if self._most_bytes is not None and len(self.members) >= MOST_MEMBERS:
            raise LimitError(f"An upload has at most {MOST_MEMBERS:,} files. Send it in parts.")
        product = keep(self._root, counted(), offer.name, offer.origin, folder=offer.folder)
        self._size += product.size
        self.members.append(Member(product, packed_in and storable(packed_in), refusal))

    def _require_within(self, further: int) -> None:
        if self._most_bytes is not None and self._size + further > self._most_bytes:
            raise too_large(self._most_bytes)

    def _forget_unless_queued(self) -> None:
        if not self._is_queued:
            with suppress(OSError):  # `rainshed verify` finds what is left.
                self._forget_from(0)

    def _forget_from(self, count: int) -> None:
        forgotten, self.members = self.members[count:], self.members[:count]
        self._size -= sum(member.product.size for member in forgotten)
        self._root.delete(*(member.product.raw_key for member in forgotten))


def too_large(most_bytes: int) -> LimitError:
    return LimitError(
        f"An upload is at most {most_bytes:,} bytes here, once unpacked. Send it in parts, or ask "
        "the operator to raise server.most_upload."
    )


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        yield from blocks_of(stream)
