"""Downloading a file from one mirror: all of it, or only the wanted fields."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import BinaryIO

from rainshed.decoders.grib.messages import Message, holds_grib, read_messages
from rainshed.errors import BadInputError
from rainshed.feeds import remote
from rainshed.feeds.pulls.headers import read_header
from rainshed.feeds.pulls.mirrors import BadCopyError, Mirrors, url_at
from rainshed.feeds.pulls.plans import PullPlan, WantedFile
from rainshed.rules.pulls.indexes import (
    LARGEST_INDEX_BYTES,
    IndexRecord,
    byte_ranges,
    index_path,
    parse_index,
)

# Between two messages there may be padding, or a WMO envelope.
_SLACK_BYTES = 128
_HEAD_BYTES = 16
# A file may be padded with zeros to a multiple of its block size.
_PADDED_BYTES = 2**16


class StaleIndexError(BadCopyError):
    """The file exists, but its index is unreadable or describes other contents."""


class FileDownload:
    """The download of one file from one mirror, into the temporary file `spool`.

    Afterwards, `unmatched` names the wanted fields that the file does not have.
    """

    def __init__(
        self, plan: PullPlan, mirrors: Mirrors, mirror: str, file: WantedFile, spool: BinaryIO
    ) -> None:
        self._plan, self._mirrors, self._file, self._spool = plan, mirrors, file, spool
        self.choice = plan.choice_in(file)
        self._ending = plan.layout.index or ".idx"
        self._index_url = url_at(mirror, index_path(file.path, self._ending))
        self.url = url_at(mirror, file.path)
        self.unmatched: list[str] = []
        spool.seek(0)
        spool.truncate()

    def index(self) -> list[IndexRecord]:
        content, _ = self._mirrors.read_part(self._index_url, 0, LARGEST_INDEX_BYTES + 1)
        try:
            return parse_index(content, self._ending)
        except BadInputError as error:
            raise StaleIndexError(str(error)) from None

    def by_index(self) -> Iterator[Message]:
        """Download the byte ranges that the index gives, and yield each checked field."""
        records, choice = self.index(), self.choice
        if self._file.run not in (None, records[0].run):
            raise StaleIndexError(f"its index is of the run of {records[0].run:%Y-%m-%d %H:%M}")
        chosen, self.unmatched = choice.among(records)
        try:
            size = (
                self._mirrors.copy(self.url, byte_ranges(chosen), self._spool) if chosen else None
            )
        except BadCopyError:
            # If the file ends as GRIB does, it may be complete, and the index that of a longer one.
            size = self._mirrors.read_part(self.url, 0, 1)[1]
            is_short = size and size <= records[-1].start
            if (
                size
                and is_short
                and self._mirrors.read_part(self.url, max(0, size - 4), 4)[0] == b"7777"
            ):
                raise StaleIndexError("it is shorter than its index says") from None
            raise
        if self.unmatched or not (choice.params and choice.levels):
            self._check_end(records[-1])
        for start, group in groupby(chosen, lambda record: record.start):
            listed = list(group)
            yield from self._checked(listed, (listed[0].stop or size or 0) - start)

    def download_all(self, *, needs_index: bool) -> bool:
        """Download the entire file, and return whether it is GRIB.

        Only an index can show that a file was cut off between two messages.
        """
        records = self.index() if needs_index else self._index_if_any()
        if records and not self.choice:
            size = self._mirrors.read_part(self.url, 0, 1)[1]
            if size is not None and size <= records[-1].start:
                raise BadCopyError("it is shorter than its index says" if size else "it is empty")
        size = self._mirrors.copy(self.url, [(0, None)], self._spool)
        self._spool.seek(0)
        head = self._spool.read(_PADDED_BYTES)
        if not (head.startswith(b"GRIB") and holds_grib(head)):
            if self._plan.layout.index:
                raise BadCopyError("it is not GRIB")
            return False
        # Damage further in is for ingest to judge, which keeps the valid fields.
        self._spool.seek(max(0, (size or 0) - _PADDED_BYTES))
        if b"7777" not in self._spool.read().rstrip(b"\0")[-_SLACK_BYTES:]:
            raise BadCopyError("it is cut off")
        return True

    def messages(self) -> Iterator[Message]:
        """Return the messages of the entire file, once it has been downloaded."""
        return _valid_messages(self._spool)

    def by_reading_all(self) -> Iterator[Message]:
        """Download the entire file and choose its fields by their headers, and not by an index.

        The file must still have every wanted field that its index, if it has one, lists.
        """
        self.download_all(needs_index=False)
        found = [read_header(message, self._ending) for message in self.messages()]
        records = [replace(each.record, start=number) for number, each in enumerate(found)]
        chosen, self.unmatched = self.choice.among(records)
        for listed in self.choice.among(self._index_if_any())[0]:
            if not any(found[record.start].is_like(listed) for record in chosen):
                raise BadCopyError(f"it does not have {listed}, which its index lists")
        for record in chosen:
            self._check_time(record)
        numbers = {record.start for record in chosen}
        return (each for number, each in enumerate(self.messages()) if number in numbers)

    def _index_if_any(self) -> list[IndexRecord]:
        try:
            return self.index() if self._plan.layout.index else []
        except (remote.AbsentError, remote.ForbiddenError, StaleIndexError):
            return []

    def _check_end(self, last: IndexRecord) -> None:
        """Check that the index reaches the end of the file, or fields would seem not to exist."""
        head, size = self._mirrors.read_part(self.url, last.start, _HEAD_BYTES)
        if len(head) < _HEAD_BYTES:
            raise BadCopyError("it is cut off" if size != 0 else "it is empty")
        if not head.startswith(b"GRIB") or (size or 0) > last.start + _length(head) + _SLACK_BYTES:
            raise StaleIndexError("its index does not end where it does")

    def _checked(self, listed: Sequence[IndexRecord], length_listed: int) -> Iterable[Message]:
        """Yield the listed fields of one message, checking that each is what the index says."""
        start = listed[0].start
        self._spool.seek(start)
        head = self._spool.read(_HEAD_BYTES)
        length = _length(head) if head.startswith(b"GRIB") else 0
        if listed[0].stop is None and (length > length_listed or length_listed < _HEAD_BYTES):
            raise BadCopyError("it is cut off")
        if not length or not 0 <= length_listed - length <= _SLACK_BYTES:
            raise StaleIndexError(f"byte {start} does not start the message that its index lists")
        self._spool.seek(start)
        fields = list(_valid_messages(io.BytesIO(self._spool.read(length))))
        for record in listed:
            message = fields[min(record.position, len(fields) - 1)]
            if not (identity := read_header(message, self._ending)).is_of(record):
                raise StaleIndexError(f"it has {identity.record} where its index lists {record}")
            self._check_time(identity.record)
            yield message

    def _check_time(self, record: IndexRecord) -> None:
        run, step = self._file.run, self._file.step
        # A file may hold constant fields, and the quarters of the hour before its own.
        is_its_step = step is None or not record.step or 0 <= step - record.step < 3600
        if run not in (None, record.run) or not is_its_step:
            hours = (record.step or 0) / 3600
            raise BadCopyError(f"it holds step {hours:g} of the run of {record.run:%Y-%m-%d %H:%M}")


def _length(head: bytes) -> int:
    return int.from_bytes(head[8:16] if head[7:8] == b"\2" else head[4:7])


def _valid_messages(file: BinaryIO) -> Iterator[Message]:
    for found in read_messages(file):
        if isinstance(found, Message):
            yield found
        elif found.severity == "quarantine":
            raise BadCopyError(found.problem)
