"""Exports fields as GRIB, by copying their original messages out of the raw files."""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from fsspec.implementations.local import LocalFileSystem

from rainshed.catalog.client.extracts.targets import Progress
from rainshed.catalog.client.fields.best import valid_time
from rainshed.catalog.index import Index, Row, Search
from rainshed.decoders.contract import Decoder, Item, Source
from rainshed.decoders.dispatch import Decoding
from rainshed.decoders.grib.messages import Message, read_messages
from rainshed.decoders.text import BulletinDecoder
from rainshed.decoders.undecoded import UndecodedKind
from rainshed.errors import BadInputError, DataLostError, NotFoundError
from rainshed.store.roots.s3 import download_object, path_exists
from rainshed.store.sites import filesystem_of
from rainshed.wording import listed


def write_messages(index: Index, rows: Sequence[Row], path: Path, progress: Progress) -> None:
    """Write the fields' messages: files in order of run and step, each in its own order."""
    wanted: dict[int, dict[int, Row]] = defaultdict(dict)
    for row in sorted(rows, key=lambda r: (r["key"]["date"], r["key"]["time"], valid_time(r))):
        wanted[row["file_id"]][row["position"]] = row
    files = {file["id"]: file for file in index.files(Search(ids=list(wanted)))}
    gone = [
        f["name"]
        for f in files.values()
        if not (f["raw"] and path_exists(*filesystem_of(f["raw"])))
    ]
    if gone:
        raise NotFoundError(
            f"The raw file has gone for {listed(gone)}, so no GRIB was "
            "written. The values are still stored: write netCDF or Zarr."
        )
    with path.open("wb") as output:
        for number, (file_id, fields) in enumerate(wanted.items(), 1):
            copy_messages(files[file_id], fields, output, path.parent)
            progress(number, len(wanted))


def copy_messages(file: Row, wanted: Mapping[int, Row], output: BinaryIO, scratch: Path) -> None:
    """Copy the messages of some fields from one raw file to `output`.

    `file` has `raw`, `name`, `created` and `findings`. `wanted` has each position's `key`.
    """
    _MessageCopier(file, wanted, output, scratch).run()


class _MessageCopier(Decoding):
    """Unpacks and splits a file as ingest did, but copies messages instead of decoding them.

    Positions count only the fields that could be decoded. The file's findings name the others.
    """

    def __init__(
        self, file: Row, wanted: Mapping[int, Row], output: BinaryIO, scratch: Path
    ) -> None:
        self._file = file
        self._wanted = dict(wanted)
        self._output = output
        self._position = 0
        self._is_damaged = any(each["severity"] == "quarantine" for each in file["findings"])
        self._left_out = {each.get("part") for each in file["findings"]}
        files, path = filesystem_of(file["raw"])
        is_local = isinstance(files, LocalFileSystem)
        raw = Path(path) if is_local else download_object(files, path, scratch / "raw")
        source = Source(raw, file["name"], file["created"], self._part)
        super().__init__(source, scratch, lambda: None)

    def run(self) -> None:
        try:
            for _ in self:
                if not self._wanted:
                    break
        except BadInputError as error:
            raise self._changed() from error
        if self._wanted:
            raise self._changed()

    def _text_items(self, decoder: BulletinDecoder, body: bytes, source: Source) -> Iterator[Item]:
        return iter(())

    def _items(self, decoder: Decoder | UndecodedKind, source: Source) -> Iterator[Item]:
        if not self._wanted or decoder.name != "grib":
            return
        with source.path.open("rb") as file:
            for message in read_messages(file, split_fields=False):
                if not isinstance(message, Message):
                    yield message
                    continue
                self._copy(message, source)
                if not self._wanted:
                    return

    def _copy(self, message: Message, source: Source) -> None:
        """Copy a message's wanted fields. It is split only if some of its fields are not wanted."""
        fields = [m for m in read_messages(io.BytesIO(message.data)) if isinstance(m, Message)]
        chosen = {}
        for field in fields:
            try:
                with source.part(field.label.replace("message 1", message.label)):
                    position, self._position = self._position, self._position + 1
            except BadInputError:
                continue
            if position in self._wanted:
                self._verify(field, self._wanted[position])
                chosen[position] = field
        for part in [message] if len(chosen) == len(fields) else chosen.values():
            self._output.write(part.data)
        for position in chosen:
            del self._wanted[position]

    def _part(self, label: str) -> AbstractContextManager[object]:
        """Refuse a part that could not be decoded at ingest, so that it takes no position."""
        if label in self._left_out:
            raise BadInputError(label)
        return nullcontext()

    def _verify(self, field: Message, row: Row) -> None:
        """Check that a message is the expected field. Only a damaged file can shift positions."""
        if self._is_damaged:
            from rainshed.decoders.grib.isolation import call_isolated, read_key

            key = call_isolated(read_key, field)
            if any(
                key.get(k) != row["key"].get(k) for k in ("param", "step", "levelist", "number")
            ):
                raise self._changed()

    def _changed(self) -> DataLostError:
        return DataLostError(
            f"The raw file of {self._file['name']} no longer holds the fields that were stored "
            "from it, so no GRIB was written. Send it again, or write netCDF or Zarr."
        )
