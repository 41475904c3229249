"""Joining the chunks in which a NEXRAD Level II volume is sent while it is being scanned."""

import bz2
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rainshed.errors import BadInputError
from rainshed.filters.content import short_digest
from rainshed.filters.contract import Input, Output, collector
from rainshed.streams import blocks_of

# An identifier that has become a file's name has "_" or "-" for each "/".
_LDM = re.compile(
    r"L2-BZIP2[/_-](?P<site>\w{4})[/_-](?P<date>\d{8})(?P<time>\d{6})[/_-](?P<volume>\d{1,6})"
    r"[/_-](?P<number>\d{1,6})[/_-](?P<kind>[SIEM])(?:[/_-]|\Z)",
    re.ASCII,
)
_BUCKET = re.compile(
    r"(?:\A|[/_-])(?:(?P<site>[A-Z][A-Z0-9]{3})[/_-](?P<volume>\d{1,6})[/_-])?"
    r"(?P<date>\d{8})-(?P<time>\d{6})-(?P<number>\d{3})-(?P<kind>[SIEM])\Z",
    re.ASCII,
)
_HEADER_BYTES = 24
_LENGTH_BYTES = 4
# A record's first message: 12 bytes of the link, a header of 16, then in a ray the radar's name.
_MESSAGE_TYPE, _RAY, _RADAR_IN_RAY = 15, 31, slice(28, 32)
_BZIP2_BLOCK_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Chunk:
    """The parts of a chunk's identifier. `kind` is S (start), I, E (end) or M (model data)."""

    site: str
    started: str
    volume: int
    number: int
    kind: str


def chunk_of(identifier: str) -> Chunk | None:
    """Parse the identifier of a Level II chunk, or return None if it is not one."""
    if not (match := _LDM.match(identifier) or _BUCKET.search(identifier)):
        return None
    started, volume = f"{match['date']}_{match['time']}", int(match["volume"] or 0)
    return Chunk(match["site"] or "", started, volume, int(match["number"]), match["kind"])


def radar_in(path: Path) -> str | None:
    """Return the radar that a chunk names in its volume header, or else in its first ray."""
    with path.open("rb") as file:
        head = file.read(_BZIP2_BLOCK_BYTES)
    name = b""
    if head.startswith(b"AR"):
        name = head[_HEADER_BYTES - 4 : _HEADER_BYTES]
    else:
        with suppress(OSError, IndexError):
            message = bz2.BZ2Decompressor().decompress(head[_LENGTH_BYTES:], _RADAR_IN_RAY.stop)
            name = message[_RADAR_IN_RAY] if message[_MESSAGE_TYPE] == _RAY else b""
    return name.decode() if name.isalnum() else None


def _volume_key(identifier: str) -> str:
    """Return the key that a volume's chunks share. Any other product has a key of its own."""
    chunk = chunk_of(identifier)
    if chunk is None or chunk.kind == "M":
        return f"alone {identifier}"
    return f"{chunk.site}/{chunk.started}/{chunk.volume}"


def _is_complete(identifiers: Sequence[str]) -> bool:
    chunks = [chunk for chunk in map(chunk_of, identifiers) if chunk and chunk.kind != "M"]
    if not chunks:
        return bool(identifiers)
    ends = {chunk.kind: chunk.number for chunk in chunks}
    numbers = sorted({chunk.number for chunk in chunks})
    has_both_ends = (ends.get("S"), ends.get("E")) == (numbers[0], numbers[-1])
    return has_both_ends and len(numbers) == numbers[-1] - numbers[0] + 1


@collector(key=_volume_key, is_complete=_is_complete)
def nexrad_volume(products: Sequence[Input], *, needs_start: bool = True) -> Iterator[Output]:
    """Join the chunks of a Level II volume, in whatever order they came.

    Model data is passed on as it is. So is a chunk that is cut short, which would hide the rest.
    """
    # A route's own key may bring several volumes together.
    volumes: dict[str, list[tuple[Chunk, Input]]] = defaultdict(list)
    for product in products:
        if not (chunk := chunk_of(product.identifier)):
            raise BadInputError(
                f"{product.identifier!r} does not identify a Level II chunk",
                remedy="route only chunks here",
            )
        if chunk.kind == "M":
            yield Output(product.name, product.path, product.identifier)
        else:
            volumes[_volume_key(product.identifier)].append((chunk, product))
    for volume in (each for chunks in volumes.values() for each in _by_radar(chunks)):
        intact = {product for _, product in volume if _is_intact(product.path)}
        has_records = any(chunk.kind != "S" and each in intact for chunk, each in volume)
        by_number = {}
        for chunk, product in volume:
            # If none is made of whole bzip2 records, the volume was cut in some other way.
            if product in intact or not has_records:
                by_number[chunk.number] = chunk, product
            else:
                yield Output(product.name, product.path, product.identifier)
        in_order = [by_number[number] for number in sorted(by_number)]
        yield _joined(in_order[0][0], [product for _, product in in_order], needs_start)


def _by_radar(chunks: list[tuple[Chunk, Input]]) -> list[list[tuple[Chunk, Input]]]:
    """Separate the chunks of radars that began a scan in the same second, if no name does."""
    if chunks[0][0].site:
        return [chunks]
    by_radar: dict[str | None, list[tuple[Chunk, Input]]] = defaultdict(list)
    for chunk, product in chunks:
        by_radar[radar_in(product.path)].append((chunk, product))
    return list(by_radar.values()) if len(by_radar.keys() - {None}) > 1 else [chunks]


def _is_intact(path: Path) -> bool:
    """Tell whether a chunk is a series of bzip2 records, each as long as it says."""
    size = path.stat().st_size
    with path.open("rb") as file:
        place = _HEADER_BYTES if file.read(2) == b"AR" else 0
        while place < size:
            file.seek(place)
            opening = file.read(_LENGTH_BYTES + 3)
            if not opening.endswith(b"BZh"):
                return False
            # The length of a volume's last record is negative.
            place += _LENGTH_BYTES + abs(int.from_bytes(opening[:_LENGTH_BYTES], signed=True))
    return place == size > 0


def _joined(first: Chunk, products: Sequence[Input], needs_start: bool) -> Output:
    if first.kind == "S":
        with products[0].path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        if len(header) < _HEADER_BYTES or not header.startswith(b"AR"):
            raise BadInputError(
                "its start chunk has no Level II header", remedy="send all its chunks again"
            )
    elif needs_start:
        raise BadInputError(
            f"the volume of {first.started} lacks its start chunk, which holds the header",
            remedy="send all its chunks again",
        )
    name = f"{first.site or radar_in(products[0].path) or 'unnamed'}_{first.started}"
    if not _is_complete([product.identifier for product in products]):
        name += f"_partial_{short_digest(_blocks(products))}"
    return Output(f"{name}.ar2v", _blocks(products))


def complete_name(volume_name: str) -> str:
    """Return the name that a volume has once none of its chunks is missing."""
    return re.sub(r"_partial_[0-9a-f]+", "", volume_name)


def _blocks(products: Sequence[Input]) -> Iterator[bytes]:
    for product in products:
        with product.path.open("rb") as file:
            yield from blocks_of(file)
