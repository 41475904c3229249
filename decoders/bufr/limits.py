"""Refuses a message that would unpack to far more than any real one."""

from contextlib import suppress

from rainshed.decoders.bufr import tables
from rainshed.decoders.bufr.handle import BufrHandle
from rainshed.decoders.bufr.messages import BufrMessage
from rainshed.errors import BadInputError

MAX_VALUES = 5_000_000
MAX_UNCOMPRESSED_VALUES = 500_000  # ecCodes takes over 2 kB for each.
MAX_DESCRIPTORS = 100_000
MAX_UNCOMPRESSED_BYTES = 2 * 2**20

_DEEPEST_NESTING = 20
_WIDEST_NUMBER = 32
_REMEDY = "split it into smaller messages"


def check_description(message: BufrMessage) -> None:
    """Refuse a message that is too long, or whose fixed replications expand too far.

    Call this first, since ecCodes expands those before it looks at the data.
    """
    if not message.is_compressed and len(message.data) > MAX_UNCOMPRESSED_BYTES:
        raise BadInputError(
            f"is over the limit of {MAX_UNCOMPRESSED_BYTES:,} bytes uncompressed", remedy=_REMEDY
        )
    total = 0
    replications: list[tuple[int, int]] = []  # Of each: its last descriptor, and the copies made.
    for index, descriptor in enumerate(message.descriptors):
        while replications and replications[-1][0] < index:
            replications.pop()
        copies = replications[-1][1] if replications else 1
        if (total := total + copies) > MAX_DESCRIPTORS:
            raise BadInputError(
                f"expands to over the limit of {MAX_DESCRIPTORS:,} descriptors", remedy=_REMEDY
            )
        if descriptor // 100_000 == 1 and (times := descriptor % 1000):
            replications.append((index + descriptor // 1000 % 100, copies * times))


def check_values(subsets: int, elements: int) -> None:
    if subsets * elements > MAX_VALUES:
        raise BadInputError(
            f"has {subsets:,} subsets of {elements:,} elements, which is over the limit "
            f"of {MAX_VALUES:,} values",
            remedy=_REMEDY,
        )


def check_replications(message: BufrMessage, handle: BufrHandle, descriptors: list[int]) -> None:
    """Refuse a message whose delayed replications give too many values.

    Their counts are in the data, and ecCodes allocates memory as it reads them.
    """
    if message.is_compressed:
        limit, passes, most = MAX_VALUES, 1, MAX_VALUES // message.subsets
    else:
        limit, passes, most = MAX_UNCOMPRESSED_VALUES, message.subsets, MAX_UNCOMPRESSED_VALUES
    if len(message.data) * 8 <= most:
        return
    tally = _ElementCounter(message, descriptors, tables.widths(message, handle, descriptors), most)
    with suppress(EOFError):
        tally.repeat(0, len(tally.codes), passes, depth=0)
    if tally.elements > most:
        raise BadInputError(f"unpacks to over the limit of {limit:,} values", remedy=_REMEDY)


class _ElementCounter:
    """A counter that steps over elements until there are too many or the data end.

    It ignores operators that add bits, so it may lose its place. Then the data end early.
    """

    def __init__(
        self, message: BufrMessage, codes: list[int], widths: list[int], most: int
    ) -> None:
        self.codes = codes
        self.elements = 0
        self._widths = widths
        self._packed = message.packed
        self._increments = message.subsets if message.is_compressed else 0
        self._most = most
        self._bit = 0

    def repeat(self, start: int, end: int, times: int, depth: int) -> None:
        if depth > _DEEPEST_NESTING:
            raise EOFError
        for _ in range(times):
            index, before = start, self.elements
            while index < end:
                kind, span = self.codes[index] // 100_000, self.codes[index] // 1000 % 100
                if kind == 1 and index + 1 < end:
                    body, count = index + 2, self._element(index + 1)
                    index = min(body + span, end)
                    self.repeat(body, index, count, depth + 1)
                    continue
                if kind == 0:
                    self._element(index)
                index += 1
            if self.elements == before:
                return

    def _element(self, index: int) -> int:
        self.elements += 1
        if self.elements > self._most:
            raise EOFError
        width = self._widths[index]
        value = self._take(width)
        if self._increments:
            # Text states the width of its increments in octets.
            skipped = self._take(6) * (8 if width > _WIDEST_NUMBER else 1) * self._increments
            self._bit += skipped
        return value

    def _take(self, width: int) -> int:
        start, self._bit = self._bit, self._bit + width
        if not start <= self._bit <= len(self._packed) * 8:
            raise EOFError
        octets = self._packed[start // 8 : (self._bit + 7) // 8]
        return int.from_bytes(octets) >> (-self._bit % 8) & (1 << width) - 1
