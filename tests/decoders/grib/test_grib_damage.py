"""Framing: what lies around messages, and what is left when some are damaged."""

import io
import tarfile
from itertools import accumulate

import eccodes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainshed.cli.samples import grib_message
from rainshed.decoders.grib.decoder import GribDecoder
from rainshed.decoders.message_files import MAX_FAULTS
from rainshed.errors import BadInputError
from tests.support.grib_samples import HEADING, PATTERN, joined, message, patched, sections

A, B, C = (message(step=step) for step in (0, 6, 12))
MIXED = [
    message(step=0, packingType="grid_simple"),
    message(step=6, packingType="grid_simple", edition=1),
    message(step="6-12", param="tp", level=None, packingType="grid_ccsds"),
]
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def steps(decoded):
    return [field.key["step"] for field in decoded.fields]


def faults(decoded):
    return [finding.message for finding in decoded.findings if finding.severity == "quarantine"]


@pytest.mark.parametrize(
    ("before", "after"),
    [(HEADING, b"\r\r\n\x03"), (bytes(5000), bytes(9000)), (len(A).to_bytes(4),) * 2],
    ids=["WMO envelope", "padding", "Fortran records"],
)
def test_ordinary_wrapping_is_passed_over(before, after, decode):
    data = before + A + after + before + B + after
    assert GribDecoder().recognises(data)
    assert (steps(decode(data)), decode(data).findings) == (["0", "6"], [])


def test_text_about_grib_and_an_archive_of_it_are_not_grib():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        member = tarfile.TarInfo("a.grib2")
        member.size = len(A)
        tar.addfile(member, io.BytesIO(A))
    for head in (b"", b"GRIB", b"GRIB 2 files end in 7777.\n" * 9, archive.getvalue()):
        assert not GribDecoder().recognises(head)


def test_an_empty_file_is_refused(decode):
    with pytest.raises(BadInputError, match="empty"):
        decode(b"")


def test_a_short_message_is_named_and_its_neighbours_are_kept(decode):
    decoded = decode(A + B[:-100] + C)
    assert steps(decoded) == ["0", "12"]
    assert [field.position for field in decoded.fields] == [0, 1]
    assert faults(decoded) == ["message 2 ends 100 bytes early; send the file again"]


def test_a_short_message_is_noticed_when_the_next_one_fills_it_exactly(decode):
    decoded = decode(grib_message(np.arange(800.0).reshape(20, 40))[: -len(B)] + B)
    assert steps(decoded) == ["6"]
    assert faults(decoded) == [f"message 1 ends {len(B)} bytes early; send the file again"]


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize(
    ("offset", "new"),
    [(0, b"\0\0\0\0"), (7, b"\x09"), (8, b"\xff"), (15, b"\1"), (37, b"\x7f"), (len(B) - 1, b"8")],
    ids=["marker", "edition", "huge length", "short length", "section length", "end"],
)
def test_a_corrupt_message_costs_only_itself(offset, new, is_last, decode):
    bad = patched(B, offset, new)
    decoded = decode(A + C + bad if is_last else A + bad + C)
    assert steps(decoded) == ["0", "12"]
    assert len(faults(decoded)) == 1


@pytest.mark.parametrize("tail", [b"GR", B[:4], B[:12], B[:20], HEADING, HEADING[:8]])
def test_a_file_cut_before_a_message_has_begun_is_not_taken_for_whole(tail, decode):
    assert faults(decode(A + tail)) == [
        "the file ends in the first bytes of message 2; send the file again"
    ]


def test_stray_text_only_warns(decode):
    [finding] = decode(A + b"<html>502 Bad Gateway</html>" + B).findings
    assert finding.severity == "warn"
    assert finding.message.startswith("28 bytes after message 1")


@pytest.mark.parametrize(
    "preamble",
    [bytes(range(256)) * 40, "Météo: GRIB édition 2\n".encode(), b"\x40\x0c" + b"\xff" * 22],
    ids=["binary index", "UTF-8", "binary header"],
)
def test_a_preamble_only_warns(preamble, decode):
    assert GribDecoder().recognises(preamble + A)
    decoded = decode(preamble + A + preamble[:100] + B)
    assert steps(decoded) == ["0", "6"]
    assert [finding.severity for finding in decoded.findings] == ["warn", "warn"]


@pytest.mark.parametrize("remains", [B[50:], b"XXXX" + B[4:] + bytes(900), patched(B, 8, b"\xff")])
def test_the_remains_of_a_first_message_are_not_taken_for_a_preamble(remains, decode):
    decoded = decode(remains + C)
    assert (steps(decoded), len(faults(decoded))) == (["12"], 1)


def test_a_field_that_eccodes_cannot_unpack_is_named_without_chatter(decode, capfd):
    parts = sections(message(packingType="grid_simple"))
    parts[5] = patched(parts[5], 19, b"\x20")
    decoded = decode(A + joined(*parts.values()) + C)
    assert steps(decoded) == ["0", "12"]
    assert faults(decoded)[0].startswith("message 2 cannot be decoded")
    assert capfd.readouterr().err == ""


def test_an_impossible_date_is_named(decode):
    assert "impossible date" in faults(decode(patched(A, 30, b"\x0d")))[0]


def test_too_many_points_are_refused(decode):
    parts = sections(A)
    parts[3] = patched(parts[3], 6, (200_000_001).to_bytes(4))
    assert "over the limit of 200,000,000" in faults(decode(joined(*parts.values())))[0]


def test_strays_past_the_tenth_are_counted_and_cost_no_field(decode):
    steps = range(13)
    fields, findings = decode(b"<html>502 Bad Gateway</html>".join(message(step=n) for n in steps))
    assert [field.key["step"] for field in fields] == list(map(str, steps))
    assert [finding.severity for finding in findings] == ["warn"] * 11
    assert "in 2 more places" in findings[-1].message


def test_endless_damage_ends_with_a_finding(decode):
    found = faults(decode(A[:30] * 5 * MAX_FAULTS))
    assert len(found) == MAX_FAULTS + 1
    assert "read no more" in found[-1]


def test_fields_of_one_message_share_an_earlier_bitmap(decode):
    holed = np.where(PATTERN > 1, PATTERN, np.nan)
    first, second = (sections(grib_message(holed + step, step=step)) for step in (0, 6))
    same_bitmap = b"\0\0\0\6\6\xfe"
    decoded = decode(joined(*first.values(), second[4], second[5], same_bitmap, second[7]))
    assert steps(decoded) == ["0", "6"]
    np.testing.assert_array_equal(decoded.fields[1].values, holed + 6)
    orphan = joined(*(first | {6: same_bitmap}).values())
    assert "earlier bitmap" in faults(decode(orphan))[0]


@pytest.mark.parametrize("rows", [1100, 2200])
def test_grib1_beyond_its_length_field(rows, decode):
    values = np.arange(rows * 2880.0).reshape(rows, 2880) % 4093
    handle = eccodes.codes_new_from_message(grib_message(values, centre=98, bitsPerValue=24))
    eccodes.codes_set(handle, "edition", 1)
    data = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    assert data[4] & 0x80
    (large, _), findings = decode(data + B)
    assert findings == []
    np.testing.assert_array_equal(large.values, values)


@SEEDED
@given(st.integers(8, sum(map(len, MIXED))))
def test_a_cut_inside_a_message_is_reported_and_keeps_what_came_before(decode, cut):
    ends = list(accumulate(map(len, MIXED)))
    decoded = decode(b"".join(MIXED)[:cut])
    assert len(decoded.fields) == sum(end <= cut for end in ends)
    # A download by byte range often ends with the first byte of the next message.
    assert len(decoded.findings) == (cut not in ends and cut - 1 not in ends)


@pytest.mark.slow
@SEEDED
@given(st.sampled_from(MIXED), st.integers(0, 300), st.binary(min_size=1, max_size=4))
def test_corruption_anywhere_gives_a_field_or_a_finding(decode, victim, offset, noise):
    bad = patched(victim, offset % len(victim), noise)[: len(victim)]
    decoded = decode(message(step=48) + bad + message(step=72))
    assert (steps(decoded)[0], steps(decoded)[-1]) == ("48", "72")
    assert len(decoded.fields) == 3 or decoded.findings
