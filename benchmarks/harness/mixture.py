"""A mixed feed of products that are dated now, each unlike any other."""

import struct
from datetime import date, datetime
from typing import NamedTuple

import eccodes

from benchmarks.harness import feed
from benchmarks.harness.inputs import GFS
from benchmarks.harness.trial import corpus

RADAR = "nexrad3/KLSX_SDUS53_N0RLSX_202105041639"
BUFR = "bufr/synop_multi_subset_uncompressed.bufr"
# Of every hundred products.
SHARES = {"bulletin": 75, "grib": 20, "bufr": 3, "nexrad3": 2}

_KINDS = [kind for kind, share in SHARES.items() for _ in range(share)]
_RADAR_HEADING_BYTES = 30
_FIELDS_IN_A_STEP = 60


class Product(NamedTuple):
    name: str
    kind: str
    content: bytes
    items: int


class Mixture:
    def __init__(self) -> None:
        self._fields = _single_fields()[:_FIELDS_IN_A_STEP]
        self._radar = corpus(RADAR).read_bytes()
        with corpus(BUFR).open("rb") as file:
            self._bufr = eccodes.codes_bufr_new_from_file(file)
        eccodes.codes_set(self._bufr, "unpack", 1)
        self._subsets = eccodes.codes_get(self._bufr, "numberOfSubsets")
        self._made = dict.fromkeys(SHARES, 0)
        self._run: tuple[str, int] = ("", 0)

    def product(self, number: int, now: datetime) -> Product:
        kind = _KINDS[number * 37 % len(_KINDS)]
        turn, self._made[kind] = self._made[kind], self._made[kind] + 1
        name = f"{kind}_{number}"
        if kind == "bulletin":
            return Product(name, kind, feed.mixed(turn, now).content, 1)
        if kind == "bufr":
            return Product(name, kind, self.synops(turn, now), self._subsets)
        if kind == "grib":
            return Product(name, kind, self._field(now), 1)
        return Product(name, kind, self._sweep(turn, now), 1)

    def _field(self, now: datetime) -> bytes:
        """A new run starts each minute, and fills step by step."""
        minute = f"{now:%Y%m%d%H%M}"
        self._run = minute, self._run[1] + 1 if self._run[0] == minute else 0
        step, which = divmod(self._run[1], len(self._fields))
        message, offset = self._fields[which]
        content = bytearray(message)
        struct.pack_into(">HBBBB", content, 28, now.year, now.month, now.day, now.hour, now.minute)
        struct.pack_into(">I", content, offset, step)
        return bytes(content)

    def synops(self, turn: int, now: datetime) -> bytes:
        labels = {part: getattr(now, part) for part in ("year", "month", "day", "hour", "minute")}
        for part, value in labels.items():
            eccodes.codes_set(self._bufr, f"typical{part.title()}", value)
            eccodes.codes_set_array(self._bufr, part, [value] * self._subsets)
        stations = [(turn * self._subsets + each) % 90_000 for each in range(self._subsets)]
        eccodes.codes_set_array(self._bufr, "blockNumber", [1 + s // 1000 for s in stations])
        eccodes.codes_set_array(self._bufr, "stationNumber", [s % 1000 for s in stations])
        eccodes.codes_set(self._bufr, "pack", 1)
        return bytes(eccodes.codes_get_message(self._bufr))

    def _sweep(self, turn: int, now: datetime) -> bytes:
        """Its message, its scan and its making each have a day, from 1 in 1970, and a second."""
        content = bytearray(self._radar)
        content[12:18] = f"{now:%d%H%M}".encode()
        day = (now.date() - date(1969, 12, 31)).days
        second = now.hour * 3600 + now.minute * 60 + now.second
        for offset in (2, 40, 46):
            struct.pack_into(">HI", content, _RADAR_HEADING_BYTES + offset, day, second)
        struct.pack_into(">H", content, _RADAR_HEADING_BYTES + 36, turn % 2**15)  # Its serial.
        return bytes(content)


def _single_fields() -> list[tuple[bytes, int]]:
    """The GFS sample's fields on pressure levels, each with the place of its step."""
    fields = []
    with corpus(GFS).open("rb") as file:
        while handle := eccodes.codes_grib_new_from_file(file):
            name, surface = (eccodes.codes_get(handle, k) for k in ("shortName", "typeOfLevel"))
            if name in ("gh", "t", "r") and surface == "isobaricInhPa":
                offset = eccodes.codes_get_offset(handle, "forecastTime")
                fields.append((bytes(eccodes.codes_get_message(handle)), offset))
            eccodes.codes_release(handle)
    return fields
