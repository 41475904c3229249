"""PNG packing, unpacked by Pillow, in which MRMS sends fields of 25 million points.

ecCodes would hold such a field in double precision, and so take three times the memory and twice
the time. Its libpng also refuses a field with a bitmap, which is packed as one very long row.
"""

import operator
import struct
import zlib
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rainshed.decoders.grib.handle import Handle
from rainshed.fields import POINTS_AT_ONCE

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SECTION_HEAD_BYTES = 5
# By the bits of a value: PNG's bit depth and colour type, and Pillow's mode and raw mode.
_FORMS = {
    8: (8, 0, "L", "L"),
    16: (16, 0, "I;16", "I;16B"),
    24: (8, 2, "RGB", "RGB"),
    32: (8, 6, "RGBA", "RGBA"),
}
_MOST_EXPONENT = 100


def unpack(handle: Handle, points: int) -> NDArray[np.float32] | None:
    """Return exactly what ecCodes would, or None to leave an odd or damaged field to it."""
    sections = handle.message.sections
    bits, binary, decimal = map(
        handle.code, ("bitsPerValue", "binaryScaleFactor", "decimalScaleFactor")
    )
    packed, has_bitmap = int.from_bytes(sections[5][5:9]), handle.code("bitmapPresent")
    if not packed or bits not in _FORMS or max(abs(binary), abs(decimal)) > _MOST_EXPONENT:
        return None
    if not (image := _image(bytes(sections[7][_SECTION_HEAD_BYTES:]), bits, packed)):
        return None
    # By one power of ten at a time, so that it is rounded as in ecCodes.
    factor = reduce(operator.truediv if decimal > 0 else operator.mul, [10] * abs(decimal), 1.0)
    scaled = partial(_scaled, 2.0**binary, handle.real("referenceValue"), factor)
    table = scaled(np.arange(2**bits)) if bits <= 16 else None
    values, start = np.empty(packed, np.float32), 0
    for pixels in _bands(image):
        band = values[start : (start := start + len(pixels))]
        if table is not None:
            table.take(pixels[:, 0], out=band, mode="wrap")  # The default mode makes a copy.
        else:
            # The channels of a colour image are the bytes of one number, the highest first.
            band[:] = scaled(pixels @ 256.0 ** np.arange(bits // 8)[::-1])
    if not has_bitmap:
        return values
    is_present = np.unpackbits(np.frombuffer(sections[6], np.uint8, offset=6), count=points)
    spread = np.full(points, np.nan, np.float32)
    spread[is_present.view(bool)] = values[: np.count_nonzero(is_present)]
    return spread


def _scaled(
    step: float, reference: float, factor: float, numbers: NDArray[np.number]
) -> NDArray[np.float32]:
    with np.errstate(over="ignore", invalid="ignore"):
        return ((numbers * step + reference) * factor).astype(np.float32)


def _image(png: bytes, bits: int, pixels: int) -> Image.Image | None:
    """Return the image, if it is intact and has this many pixels of this many bits.

    `Image.open` would not check the pixels' checksums, nor notice that the last rows are absent.
    """
    depth, colour, mode, raw_mode = _FORMS[bits]
    try:
        (first, header), *chunks = _chunks(png)
        width, height, *form = struct.unpack(">2I5B", header)
        if (first, width * height, form) != (b"IHDR", pixels, [depth, colour, 0, 0, 0]):
            return None
        unwritten = (255,) * len(mode) if colour else 2**bits - 1
        image = Image.new(mode, (width, height), unwritten)
        image.frombytes(b"".join(data for kind, data in chunks if kind == b"IDAT"), "zip", raw_mode)
    except (ValueError, struct.error):
        return None
    last_row = np.asarray(image.crop((0, height - 1, min(width, 8 * POINTS_AT_ONCE), height)))
    return None if (last_row == unwritten).all() else image


def _chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and the data of each chunk. Raises ValueError if one is damaged."""
    if not png.startswith(_SIGNATURE):
        raise ValueError("it is not a PNG")
    start, kind = len(_SIGNATURE), b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", png, start)
        data, checksum = struct.unpack_from(f">{length}sI", png, start + 8)
        if zlib.crc32(data, zlib.crc32(kind)) != checksum:
            raise ValueError("its checksum does not match")
        yield kind, data
        start += 12 + length


def _bands(image: Image.Image) -> Iterator[NDArray[np.unsignedinteger]]:
    """Yield the pixels in order, a few at a time, each as a row of its channels."""
    width, height = image.size
    rows = max(POINTS_AT_ONCE // width, 1)
    for top in range(0, height, rows):
        for left in range(0, width, POINTS_AT_ONCE):
            band = image.crop(
                (left, top, min(left + POINTS_AT_ONCE, width), min(top + rows, height))
            )
            yield np.asarray(band).reshape(band.width * band.height, -1)
