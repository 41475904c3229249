import re

import pytest

from rainshed.errors import RuleError
from rainshed.metadata import Quantity
from rainshed.rules.validation.suites import MAX_ENTRIES, load_suites
from rainshed.rules.validation.units import converted

HEAD = '[[expect]]\ndataset = "gfs*"\naction = "warn"\n'


def load(folder, text):
    (folder / "validation.toml").write_bytes(text.encode())
    return load_suites(folder)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (HEAD + "rnage = [1, 2]", "rnage: unknown key; did you mean range?"),
        (HEAD, "give exactly one of"),
        (HEAD + "range = [1, 2]\nmissing = 0.5", "give exactly one of"),
        (HEAD + "range = [2, 1]", "range: give the lower limit first"),
        (HEAD + "range = [nan, 1]", "range: give the lower limit first"),
        (HEAD + "range = [1,5, 2,5]", "range: give two numbers"),
        (HEAD + "range = [1, 2]\nunits = 'furlongz'", "units: 'furlongz' is not a unit"),
        (HEAD + "missing = 40", "missing: Input should be less than or equal to 1"),
        (HEAD + "missing = true", "missing: Input should be a valid number"),
        (HEAD + "missing = 0.1\nunits = 'K'", "units goes only with range"),
        (HEAD + "default = 'ranges'", "default: Input should be 'range', "),
        (HEAD + "years = [1, 2]\nvariables = 't'", "times belong to the whole file"),
        (HEAD.replace("warn", "ignore") + "missing = 0.1", "only a default can be ignored"),
        ("[[expect]]\nmissing = 0.1\naction = 'warn'", "dataset: it is required"),
    ],
)
def test_a_faulty_entry_is_named_with_its_cause(entry, cause, tmp_path):
    with pytest.raises(RuleError, match=rf"validation.toml, line \d+: entry 2: {re.escape(cause)}"):
        load(tmp_path, f"{HEAD}missing = 0.5\n{entry}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[expect]]\ndataset = gfs", "not valid TOML.*line 2"),
        ("[[expects]]", "unknown key 'expects'"),
        ("[expect]", "double brackets"),
        ("[[expect]]\n" * (MAX_ENTRIES + 1), "more than"),
    ],
    ids=["syntax", "key", "brackets", "size"],
)
def test_a_faulty_file_is_named_with_its_cause(text, cause, tmp_path):
    with pytest.raises(RuleError, match=f"validation.toml.*{cause}"):
        load(tmp_path, text)


def test_a_file_from_windows_reads_the_same(tmp_path):
    text = HEAD + "missing = 0.5\n"
    assert load(tmp_path, "\ufeff" + text.replace("\n", "\r\n")) == load(tmp_path, text)


def test_an_entry_picks_by_dataset_and_by_any_name_of_a_variable(tmp_path):
    suites = load(tmp_path, HEAD + "missing = 0.5\nvariables = ['no2', 'air_*']")
    assert not suites.entries_of("ifs")
    (entry,) = suites.entries_of("GFS-wave").values()
    assert entry.picks(Quantity("product/NO2"))
    assert entry.picks(Quantity("t", "air_temperature"))
    assert not entry.picks(Quantity("no2_flag"))


@pytest.mark.parametrize(
    "spelling", ["Celsius", "C", "degrees_Celsius", "degree_C", "deg C", "°C", "degrees centigrade"]
)
def test_celsius_may_be_spelt_in_many_ways(spelling):
    assert converted((273.15, 373.15), "K", spelling) == pytest.approx((0, 100))


@pytest.mark.parametrize(
    ("source", "target", "factor"),
    [
        ("K", "degrees K", 1),
        ("m", "gpm", 1),
        ("Pa", "mb", 0.01),
        ("kt", "m s**-1", 1852 / 3600),
        ("1", "%", 100),
        ("degree", "Degrees North", 1),
    ],
)
def test_other_spellings_convert(source, target, factor):
    assert converted((1, 2), source, target) == pytest.approx((factor, 2 * factor))


@pytest.mark.parametrize("target", ["m", "", "no such unit", "days since 2000-01-01", "K\0"])
def test_units_of_something_else_do_not_convert(target):
    assert converted((1, 2), "Pa", target) is None
