"""The arguments and results of LDM-6's calls, in XDR."""

import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from functools import reduce
from operator import or_
from typing import BinaryIO, NamedTuple, Self

from rainshed.errors import BadInputError, PassingError
from rainshed.feed_types import feed_name
from rainshed.feeds.ldm.rpc import FRAGMENT_BYTES, Channel, string, words
from rainshed.rules.relay import FeedSelection

# An LDM keeps sizes in signed 32-bit integers.
LARGEST_PRODUCT = 2**31 - 1
LONGEST_ORIGIN = 64
# The `max_hereis` of the primary mode, in which products are sent without being offered first.
PRIMARY = 2**32 - 1
ALTERNATE = 0

_LONGEST_TEXT = 255
_MOST_SPECS = 32
_SIGNATURE_BYTES = 16
_SIGNATURE_SPEC = re.compile("SIG=([0-9a-f]{32})", re.IGNORECASE)
_EPOCH = datetime.fromtimestamp(0, UTC)


class Code(IntEnum):
    """The first word of a result."""

    OK = 0
    BADPATTERN = 2
    DONT_SEND = 3
    RECLASS = 7


class Timestamp(NamedTuple):
    """A Unix time. The protocol cannot express one after January 2038."""

    seconds: int
    microseconds: int

    @classmethod
    def of(cls, time: datetime) -> Self:
        return cls(min(max(int(time.timestamp()), 0), FOR_EVER.seconds), time.microsecond)

    @property
    def time(self) -> datetime:
        return _EPOCH + timedelta(seconds=self.seconds, microseconds=self.microseconds)

    @classmethod
    def read(cls, channel: Channel) -> Self:
        return cls(*channel.unpack(">2i"))

    def encode(self) -> bytes:
        return struct.pack(">2i", *self)


FOR_EVER = Timestamp(2**31 - 1, 999_999)


class ProductSpec(NamedTuple):
    """A mask of feed types, and a POSIX pattern for identifiers."""

    feed: int
    pattern: str

    def __str__(self) -> str:
        return f"{feed_name(self.feed)} {self.pattern}"


@dataclass(frozen=True)
class ProductClass:
    """The products that match any of `specs` and were created from `start` to `end`.

    `after` is the signature of the last product that a downstream has, which travels as a spec.
    """

    start: Timestamp
    end: Timestamp
    specs: tuple[ProductSpec, ...]
    after: str | None = None

    def __str__(self) -> str:
        return ", ".join(map(str, self.specs)) or "nothing"

    @property
    def feed(self) -> int:
        return reduce(or_, (spec.feed for spec in self.specs), 0)

    @classmethod
    def read(cls, channel: Channel) -> Self:
        start, end = Timestamp.read(channel), Timestamp.read(channel)
        if (count := channel.word()) > _MOST_SPECS:
            raise BadInputError(f"a request has {count:,} patterns, and the limit is {_MOST_SPECS}")
        specs = [
            ProductSpec(channel.word(), channel.string(_LONGEST_TEXT, "a pattern"))
            for _ in range(count)
        ]
        if specs and not specs[-1].feed and (found := _SIGNATURE_SPEC.match(specs[-1].pattern)):
            return cls(start, end, tuple(specs[:-1]), found[1].lower())
        return cls(start, end, tuple(specs))

    def encode(self) -> bytes:
        specs = [*self.specs, *([ProductSpec(0, f"SIG={self.after}")] if self.after else [])]
        encoded = (words(spec.feed) + string(spec.pattern, _LONGEST_TEXT) for spec in specs)
        return self.start.encode() + self.end.encode() + words(len(specs)) + b"".join(encoded)

    def matcher(self) -> Callable[[str, str], bool]:
        """Return a test of a feed type and an identifier. Raises RuleError for a bad pattern."""
        selections = [FeedSelection(feed_name(spec.feed), spec.pattern) for spec in self.specs]
        return lambda feed, identifier: any(each.has(feed, identifier) for each in selections)

    def with_specs(self, specs: list[ProductSpec]) -> Self:
        """Return the class that answers this one in a RECLASS."""
        return replace(self, specs=tuple(specs[:_MOST_SPECS]), after=None)


class ProductInfo(NamedTuple):
    """A product's metadata. `signature` is 32 hex digits, and need not be the data's MD5."""

    created: Timestamp
    signature: str
    origin: str
    feed: int
    sequence: int
    identifier: str
    size: int

    @classmethod
    def read(cls, channel: Channel) -> Self:
        return cls(
            Timestamp.read(channel),
            read_signature(channel),
            channel.string(LONGEST_ORIGIN, "an origin"),
            channel.word(),
            channel.word(),
            channel.string(_LONGEST_TEXT, "an identifier"),
            channel.word(),
        )

    def encode(self) -> bytes:
        return b"".join(
            [
                self.created.encode(),
                bytes.fromhex(self.signature),
                string(self.origin, LONGEST_ORIGIN),
                words(self.feed, self.sequence),
                string(self.identifier, _LONGEST_TEXT),
                words(self.size),
            ]
        )


def read_signature(channel: Channel) -> str:
    return channel.read(_SIGNATURE_BYTES).hex()


def blocks_to_send(stream: BinaryIO, info: ProductInfo) -> Iterator[bytes]:
    """Yield exactly a product's bytes. If the file has shrunk, the record is left unfinished."""
    left = info.size
    while left:
        if not (block := stream.read(min(left, FRAGMENT_BYTES))):
            raise PassingError(f"{info.identifier} was cut short while it was being sent")
        left -= len(block)
        yield block
