import errno
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rainshed.decoders.image import reading_image
from tests.support.wmo_samples import framed

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


def saved(format, **options):
    stream = io.BytesIO()
    Image.fromarray(PIXELS).save(stream, format, **options)
    return stream.getvalue()


@pytest.fixture(scope="module")
def site(new_site):
    with new_site() as bare:
        yield bare


@pytest.mark.parametrize("format", ["GIF", "PNG", "JPEG"])
def test_a_whole_image_is_kept_as_it_is_and_a_cut_one_is_refused(site, format):
    row = site.ingest(saved(format), f"chart_{format}")
    assert (row["status"], row["kind"], row["dataset"]) == ("stored", "image", "chart")
    assert Path(row["url"]).read_bytes() == saved(format)
    assert row["attributes"] == {"format": format, "width": "60", "height": "40", "frames": "1"}
    assert "its image is damaged" in site.ingest(saved(format)[:1000], "cut")["reason"]


def test_an_image_in_an_envelope_is_stored_without_it(site):
    row = site.ingest(framed("PGDE14 EGRR 151200", saved("PNG")), "sigwx")
    np.testing.assert_array_equal(site.catalog.open(file=row["id"])["image"], PIXELS)


def test_a_loop_has_its_frames(site):
    loop = saved("GIF", save_all=True, append_images=[Image.fromarray(255 - PIXELS)])
    assert site.catalog.open(file=site.ingest(loop, "loop")["id"]).sizes["frame"] == 2


def test_an_error_of_the_disk_is_not_blamed_on_the_image():
    with pytest.raises(OSError, match="Input/output"), reading_image():
        raise OSError(errno.EIO, "Input/output error")
