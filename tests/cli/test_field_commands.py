"""`schema`, `list` and `retrieve`."""

import csv
import json

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from tests.support.corpus import recorded
from tests.support.grib_samples import message
from tests.support.schema_samples import KINDER, SMALL


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def ask(new_site):
    with new_site() as site:
        site.ingest(message(0) + message(6) + message(6, None, "tp", 1), "gfs\x1b[2J")
        yield lambda *arguments: run(*arguments, "--home", site.home)


@pytest.mark.parametrize("case", recorded("conformance/fdb/cases.json", "name"))
def test_schema_agrees_with_fdb(case, tmp_path, monkeypatch):
    monkeypatch.setenv("RAINSHED_HOME", str(tmp_path / "home"))
    (tmp_path / "schema").write_text(case["schema"])
    result = run("schema", tmp_path / "schema", *(f"{k}={v}" for k, v in case["key"].items()))
    if levels := KINDER.get(case["name"], case["expect"].get("levels")):
        assert json.loads(result.stdout) == [
            {k: v for k, v in each.items() if v} for each in levels
        ]
    else:
        assert (result.exit_code, result.stdout) == (1, "")
        assert str(tmp_path / "schema") in result.stderr
    assert not (tmp_path / "home").exists()


def test_schema_takes_commas_and_names_what_it_cannot_read(tmp_path):
    (tmp_path / "schema").write_text(SMALL)
    result = run("schema", tmp_path / "schema", "MODEL=gfs, kind=fc,", "step=06,var=t")
    assert json.loads(result.stdout) == [
        {"model": "gfs"},
        {"kind": "fc"},
        {"step": "6", "var": "t"},
    ]
    for arguments, words in [
        ([tmp_path / "absent", "a=1"], "no file"),
        ([tmp_path, "a=1"], str(tmp_path)),
        ([tmp_path / "schema", "gfs"], "keyword=value"),
        ([tmp_path / "schema", "a=1", "a=2"], "twice"),
    ]:
        result = run("schema", *arguments)
        assert (result.exit_code, words in result.stderr) == (1, True)


def test_list_prints_a_table_or_lines(ask):
    header, line = ask("list", "param=t", "step=6").stdout.splitlines()
    cells = dict(zip(header.split(), line.split(), strict=True))
    assert (cells["date"], cells["levelist"], cells["file"]) == ("20240101", "500", r"gfs\x1b[2J")
    rows = list(map(json.loads, ask("list", "step=6", "--json").stdout.splitlines()))
    assert [(row["param"], row["levelist"]) for row in rows] == [("t", "500"), ("tp", None)]
    assert rows[0]["valid_time"].startswith("2024-01-01T06:00")


@pytest.mark.parametrize("command", ["list", "retrieve"])
def test_finding_nothing_exits_1_with_the_reason(ask, command):
    result = ask(command, "param=t,step=3", "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "No field has step=3. The values there are: 0/6." in result.stderr


def test_retrieve_describes_and_warns(ask):
    result = ask("retrieve", "param=t/tp", "--bbox", "-50,0,50,90")
    assert "longitude: 3" in result.stdout
    assert result.stderr == "1 field is missing: param=tp,step=0.\n"
    described = json.loads(
        ask("retrieve", "param=t", "--best", "--point", "-45,9", "--json").stdout
    )
    assert described["sizes"] == {"valid_time": 2, "levelist": 1, "point": 1}


def test_retrieve_writes_series_at_a_spreadsheets_points(ask, tmp_path):
    (tmp_path / "in.csv").write_text(
        "Name;Lat;Lon\r\n01001;89,5;45\r\n;;\r\nNA;30;0\r\n", "utf-8-sig"
    )
    out = tmp_path / "out.csv"
    result = ask("retrieve", "param=t,step=0", "--points", tmp_path / "in.csv", "-o", out, "--json")
    assert json.loads(result.stdout) == {"path": str(out), "format": "csv", "fields": 1}
    rows = csv.DictReader(out.read_text().splitlines())
    assert [(row["point"], row["t"]) for row in rows] == [("01001", "280.125"), ("NA", "281.0")]


def test_a_mars_target_is_written(ask, tmp_path):
    ask("retrieve", f'retrieve, param=t, step=6, target="{tmp_path}/out.grib"')
    assert (tmp_path / "out.grib").read_bytes() == message(6)
