"""Reading scour rules. These tests only load them: some name folders that are not ours."""

import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainshed.config.settings import Settings
from rainshed.errors import RuleError
from rainshed.findings import SourceLocation
from rainshed.rules.scour import ScourRule, load_scour_rules, parse_age
from tests.support.corpus import shared
from tests.support.docs import blocks


@pytest.fixture
def home(tmp_path):
    return Settings.load(tmp_path / "home").home


def load(home, conf="", toml="", excludes=""):
    (home / "rainshed.toml").write_text(toml)
    (home / "rules/scour.conf").write_text(conf)
    (home / "rules/scour_excludes.conf").write_text(excludes)
    return faults_apart(Settings.load(home))


def faults_apart(settings):
    rules, remarks = load_scour_rules(settings)
    return rules, [remark for remark in remarks if remark.severity == "error"]


@pytest.mark.parametrize(
    ("text", "hours"),
    {
        "2": 48, "1-06": 30, "0-06": 6, "1-06:30": 30.5, "-06": 6, "-6:15": 6.25, "-36": 36,
        "2-113055": 59 + 30 / 60 + 55 / 3600, "90-1130": 2171.5, "2d": 48, " 36H ": 36,
        "1d 12h": 36, "1.5 days": 36, "90min": 1.5, "1w": 168,
    }.items(),
)  # fmt: skip
def test_ages_are_read_as_meant(text, hours):
    assert parse_age(text) == timedelta(hours=hours)


@pytest.mark.parametrize(
    "text", ["", "-", "1-", "1O", "1.5", "1,5", "1-130", "-1130", "1-06:60", "3m", "1:30", "9" * 20]
)
def test_a_doubtful_age_is_refused(text):
    with pytest.raises(RuleError, match="is not an age"):
        parse_age(text)


@given(st.integers(0, 9999), st.integers(0, 23), st.integers(0, 59))
def test_every_spelling_of_an_age_agrees(d, h, m):
    forms = [f"{d}-{h:02}:{m:02}", f"{d}-{h:02}{m:02}", f"{d}-{h:02}{m:02}00", f"{d}d{h}h{m}min"]
    assert set(map(parse_age, forms)) == {timedelta(days=d, hours=h, minutes=m)}


@pytest.mark.parametrize(("name", "count"), [("awips", 1), ("docker", 11)])
def test_the_real_files_load(home, name, count):
    shutil.copy(shared(f"conformance/configs/scour/{name}_scour.conf"), home / "rules/scour.conf")
    rules, faults = faults_apart(Settings.load(home))
    assert ([rule.age for rule in rules], faults) == ([timedelta(days=1)] * count, [])


def test_the_examples_load(home):
    toml, conf = "".join(blocks("scour.md", "toml")), *blocks("scour.md", "conf")
    rules, faults = load(home, conf, toml)
    assert ([rule.keep_last for rule in rules], faults) == ([True] * 4, [])


def test_folders_are_found(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    conf = "a 1\r\n\traw/ 1 # a note\n./raw 1 #*#\n  # b 1\n~/x 1 * #note\nquarantine/a 1\n"
    rules, faults = load(home, conf, "[storage]\nquarantine = 's3://b/q'")
    assert not faults
    assert [(rule.folder, rule.pattern) for rule in rules] == [
        (f"{home}/data/a", "*"),
        (f"{home}/raw", "*"),
        (f"{home}/data/raw", "#*#"),
        (f"{tmp_path}/user/x", "*"),
        ("s3://b/q/a", "*"),
    ]


@pytest.mark.parametrize(
    "line",
    [
        *("a", "a 1 * .gif", "a /b 1", "a 1 b/*", "a 1 [[:odd:]]", "~no-such-user/a 1", "a\0 1"),
        *("/ 1", "// 1", "~ 1", "~root 1", "/home 1", "/home/anyone 1", ".. 1", "../.. 1"),
        *("../rules 1", "../postgres/data 1", "../prefect 1", "../store/gfs 1", "raw/../store 1"),
        *("../lanes 1", "../lanes/a/b 1", "link 1", "../rainshed.toml 1"),
        *("s3://other/a 1", "s3://b 1", "s3://b/arrays/gfs 1", "ftp://b 1"),
    ],
)
def test_a_faulty_or_unsafe_line_is_left_out_and_named(home, line):
    (home / "data").mkdir()
    (home / "data/link").symlink_to(home / "store")
    toml = "[storage]\nraw = 's3://b/raw'\n" * line.startswith("s3")
    toml += "[store]\nroots = ['lanes/a', 's3://b/arrays']"
    rules, faults = load(home, f"good 1\n{line}\n", toml)
    assert [rule.place.line for rule in rules] == [1]
    assert [fault.place.brief for fault in faults] == ["scour.conf:2"]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("folder = 'a'\nage = 1\npatern = '*.gif'", "did you mean pattern"),
        ("folder = 'a'\nage = -1", "negative"),
        ("folder = 'a'\nage = true", "not an age"),
        ("folder = ''\nage = 1", "names no folder"),
        ("folder = 'a'\nkeep_last = true", "age: it is required"),
    ],
)
def test_a_faulty_section_is_left_out_and_named(home, keys, complaint):
    rules, (fault,) = load(home, "good 1", f"\n[[scour]]\n{keys}")
    assert (len(rules), fault.place.brief) == (1, "rainshed.toml:2")
    assert complaint in fault.message


@pytest.mark.parametrize(
    "limit",
    [
        {"toml": "[[scour]]\nkeep_lats = true"},
        {"toml": "scour = 3"},
        {"toml": "[store]\ntype = 'odd'"},
        {"excludes": "~no-such-user/keep"},
        {"excludes": "a/kepe"},
        {"excludes": "a/*"},
    ],
)
def test_nothing_applies_while_a_limit_cannot_be_read(home, limit):
    rules, (fault,) = load(home, "a 1", **limit)
    assert rules == []
    assert "Nothing is scoured" in fault.message


@pytest.mark.parametrize(
    ("pattern", "matched"),
    {
        "*": "a1 b1 .a ^ *", "[^a]1": "b1", "[!a]1": "b1", "?[[:digit:]]": "a1 b1", r"\*": "*",
        "[a^]": "^", "A1": "",
    }.items(),
)  # fmt: skip
def test_patterns_are_those_of_find(pattern, matched):
    rule = ScourRule(SourceLocation(Path("rules")), "/a", timedelta(1), pattern)
    assert list(filter(rule.matches, ["a1", "b1", ".a", "^", "*"])) == matched.split()


def test_any_text_gives_rules_or_remarks(home):
    @given(st.text(" \t\n\0#~/.-:*[]^\\01ad", max_size=30))
    def check(text):
        rules, faults = load(home, text)
        said = [line for line in text.split("\n") if re.match(r"\s*[^#\s]", line)]
        assert len(rules) + len(faults) == len(said)

    check()


@pytest.mark.parametrize(
    ("line", "severity", "advice"),
    [
        ("raw 36 hours", "error", "write 36hours"),
        ('raw 2 "*.nids"', "warn", "Remove them"),
        ("RAW/20240315 2", "warn", "write raw"),
    ],
)
def test_a_rule_that_would_quietly_delete_nothing_is_named(home, line, severity, advice):
    (home / "rules/scour.conf").write_text(line)
    (remark,) = load_scour_rules(Settings.load(home))[1]
    assert (remark.severity, advice in remark.message) == (severity, True)


@pytest.mark.parametrize(
    "name", ["scour-excludes.conf", "scour_exclude.conf", "Scour_Exlcudes.txt"]
)
def test_nothing_applies_while_the_file_of_exclusions_is_misnamed(home, name):
    (home / "rules/scour.conf").write_text("a 1")
    (home / "rules" / name).write_text("a/keep")
    rules, (fault,) = faults_apart(Settings.load(home))
    assert (rules, "Name it scour_excludes.conf" in fault.message) == ([], True)


@pytest.mark.parametrize("path", ["rules/scour.excludes.conf", "scour_excludes.conf"])
def test_nothing_applies_while_the_file_of_exclusions_is_misplaced(home, path):
    (home / "rules/scour.conf").write_text("a 1")
    (home / path).write_text("a/keep")
    rules, (fault,) = faults_apart(Settings.load(home))
    assert (rules, fault.place.file) == ([], home / path)
