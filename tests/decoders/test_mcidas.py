import io

import numpy as np
import pyproj
import pytest
from PIL import Image

from tests.decoders.nexrad.staged import refusal, stage
from tests.support.satellite_samples import area

# The last chunk of a PNG. The checksum of the pixels comes before it.
PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
COUNTS = np.array([[0, 1, 100, 175], [176, 177, 254, 255], [9, 8, 7, 6]], np.uint8)
EARTH = (6378388, 81992)
RECT = (b"RECT", 10, 600000, 1, 1300000, 1000, 2000, *EARTH, 0, 0)
# A navigation block; the first line and element, and their steps; and the latitude and longitude
# of the four corners, as VisAD's AREAnav gives them.
NAVIGATIONS = [
    (
        (b"PS  ", -1530, 830, 600000, 2381, 1050000, *EARTH),
        (6, -159, 500, 700),
        (49.8496, -137.7767, 48.4641, -69.1215, 32.8606, -126.3050, 32.0389, -81.3422),
    ),
    (
        (b"PS  ", 0, 0, -600000, 4000, 1401530, *EARTH, 0, -1, -900000),
        (-600, -500, 500, 400),
        (-60.5855, 100.4528, -55.5696, -170.3430, -65.7114, 11.5985, -59.6795, -99.9968),
    ),
    (
        (b"MERC", 5000, 5000, 0, 8000, 1600000, *EARTH),
        (3563, 3501, 900, 800),
        (71.2709, 92.2783, 71.2709, -95.2520, -25.2289, 92.2783, -25.2289, -95.2520),
    ),
    (
        (b"LAMB", -2000, 500, 300000, 600000, 4000, 953000, 6371200),
        (-900, 100, 200, 300),
        (57.9208, -123.4263, 56.5423, -61.3397, 43.7931, -116.3666, 42.7241, -69.7373),
    ),
    (RECT, (20, 5, 100, 150), (59, -129.2, 59, -39.2, 39, -129.2, 39, -39.2)),
    (
        (b"RECT", 901, 0, 1801, 200000, 100000, 10000, *EARTH, 0, -1, 0, 0, 6, 5),
        (1, 2, 800, 1100),
        (90, -159.9, 90, 170.1, -70, -159.9, -70, 170.1),
    ),
    (
        (b"MOLL", 5000, 5000, 1000, 75, 0, *EARTH),
        (4300, 3400, 500, 900),
        (np.nan, np.nan, 54.2798, 63.6277, -22.0961, 134.0470, -22.0961, 28.7802),
    ),
    (
        (b"MOLL", 500, 500, 30, 0, 0, *EARTH, 0, 0, 0, 0, 0, 0, b"KMPP"),
        (400, 350, 80, 90),
        (51.2121, -120.2595, 51.2121, 96.2076, -29.6246, -97.9349, -29.6246, 78.3479),
    ),
]


def position(tree, row, column):
    pixel = tree.to_dataset().isel(y=row, x=column)
    if "crs" in pixel.coords:
        projection = pyproj.Proj(pyproj.CRS.from_cf(pixel["crs"].attrs))
        return projection(float(pixel["x"]), float(pixel["y"]), inverse=True)[::-1]
    return [float(pixel[n]) for n in (("latitude", "longitude") if "latitude" in pixel else "yx")]


@pytest.mark.parametrize(("block", "window", "corners"), NAVIGATIONS)
def test_corners_lie_where_the_reference_reader_puts_them(block, window, corners, tmp_path):
    words = dict(zip((6, 7, 12, 13), window, strict=True))
    decoded, tree = stage(area(COUNTS, block, words, "<"), tmp_path)
    found = [degrees for row in (0, 2) for at in (0, 3) for degrees in position(tree, row, at)]
    assert found == pytest.approx(corners, abs=1e-3, nan_ok=True)
    assert decoded.findings == []
    assert decoded.metadata.box.south <= np.nanmin(corners[::2]) + 1e-3


@pytest.mark.parametrize(("order", "as_png"), [(">", False), ("<", False), ("<", True)])
def test_counts_are_pillows_in_any_form(order, as_png, tmp_path):
    counts, prefixes = COUNTS.astype("u2") * 200, bytes(range(12))
    decoded, tree = stage(area(counts, RECT, None, order, prefixes, as_png), tmp_path)
    np.testing.assert_array_equal(tree["image"], counts)
    np.testing.assert_array_equal(Image.open(io.BytesIO(area(counts, prefixes=prefixes))), counts)
    assert (decoded.kind, decoded.dataset) == ("mcidas", "mcidas-70-band4-rect")
    assert decoded.metadata.start.isoformat() == "2024-03-05T07:45:00+00:00"
    assert (list(tree.data_vars), tree.attrs["history"]) == (["image"], "IMGCOPY A B")


def test_infrared_brightness_is_calibrated_and_a_line_without_its_code_is_missing(tmp_path):
    prefixes = b"".join(code.to_bytes(4) for code in (77, 77, 0))
    tree = stage(area(COUNTS, RECT, {36: 77}, prefixes=prefixes), tmp_path)[1]
    np.testing.assert_array_equal(tree["image"], [*COUNTS[:2], [np.nan] * 4])
    kelvin = [[np.nan, 329.5, 280, 242.5], [242, 241, 164, np.nan], [np.nan] * 4]
    np.testing.assert_array_equal(tree["brightness_temperature"], kelvin)


@pytest.mark.parametrize("words", [{19: 1}, {3: 2}, {57: b"PRD "}, {52: b"GVAR", 53: b"RAW "}])
def test_other_counts_are_not_calibrated(words, tmp_path):
    assert list(stage(area(COUNTS, RECT, words), tmp_path)[1].data_vars) == ["image"]


def test_bands_are_interleaved(tmp_path):
    tree = stage(area(np.dstack([COUNTS, COUNTS // 2]), RECT, {19: 0b10010}), tmp_path)[1]
    np.testing.assert_array_equal(tree["image"].sel(band=5), COUNTS // 2)


@pytest.mark.parametrize(
    ("block", "why"),
    [
        ((b"GVAR",), "the navigation GVAR"),
        ((), "no navigation block"),
        ((b"MERC", 0, 0, 200000, 8000, 0, *EARTH), "values that Rainshed does not read"),
    ],
)
def test_an_unknown_navigation_is_not_guessed(block, why, tmp_path):
    decoded, tree = stage(area(COUNTS, block, {6: 100, 12: 4}), tmp_path)
    (finding,) = decoded.findings
    assert (finding.severity, why in finding.message, decoded.metadata.box) == ("warn", True, None)
    assert (set(tree.coords), list(tree["line"])) == ({"line", "element", "time"}, [100, 104, 108])


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (area(COUNTS)[:100], "within its directory"),
        (area(COUNTS)[:776], "after 2 of its 3 lines"),
        (area(COUNTS, as_png=True)[:-30], "PNG image is damaged"),
        (area(COUNTS, as_png=True)[:-16] + bytes(4) + PNG_END, "PNG image is damaged"),
        (area(COUNTS, words={10: 5}, as_png=True), "not of the stated size"),
        (area(COUNTS, words={9: 2**30}), "archive bomb"),
        (area(COUNTS, words={14: 0}), "impossible size"),
        (area(COUNTS, words={4: 124_400}), "its date 124400"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_refused(content, why, tmp_path):
    assert why in refusal(content, tmp_path)
