"""NEXRAD's products: Level III, and Level II in chunks, from many radars at once."""

import bz2
import struct
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import count

import numpy as np
from metpy.io import Level3File

from benchmarks.harness.feed import STATIONS
from benchmarks.harness.idd.product import IddProduct, framed
from benchmarks.harness.trial import corpus

LEVEL2 = "nexrad2/Level2_TSTL_20220213_2357.ar2v"
REFLECTIVITY = "nexrad3/LSX_N0B_2022_03_30_15_40_41"
RADARS = 160

_GATES = 800
# Each moment's bits, scale and offset.
_MOMENTS = {
    b"REF": (8, 2.0, 66.0),
    b"VEL": (8, 2.0, 129.0),
    b"SW ": (8, 2.0, 129.0),
    b"ZDR": (8, 16.0, 128.0),
    b"PHI": (16, 2.8361, 2.0),
    b"RHO": (8, 300.0, -60.5),
}
_VOLUME_HEADER_BYTES, _FIXED_MESSAGE_BYTES = 24, 2432
# A message has 12 bytes of the link and a header of 16. A ray then has a header of 32.
_RAY_START, _POINTERS, _RAY = 28, 60, 31
_DAY_ZERO = datetime(1969, 12, 31, tzinfo=UTC)


@cache
def echoes() -> np.ndarray:
    """Return the data levels of a real sweep of 720 rays, in widespread rain."""
    return np.array(Level3File(corpus(REFLECTIVITY)).sym_block[0][0]["data"], np.uint8)


class Level3:
    """Makes one Level III product, for one radar after another."""

    def __init__(self, sample: str, radars: int) -> None:
        content = corpus(sample).read_bytes().removesuffix(b"\r\r\n\x03")
        heading, product, self._body = content[content.index(b"SDUS") :].split(b"\r\r\n", 2)
        self._type, self._product = heading[:6].decode(), product[:3].decode()
        self._radars, self._numbers = radars, count()

    def __call__(self, now: datetime) -> IddProduct:
        site = STATIONS[(number := next(self._numbers)) % self._radars]
        body, since = bytearray(self._body), now - _DAY_ZERO
        # The message, the scan and the product each have a day and a second.
        for offset in (2, 40, 46):
            struct.pack_into(">HI", body, offset, since.days, since.seconds)
        struct.pack_into(">H", body, 36, number % 2**15)
        heading, awips_id = f"{self._type} {site} {now:%d%H%M}", self._product + site[1:]
        identifier = f"{heading} /p{awips_id} !nids/"
        content = framed(f"{heading}\r\r\n{awips_id}", bytes(body), number)
        return IddProduct("Level III", identifier, content, identifier)


class Level2:
    """Makes the chunks of radars that are each at another point of a volume.

    The sample is of an airport's radar, with a tenth of the bytes of a WSR-88D's volume. So its
    rays are given six moments of real echoes, as far out as makes a chunk of `chunk_bytes`.
    """

    def __init__(self, radars: int, chunk_bytes: float, chunk_seconds: float) -> None:
        self._header, self._metadata, *records = _records(corpus(LEVEL2).read_bytes())
        self._rays = [list(_rays_in(bz2.decompress(record[4:]))) for record in records]
        self._chunks = 1 + len(records)
        self._began = _time_of(self._rays[0][0])
        self._reach = _GATES // 2
        for _ in range(3):
            size = len(_record(self._filled(1, timedelta())))
            self._reach = round(self._reach * chunk_bytes * self._chunks / len(records) / size)
        self._shared = lru_cache(8 * self._chunks)(self._shared_rays)
        self._chunk_seconds = chunk_seconds
        self._volumes: dict[int, tuple[datetime, int]] = {}
        self._next = [radar * self._chunks // radars for radar in range(radars)]
        self._turns, self._volume_numbers = count(), count()

    def lead_in(self, now: datetime) -> Iterator[IddProduct]:
        """Yield the chunks that the radars have sent of their present volumes."""
        for radar, sent in enumerate(self._next):
            seconds = sent * len(self._next) * self._chunk_seconds
            for number in range(sent):
                yield self._chunk(radar, number, now - timedelta(seconds=seconds))

    def volume(self, now: datetime) -> list[IddProduct]:
        """Return all the chunks of a volume, from one more radar."""
        return [self._chunk(len(self._next), number, now) for number in range(self._chunks)]

    def __call__(self, now: datetime) -> IddProduct:
        radar = next(self._turns) % len(self._next)
        number, self._next[radar] = self._next[radar], (self._next[radar] + 1) % self._chunks
        return self._chunk(radar, number, now)

    def _chunk(self, radar: int, number: int, now: datetime) -> IddProduct:
        if number == 0:
            self._volumes[radar] = now.replace(second=0, microsecond=0), next(self._volume_numbers)
        site, (began, volume) = STATIONS[radar], self._volumes[radar]
        if number == 0:
            since = began - _DAY_ZERO
            stamp = struct.pack(">II4s", since.days, 1000 * since.seconds, site.encode())
            kind, content = "S", self._header[:12] + stamp + self._metadata
        else:
            # To compress every chunk anew would take a core, so only its last ray is its own.
            shared, last = self._shared(number, began)
            own = last[:_RAY_START] + site.encode() + last[_RAY_START + 4 :]
            kind, content = "E" if number == self._chunks - 1 else "I", shared + _record([own])
        identifier = (
            f"L2-BZIP2/{site}/{began:%Y%m%d%H%M%S}/{1 + volume % 999}/{number + 1}/{kind}/V06/0"
        )
        name = f"{site}_{began:%Y%m%d_%H%M%S}.ar2v"
        return IddProduct("Level II", identifier, content, name if kind == "E" else None)

    def _shared_rays(self, number: int, began: datetime) -> tuple[bytes, bytes]:
        *rays, last = self._filled(number, began - self._began)
        return _record(rays), last

    def _filled(self, number: int, shift: timedelta) -> list[bytes]:
        rays = self._rays[number - 1]
        gates = np.zeros((len(echoes()), _GATES), np.uint8)
        gates[:, : self._reach] = np.roll(echoes()[:, : self._reach], 7 * number, axis=0)
        return [
            _with_moments(ray, gates[index :: len(rays)], shift) for index, ray in enumerate(rays)
        ]


def _records(volume: bytes) -> Iterator[bytes]:
    """Yield a volume's header, and then each compressed record with its length."""
    yield volume[:_VOLUME_HEADER_BYTES]
    start = _VOLUME_HEADER_BYTES
    while start < len(volume):
        end = start + 4 + abs(struct.unpack_from(">i", volume, start)[0])
        yield volume[start:end]
        start = end


def _record(messages: list[bytes]) -> bytes:
    compressed = bz2.compress(b"".join(messages))
    return struct.pack(">i", len(compressed)) + compressed


def _rays_in(record: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(record):
        halfwords, _, kind = struct.unpack_from(">HBB", record, start + 12)
        end = start + (12 + 2 * halfwords if kind == _RAY else _FIXED_MESSAGE_BYTES)
        if kind == _RAY:
            yield record[start:end]
        start = end


def _time_of(ray: bytes) -> datetime:
    milliseconds, days = struct.unpack_from(">IH", ray, _RAY_START + 4)
    return _DAY_ZERO + timedelta(days, milliseconds=milliseconds)


def _with_moments(ray: bytes, gates: np.ndarray, shift: timedelta) -> bytes:
    """Return a ray at another time, with its own constants and a moment for each row of gates."""
    blocks = []
    (pointers,) = struct.unpack_from(">H", ray, _POINTERS - 2)
    for pointer in filter(None, struct.unpack_from(f">{pointers}I", ray, _POINTERS)):
        if (block := ray[_RAY_START + pointer :]).startswith(b"R"):
            blocks.append(block[: int.from_bytes(block[4:6])])
    for (name, (bits, *packing)), row in zip(_MOMENTS.items(), gates, strict=False):
        header = struct.pack(">c3s4x3H5xB2f", b"D", name, _GATES, 2125, 250, bits, *packing)
        blocks.append(header + row.astype(f">u{bits // 8}").tobytes())
    first = _POINTERS - _RAY_START + 4 * len(blocks)
    *starts, length = np.cumsum([first, *map(len, blocks)]).tolist()
    head, since = bytearray(ray[:_POINTERS]), _time_of(ray) + shift - _DAY_ZERO
    struct.pack_into(">H", head, 12, (16 + length) // 2)
    milliseconds = 1000 * since.seconds + since.microseconds // 1000
    struct.pack_into(">IH", head, _RAY_START + 4, milliseconds, since.days)
    struct.pack_into(">H", head, _RAY_START + 18, length)
    struct.pack_into(">H", head, _POINTERS - 2, len(blocks))
    return b"".join([head, struct.pack(f">{len(starts)}I", *starts), *blocks])
