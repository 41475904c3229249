"""`Archiver`: fields straight from a running model. Each flush is one product for the queue."""

import logging
import os
import socket
import tempfile
import threading
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Self

from numpy.typing import ArrayLike
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_delay,
)

from rainshed.backoff import Backoff
from rainshed.catalog.requests import parse_request
from rainshed.catalog.tables.declarations import read_declarations
from rainshed.catalog.tables.expected_fields import labels_of
from rainshed.config.settings import Settings
from rainshed.db.database import Database, Row
from rainshed.db.products import enqueue
from rainshed.decoders.grib.encoding import encode
from rainshed.decoders.grib.isolation import call_isolated, read_key
from rainshed.decoders.grib.messages import Message, read_messages
from rainshed.errors import BadInputError
from rainshed.fields import Key
from rainshed.names import checked_dataset
from rainshed.processes.isolation import IsolatedProcess
from rainshed.product import LARGEST_PRODUCT_BYTES, Status
from rainshed.store.raw import write_raw
from rainshed.store.roots import open_root
from rainshed.store.space import DiskSpace
from rainshed.tasks.standalone.inline_ingest import InlineIngest

_FAULTS_IN_A_MESSAGE = 3

_log = logging.getLogger(__name__)


def _log_first_failure(state: RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        _log.warning("The raw store fails (%s). Waiting for it.", state.outcome.exception())


# A model cannot send its fields again, so a failing store is tried for an hour.
_RETRY_RAW_STORE = Retrying(
    retry=retry_if_exception_type(OSError),
    wait=Backoff(1, 30),
    stop=stop_after_delay(3600),
    before_sleep=_log_first_failure,
    reraise=True,
)


class Archiver:
    """Store fields from a running model, and make them visible at each `flush`.

    Give each process an Archiver of its own. As a context manager it flushes at the end, unless
    the block raised. While a disk is below its floor, `archive` and `flush` wait rather than fail.

    Parameters
    ----------
    home : str or path, optional
        The site's home. The default is `RAINSHED_HOME`, or else your data folder.
    dataset : str, optional
        The dataset of the fields. Without it, GRIB goes to the dataset of its model.

    Examples
    --------
    >>> grid = {"latitude": np.linspace(90, -90, 73), "longitude": np.arange(0, 360, 2.5)}
    >>> key = {"param": "t", "date": "2024-01-01", "time": 0, "levtype": "pl", "levelist": 850}
    >>> with Archiver(dataset="my-model") as archiver:
    ...     archiver.archive(np.full((73, 144), 280.5), key, **grid)
    1
    """

    def __init__(
        self, home: str | os.PathLike[str] | None = None, *, dataset: str | None = None
    ) -> None:
        self._settings = Settings.load(home)
        read_declarations(self._settings.dataset)  # A fault is named now, not at the first flush.
        self._dataset = checked_dataset(dataset) if dataset else None
        self._database = Database.of(self._settings)
        self._ingest = InlineIngest(self._settings, self._database)
        self._disk_space = DiskSpace(self._settings)
        self._lock = threading.Lock()
        self._decoder = IsolatedProcess(memory_limit=self._settings.workers.memory_limit)
        self._decoder_lock = threading.Lock()
        # The file has no name, so it is deleted however the process ends.
        self._spool = tempfile.TemporaryFile(dir=self._settings.home)  # noqa: SIM115
        # The offset and length in the spool of the last message of each key.
        self._extents: dict[str, tuple[int, int]] = {}
        self.superseded = 0
        """The number of fields that a later one with the same key replaced before a flush."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if error is None:
                self.flush()
        finally:
            self.close()

    @property
    def unflushed_bytes(self) -> int:
        return self._spool.tell()

    def archive(
        self,
        data: bytes | str | os.PathLike[str] | ArrayLike,
        key: Mapping[str, Any] | None = None,
        *,
        latitude: ArrayLike | None = None,
        longitude: ArrayLike | None = None,
        template: bytes | None = None,
    ) -> int:
        """Add GRIB messages, or one array with its key, to the next flush.

        Parameters
        ----------
        data : bytes, path or array
            GRIB messages, a file of them, or the values of one field. NaN marks a missing value.
        key : mapping, optional
            For an array: its `param`, `date` and `time`, and any of `step`, `levelist` and so on.
        latitude, longitude : array, optional
            The axes of an array's regular grid.
        template : bytes, optional
            A GRIB message that gives an array's grid, and whatever its key leaves out.

        Returns
        -------
        int
            The number of fields added.

        Raises
        ------
        BadInputError
            If a message is damaged, in which case the others are added; or the key is not valid.
        """
        if self._spool.closed:
            raise BadInputError("This Archiver is closed. Make another.")
        if not isinstance(data, bytes | bytearray | memoryview | str | os.PathLike):
            self._add(*self._encoded(data, key or {}, latitude, longitude, template))
            return 1
        if any(given is not None for given in (key, latitude, longitude, template)):
            raise BadInputError(
                "GRIB has its own key and grid.", remedy="Give those only with an array."
            )
        if isinstance(data, str | os.PathLike):
            with Path(data).open("rb") as file:
                return self._add_all(file)
        return self._add_all(BytesIO(data))

    def flush(self) -> Row | None:
        """Store what has been added, and wait until any process can read it.

        Returns
        -------
        dict or None
            The flush's row of `Catalog.files`, or None if nothing had been added.

        Raises
        ------
        BadInputError
            If a field was refused. The others are stored.
        """
        with self._lock:
            if not self._extents:
                return None
            rows = self._ingest.outcomes(self._enqueue())
        for row in rows:
            if row["status"] == Status.QUARANTINED:
                raise BadInputError(f"{row['name']} (id {row['id']}): {row['reason']}")
        return rows[0]

    def close(self) -> None:
        """Disconnect from the site, and discard whatever was not flushed."""
        self._extents.clear()
        self._spool.close()
        self._decoder.stop()
        try:
            self._ingest.close()
        finally:
            self._database.close()

    def _add_all(self, file: BinaryIO) -> int:
        count, faults = 0, []
        for item in read_messages(file):
            if isinstance(item, Message):
                try:
                    with self._decoder_lock:
                        key = _key_of(item, self._decoder)
                except BadInputError as error:
                    faults.append(str(error))
                    continue
                self._add(item.data, key)
                count += 1
            elif item.severity == "quarantine":
                faults.append(item.message)
            else:
                _log.warning("%s.", item.message)
        if faults or not count:
            named = faults[:_FAULTS_IN_A_MESSAGE] or ["it holds no GRIB message; send GRIB"]
            further = len(faults) - len(named)
            more = [f"{further:,} more are damaged"] if further > 0 else []
            raise BadInputError(". ".join(named + more) + ".")
        return count

    def _encoded(
        self,
        values: ArrayLike,
        key: Mapping[str, Any],
        latitude: ArrayLike | None,
        longitude: ArrayLike | None,
        template: bytes | None,
    ) -> tuple[bytes, Key]:
        asked = parse_request(key)
        if asked.latest or any(len(labels) != 1 for labels in asked.values.values()):
            raise BadInputError("A field's key has one value for each keyword. Archive it alone.")
        labels = {keyword: label for keyword, (label,) in asked.values.items()}
        if labels.pop("dataset", self._dataset) != self._dataset or not (
            self._dataset or template or {"centre", "class"} & labels.keys()
        ):
            raise BadInputError("Name the array's dataset, as in Archiver(dataset='my-model').")
        grid = None if template is None else _first_message(template).data
        message = _first_message(encode(values, labels, latitude, longitude, grid))
        found = _key_of(message)
        # MARS files 2t and 10u under sfc, where GRIB gives their heights. A centre has two names.
        alike = {"dataset", "centre"} | ({"levtype"} if labels.get("levtype") == "sfc" else set())
        checked = {keyword: label for keyword, label in labels.items() if keyword not in alike}
        if unmet := [
            f"{keyword}={label}"
            for keyword, label in checked.items()
            if (label.lower() if keyword == "param" else label) not in labels_of(keyword, found)
        ]:
            became = ",".join(f"{keyword}={found.get(keyword, '')}" for keyword in checked)
            raise BadInputError(
                f"GRIB cannot hold {unmet[0]} with the rest of this key, which would become "
                f"{became}.",
                remedy="Check the key, or give a template.",
            )
        return message.data, found

    def _add(self, message: bytes, key: Key) -> None:
        identity = repr(sorted(key.items()))
        self._disk_space.wait()
        with self._lock:
            start = self._spool.seek(0, os.SEEK_END)
            if start + len(message) > LARGEST_PRODUCT_BYTES:
                raise BadInputError(
                    f"A flush holds at most {LARGEST_PRODUCT_BYTES >> 30} GiB. Flush more often."
                )
            self._spool.write(message)
            self.superseded += identity in self._extents
            self._extents[identity] = start, len(message)

    def _messages(self) -> Iterator[bytes]:
        self._spool.flush()
        for start, length in self._extents.values():
            self._disk_space.wait()
            yield os.pread(self._spool.fileno(), length, start)

    def _enqueue(self) -> int:
        """Queue the spool as a product, and return its id. A failure leaves the spool unchanged."""
        now, host = datetime.now(UTC), socket.gethostname()
        name = f"archive-{host}-{os.getpid()}-{now:%Y%m%dT%H%M%S.%f}.grib"
        for attempt in _RETRY_RAW_STORE.copy():
            with attempt:
                raw = open_root(self._settings.roots["raw"])
                product = write_raw(raw, self._messages(), name, host, now)
                raw.sync()
        (logged,) = enqueue(self._database.connection(), [product], self._dataset, handed_in=True)
        self._extents.clear()
        self._spool.seek(0)
        self._spool.truncate()
        return logged.product_id


def _first_message(data: bytes) -> Message:
    item = next(read_messages(BytesIO(data)), None) if isinstance(data, bytes) and data else None
    if not isinstance(item, Message):
        raise BadInputError(
            "The template is not GRIB.", remedy="Give the bytes of one whole message."
        )
    return item


def _key_of(message: Message, process: IsolatedProcess | None = None) -> Key:
    """Decode a field for its key: in `process` if it comes from outside, and otherwise here."""
    try:
        return call_isolated(read_key, message, process=process) if process else read_key(message)
    except BadInputError as error:
        raise BadInputError(f"{message.label} {error}") from None
