import numpy as np
import pytest

from tests.decoders.nexrad.staged import refusal, stage
from tests.support.satellite_samples import UALF, UALF2, USPLN, USPLN_HEADER, nldn

SECONDS = 1_709_668_810
TIME = np.datetime64("2024-03-05T20:00:10.250")
FIRST = {"latitude": 30.5, "longitude": -90.25}


def first_stroke(tree):
    assert tree["time"].values[0] == TIME
    return {name: float(tree[name][0]) for name in tree.variables if name != "time"}


@pytest.mark.parametrize("fraction", [250_000, 250_000_000])
def test_nldn_with_microseconds_or_nanoseconds_in_appended_products(fraction, tmp_path):
    later = nldn((SECONDS + 60, 0, 40_000, -100_000))
    decoded, tree = stage(nldn((SECONDS, fraction, 30_500, -90_250)) + nldn() + later, tmp_path)
    assert first_stroke(tree) == FIRST | {
        "signal_strength": -87,
        "multiplicity": 2,
        "ellipse_size": 3,
        "ellipse_eccentricity": 9,
        "ellipse_angle": 157,
        "chi_square": 1,
    }
    assert (decoded.kind, decoded.dataset, decoded.findings) == ("nldn", "lightning-nldn", [])
    assert decoded.metadata.box == (-100, 30.5, -90.25, 40)
    assert decoded.metadata.end.isoformat() == "2024-03-05T20:01:10+00:00"


def test_uspln_marks_cloud_flashes_and_unknown_currents(tmp_path):
    decoded, tree = stage(USPLN + USPLN_HEADER, tmp_path)
    ellipse = {"major_axis": 0.75, "minor_axis": 0.25, "ellipse_angle": 33}
    assert first_stroke(tree) == FIRST | ellipse | {"peak_current": -33.6, "in_cloud": 0}
    np.testing.assert_array_equal(tree["peak_current"], [-33.6, np.nan, np.nan])
    assert list(tree["in_cloud"]) == [0, 1, 0]
    assert (decoded.dataset, decoded.findings) == ("lightning-uspln", [])


def test_the_original_form_of_napln(tmp_path):
    header = b"LIGHTNING-NAPLN1,2024-03-05T20:01:00,2024-03-05T20:01:00\n"
    decoded, tree = stage(header + b"2024-03-05T20:00:10.25,30.5,-90.25,12,1\n", tmp_path)
    assert first_stroke(tree) == FIRST | {"peak_current": 12, "multiplicity": 1, "in_cloud": 0}
    assert decoded.dataset == "lightning-napln"


@pytest.mark.parametrize("content", [UALF, UALF2])
def test_ualf(content, tmp_path):
    assert first_stroke(stage(content, tmp_path)[1]) == FIRST | {
        "peak_current": -8,
        "multiplicity": 2,
        "sensors": 5,
        "in_cloud": 1,
        "chi_square": 0.66,
        "ellipse_angle": 64.75,
        "semi_major_axis": 0.4,
        "semi_minor_axis": 0.2,
    }


def test_a_last_line_that_is_cut_short_is_not_read_in_the_other_form(tmp_path):
    decoded, tree = stage(USPLN + b"2024-03-05T20:00:13,33.5,-90,12,0.7", tmp_path)
    assert "multiplicity" not in tree
    assert "1 of its lines cannot be read" in decoded.findings[0].message


def test_a_bad_line_costs_only_itself(tmp_path):
    decoded, tree = stage(USPLN.replace(b"31.5", b"131.5") + b"2024-03-05T20:00:13,3", tmp_path)
    assert list(tree["latitude"]) == [30.5, 32.5]
    assert [each.message for each in decoded.findings] == [
        "2 of its lines cannot be read as strokes, the first being 3."
    ]


@pytest.mark.parametrize("content", [nldn(), USPLN_HEADER])
def test_a_minute_without_lightning_is_no_fault(content, tmp_path):
    assert stage(content, tmp_path)[0].why_kept == "it reports no lightning"


def test_damage_is_refused(tmp_path):
    assert "within a record" in refusal(nldn((SECONDS, 0, 0, 0))[:-1], tmp_path)
    assert "impossible position" in refusal(nldn((SECONDS, 0, 91_000, 0)), tmp_path)
    assert "1 of its lines" in refusal(USPLN_HEADER + b"noise", tmp_path)
