import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainshed.errors import RuleError
from rainshed.rules.steps import format_step, parse_step

HOUR = 3600


@pytest.mark.parametrize(
    ("text", "ends", "canonical"),
    [
        ("0", (0, 0), "0"),
        ("006", (6 * HOUR, 6 * HOUR), "6"),
        ("6h", (6 * HOUR, 6 * HOUR), "6"),
        (" 6H ", (6 * HOUR, 6 * HOUR), "6"),
        ("60m", (HOUR, HOUR), "1"),
        ("30m", (1800, 1800), "30m"),
        ("90m", (5400, 5400), "1h30m"),
        ("1.5", (5400, 5400), "1h30m"),
        ("0.1", (360, 360), "6m"),
        ("10s", (10, 10), "10s"),
        ("3610s", (3610, 3610), "1h10s"),
        ("2d", (48 * HOUR, 48 * HOUR), "48"),
        ("00-06", (0, 6 * HOUR), "0-6"),
        ("6-6", (6 * HOUR, 6 * HOUR), "6"),
        ("45m-60m", (2700, HOUR), "45m-1"),
        ("-1", (-HOUR, -HOUR), "-1"),
        ("-90m", (-5400, -5400), "-1h30m"),
        ("-1-0", (-HOUR, 0), "-1-0"),
        ("-6--3", (-6 * HOUR, -3 * HOUR), "-6--3"),
    ],
)
def test_a_step_is_read_and_made_canonical(text, ends, canonical):
    assert parse_step(text) == ends
    assert format_step(*ends) == canonical


@pytest.mark.parametrize("text", ["", "-", "h", "six", "6-", "1-2-3", "30m1h", "1h30", "9" * 50])
def test_what_is_no_step_is_refused(text):
    with pytest.raises(RuleError, match="is not a step"):
        parse_step(text)


def test_a_range_may_not_run_backwards():
    with pytest.raises(RuleError, match="ends before it starts"):
        parse_step("12-6")


@settings(derandomize=True)
@given(st.integers(-(10**10), 10**10), st.integers(0, 10**10))
def test_the_canonical_form_reads_back(start, length):
    assert parse_step(format_step(start, start + length)) == (start, start + length)
