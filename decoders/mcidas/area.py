"""Reading an AREA file: a directory of 64 words, further blocks, the lines, and comment cards.

Words are numbered from 1, as in the McIDAS Programmer's Manual.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from rainshed.decoders.calibration import brightness_temperature
from rainshed.decoders.contract import Item
from rainshed.decoders.mcidas.navigation import UnknownNavigationError, navigate
from rainshed.decoders.noaaport import PNG_SIGNATURE, png_rows, require_size_within
from rainshed.errors import BadInputError
from rainshed.findings import Finding

MAX_BYTES = 1024 * 2**20

_DIRECTORY_BYTES = 256
_NAVIGATION_BYTES = 128
_CARD_BYTES = 80
_AGAIN = "send the file again"
# The infrared bands of each sensor, from McIDAS's table SATBAND.
_INFRARED_BANDS = {
    **dict.fromkeys((25, 27, 29, 31, 33), (8,)),  # GOES-3 to GOES-7
    **dict.fromkeys((70, 72, 74, 76), (2, 3, 4, 5)),  # GOES-8 to GOES-11
    **dict.fromkeys((78, 180, 182, 184), (2, 3, 4, 6)),  # GOES-12 to GOES-15
    **dict.fromkeys((400, 401), (2, 3, 4, 5)),  # The Antarctic and Arctic composites
}


@dataclass(frozen=True)
class _Directory:
    """The first block of an AREA. Its numbers have the writer's byte order, and its text none."""

    content: bytes
    order: str

    def __getitem__(self, word: int) -> int:
        return int(struct.unpack_from(f"{self.order}i", self.content, 4 * (word - 1))[0])

    def text(self, word: int, words: int = 1) -> str:
        return _text(self.content[4 * (word - 1) : 4 * (word - 1 + words)])

    @property
    def bands(self) -> list[int]:
        """The numbers of the bands, from the bit map of word 19."""
        return [bit + 1 for bit in range(32) if self[19] >> bit & 1]


def read_area(path: Path) -> Iterator[Item]:
    """Yield a warning if the image cannot be navigated, and then the image."""
    require_size_within(path.stat().st_size, MAX_BYTES)
    content = path.read_bytes()
    if len(content) < _DIRECTORY_BYTES:
        raise BadInputError("it ends within its directory", remedy=_AGAIN)
    directory = _Directory(content[:_DIRECTORY_BYTES], ">" if content[7] == 4 else "<")
    lines, cards = _lines_and_cards(content, directory)
    area = _dataset(directory, _counts(lines, directory), cards)

    start = directory[35]
    block = content[start : start + _NAVIGATION_BYTES] if start >= _DIRECTORY_BYTES else b""
    navigation = _text(block[:4]) or "none"
    area.attrs["navigation"] = navigation
    try:
        area = area.assign_coords(
            navigate(block, directory.order, area["line"].values, area["element"].values)
        )
    except UnknownNavigationError as error:
        area.encoding["box"] = None
        message = f"It has only lines and elements for coordinates, since {error}."
        yield Finding("warn", "coordinates", message)
    if "crs" in area.coords:
        area["image"].attrs["grid_mapping"] = "crs"
    if _is_on_the_temperature_scale(directory):
        area["brightness_temperature"] = brightness_temperature(area["image"])

    channel = "-".join(map(str, directory.bands)) or "0"
    area.encoding["attributes"] = {"platform": area.attrs["platform"], "channel": channel}
    area.encoding["dataset"] = f"mcidas-{directory[3]}-band{channel}-{navigation.lower()}"
    yield area


def _lines_and_cards(content: bytes, directory: _Directory) -> tuple[NDArray[np.uint8], bytes]:
    """Return the bytes of each line, with its prefix, and the comment cards."""
    rows, start, card_bytes = directory[9], directory[34], _CARD_BYTES * directory[64]
    sizes = (rows, directory[10], directory[12], directory[13], directory[14])
    if min(sizes) < 1 or min(directory[15], card_bytes, start - _DIRECTORY_BYTES) < 0:
        raise BadInputError("its directory gives an impossible size or offset", remedy=_AGAIN)
    width = directory[15] + directory[10] * directory[11] * directory[14]
    require_size_within(rows * width, MAX_BYTES)
    # Unidata's compressed form moves the cards before the lines.
    if content.startswith(PNG_SIGNATURE, png := start + card_bytes):
        lines, cards = png_rows(content[png:], width, rows), content[start:png]
    else:
        end = start + rows * width
        lines, cards = content[start:end], content[end : end + card_bytes]
    if (present := len(lines) // width) < rows:
        raise BadInputError(f"it ends after {present:,} of its {rows:,} lines", remedy=_AGAIN)
    return np.frombuffer(lines, np.uint8).reshape(rows, width), cards


def _counts(lines: NDArray[np.uint8], directory: _Directory) -> xr.Variable:
    """Return the counts. A line whose prefix lacks the directory's validity code is missing."""
    size, prefix = directory[11], directory[15]
    stored = np.dtype(f"{directory.order}{'i' if size == 4 else 'u'}{size}")
    counts: NDArray[Any] = np.ascontiguousarray(lines[:, prefix:]).view(stored)
    counts = counts.astype(stored.newbyteorder("=")).reshape(len(lines), -1, directory[14])
    attributes: dict[str, Any] = {"long_name": "counts", "units": "1"}
    if directory[36] and prefix >= 4:
        codes = np.ascontiguousarray(lines[:, :4]).view(f"{directory.order}i4")[:, 0]
        if (is_missing := codes != directory[36]).any():
            counts = counts.astype(f"i{2 * size}")  # Every count of the narrower type is valid.
            counts[is_missing] = attributes["_FillValue"] = counts.dtype.type(2 ** (8 * size))
    image = xr.Variable(("y", "x", "band"), counts, attributes)
    return image.squeeze("band") if directory[14] == 1 else image.transpose("band", "y", "x")


def _dataset(directory: _Directory, image: xr.Variable, cards: bytes) -> xr.Dataset:
    line = directory[6] + directory[12] * np.arange(directory[9])
    element = directory[7] + directory[13] * np.arange(directory[10])
    coordinates: dict[str, Any] = {
        "line": ("y", line, {"long_name": "image line"}),
        "element": ("x", element, {"long_name": "image element"}),
        "time": ((), _time(directory), {"standard_name": "time"}),
    }
    # With a level map, each line lists its own bands, in any order.
    if len(directory.bands) == directory[14] > 1 and not directory[51]:
        coordinates["band"] = directory.bands
    history = (_text(cards[at : at + _CARD_BYTES]) for at in range(0, len(cards), _CARD_BYTES))
    platform = f"McIDAS sensor {directory[3]}"
    attributes = {
        "Conventions": "CF-1.8, ACDD-1.3",
        "title": directory.text(25, 8) or platform,
        "summary": "An image as the counts that were sent, decoded from a McIDAS AREA file.",
        "keywords": "satellite, imagery, McIDAS",
        "platform": platform,
        "source_type": directory.text(52),
        "calibration_type": directory.text(53),
        "history": "\n".join(history),
    }
    return xr.Dataset({"image": image}, coordinates, attributes)


def _time(directory: _Directory) -> np.datetime64:
    """Return the nominal time. The date is YYYDDD, with years since 1900, or else CCYYDDD."""
    year, day = divmod(directory[4], 1000)
    text = f"{year + 1900 if 0 <= year < 1900 else year} {day:03} {directory[5]:06}"
    try:
        return np.datetime64(datetime.strptime(text, "%Y %j %H%M%S"), "ms")  # noqa: DTZ007
    except ValueError:
        message = f"its date {directory[4]} or its time {directory[5]} is impossible"
        raise BadInputError(message, remedy=_AGAIN) from None


def _is_on_the_temperature_scale(directory: _Directory) -> bool:
    """Tell whether it is an infrared band as 8-bit brightness, and not a product made from one."""
    infrared = _INFRARED_BANDS.get(directory[3], ())
    return (
        (directory.text(52), directory.text(53), directory[11]) == ("VISR", "BRIT", 1)
        and not directory.text(57).startswith("PRD")
        and len(directory.bands) == directory[14] == 1
        and directory.bands[0] in infrared
    )


def _text(content: bytes) -> str:
    return "".join(chr(code) if 32 <= code < 127 else " " for code in content).strip()
