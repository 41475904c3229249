"""Reading a stream a block at a time, so that memory does not grow with its size."""

from collections.abc import Iterator
from typing import IO

BLOCK_BYTES = 2**20


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    while block := stream.read(BLOCK_BYTES):
        yield block
