from datetime import UTC, datetime, timedelta

import pytest

from rainshed.rules.purge.model import times_to_delete
from rainshed.rules.purge.typo_guard import GuardedRuleSet
from tests.support.purge_samples import load, rule_set

NOW = datetime(2025, 3, 15, tzinfo=UTC)
TIMES = [NOW - timedelta(days=days) for days in range(5)]
MODELS = {"gfs", "gefs", "rtma", "urma"}


def section(kind, versions, keys=""):
    return f"[[purge]]\nkind = '{kind}'\nversions = {versions}\n{keys}\n"


def kept(rules, kind, values, others=()):
    """Count the versions, of five, that a purge leaves; and the remarks that it makes."""

    def stored(of, key):
        return [group.get(key, "") for group in (values, *others)] if of == kind else []

    guarded = GuardedRuleSet(rules, kind, stored, MODELS)
    return len(TIMES) - len(times_to_delete(guarded.rules_for(values), TIMES, NOW, None)), len(
        guarded.remarks
    )


@pytest.mark.parametrize(
    ("typed", "dataset"),
    [
        *((f"'{each}'", "ecmf-128") for each in ("ecmf128", "ecmf_128", "ecmwf-128", "ecmf-182")),
        *((f"'{each}'", "ecmf-128") for each in ("emcf-128", "ecmf", "ecmf128*", "*cfm-128")),
        ("['era5', 'gsf']", "gfs"),
        ("'hrr'", "hrrr"),
        ("'msms'", "mrms"),
        *((f"'{each}'", "hrrr") for each in ("gfs|hrrr", "gfs, hrrr", "gfs/hrrr", "^(gfs|hrrr)$")),
        *((f"'{each}'", "ecmf-128") for each in ("ecmf-12?", "ecmf-[0-9]*", "ecmf.*")),
        ("{ regex = 'HRRR' }", "hrrr"),
        ("{ regex = 'icon_.+' }", "icon-eu"),
        ("{ regex = 'era5|icon_eu' }", "icon-eu"),
    ],
)
def test_a_misspelt_rule_keeps_what_it_was_meant_to(tmp_path, typed, dataset):
    rules = load(tmp_path, section("grid", 1) + section("grid", 4, f"dataset = {typed}"))
    assert kept(rules, "grid", {"dataset": dataset}) == (4, 1)
    assert kept(rules, "grid", {"dataset": "nam"}) == (1, 0)


def test_it_deletes_nothing_that_would_otherwise_stay(tmp_path):
    typo, ours = section("grid", 1, "dataset = 'ecmf128'"), {"dataset": "ecmf-128"}
    assert kept(load(tmp_path, typo), "grid", ours) == (5, 0)
    assert kept(load(tmp_path, typo + section("grid", 3)), "grid", ours) == (3, 1)


def test_a_name_that_exists_or_is_a_models_is_no_typo(tmp_path):
    toml = section("grid", 1) + section("grid", -1, "dataset = ['gefs', 'ecmf-129']")
    rules, ours = load(tmp_path, toml), {"dataset": "ecmf-128"}
    assert kept(rules, "grid", {"dataset": "gfs"}) == (1, 0)
    assert kept(rules, "grid", ours, [{"dataset": "ecmf-129"}]) == (1, 0)
    assert kept(rules, "grid", ours) == (5, 1)
    rules = load(tmp_path, toml + section("grid", 2, "dataset = 'ecmf-128'"))
    assert kept(rules, "grid", ours) == (2, 0)


def test_a_rule_under_the_wrong_kind_keeps_its_dataset(tmp_path):
    rules = load(tmp_path, section("grid", 1) + section("file", -1, "dataset = 'gfs'"))
    assert kept(rules, "grid", {"dataset": "gfs"}) == (5, 1)


def test_short_codes_are_told_apart(tmp_path):
    rules = load(tmp_path, section("radar", 1) + section("radar", 3, "product = 'NOB'"))
    assert kept(rules, "radar", {"product": "N0B"}) == (3, 1)
    assert kept(rules, "radar", {"product": "N0G"}) == (1, 0)


def test_edex_names_are_compared_too(tmp_path):
    rule = "<rule><keyValue>{}</keyValue><versionsToKeep>4</versionsToKeep></rule>".format
    default = "<defaultRule><versionsToKeep>1</versionsToKeep></defaultRule>"
    text = rule_set("<key>info.datasetId</key>", default, rule("RAP31"), rule("RTMA25"))
    rules = load(tmp_path, grid=text)
    assert kept(rules, "grid", {"dataset": "rap"}) == (4, 1)
    assert kept(rules, "grid", {"dataset": "urma"}) == (1, 0)


def test_an_edex_pattern_that_lacks_its_regex_attribute_keeps_its_data(tmp_path):
    rule = "<rule><keyValue>NAM.*|GFS.*</keyValue><versionsToKeep>4</versionsToKeep></rule>"
    default = "<defaultRule><versionsToKeep>1</versionsToKeep></defaultRule>"
    rules = load(tmp_path, grid=rule_set("<key>info.datasetId</key>", default, rule))
    assert kept(rules, "grid", {"dataset": "gfs"}) == (4, 1)
    assert kept(rules, "grid", {"dataset": "hrrr"}) == (1, 0)


def test_a_misspelt_exception_to_a_wider_rule_keeps_its_data(tmp_path):
    toml = section("radar", 1, "product = 'N0B'")
    rules = load(tmp_path, toml + section("radar", 3, "product = 'NOB'\nsite = 'TLX'"))
    assert kept(rules, "radar", {"product": "N0B", "site": "TLX"}) == (3, 1)
    assert kept(rules, "radar", {"product": "N0B", "site": "DMX"}) == (1, 0)


@pytest.mark.parametrize(
    ("of_gfs", "of_gdas", "expected"), [(4, None, 4), (-1, None, 5), (1, None, 2), (4, 3, 3)]
)
def test_a_rule_that_keeps_gfs_keeps_gdas_too(tmp_path, of_gfs, of_gdas, expected):
    toml = section("grid", 2) + section("grid", of_gfs, "dataset = 'gfs'")
    toml += section("grid", of_gdas, "dataset = 'gdas'") if of_gdas else ""
    assert kept(load(tmp_path, toml), "grid", {"dataset": "gdas"}) == (expected, 0)
