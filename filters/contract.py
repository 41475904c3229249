"""What a filter is given, and what it gives back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class Input:
    """A product. Its bytes are at `path`, which is for reading only. `created` is in UTC."""

    path: Path
    name: str
    identifier: str
    feed: str
    created: datetime

    def read(self) -> bytes:
        return self.path.read_bytes()


@dataclass(frozen=True, slots=True)
class Output:
    """A new product: bytes, a file, or blocks of bytes, which are read before the next is made.

    What stands before a "/" in `name` is its folder. Unless they are given, its identifier comes
    from its heading or its name, and its feed type and modification time (in UTC) from the
    product that it was made of.
    """

    name: str
    content: bytes | Path | Iterable[bytes]
    identifier: str | None = None
    feed: str | None = None
    modified: datetime | None = None


# It takes an Input, then its options by keyword. It raises BadInputError if no try can succeed.
Filter = Callable[..., Output | Iterable[Output]]


@dataclass(frozen=True)
class Collector:
    """A filter that takes a sequence of Inputs, in their order of arrival."""

    join: Filter
    key: Callable[[str], str]
    is_complete: Callable[[Sequence[str]], bool]

    def __call__(self, products: Sequence[Input], **options: Any) -> Output | Iterable[Output]:
        return self.join(products, **options)


def collector(
    key: Callable[[str], str] = lambda identifier: "",
    is_complete: Callable[[Sequence[str]], bool] = lambda identifiers: False,
) -> Callable[[Filter], Collector]:
    """Make a many-to-one filter.

    Products are collected apart by `key` of their identifiers, and joined once `is_complete` says
    so of those, or at the route's count or time limit.
    """
    return lambda join: Collector(join, key, is_complete)
