import io
import struct
import zlib
from datetime import datetime

import numpy as np
import pyproj
import pytest
from matplotlib.image import imsave
from metpy.io import GiniFile

from tests.decoders.nexrad.staged import assert_statistics, flipped, refusal, stage
from tests.support.corpus import manifest, shared
from tests.support.satellite_samples import grey_png

HEADING_BYTES = 21


def hawaii():
    return shared("corpus/gini/TIGH05").read_bytes()


def plain():
    """The definition block, the image and the end record, without frames or headings."""
    content, rest = b"", hawaii()[HEADING_BYTES:]
    while rest:
        frame = zlib.decompressobj()
        content, rest = content + frame.decompress(rest), frame.unused_data
    return bytearray(content[HEADING_BYTES:])


def assert_placed_as_by_metpy(tree, content):
    theirs = GiniFile(io.BytesIO(content)).get_variables()
    projection = pyproj.Proj(pyproj.CRS.from_cf(tree["crs"].attrs))
    for row, column in ((0, 0), (0, -1), (-1, 0), (-1, -1)):
        found = projection(tree["x"].values[column], tree["y"].values[row], inverse=True)
        assert found == pytest.approx([theirs[name].values[row, column] for name in ("lon", "lat")])


@pytest.mark.parametrize("entry", manifest("gini"))
def test_agrees_with_the_manifest(entry, tmp_path):
    content, expect = shared(f"corpus/{entry['path']}").read_bytes(), entry["expect"]
    decoded, tree = stage(content, tmp_path)
    found = decoded.metadata.attributes
    assert (decoded.kind, decoded.findings) == ("gini", [])
    assert found["platform"] == expect["satellite"]
    assert (found["sector"], found["channel"]) == (expect["sector"], expect["channel"])
    assert decoded.metadata.start == datetime.fromisoformat(expect["time"])
    assert tree["crs"].attrs["grid_mapping_name"] == expect["projection"]
    assert list(tree["image"].shape) == expect["shape"]
    assert_statistics(tree["image"], expect["raw"])
    assert_placed_as_by_metpy(tree, content)


@pytest.mark.parametrize("form", [lambda: hawaii()[HEADING_BYTES:], plain])
def test_needs_neither_heading_nor_frames(form, tmp_path):
    decoded, _ = stage(form(), tmp_path)
    assert (decoded.dataset, decoded.findings) == ("gini-hawaii-regional-wv-6.5-6.7-micron", [])
    # The corners that the file states.
    assert decoded.metadata.box == pytest.approx((-167.315, 9.343, -145.878, 28.0922), abs=0.05)


def test_lambert_conformal(tmp_path):
    content = plain()
    content[15] = 3
    content[27:37] = b"".join(n.to_bytes(3) for n in (2**23 + 1_600_000, 40_635, 40_635)) + b"\0"
    tree = stage(content, tmp_path)[1]
    assert tree["crs"].attrs["grid_mapping_name"] == "lambert_conformal_conic"
    assert_placed_as_by_metpy(tree, content)


def test_metpys_warning_is_kept_and_not_logged(tmp_path, caplog):
    decoded, tree = stage(plain()[:-560], tmp_path)
    assert "End marker" in decoded.findings[0].message
    assert (tree["image"].shape, caplog.records) == ((520, 560), [])


def test_a_definition_block_that_states_no_size_is_ordinary(tmp_path):
    content = plain()
    assert content[44:46] == (512).to_bytes(2)
    content[44:46] = bytes(2)
    decoded, tree = stage(content, tmp_path)
    assert decoded.findings == []
    np.testing.assert_array_equal(tree["image"].fillna(255), GiniFile(io.BytesIO(hawaii())).data)


def test_a_png_of_another_size_is_refused(tmp_path):
    png, definition = io.BytesIO(), plain()[:512]
    imsave(png, np.zeros((2, 2)), format="png")
    struct.pack_into(">2H", definition, 4, 0, 0)
    assert "stated size" in refusal(definition + png.getvalue(), tmp_path)


def test_damage_is_refused(tmp_path):
    assert "of its 520 rows" in refusal(hawaii()[:30_000], tmp_path)
    assert "definition block" in refusal(plain()[:100], tmp_path)
    assert "corrupt" in refusal(flipped(hawaii(), 30_000), tmp_path)


def test_a_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("rainshed.decoders.gini.MAX_BYTES", 2**20)
    assert "bomb" in refusal(hawaii() + zlib.compress(bytes(2**21)), tmp_path)


def small(counts, changes=(), as_png=False):
    """An image of one row, with the Hawaiian sample's definition but for some octets."""
    definition = plain()[:512]
    struct.pack_into(">2H", definition, 4, 1, len(counts))
    struct.pack_into(">2H", definition, 16, len(counts), 1)
    for offset, octets in dict(changes).items():
        definition[offset : offset + len(octets)] = octets
    rows = [counts, [255, 0] * (len(counts) // 2)]
    return bytes(definition) + (grey_png(rows) if as_png else bytes(rows[0] + rows[1]))


@pytest.mark.parametrize(
    ("changes", "at_3"),
    [({}, 328.5), ({3: b"\4", 8: b"\x63", 14: b"\xb4"}, 328.5), ({2: b"\x09\4"}, np.nan)],
    ids=["water vapour", "infrared with impossible hundredths", "several satellites"],
)
def test_temperatures_follow_the_standard_scale(changes, at_3, tmp_path):
    decoded, tree = stage(small([0, 3, 100, 175, 176, 200, 254, 255], changes), tmp_path)
    kelvin = tree["brightness_temperature"]
    np.testing.assert_array_equal(kelvin, [[np.nan, at_3, 280, 242.5, 242, 218, 164, np.nan]])
    assert (kelvin.attrs["units"], decoded.findings) == ("K", [])


@pytest.mark.parametrize("changes", [{3: b"\1"}, {3: b"\x11"}, {8: b"\x63"}])
def test_visible_derived_and_early_water_vapour_images_have_only_counts(changes, tmp_path):
    assert list(stage(small([1, 2], changes), tmp_path)[1].data_vars) == ["image"]


def test_a_composite_in_png_is_calibrated_by_its_own_table(tmp_path):
    numbers = (0, 1, -9999, -9995, 2, 255, -32, 94.5)  # GEMPAK's for DHR.
    table = b"".join((round(abs(n) * 1e4) | (n < 0) << 31).to_bytes(4) for n in numbers)
    changes = {1: b"\x63\1\x1c", 46: b"\x80dBZ     \2" + table}
    decoded, tree = stage(small(list(range(256)), changes, as_png=True), tmp_path)
    np.testing.assert_array_equal(tree["image"].fillna(255), [np.arange(256)])
    np.testing.assert_array_equal(tree["value"], [[np.nan, np.nan, *np.arange(-32, 95, 0.5)]])
    assert (tree["value"].attrs["units"], decoded.findings) == ("dBZ", [])
    assert decoded.dataset == "gini-east-conus-product-28"
