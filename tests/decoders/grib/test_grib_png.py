"""PNG packing, against ecCodes."""

import struct
import zlib

import eccodes
import numpy as np
import pytest

from rainshed.cli.samples import grib_message
from rainshed.decoders.grib.values import png
from tests.support.grib_samples import joined, patched, sections

SHAPE = (300, 500)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def packed(numbers, bits, binary=0, decimal=0, rows=SHAPE[0]):
    """A message of template 5.41, whose image has the first `rows` of those that it declares."""
    parts = sections(grib_message(np.arange(numbers.size).reshape(SHAPE)))
    octets = numbers.astype(">u4").view(np.uint8).reshape(*SHAPE, 4)[..., 4 - bits // 8 :]
    lines = np.pad(octets.reshape(SHAPE[0], -1), ((0, 0), (1, 0)))[:rows]
    form = {8: (8, 0), 16: (16, 0), 24: (8, 2), 32: (8, 6)}[bits]
    image = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">2I2B3x", *SHAPE[::-1], *form))
    image += chunk(b"IDAT", zlib.compress(lines.tobytes(), 0)) + chunk(b"IEND", b"")
    scales = (abs(scale) | (scale < 0) << 15 for scale in (binary, decimal))
    parts[5] = patched(parts[5], 9, struct.pack(">Hf2HB", 41, -999.3, *scales, bits))
    parts[7] = (len(image) + 5).to_bytes(4) + b"\7" + image
    return joined(*parts.values())


def by_eccodes(data):
    handle = eccodes.codes_new_from_message(data)
    values = eccodes.codes_get_values(handle).astype(np.float32)
    eccodes.codes_release(handle)
    return values.reshape(SHAPE)


def noise(bits):
    return np.random.default_rng(bits).integers(0, 2**bits, SHAPE)


@pytest.mark.parametrize(("binary", "decimal"), [(0, 0), (-3, 1), (2, 5), (1, -2)])
@pytest.mark.parametrize("bits", [8, 16, 24, 32])
def test_values_are_exactly_those_of_eccodes(bits, binary, decimal, field_of, monkeypatch):
    data = packed(noise(bits), bits, binary, decimal)
    monkeypatch.delattr("rainshed.decoders.grib.handle.Handle.reals")
    np.testing.assert_array_equal(field_of(data).values, by_eccodes(data))


def test_a_last_row_of_the_highest_number_is_read(field_of):
    data = packed(np.full(SHAPE, 255), 8)
    np.testing.assert_array_equal(field_of(data).values, by_eccodes(data))


@pytest.mark.parametrize("bits", [8, 16, 24])
@pytest.mark.parametrize("damage", ["a changed pixel", "rows left out"])
def test_a_damaged_image_is_left_to_eccodes(damage, bits):
    def image_of(data):
        return png._image(sections(data)[7][5:], bits, SHAPE[0] * SHAPE[1])

    data = packed(noise(bits), bits)
    assert image_of(data)
    if damage == "rows left out":
        assert image_of(packed(noise(bits), bits, rows=299)) is None
    else:
        assert image_of(patched(data, 5000, bytes([data[5000] ^ 1]))) is None
