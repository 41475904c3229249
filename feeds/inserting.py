"""Inserting products, as LDM's pqinsert does. The routing table decides what happens to them."""

import logging
import os
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from queue import Full, Queue
from typing import BinaryIO, NamedTuple, Self

from rainshed.config.settings import Settings
from rainshed.db.database import OUTAGES
from rainshed.db.hosts import database_for_host
from rainshed.db.products import EnqueuedProduct, enqueue
from rainshed.errors import BadInputError, SettingsError
from rainshed.feed_types import checked_feed
from rainshed.names import checked_dataset
from rainshed.product import LONGEST_NAME, Product
from rainshed.store.raw import blocks_of, write_raw
from rainshed.store.roots import open_root
from rainshed.store.space import DiskSpace
from rainshed.times import modification_time_of

_LARGEST_GROUP = 2000
# A commit costs the same for one product as for dozens, so a busy stream waits for more.
_SECONDS_BETWEEN_COMMITS = 0.05
_OUTAGE_PATIENCE_SECONDS = 3600

_log = logging.getLogger(__name__)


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
        self.room = DiskSpace(self.settings)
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
                blocks = self.room.guarding([content], len(content))
            else:
                blocks = self.room.guarding(blocks_of(content))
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
        waiting = Queue[Product | None](5 * _LARGEST_GROUP)
        with ThreadPoolExecutor(1) as thread:
            committing = thread.submit(self._commit_from, waiting, on_progress)

            def hand_over(product: Product | None) -> None:
                while not committing.done():
                    with suppress(Full):
                        waiting.put(product, timeout=1)
                        return
                committing.result()

            try:
                self.room.wait()
                for product in products:
                    hand_over(product)
                    self.room.wait()
            finally:
                hand_over(None)
            return committing.result()

    def _commit_from(
        self, waiting: Queue[Product | None], on_progress: Callable[[int], None]
    ) -> Counter[bool]:
        counts = Counter[bool]()
        self._database.connection()
        while True:
            group = [waiting.get()]
            group += [waiting.get() for _ in range(min(waiting.qsize(), _LARGEST_GROUP))]
            next_commit = time.monotonic() + _SECONDS_BETWEEN_COMMITS
            logged = self._commit_through_outages([product for product in group if product])
            counts.update(each.is_repeat for each in logged)
            on_progress(len(logged))
            if group[-1] is None:
                return counts
            time.sleep(max(0, next_commit - time.monotonic()))

    def _commit_through_outages(self, products: Sequence[Product]) -> list[EnqueuedProduct]:
        """Queue products, waiting out an outage, since a stream cannot be read again."""
        for waited in range(_OUTAGE_PATIENCE_SECONDS):
            try:
                return self._commit(products, None)
            except (*OUTAGES, OSError) as error:
                if not waited:
                    _log.warning("Cannot queue products (%s). Waiting.", str(error).splitlines()[0])
                time.sleep(1)
        return self._commit(products, None)

    def _commit(self, products: Sequence[Product], dataset: str | None) -> list[EnqueuedProduct]:
        self.raw.sync()
        window = self.settings.routing.repeat_seconds
        return enqueue(self._database.connection(), products, dataset, repeat_seconds=window)
