import errno
import io

import numpy as np
import pytest
from PIL import Image

from rainshed.decoders.image import reading_image
from tests.decoders.nexrad.staged import refusal, stage
from tests.support.wmo_samples import framed

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


def saved(format, **options):
    stream = io.BytesIO()
    Image.fromarray(PIXELS).save(stream, format, **options)
    return stream.getvalue()


@pytest.mark.parametrize("format", ["GIF", "PNG", "JPEG"])
def test_a_complete_image_is_kept_as_it_is_and_a_cut_one_is_refused(format, tmp_path):
    decoded, _ = stage(saved(format), tmp_path)
    assert (decoded.kind, decoded.findings) == ("image", [])
    assert decoded.file_store.read_bytes() == saved(format)
    facts = {"format": format, "width": "60", "height": "40", "frames": "1"}
    assert decoded.metadata.attributes == facts
    assert "its image is damaged" in refusal(saved(format)[:1000], tmp_path)


def test_a_png_whose_checksum_is_wrong_is_refused(tmp_path):
    content = bytearray(saved("PNG"))
    content[-13] ^= 1  # The last byte of the pixels' checksum, before the 12 bytes of IEND.
    assert "its image is damaged" in refusal(bytes(content), tmp_path)


def test_an_image_in_an_envelope_is_stored_without_it(tmp_path):
    _, tree = stage(framed("PGDE14 EGRR 151200", saved("PNG")), tmp_path)
    np.testing.assert_array_equal(tree["image"], PIXELS)


def test_a_loop_has_its_frames(tmp_path):
    loop = saved("GIF", save_all=True, append_images=[Image.fromarray(255 - PIXELS)])
    assert stage(loop, tmp_path)[1].sizes["frame"] == 2


def test_an_error_of_the_disk_is_not_blamed_on_the_image():
    with pytest.raises(OSError, match="Input/output"), reading_image():
        raise OSError(errno.EIO, "Input/output error")
