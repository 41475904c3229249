"""Decompressing the bzip2 streams in radar files, which is most of the work of decoding them.

indexed_bzip2 is several times as fast as the standard library, but is slow to start and does not
say which stream is damaged. So it gets many streams at once, and the standard library reads those
that are small or that it fails on. Both check the checksums.
"""

import bz2
import io
from collections.abc import Sequence

import indexed_bzip2

from rainshed.decoders.noaaport import require_size_within

_WORTHWHILE_BYTES = 2**15
_PIECE_BYTES = 2**21


def decompress_stream(packed: bytes, limit: int) -> bytes:
    """Decompress one stream. Raises ValueError if it is corrupt or truncated."""
    if pieces := decompress_if_valid([packed], limit):
        return b"".join(pieces)
    stream = bz2.BZ2Decompressor()
    try:
        plain = stream.decompress(packed, limit + 1)
    except OSError:
        raise ValueError("is corrupt") from None
    require_size_within(len(plain), limit)
    if not stream.eof:
        raise ValueError("ends early")
    return plain


def decompress_if_valid(streams: Sequence[bytes], limit: int) -> list[bytes] | None:
    """Return the content of consecutive streams, in pieces that are unrelated to them.

    The result is None if they are too small to gain, exceed the limit together, or are damaged.
    """
    packed = b"".join(streams)
    if len(packed) < _WORTHWHILE_BYTES:
        return None
    pieces, size = [], 0
    try:
        with indexed_bzip2.open(io.BytesIO(packed), parallelization=1) as file:
            while piece := file.read(_PIECE_BYTES):
                if (size := size + len(piece)) > limit:
                    return None
                pieces.append(piece)
            # It stops without an error at bytes that start no stream.
            return pieces if max(file.block_offsets()) == 8 * len(packed) else None
    except MemoryError:
        raise
    except Exception:  # Each of C++'s exceptions becomes another of Python's.
        return None
