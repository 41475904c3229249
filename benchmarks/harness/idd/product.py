"""A product of the IDD."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple


class IddProduct(NamedTuple):
    """A product, and the kind under which its cost is counted.

    `stored_as` is the name of the file that is stored once this has arrived. Of a volume's chunks
    only the last has one.
    """

    kind: str
    identifier: str
    content: bytes
    stored_as: str | None


# It returns a new product at each call, dated at the time that it is given.
Maker = Callable[[datetime], IddProduct]


def framed(heading: str, body: bytes, number: int) -> bytes:
    """Return a body in the envelope that NOAAPort's products have."""
    return f"\x01\r\r\n{number % 1000:03} \r\r\n{heading}\r\r\n".encode() + body + b"\r\r\n\x03"
