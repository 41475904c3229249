"""Inserting products, as LDM's pqinsert does. The routing table decides what happens to them."""

import os
import socket
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from rainshed.config.settings import Settings
from rainshed.db.hosts import database_for_host
from rainshed.db.products import EnqueuedProduct, enqueue
from rainshed.errors import BadInputError, SettingsError
from rainshed.feed_types import checked_feed
from rainshed.feeds.group_commit import GroupCommitter
from rainshed.names import checked_dataset
from rainshed.product import LONGEST_NAME, Product
from rainshed.store.raw import write_raw
from rainshed.store.roots import open_root
from rainshed.store.space import DiskSpace
from rainshed.streams import blocks_of
from rainshed.times import modification_time_of


class Inserted(NamedTuple):
    """The result of an insert.

    `id` is the file's id. If `is_repeat`, the product is recorded as a duplicate and is not routed.
    """

    id: int
    identifier: str
    feed: str
    is_repeat: bool


class Inserter:
    """Inserts products into a site from Python, as `rainshed insert` does.

    It keeps the site's database open, so use one for many inserts, in a `with` block. The site need
    not be running. The routing table decides what is done with each product; with no routes, it is
    ingested.

    Parameters
    ----------
    home : str or path-like, optional
        The site's home folder. The default is the one that the `rainshed` command uses.

    Examples
    --------
    >>> from rainshed.feeds import Inserter
    >>> with Inserter() as site:
    ...     inserted = site.insert(b"dry and mild", identifier="note 1", feed="EXP")
    >>> inserted.identifier, inserted.feed
    ('note 1', 'EXP')
    """

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.settings = Settings.in_force(home)
        self.raw = open_root(self.settings.roots["raw"])
        self.disk_space = DiskSpace(self.settings)
        self._database = database_for_host(self.settings)
        self._database.connect().close()  # So that a fault shows before any bytes are copied.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def insert(
        self,
        content: bytes | str | os.PathLike[str] | BinaryIO,
        *,
        identifier: str | None = None,
        feed: str | None = None,
        name: str | None = None,
        origin: str | None = None,
        created: datetime | None = None,
        sequence: int | None = None,
        dataset: str | None = None,
    ) -> Inserted:
        """Queue one product. It is durable once this returns.

        Parameters
        ----------
        content : bytes, str, path-like or binary file
            The product's bytes, the path of a file, or a stream to read to its end.
        identifier : str, optional
            The text that routes match. The default is its WMO heading, or else its name.
        feed : str, optional
            Its LDM feed type, such as "HDS" or "EXP". The default is worked out from its heading.
        name : str, optional
            Its file name. The default is the name of the path, or else `identifier`.
        origin : str, optional
            Where it came from. The default is this host's name.
        created : datetime, optional
            When it was made. A time with no zone is UTC. The default is any time in its
            name, or else now.
        sequence : int, optional
            Its sequence number, from 0 to 2**32 - 1. The default is that of its WMO envelope.
        dataset : str, optional
            The dataset to put it in if it is ingested, in place of any that a route names.

        Returns
        -------
        Inserted
            The file's `id`, its `identifier` and `feed`, and `is_repeat`. A repeat has the same
            bytes as a product of the last `routing.repeat_seconds`, and is not routed.

        Raises
        ------
        PassingError
            If a disk is below its floor. Nothing is queued.
        BadInputError
            If it has no identifier, no name and no WMO heading.
        SettingsError
            If the identifier is too long, or the sequence number is out of range.

        Examples
        --------
        >>> with Inserter() as site:
        ...     site.insert("gfs.t12z.pgrb2.0p25.f006", feed="CONDUIT", dataset="gfs").is_repeat
        False
        """
        feed, dataset = feed and checked_feed(feed), dataset and checked_dataset(dataset)
        if identifier and len(identifier) > LONGEST_NAME:
            raise SettingsError(f"The identifier is over {LONGEST_NAME} characters. Shorten it.")
        if sequence is not None and not 0 <= sequence < 2**32:
            raise SettingsError(f"A sequence number runs from 0 to {2**32 - 1}.")
        modified, filed_under = None, ""
        with ExitStack() as stack:
            if isinstance(content, str | os.PathLike):
                path = Path(content).absolute()
                name, filed_under = name or path.name, str(path.parent)
                modified = modification_time_of(path)
                content = stack.enter_context(path.open("rb"))
            if isinstance(content, bytes | bytearray):
                blocks = self.disk_space.guarding([content], len(content))
            else:
                blocks = self.disk_space.guarding(blocks_of(content))
            product = write_raw(
                self.raw,
                blocks,
                name or identifier or "",
                origin or socket.gethostname(),
                created and created.replace(tzinfo=created.tzinfo or UTC),
                identifier=identifier,
                feed=feed,
                sequence=sequence,
                modified=modified,
                filed_under=filed_under,
            )
        if not product.identifier:
            self.raw.delete(product.raw_key)
            raise BadInputError("It has no WMO heading and no name. Give it an identifier.")
        (logged,) = self._commit([product], dataset)
        return Inserted(logged.file_id, product.identifier, product.feed, logged.is_repeat)

    def insert_all(
        self, products: Iterable[Product], on_progress: Callable[[int], None] = lambda count: None
    ) -> Counter[bool]:
        """Queue products that are in the raw store, and count them by whether they are repeats.

        A second thread commits while `products` is being read. Everything that was read is queued,
        even after an error. While a disk is below its floor, no more is read.
        """
        counts = Counter[bool]()

        def commit(group: Sequence[Product]) -> None:
            counts.update(each.is_repeat for each in self._commit(group, None))
            on_progress(len(group))

        with GroupCommitter(commit) as committer:
            self.disk_space.wait()
            for product in products:
                committer.put(product)
                self.disk_space.wait()
        return counts

    def _commit(self, products: Sequence[Product], dataset: str | None) -> list[EnqueuedProduct]:
        self.raw.sync()
        window = self.settings.routing.repeat_seconds
        return enqueue(self._database.connection(), products, dataset, repeat_seconds=window)
