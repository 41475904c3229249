import pytest
from pydantic import ValidationError, validate_call

from rainshed.errors import BadInputError
from rainshed.filters.renaming import rename


@pytest.mark.parametrize(
    ("pattern", "to", "expected"),
    [
        (r"^(\w+)\.(\d+)", r"\2/\1", "2024/gfs.f006"),
        (r"^(?P<model>gfs)", r"météo-\g<model>", "météo-gfs.2024.f006"),
        (r"\.", "_", "gfs_2024_f006"),
        ("nam", "x", "gfs.2024.f006"),
    ],
)
def test_only_the_name_and_feed_change(as_input, outputs_of, pattern, to, expected):
    product = as_input(b"bytes", "gfs.2024.f006")
    (output,) = outputs_of(validate_call(rename), product, pattern=pattern, to=to, feed="ngrid")
    assert (output.name, output.content, output.feed) == (expected, b"bytes", "NGRID")


def test_a_pattern_that_would_backtrack_for_ever_does_not(as_input):
    name = "a" * 200 + "!"
    assert rename(as_input(b"x", name), pattern="^(a+)+$", to="b").name == name


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"pattern": "("}, "RE2"), ({"pattern": "(?=a)"}, "RE2"), ({"feed": "NGRIB"}, "feed type")],
)
def test_bad_options_fail_validation(as_input, options, cause):
    with pytest.raises(ValidationError, match=cause):
        validate_call(rename)(as_input(b"x"), **{"pattern": "a", "to": "b"} | options)


@pytest.mark.parametrize(
    ("to", "cause"), [(r"\2", "lacks"), (r"\g<x>", "lacks"), ("", "no name"), ("a/", "no name")]
)
def test_a_replacement_that_cannot_work(as_input, to, cause):
    with pytest.raises(BadInputError, match=cause):
        rename(as_input(b"x"), pattern="^(.+)$", to=to)
