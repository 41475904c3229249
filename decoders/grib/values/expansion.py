"""Limits how many values a file may hold in far fewer bytes, as constant fields do."""

from pathlib import Path

import numpy as np

from rainshed.decoders.grib.messages import Message, read_messages
from rainshed.errors import BadInputError

MAX_POINTS = 200_000_000
# A constant field of 200 bytes on a grid of up to 5 million points stays below this.
DENSE_POINTS_PER_BYTE = 25_000
# Enough for ten constant MRMS fields on its finest grid, or forty on its usual one.
MAX_DENSE_POINTS = 1_000_000_000

_NO_COLUMNS = 0xFFFF


class ExpansionLimit:
    """A check of one file's messages by their headers, before any values are unpacked."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._total: int | None = None
        self._checked = 0

    def check(self, message: Message) -> None:
        """Raise BadInputError if the message is one of those that take the file over the limit."""
        if not (points := _dense_points(message)):
            return
        if self._total is None:
            with self._path.open("rb") as file:
                messages = (item for item in read_messages(file) if isinstance(item, Message))
                self._total = sum(map(_dense_points, messages))
        # The scan cannot see into a bulletin whose body is compressed.
        self._checked += points
        self._total = max(self._total, self._checked)
        if self._total > MAX_DENSE_POINTS:
            raise BadInputError(
                f"has over {DENSE_POINTS_PER_BYTE:,} points to a byte, and such fields have "
                f"{self._total:,} points in this file, over the limit of {MAX_DENSE_POINTS:,}",
                remedy="send them in several files",
            )


def _dense_points(message: Message) -> int:
    """Return the number of points of a message that has very many for its size, or else 0.

    One with over MAX_POINTS counts as 0, since it is refused in any case.
    """
    points = _points(message)
    return points if DENSE_POINTS_PER_BYTE * len(message.data) < points <= MAX_POINTS else 0


def _points(message: Message) -> int:
    if message.edition == 2:
        return int.from_bytes(message.sections[3][6:10])
    if (grid := message.sections.get(2)) is None:
        return 0
    columns, rows = int.from_bytes(grid[6:8]), int.from_bytes(grid[8:10])
    if columns != _NO_COLUMNS:
        return columns * rows
    # A reduced grid lists the length of each row after its vertical coordinates.
    lengths = grid[max(grid[4] - 1, 0) + 4 * grid[3] :][: 2 * rows]
    return int(np.frombuffer(lengths, ">u2", len(lengths) // 2).sum())
