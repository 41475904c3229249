import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainshed.errors import RuleError
from rainshed.rules import files
from rainshed.rules.schema import load_schema, parse_schema
from tests.support.corpus import recorded
from tests.support.schema_samples import KINDER, SMALL


def split(text, **key):
    return parse_schema(text, "schema").split(key)


@pytest.mark.parametrize("case", recorded("conformance/fdb/cases.json", "name"))
def test_it_agrees_with_fdb(case):
    levels = KINDER.get(case["name"], case["expect"].get("levels"))
    if levels:
        expected = tuple({k: v for k, v in level.items() if v} for level in levels)
        assert split(case["schema"], **case["key"]) == expected
    elif case["expect"]["error"] == "bad-schema":
        with pytest.raises(RuleError, match=r"^schema, line \d+: "):
            parse_schema(case["schema"], "schema")
    else:
        schema = parse_schema(case["schema"], "schema")
        cause = "is of type" if case["expect"]["error"] == "bad-value" else "the key "
        with pytest.raises(RuleError, match=cause):
            schema.split(case["key"])


@pytest.mark.parametrize(
    ("kind", "value", "canonical"),
    [
        ("Time", "06", "0600"),
        ("Time", "600", "0600"),
        ("Time", "0", "0000"),
        ("Time", "6:30", "0630"),
        ("Time", "063000", "0630"),
        ("Time", "063015", "063015"),
        ("Date", "2024-02-09", "20240209"),
        ("Date", "00010101", "00010101"),
        ("Double", "1234567.5", "1.23457e+06"),
        ("Double", "12345678", "12345678"),
        ("ClimateMonthly", "feb", "2"),
        ("ClimateDaily", "0229", "0229"),
        ("Integer", "-3", "-3"),
        ("Lowercase", "ENFO", "enfo"),
        ("Default", "heightAboveGround", "heightAboveGround"),
    ],
)
def test_a_type_gives_the_canonical_form(kind, value, canonical):
    assert split(f"x: {kind}; [[[ x ]]]", x=value) == ({}, {}, {"x": canonical})


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("Date", "banana"),
        ("Date", "20240230"),
        ("Date", "-1"),
        ("Integer", "abc"),
        ("Integer", "1.5"),
        ("Time", "1260"),
        ("Time", "12000000"),
        ("Double", "nan"),
        ("Step", "soon"),
    ],
)
def test_a_type_refuses_what_it_cannot_read(kind, value):
    with pytest.raises(RuleError, match=f"x is of type {kind}. '{value}' is not"):
        split(f"x: {kind}; [[[ x ]]]", x=value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "line 1: there is no rule"),
        ("a: Step\n\n[a[b[c]]]", "line 1: the type of 'a' must end with ';'"),
        ("a: Step;\na: Date;\n[a[b[c]]]", "line 2: 'a' already has a type"),
        ("\n\nc: Colour;\n[a[b[c]]]", "line 3: 'Colour' is not a type"),
        ("[a[b[c]]]\n\nb: Step;", "line 3: expected '[' (brackets must pair up, and types come"),
        ("[a\n[b]]", "line 2: a rule must have three levels"),
        ("[a[b\n[c[d]]]]", "line 2: a rule must have three levels"),
        ("[a\n[b\n[c]]\n", "line 3: expected ']' to close the '[' of line 1, but found the end"),
        ("[a,\n,b[c[d]]]", "line 2: expected a keyword"),
        ("[a=\n[c[d]]]", "line 2: expected a value for 'a'"),
        ("[a, a[c[d]]]", "line 1: this level has 'a' twice"),
    ],
)
def test_a_fault_in_the_text_is_named_with_its_line(text, message):
    with pytest.raises(RuleError, match=re.escape(f"mine, {message}")):
        parse_schema(text, "mine")


def test_a_key_that_does_not_fit_is_told_what_to_change():
    with pytest.raises(RuleError, match=r"line 5: the rule needs var, .* 'var\?'"):
        split(SMALL, model="gfs", kind="fc", step="6", var="")
    with pytest.raises(RuleError, match=r"line 5: the rule has no place for number .* 'number-'"):
        split(SMALL, model="gfs", kind="fc", step="6", var="t", number="1")


def test_a_later_rule_does_not_rescue_a_key_whose_first_level_matched():
    with pytest.raises(RuleError, match="no branch"):
        split("[a [b=x [c]]] [a [b [c]]]", a="1", b="y", c="3")


def test_a_year_alone_does_not_use_up_the_date():
    with pytest.raises(RuleError, match="no place for date"):
        split("[date: Year [[]]]", date="20240209")


def test_a_type_stays_in_its_rule_and_an_unused_one_may_be_unknown():
    text = "z: Colour; [a=x, b: First3 [[]]] [a [[b]]]"
    assert split(text, a="y", b="pressure") == ({"a": "y"}, {}, {"b": "pressure"})


def test_one_value_may_be_excluded_and_every_third_level_counts():
    text = "[[ [a=!x, b-] [a, b] ]]"
    assert split(text, a="y", b="1")[2] == {"a": "y"}
    assert split(text, a="x", b="1")[2] == {"a": "x", "b": "1"}


def test_the_default_schema_orders_the_keywords_and_rounds_nothing(tmp_path):
    run = {
        "dataset": "gfs",
        "centre": "kwbc",
        "process": "96",
        "date": "20240209",
        "time": "060030",
    }
    group = {"levtype": "depthBelowLand", "grid": "ll1", "statistic": "avg", "interval": "6h"}
    field = {"step": "0-6", "levelist": "0.0000001-0.1234567", "number": "3", "param": "st"}
    schema = load_schema(tmp_path / "absent")
    levels = schema.split(dict(sorted((run | group | field).items())))
    assert [list(level.items()) for level in levels] == [
        list(level.items()) for level in (run, group, field)
    ]
    assert schema.keywords > {*run, *group, *field, "class", "repeat", "frequency"}


@pytest.mark.parametrize(
    "saved",
    [
        SMALL.encode("utf-8-sig"),
        SMALL.replace("\n", "\r\n\r\n").encode(),
        SMALL.replace("\n", "\r").encode(),
        SMALL.upper().encode(),
        SMALL.replace("model", "mo del\t").encode(),
    ],
    ids=["bom", "crlf", "cr", "capitals", "spaces"],
)
def test_the_operators_file_is_read_however_it_was_saved(saved, tmp_path):
    (tmp_path / "schema").write_bytes(saved)
    levels = load_schema(tmp_path).split({"model": "gfs", "kind": "fc", "step": "06", "var": "t"})
    assert levels == ({"model": "gfs"}, {"kind": "fc"}, {"step": "6", "var": "t"})


def test_a_file_that_cannot_be_read_does_not_give_way_to_the_default(tmp_path):
    path = tmp_path / "schema"
    path.write_text(SMALL, encoding="utf-16")
    with pytest.raises(RuleError, match="Save it as UTF-8"):
        load_schema(tmp_path)
    path.write_bytes(b" " * (files.MAX_RULE_FILE_BYTES + 1))
    with pytest.raises(RuleError, match="larger than"):
        load_schema(tmp_path)
    path.unlink()
    path.symlink_to("gone")
    with pytest.raises(RuleError, match="cannot be read"):
        load_schema(tmp_path)


@settings(derandomize=True, max_examples=300)
@given(st.integers(0, len(SMALL)), st.integers(0, 3), st.text("[],:;?-=!/#\n a", max_size=3))
def test_a_slip_in_the_text_gives_an_error_or_a_split_that_invents_nothing(start, length, slip):
    key = {"model": "gfs", "kind": "fc", "step": "6", "var": "t"}
    with suppress(RuleError):
        for level in split(SMALL[:start] + slip + SMALL[start + length :], **key):
            assert level.items() <= key.items()
