import bz2
import random

import pytest

from rainshed.decoders.nexrad.bzip2 import decompress_if_valid, decompress_stream
from rainshed.errors import BadInputError
from tests.decoders.nexrad.staged import flipped

PLAIN = random.Random(1).randbytes(40_000)
PACKED = bz2.compress(PLAIN)
LIMIT = 2**20


def test_streams_are_read_together():
    assert b"".join(decompress_if_valid([PACKED, bz2.compress(b"end")], LIMIT)) == PLAIN + b"end"


@pytest.mark.parametrize(
    "first",
    [PACKED + b"junk", PACKED[:-1], flipped(PACKED, 9000), flipped(PACKED, len(PACKED) - 2)],
    ids=["padded", "truncated", "changed", "checksum changed"],
)
def test_no_stream_is_passed_over_or_misread(first):
    assert decompress_if_valid([first, PACKED], LIMIT) is None


def test_a_large_stream_fails_as_a_small_one_does():
    assert decompress_stream(PACKED + b"\0", LIMIT) == PLAIN
    with pytest.raises(ValueError, match="ends early"):
        decompress_stream(PACKED[:-9], LIMIT)
    with pytest.raises(ValueError, match="is corrupt"):
        decompress_stream(flipped(PACKED, 9000), LIMIT)
    with pytest.raises(BadInputError, match="bomb"):
        decompress_stream(PACKED, len(PLAIN) - 1)
