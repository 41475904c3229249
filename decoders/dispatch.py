"""Decoding any file: unpacked, split into its bulletins, and each given to its decoder."""

import mmap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

import xarray as xr

from rainshed.decoders import envelopes
from rainshed.decoders.contract import HEAD_BYTES, Decoder, FileDateEvidence, Item, Source
from rainshed.decoders.envelopes import Content, Envelope
from rainshed.decoders.grib.values.expansion import ExpansionLimit
from rainshed.decoders.registry import decoder_by_name, decoder_for
from rainshed.decoders.text import BulletinDecoder, dating, text_of, time_lines
from rainshed.decoders.undecoded import UndecodedKind
from rainshed.decoders.unpacking import decompress_file, is_compressed
from rainshed.errors import BadInputError, PassingError
from rainshed.fields import Field
from rainshed.findings import Finding
from rainshed.headings import heading_in_name
from rainshed.months import UnknownMonthError

MAX_BAD_BULLETINS = 1000
_BLOCK_BYTES = 2**20


class Decoding:
    """An iterable over the decoded items of one file.

    `scratch` is an existing folder for unpacked copies, and `progress` is called during long work.

    Fields are numbered across the whole file. In a file of several bulletins, each tree has the
    name that it is to take among the others.
    """

    def __init__(self, source: Source, scratch: Path, progress: Callable[[], None]) -> None:
        self.kinds: dict[str, None] = {}
        self._source = source
        self._scratch = scratch
        self._progress = progress
        self._fields = 0
        self._copies: Counter[str] = Counter()

    @property
    def kind(self) -> str | None:
        """The name of the first decoder that was used."""
        return next(iter(self.kinds), None)

    def __iter__(self) -> Iterator[Item]:
        try:
            yield from self._unpacked_items()
        except UnknownMonthError as error:
            yield error.finding("month")

    def _unpacked_items(self) -> Iterator[Item]:
        path, head = self._unpacked(self._source.path, self._scratch / "file")
        stray = envelopes.preamble(head)
        if stray is None:
            heading = heading_in_name(self._source.name) if head else None
            source = replace(self._source, path=path, heading=heading)
            yield from self._items(self._decoder(source, head), source)
            return
        if stray:
            yield Finding("warn", "stray", f"{stray!r}, before the heading, was passed over")
        if len(head) < HEAD_BYTES:
            yield from self._bulletins(head, path)
            return
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            yield from self._bulletins(content, path)

    def _unpacked(self, path: Path, stem: Path) -> tuple[Path, bytes]:
        """Return the file or its decompressed copy at `stem`, and the first bytes of that."""
        if is_compressed(head := _head_of(path)):
            head = _head_of(path := decompress_file(path, stem, self._progress))
        return path, head

    def _bulletins(self, content: Content, path: Path) -> Iterator[Item]:
        """Decode each bulletin of a file. One that is bad costs only itself."""
        found = envelopes.split(content)
        first = list(islice(found, 2))
        if len(first) == 1:
            yield from self._bulletin(content, first[0], self._source)
            return
        bad = undated = 0
        first_undated = None
        neighbours = cache(partial(self._neighbours, content))
        limit = ExpansionLimit(path)
        for number, envelope in enumerate(chain(first, found), 1):
            label = f"bulletin {number} ({envelope.heading})"
            part = partial(_part_of, self._source, label)
            source = replace(self._source, part=part, neighbours=neighbours, expansion_limit=limit)
            try:
                for item in self._bulletin(content, envelope, source):
                    yield _labelled(item, label, number, envelope)
            except (PassingError, OSError, MemoryError):
                raise
            except UnknownMonthError as error:
                first_undated = first_undated or error.finding("month", f"{label}:")
                undated += 1
            except Exception as error:
                if not isinstance(error, BadInputError):
                    error = BadInputError(f"it is corrupt ({error!r})")
                yield error.finding("bulletin", f"{label}:")
                if (bad := bad + 1) >= MAX_BAD_BULLETINS:
                    message = f"{bad:,} bulletins are bad, and the rest was not read"
                    yield Finding("quarantine", "bulletin", message, remedy="send it again")
                    return
        if first_undated:
            others = f". The same goes for {undated - 1:,} more of its bulletins" * (undated > 1)
            yield replace(first_undated, message=first_undated.problem + others)

    def _neighbours(self, content: Content) -> FileDateEvidence:
        """Gather what all the file's text bulletins say of its date."""

        def texts() -> Iterator[tuple[str, str]]:
            for each in envelopes.split(content):
                self._progress()
                end = min(each.end, each.start + time_lines.SEARCHED_CHARACTERS)
                if envelopes.is_text(top := content[each.start : end]):
                    yield each.heading.stamp, text_of(top)

        return dating.file_date_evidence(texts(), self._source.clues)

    def _bulletin(self, content: Content, envelope: Envelope, source: Source) -> Iterator[Item]:
        """Decode one bulletin's body. Unless it is a short text, it is first copied to a file."""
        if envelope.missing_bytes:
            message = f"it ends {envelope.missing_bytes:,} bytes early"
            yield Finding("quarantine", "bulletin", message, remedy="send the file again")
        if envelope.start == envelope.end == len(content):
            raise BadInputError("it ends after its heading", remedy="send the file again")
        source, decoder = replace(source, heading=envelope.heading), None
        head = content[envelope.start : min(envelope.end, envelope.start + HEAD_BYTES)]
        if not is_compressed(head):
            decoder = self._decoder(source, head)
        # Writing a short text to a file would cost a fifth as much as decoding it.
        if type(decoder) is BulletinDecoder and len(head) < HEAD_BYTES:
            self._progress()
            _release_pages(content, envelope)
            yield from self._text_items(decoder, head, source)
            return
        path = self._scratch / "body"
        path.unlink(missing_ok=True)  # ext4 would write a truncated file out to the disk.
        with path.open("wb") as body:
            for start in range(envelope.start, envelope.end, _BLOCK_BYTES):
                body.write(content[start : min(start + _BLOCK_BYTES, envelope.end)])
                self._progress()
        _release_pages(content, envelope)
        if not decoder:
            path, head = self._unpacked(path, path)
            decoder = self._decoder(source, head)
        yield from self._items(decoder, replace(source, path=path))

    def _decoder(self, source: Source, head: bytes) -> Decoder | UndecodedKind:
        """Choose the decoder of a plain file that starts with `head`, and note its kind."""
        named = decoder_by_name(source.decoder) if source.decoder else None
        decoder = named or decoder_for(head, source.heading, source.name)
        self.kinds[decoder.name] = None
        return decoder

    def _text_items(self, decoder: BulletinDecoder, body: bytes, source: Source) -> Iterator[Item]:
        return decoder.decode_text(body, source)

    def _items(self, decoder: Decoder | UndecodedKind, source: Source) -> Iterator[Item]:
        """Yield what a decoder gives, with its fields numbered across the whole file."""
        before = self._fields
        for item in decoder.decode(source):
            if isinstance(item, Field):
                field = replace(item, position=self._fields)
                self._fields += 1
                repeat = self._number_repeat(field)
                yield from filter(None, (field, repeat))
            elif isinstance(item, Finding) and item.position is not None:
                yield replace(item, position=before + item.position)
            else:
                yield item

    def _number_repeat(self, field: Field) -> Finding | None:
        """Give the field a key of its own if an earlier one has the same."""
        # The store files a field under `param`, so `paramid` does not keep two apart.
        identity = ",".join(f"{k}={text}" for k, text in field.key.items() if k != "paramid")
        self._copies[identity] += 1
        if (copy := self._copies[identity]) == 1:
            return None
        field.key["repeat"] = str(copy)
        return Finding(
            "warn",
            "repeat",
            f"field {field.position} ({field.key['param']}, step {field.key['step']}) has the same "
            f"key as an earlier field; both are kept, this one under repeat={copy}",
            field.position,
        )


def _head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def _release_pages(content: Content, envelope: Envelope) -> None:
    """Let go of a mapped file's pages after each block, or all of it would come to be resident."""
    ends_a_block = envelope.start // _BLOCK_BYTES != envelope.end // _BLOCK_BYTES
    if ends_a_block and isinstance(content, mmap.mmap):
        content.madvise(mmap.MADV_DONTNEED)


def _part_of(source: Source, bulletin: str, part: str) -> AbstractContextManager[object]:
    return source.part(f"{bulletin}: {part}")


def _labelled(item: Item, label: str, number: int, envelope: Envelope) -> Item:
    """Add the bulletin's label to a finding, or its group name to a tree."""
    if isinstance(item, Finding):
        part = item.part and f"{label}: {item.part}"
        return replace(item, message=f"{label}: {item.message}", part=part)
    if isinstance(item, xr.Dataset | xr.DataTree):
        heading = envelope.heading
        item.encoding["sibling"] = f"{heading.awips_id or heading.designator}_{number}"
    return item
