"""Joining the chunks in which a NEXRAD Level II volume is sent while it is being scanned."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rainshed.errors import BadInputError
from rainshed.filters.content import blocks_of, short_digest
from rainshed.filters.contract import Input, Output, collector
from rainshed.names import slug

_LDM = re.compile(
    r"L2-BZIP2/(?P<site>\w{4})/(?P<date>\d{8})(?P<time>\d{6})/(?P<volume>\d{1,6})"
    r"/(?P<number>\d{1,6})/(?P<kind>[SIEM])(?:/|\Z)",
    re.ASCII,
)
_BUCKET = re.compile(
    r"(?:\A|/)(?:(?P<site>\w{4})/(?P<volume>\d{1,6})/)?(?P<date>\d{8})-(?P<time>\d{6})"
    r"-(?P<number>\d{3})-(?P<kind>[SIEM])\Z",
    re.ASCII,
)
_HEADER_BYTES = 24


@dataclass(frozen=True, slots=True)
class _Chunk:
    site: str
    started: str
    volume: int
    number: int
    kind: str


def _chunk(identifier: str) -> _Chunk | None:
    if not (match := _LDM.match(identifier) or _BUCKET.search(identifier)):
        return None
    started, volume = f"{match['date']}_{match['time']}", int(match["volume"] or 0)
    return _Chunk(match["site"] or "", started, volume, int(match["number"]), match["kind"])


def _volume_key(identifier: str) -> str:
    """What is no part of a volume has a key of its own."""
    chunk = _chunk(identifier)
    if chunk is None or chunk.kind == "M":
        return f"alone {identifier}"
    return f"{chunk.site}/{chunk.started}/{chunk.volume}"


def _is_complete(identifiers: Sequence[str]) -> bool:
    chunks = [chunk for chunk in map(_chunk, identifiers) if chunk and chunk.kind != "M"]
    if not chunks:
        return bool(identifiers)
    ends = {chunk.kind: chunk.number for chunk in chunks}
    numbers = sorted({chunk.number for chunk in chunks})
    has_both_ends = (ends.get("S"), ends.get("E")) == (numbers[0], numbers[-1])
    return has_both_ends and len(numbers) == numbers[-1] - numbers[0] + 1


@collector(key=_volume_key, is_complete=_is_complete)
def nexrad_volume(products: Sequence[Input]) -> Iterator[Output]:
    """A volume from its chunks, in whatever order they came. Model data is passed on as it is."""
    # A route's own key may bring several volumes together.
    volumes: dict[str, dict[int, tuple[_Chunk, Input]]] = defaultdict(dict)
    for product in products:
        if not (chunk := _chunk(product.identifier)):
            raise BadInputError(
                f"{product.identifier!r} does not identify a Level II chunk; route only chunks here"
            )
        if chunk.kind == "M":
            yield Output(product.name, product.path, product.identifier)
        else:
            volumes[_volume_key(product.identifier)][chunk.number] = chunk, product
    for volume in volumes.values():
        in_order = [volume[number] for number in sorted(volume)]
        yield _joined(in_order[0][0], [product for _, product in in_order])


def _joined(first: _Chunk, products: Sequence[Input]) -> Output:
    if first.kind != "S":
        raise BadInputError(
            f"the volume of {first.started} lacks its start chunk, which holds the header; "
            "send all its chunks again"
        )
    with products[0].path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if len(header) < _HEADER_BYTES or not header.startswith(b"AR"):
        raise BadInputError("its start chunk has no Level II header; send all its chunks again")
    name = f"{first.site or slug(header[-4:].decode('ascii', 'replace'))}_{first.started}"
    if not _is_complete([product.identifier for product in products]):
        name += f"_partial_{short_digest(_blocks(products))}"
    return Output(f"{name}.ar2v", _blocks(products))


def _blocks(products: Sequence[Input]) -> Iterator[bytes]:
    for product in products:
        with product.path.open("rb") as file:
            yield from blocks_of(file)
