import shutil
from datetime import UTC, datetime, timedelta

import pytest

from rainshed.rules.purge.kinds import KINDS
from rainshed.rules.purge.model import times_to_delete
from tests.support.corpus import shared
from tests.support.purge_samples import load, rule_set

NOW = datetime(2025, 3, 15, 12, 40, tzinfo=UTC)
KEY = "<key>info.datasetId</key>"
A_DAY = "<defaultRule><period>01-00:00:00</period></defaultRule>"


def rule(value, versions, attributes=""):
    body = f"<keyValue>{value}</keyValue><versionsToKeep>{versions}</versionsToKeep>"
    return f"<rule {attributes}>{body}</rule>"


def terms(loaded, kind, **values):
    return [str(each).partition(" ")[2][1:-1] for each in loaded.sets[kind].rules_for(values)]


def remarks(loaded, severity):
    return [remark for remark in loaded.remarks if remark.severity == severity]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    shutil.copytree(shared("conformance/configs/purge"), home / "rules/purge")
    assert len(list(home.glob("rules/purge/*.xml"))) == 10
    return load(home)


def test_the_real_files_load(real):
    assert (real.faults, remarks(real, "error"), remarks(real, "warn")) == ({}, [], [])
    kinds = {"grid", "metar", "radar", "satellite", "sounding", "surface", "warning"}
    assert real.sets.keys() == kinds
    unused = [note.place.file.name.partition("Purge")[0] for note in remarks(real, "note")]
    assert unused == ["binlightning", "bufrsigwx", "gpd"]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("grid", {"dataset": "rap"}, ["4 versions"]),
        ("grid", {"dataset": "hrrr"}, ["4 versions"]),
        ("grid", {"dataset": "urma"}, ["24 versions"]),
        ("grid", {"dataset": "mrms"}, ["8h"]),
        ("grid", {"dataset": "narr"}, ["40d"]),
        ("grid", {"dataset": "gfs"}, ["2 versions, 7d"]),
        ("grid", {"dataset": "my-hrrr"}, ["2 versions, 7d"]),
        ("radar", {"site": "KLIX"}, ["1d"]),
        ("satellite", {"sector": "East CONUS", "channel": "Visible"}, ["18h"]),
        ("satellite", {"channel": "PW (Sounder)"}, ["12h"]),
        ("satellite", {"channel": "Sounder (Visible)"}, ["18h", "12h"]),
        ("satellite", {"sector": "CONUS", "channel": "13"}, ["1d"]),
        ("sounding", {}, ["120 versions, every 1h, to the nearest 1h"]),
        ("warning", {"phensig": "TO.W"}, ["20d"]),
        ("surface", {"type": "unheard of"}, []),
    ],
)
def test_the_real_rules_find_our_data(real, kind, values, expected):
    assert terms(real, kind, **values) == expected


def test_the_real_rules_thin_observations(real):
    hours = [NOW.replace(minute=0) - timedelta(hours=n) for n in range(24 * 60)]
    noons = set(hours[: 50 * 24 : 24])
    gone = times_to_delete(real.sets["metar"].rules_for({}), hours, NOW, None)
    kept = {*hours[:34], *hours[: 38 * 3 : 3], *hours[: 42 * 6 : 6], *noons}
    assert set(hours) - gone.keys() == kept
    gone = times_to_delete(real.sets["surface"].rules_for({"type": "synop"}), hours, NOW, None)
    assert set(hours) - gone.keys() == {*hours[:50], *noons}


def test_nothing_is_implied_and_a_year_is_a_year(tmp_path):
    assert load(tmp_path).sets == {}
    year = "<rule><keyValue> GFS20 </keyValue><period>365-00:00:00</period></rule>"
    loaded = load(tmp_path, grid=rule_set(KEY, year))
    assert terms(loaded, "grid", dataset="nam") == []
    assert str(*loaded.sets["grid"].rules_for({"dataset": "gfs"})) == "gridPurgeRules.xml:3 (365d)"
    assert loaded.sets["grid"].horizon(NOW) == NOW - timedelta(days=365)


def test_a_default_file_is_lent_only_where_edex_would(tmp_path):
    toml = '[[purge]]\nkind = "file"\ndataset = "ice"\nversions = 3'
    files = {"grid": rule_set(KEY, rule("NAM12", 4)), "taf": rule_set()}
    loaded = load(tmp_path, toml, default=rule_set(A_DAY), **files)
    assert terms(loaded, "grid", dataset="gfs") == terms(loaded, "radar") == ["1d"]
    assert terms(loaded, "file", dataset="cmip") == terms(loaded, "taf") == []
    assert load(tmp_path, toml, default="<oops").sets.keys() == {"file", "taf"}


def test_literals_beat_patterns_and_lists_that_tie_must_agree(tmp_path):
    thinning = "<rule><keyValue>RAP40</keyValue><versionsToKeep>1</versionsToKeep>"
    thinning += "<delta>=00-02:00:00</delta></rule>"
    text = rule_set(KEY, rule("R.*", 9, 'regex="true"'), rule("RAP13", 2), thinning)
    rules = load(tmp_path, grid=text).sets["grid"].rules_for({"dataset": "rap"})
    times = [NOW.replace(hour=hour, minute=0) for hour in range(7, 13)]
    assert [time.hour for time in times_to_delete(rules, times, NOW, None)] == [9, 7]


def test_files_with_a_suffix_add_rules_but_no_default(tmp_path):
    loaded = load(tmp_path, grid=rule_set(KEY), grid_site=rule_set(KEY, A_DAY, rule("HRRR", 6)))
    assert terms(loaded, "grid", dataset="hrrr") == ["6 versions"]
    assert terms(loaded, "grid", dataset="gfs") == []
    assert len(remarks(loaded, "warn")) == 1
    assert "keys are not those" in load(tmp_path, grid_site=rule_set()).faults["grid"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("<rule><period>7 fortnights</period></rule>", "no length of time"),
        ("<rule><period>=01-00:00:00</period></rule>", "no length of time"),
        ("<rule><period/></rule>", "no length of time"),
        ("<rule><period>1d</period><period>2d</period></rule>", "twice"),
        ("<rule><delta>=00-00:00:00</delta></rule>", "no length"),
        ("<rule><keyvalue>GFS</keyvalue><period>1d</period></rule>", "Write keyValue"),
        ("<rule>GFS<period>1d</period></rule>", "loose text"),
        ("<rule><logOnly>yes</logOnly></rule>", "true or false"),
        ("<rule><id><key>GFS</key></id></rule>", "<keyValue>"),
        ("<defaultRule><keyValue>GFS</keyValue></defaultRule>", "unknown in <defaultRule>"),
        (rule("GFS", "two"), "whole number"),
        (rule("", 2), "empty"),
        (rule("GFS(", 2, 'regex="true"'), "cannot be used"),
        (rule("GFS.*", 2, 'regexp="true"'), "Write regex"),
        (rule("GFS</keyValue><keyValue>T", 2), "more values"),
        ("<key>info.level</key>", "not known"),
        ("<rule></rules>", "not XML"),
    ],
)
def test_an_unreadable_rule_stops_its_kind_alone(tmp_path, line, cause):
    loaded = load(tmp_path, grid=rule_set(KEY, A_DAY, line), radar=rule_set(A_DAY))
    assert list(loaded.sets) == ["radar"]
    assert "gridPurgeRules.xml, line 4" in loaded.faults["grid"]
    assert cause in loaded.faults["grid"]


def test_a_misnamed_file_does_not_leave_its_kind_to_the_default(tmp_path):
    loaded = load(tmp_path, default=rule_set(A_DAY), grids=rule_set())
    assert list(loaded.faults) == ["grid"]
    (tmp_path / "rules/purge/radarPurgeRule.xml").write_text(rule_set())
    assert load(tmp_path).faults.keys() == {"grid", "radar"}


@pytest.mark.parametrize("path", ["purge/gridPurgeRules.xml.txt", "gridPurgeRules.xml"])
def test_a_misplaced_file_does_not_either(tmp_path, path):
    load(tmp_path, default=rule_set(A_DAY))
    (tmp_path / "rules" / path).write_text(rule_set())
    assert list(load(tmp_path).faults) == ["grid"]
    assert load(tmp_path, grid=rule_set()).faults == {}


def test_edex_plugins_that_sound_like_ours_are_no_typos(tmp_path):
    plugins = ("nctext", "nctaf", "goessounding", "poessounding", "bufrmosGFS", "ldadprofiler")
    loaded = load(tmp_path, **dict.fromkeys(("default", *plugins), rule_set(A_DAY)))
    assert (loaded.faults, loaded.sets.keys()) == ({}, KINDS.keys())
    assert list(load(tmp_path, texts=rule_set()).faults) == ["text"]


def test_traps(tmp_path):
    loose = "<rule><keyValue>NAM12</keyValue><period>1d</period><delta>01-00:00:00</delta></rule>"
    loaded = load(tmp_path, grid=rule_set(KEY, rule("GFS.*", 2), loose))
    assert [trap.place.line for trap in remarks(loaded, "warn")] == [3, 4]
    assert terms(loaded, "grid", dataset="gfs") == []
    assert terms(loaded, "grid", dataset="nam") == ["does nothing"]


def test_rules_in_toml(tmp_path):
    loaded = load(
        tmp_path,
        """
        [[purge]]
        kind = "Grid"
        period = "2 days 12h"
        [[purge]]
        kind = "grid"
        dataset = ["GFS", "icon*", { regex = 'era\\d' }]
        versions = 4
        [[purge]]
        kind = "radar"
        product = "N0B"
        delta = "1h"
        round = "10min"
        log_only = true
        """,
    )
    for dataset in ("gfs", "icon-eu", "era5"):
        (found,) = loaded.sets["grid"].rules_for({"dataset": dataset})
        assert str(found) == "rainshed.toml:5 (4 versions)"
    assert terms(loaded, "grid", dataset="era5-land") == ["2d 12h"]
    assert terms(loaded, "radar", product="N0B") == ["every 1h, to the nearest 10min, log only"]
    assert loaded.sets["radar"].keys == ("dataset", "site", "product")
    assert (
        "one place"
        in load(tmp_path, '[[purge]]\nkind="taf"\nversions=1', taf=rule_set()).faults["taf"]
    )


@pytest.mark.parametrize(
    ("lines", "stopped"),
    [
        ('kind = "grid"\ndatset = "gfs"\nversions = 1', {"grid"}),
        ('kind = "grid"\nsite = "KLIX"\nversions = 1', {"grid"}),
        ('kind = "grid"\ndataset = []\nversions = 1', {"grid"}),
        ('kind = "grid"\nperiod = "6m"', {"grid"}),
        ('kind = "grid"\nperiod = "6ms"', {"grid"}),
        ('kind = "grid"\nperiod = 7', {"grid"}),
        ('kind = "grid"\nversions = true', {"grid"}),
        ('kind = "grid"', {"grid"}),
        ('kind = "grib"\nversions = 1', {"grid"}),
        ("versions = 1", set(KINDS)),
        ("versions = ", set(KINDS)),
        ('kind = "grid"\nversions = 1\n[aliases.values.grid.model]\ngfs = "AVN"', set(KINDS)),
    ],
)
def test_faults_in_toml(tmp_path, lines, stopped):
    loaded = load(tmp_path, f"[[purge]]\n{lines}\n", radar=rule_set(A_DAY))
    assert loaded.faults.keys() == stopped
    assert loaded.sets.keys() == {"radar"} - stopped
    assert "rainshed.toml" in loaded.faults["grid"]


def test_a_rule_cannot_seem_to_protect_reports_by_a_given_dataset(tmp_path):
    loaded = load(tmp_path, '[[purge]]\nkind = "metar"\ndataset = "campaign"\nversions = -1')
    assert "rainshed hold" in loaded.faults["metar"]


def test_aliases_are_extended_and_replaced(tmp_path):
    radar = "<key>icao</key><key>productCode</key>" + rule("klsx</keyValue><keyValue>153", 7)
    load(tmp_path, grid=rule_set(KEY, rule("RAP13", 3), rule("AVN", 5)), radar=rule_set(radar))
    (tmp_path / "rules/purge/aliases.toml").write_text('[values.grid.dataset]\ngfs = "AVN"')
    loaded = load(tmp_path, '[aliases.values.grid.dataset]\nrap = []\nRapid = ["RAP13"]')
    found = [terms(loaded, "grid", dataset=name) for name in ("gfs", "rap", "Rapid")]
    assert found == [["5 versions"], [], ["3 versions"]]
    assert terms(loaded, "radar", site="LSX", product="N0B") == ["7 versions"]
