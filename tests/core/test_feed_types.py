import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainshed.errors import RuleError
from rainshed.feed_types import feed_mask, feed_name


@pytest.mark.parametrize(
    ("expression", "mask"),
    [
        ("IDS|DDPLUS", 0b1011),
        ("wmo - hds", 0b1011),
        ("HDS|WMO-HDS", 0b1111),
        ("(HDS+WMO)-HRS", 0b1011),
        ("~EXP", 2**32 - 1 - 2**30),
        ("CRAFT", 2**28),
        ("604", 2**17),
        ("FT23", 2**23),
        ("NPORT", sum(2**bit for bit in range(22, 27))),
    ],
)
def test_expressions_have_ldms_bits(expression, mask):
    assert feed_mask(expression) == mask


@pytest.mark.parametrize("expression", ["", "3", "WMO|", "(WMO", "WMO HDS", "NGRD", "(" * 300])
def test_what_is_no_feed_type_is_refused(expression):
    with pytest.raises(RuleError, match="feed type"):
        feed_mask(expression)


@given(st.integers(0, 2**32 - 1))
def test_a_name_gives_its_bits_back(mask):
    assert feed_mask(feed_name(mask)) == mask


def test_text_is_named_as_ldm_names_it():
    assert feed_name(0b1011) == "IDS|DDPLUS"
