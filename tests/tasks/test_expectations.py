import gc
import math
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from rainshed.decoders.cf.description import describe
from rainshed.decoders.contract import Source
from rainshed.decoders.grib.decoder import GribDecoder
from rainshed.decoders.netcdf import NetcdfDecoder
from rainshed.errors import RuleError
from rainshed.fields import Field
from rainshed.findings import Finding
from rainshed.geography import Box
from rainshed.metadata import Metadata, Quantity, Statistics
from rainshed.rules.validation.suites import load_suites
from rainshed.store.runs.staging import statistics_of
from rainshed.tasks.validating import expectations
from rainshed.tasks.validating.expectations import Subject, Verdict, check_suites, validate, warm_up
from tests.support.corpus import shared
from tests.support.netcdf_files import write_tree

DOCS = Path(__file__).parents[2] / "docs/how-to/validation.md"
NOW = datetime(2024, 2, 9, tzinfo=UTC)
GLOBE = Metadata(NOW, NOW, Box(-180, -90, 180, 90))
T = Quantity("t", "air_temperature", "Temperature", "K")
PRESSURE = Quantity("msl", "air_pressure_at_mean_sea_level", None, "Pa")


def item(quantity, minimum, maximum, missing=0):
    return Statistics(0, quantity, 100, missing, minimum, maximum, (minimum + maximum) / 2)


def file(*items, kind="netcdf", dataset="gfs", metadata=GLOBE):
    numbered = [replace(each, position=position) for position, each in enumerate(items)]
    return Subject(kind, dataset, metadata, numbered)


def faults(subjects, suites):
    return [
        sorted((found.severity, found.check, found.position) for found in verdict.findings)
        for verdict in validate(subjects, suites)
    ]


@pytest.fixture
def defaults(tmp_path):
    return load_suites(tmp_path / "none")


@pytest.fixture
def rules(tmp_path):
    def load(*entries):
        text = "".join(f"[[expect]]\ndataset = 'gfs'\n{entry}\n" for entry in entries)
        (tmp_path / "validation.toml").write_text(text.replace("; ", "\n"))
        return load_suites(tmp_path)

    return load


def test_a_good_file_passes_every_default_in_silence(defaults, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    warm_up()
    names = ("coordinates", "finite", "missing", "range", "times")
    assert validate([file(item(T, 220, 310))], defaults) == [Verdict(names, ())]
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == []


def test_nothing_to_judge_is_no_fault(defaults):
    assert validate([], defaults) == []
    assert validate([file(metadata=Metadata())], defaults) == [Verdict((), ())]


@pytest.mark.parametrize(
    ("quantity", "values", "said"),
    [
        (T, (-40, 35), "t runs from -40 to 35 K.*100 to 373 K.*like degrees Celsius"),
        (Quantity("AirTemp", units="kelvin"), (5, 25), "like degrees Celsius"),
        (T._replace(units="degrees_Celsius"), (250, 300), "like kelvin"),
        (T._replace(units="m"), (250, 300), "units 'm'"),
        (T._replace(long_name="Bias-corrected temperature"), (5, 25), "like degrees Celsius"),
        (PRESSURE, (960, 1040), "like hPa"),
        (Quantity("anything"), (0, 9.97e36), "fill value"),
        (Quantity("lat", units="degrees_north"), (-90, 270), "lat runs from -90 to 270"),
    ],
)
def test_implausible_values_get_a_warning_with_the_likely_cause(quantity, values, said, defaults):
    subject = file(item(T, 220, 310), item(quantity, *values), kind="third-party")
    ((finding,),) = (verdict.findings for verdict in validate([subject], defaults))
    assert (finding.severity, finding.position) == ("warn", 1)
    assert re.search(said, finding.message)


@pytest.mark.parametrize(
    ("kind", "quantity"),
    [
        ("netcdf", T._replace(units="C")),
        ("netcdf", T._replace(standard_name="air_temperature standard_error")),
        ("netcdf", T._replace(standard_name="air_temperature_anomaly")),
        ("netcdf", T._replace(long_name="Standard deviation of temperature")),
        ("netcdf", Quantity("temp_diff", units="K")),
        ("netcdf", Quantity("dtdt", None, "Temperature tendency", "K")),
        ("netcdf", Quantity("scaling_temperature", None, "Scaling temperature", "K")),
        ("grib", T._replace(standard_name=None)),
    ],
)
def test_what_is_no_absolute_temperature_may_be_small(kind, quantity, defaults):
    assert faults([file(item(quantity, -3, 5), kind=kind)], defaults) == [[]]


@pytest.mark.parametrize(
    ("standard_name", "units"),
    [
        ("precipitation_flux", "mm/day"),
        ("precipitation_amount", "mm"),
        ("lwe_thickness_of_precipitation_amount", "kg m-2"),
    ],
)
def test_precipitation_may_be_a_depth_or_a_mass(standard_name, units, defaults):
    rain = Quantity("pr", standard_name, None, units)
    subject = file(item(rain, 0, 300), item(rain, -999, 300))
    assert faults([subject], defaults) == [[("warn", "range", 1)]]


def test_spherical_harmonics_are_no_temperatures(defaults):
    t63 = Statistics(0, T, 64 * 65, 0, -12.0, 258.0, 258.0 / (64 * 65))
    celsius = replace(t63, maximum=30.0, mean=8.0)
    assert faults([file(t63, celsius, kind="grib")], defaults) == [[("warn", "range", 1)]]


def test_an_empty_field_is_named_but_an_empty_variable_only_if_all_are(defaults):
    empty, axis = Statistics(0, T, 100, 100), item(Quantity("x"), 0, 9)
    subjects = [
        file(item(T, 220, 310, missing=99), empty, kind="grib"),
        file(item(T, 220, 310), empty),
        file(axis, empty, metadata=replace(GLOBE, variables=(T,))),
    ]
    assert faults(subjects, defaults) == [[("warn", "missing", 1)], [], [("warn", "missing", None)]]


def test_infinities_times_and_boxes(defaults):
    subjects = [
        file(item(Quantity("x"), 0, math.inf)),
        file(metadata=replace(GLOBE, end=NOW.replace(year=2300))),
        file(metadata=replace(GLOBE, end=NOW.replace(year=9999))),
        file(metadata=replace(GLOBE, end=NOW.replace(day=8))),
        file(metadata=replace(GLOBE, box=Box(170, -10, -170, 10))),
        file(metadata=replace(GLOBE, box=Box(0, 10, 5, -10))),
        file(metadata=replace(GLOBE, box=Box(0, 10, 5, 95))),
    ]
    times, box = [("warn", "times", None)], [("warn", "coordinates", None)]
    infinite = [("warn", "finite", 0), ("warn", "range", 0)]
    assert faults(subjects, defaults) == [infinite, [], times, times, [], box, box]


def test_the_documented_example_does_what_it_says(tmp_path):
    (example,) = re.findall(r"```toml\n(.*?)```", DOCS.read_text(), re.DOTALL)
    (tmp_path / "validation.toml").write_text(example)
    suites = load_suites(tmp_path)
    check_suites(suites)
    ancient = replace(GLOBE, start=NOW.replace(year=1))
    subjects = [
        file(item(T, 220, 333), item(T, 220, 334), item(PRESSURE, 90000, 100000)),
        file(item(Quantity("ice_conc"), 0, 1, missing=41), dataset="ice-nh"),
        file(item(T, -40, 35), dataset="hrrr"),
        file(item(T, -40, 35), dataset="control-run", metadata=ancient),
    ]
    assert faults(subjects, suites) == [
        [("quarantine", "range", 1), ("warn", "expect_column_values_to_be_between", 2)],
        [("warn", "missing", 0)],
        [("quarantine", "range", 0)],
        [("warn", "range", 0)],
    ]


def test_own_limits_replace_the_default_and_all_apply(rules):
    suites = rules(
        "range = [0, 50]; units = 'K'; action = 'warn'",
        "range = [-inf, 60.1]; variables = 't'; action = 'quarantine'",
        "years = [1, 2000]; action = 'quarantine'",
    )
    old = replace(GLOBE, start=NOW.replace(year=850), end=NOW.replace(year=1850))
    on_the_limit = float(np.float32(60.1) + np.spacing(np.float32(60.1)))
    items = item(T, 1, 2), item(T, 1, on_the_limit), item(T, 1, 61), item(PRESSURE, 99e3, 101e3)
    assert faults([file(*items, metadata=old), file()], suites) == [
        [("quarantine", "range", 2), ("warn", "range", 1), ("warn", "range", 2)],
        [("quarantine", "times", None)],
    ]


def test_a_default_can_be_changed_for_one_variable(rules):
    suites = rules(
        "default = 'range'; action = 'quarantine'",
        "default = 'range'; variables = 'msl'; action = 'ignore'",
        "default = 'missing'; variables = 't'; action = 'quarantine'",
    )
    subject = file(item(T, 1, 2), item(PRESSURE, 1, 2), Statistics(0, T, 9, 9))
    assert faults([subject], suites) == [[("quarantine", "missing", 2), ("quarantine", "range", 0)]]


def test_a_verdict_does_not_depend_on_the_rest_of_the_batch(rules):
    mean, unique = "expect_column_mean_to_be_between", "expect_column_values_to_be_unique"
    rows = "expect_table_row_count_to_be_between"
    suites = rules(
        f"expectation = '{mean}'; arguments = {{column = 'mean', max_value = 280}}; "
        "variables = 't'; action = 'warn'",
        f"expectation = '{unique}'; arguments = {{column = 'name'}}; action = 'warn'",
        f"expectation = '{rows}'; arguments = {{min_value = 1}}; variables = 't'; action = 'warn'",
    )
    cold, warm, pressure = item(T, 200, 220), item(T, 290, 310), item(PRESSURE, 99e3, 101e3)
    subjects = [file(cold), file(warm), file(cold, warm), file(pressure), file(warm, dataset="ifs")]
    assert faults(subjects, suites) == [
        [],
        [("warn", mean, None)],
        [("warn", unique, 0), ("warn", unique, 1)],
        [("warn", rows, None)],
        [],
    ]
    assert validate(subjects, suites) == [validate([each], suites)[0] for each in subjects]


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("expect_column_max_to_be_between", "min_value = {'$PARAMETER' = 'x'}", "no suite param"),
        ("expect_rain", "", "has no 'expect_rain'"),
        ("expect_column_values_to_be_between", "column = 'mean', minimum = 1", "bad arguments"),
        ("expect_column_values_to_be_between", "column = 'mean'", "min_value"),
        ("expect_column_values_to_not_be_null", "column = 'median'", "no column 'median'"),
        ("expect_column_values_to_be_null", "column = 'mean', row_condition = 'x'", "remove the"),
        ("expect_column_values_to_match_regex", "column = 'name', regex = '('", "be evaluated"),
    ],
)
def test_a_faulty_expectation_is_refused_at_the_start(name, arguments, cause, rules):
    suites = rules(f"expectation = '{name}'; arguments = {{{arguments}}}; action = 'warn'")
    with pytest.raises(RuleError, match=rf"validation.toml, line \d+: entry 1: .*{cause}"):
        check_suites(suites)


def test_an_expectation_that_errs_has_failed(rules):
    name = "expect_column_values_to_match_regex"
    suites = rules(
        f"expectation = '{name}'; arguments = {{column = 'name', regex = '('}}; "
        "action = 'quarantine'"
    )
    subjects = [file(item(T, 220, 310)), file(item(T, 1, 2), dataset="ifs")]
    assert faults(subjects, suites) == [[("quarantine", name, None)], [("warn", "range", 0)]]


def test_defaults_that_err_have_failed(defaults, monkeypatch):
    erring = expectations._within_bounds().copy(update={"column_B": "no such column"})
    monkeypatch.setattr(expectations, "_within_bounds", lambda: erring)
    (verdict,) = validate([file(item(T, 220, 310))], defaults)
    assert {finding.check for finding in verdict.findings} == set(verdict.expectations)


def test_every_one_of_ten_thousand_faults_is_found(rules):
    name = "expect_column_values_to_be_between"
    suites = rules(
        f"expectation = '{name}'; arguments = {{column = 'mean', min_value = 9}}; action = 'warn'"
    )
    expected = [("warn", check, position) for check in (name, "range") for position in range(100)]
    assert faults([file(*[item(T, 1, 2)] * 100)] * 100, suites) == [expected] * 100


def test_threads_get_their_own_verdicts(defaults):
    def judge(position):
        return faults([file(*[item(T, 220, 310)] * position, item(T, 1, 2))], defaults)

    with ThreadPoolExecutor(4) as threads:
        verdicts = list(threads.map(judge, range(8)))
    assert verdicts == [[[("warn", "range", position)]] for position in range(8)]


@pytest.mark.slow
def test_nothing_piles_up_between_validations(defaults):
    def objects_after(calls):
        for call in range(calls):
            validate([file(item(T, 200 + call, 310))], defaults)
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(5)
    assert objects_after(30) - before < 30


def real(path, folder):
    source = Source(path, path.name, NOW)
    if path.parent.name == "grib":
        fields = (each for each in GribDecoder().decode(source) if isinstance(each, Field))
        return Subject("grib", "real", Metadata(), [statistics_of(field) for field in fields])
    for tree in NetcdfDecoder().decode(source):
        if not isinstance(tree, Finding):
            folder.mkdir()
            statistics, _ = write_tree(tree, folder, lambda: None)
            subject = Subject("netcdf", "real", describe(tree)[0], statistics)
    return subject


@pytest.mark.slow
def test_the_defaults_warn_only_of_real_faults_in_real_files(defaults, tmp_path):
    paths = [*shared("corpus/grib").iterdir(), *shared("corpus/netcdf").iterdir()]
    subjects = {path.name: real(path, tmp_path / path.name) for path in paths}
    verdicts = validate(list(subjects.values()), defaults)
    assert {
        (name, finding.severity, finding.check)
        for name, verdict in zip(subjects, verdicts, strict=True)
        for finding in verdict.findings
    } == {
        ("eta.grb", "warn", "range"),  # pressures and temperatures below zero
        ("s2s-pdt9-pdt10-pdt12.grib2", "warn", "range"),  # 1 K everywhere
        ("step_60m.grib", "warn", "range"),  # Celsius, labelled as kelvin
        ("hpa_and_pa.grib", "warn", "missing"),
        ("wave_spectra.grib", "warn", "missing"),
        ("metno_reference_nc.nc", "warn", "missing"),
        ("TEMPO_NO2_L2_V03_20240328T154353Z_S008G01.nc4", "warn", "missing"),
    }


@pytest.mark.slow
def test_scipys_statistics_are_imported_on_first_use():
    program = (
        "import sys, rainshed.tasks.validating; from scipy import stats;"
        "print('scipy.stats.distributions' in sys.modules, stats.entropy([1, 1], base=2))"
    )
    printed = subprocess.check_output([sys.executable, "-P", "-c", program], text=True)
    assert printed.split() == ["False", "1.0"]
