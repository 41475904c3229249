"""`route` and `check`, which need no service."""

import json
import subprocess

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.errors import RuleError
from tests.support.corpus import recorded
from tests.support.ldm_samples import BEGIN, piped
from tests.support.live_site import SCRIPTS
from tests.support.wmo_samples import batched, framed

# What we do instead in the three hazards, as docs/reference/pqact.md lists them.
SAFER = {
    "space-in-group-splits-the-path": "dir/SAUS70 KWBC.txt",
    "percent-in-identifier-is-expanded": "rh_%Y",
    "date-day-missing-from-month-overflows": "2023-01-31",
}


@pytest.fixture
def route(tmp_path):
    def run(table, stream, *arguments, name="pqact.conf"):
        (tmp_path / name).write_text(table)
        command = ["route", str(tmp_path / name), "--dir", str(tmp_path / "out"), *arguments]
        return CliRunner().invoke(app, command, input=stream)

    return run


@pytest.fixture
def written(tmp_path):
    top = tmp_path / "out"
    return lambda: {str(f.relative_to(top)): f.read_bytes() for f in top.rglob("*") if f.is_file()}


@pytest.mark.parametrize("case", recorded("conformance/pqact/cases.json", "name"))
def test_the_files_are_those_of_the_real_pqact(route, written, case):
    stream = BEGIN + b"".join(
        piped(p["id"], p["data"].encode("latin-1"), p["feedtype"], p["created"], p["seq"])
        for p in case["products"]
    )
    result = route(case["config"], stream)
    expected = {path: text.encode("latin-1") for path, text in case["expect"]["files"].items()}
    if "EXEC" not in case["config"]:
        expected = {path: content for path, content in expected.items() if content}  # _BEGIN_
    if case["name"] in SAFER:
        expected = dict(zip([SAFER[case["name"]]], expected.values(), strict=True))
    assert written() == expected
    if case["expect"]["config_accepted"]:
        assert result.exit_code == 0, result.output
    else:
        assert isinstance(result.exception, RuleError)


def test_metadata_is_written_as_it_was_read(route, written):
    stream = piped("SAUS70 KWBC 151200", b"one", "HDS", "2024-03-15T12:34:56.789Z", 7)
    route("ANY\t.\tFILE\t-metadata a\nANY\t.\tPIPE\t-metadata -nodata dd status=none of=b", stream)
    assert written() == {"a": stream, "b": stream[:-3]}


def test_a_bulletin_under_another_sequence_number_is_a_repeat(route, written):
    first, second = (framed("SAUS70 KWBC 151200", "METAR", number) for number in (1, 2))
    result = route("ANY\t.\tFILE\ta", piped("S", first) + piped("S", second))
    assert written() == {"a": first}
    assert "1 repeated" in result.output


def test_a_failure_is_named_and_its_neighbours_go_on(route, written, tmp_path):
    (tmp_path / "out/d").mkdir(parents=True)
    (tmp_path / "out/d/link").symlink_to(tmp_path)
    stream = b"".join(piped(name, name.encode()) for name in ("../up", "link/x", "fail", "fine"))
    result = route(
        "ANY\t(.+)\tFILE\td/\\1\nANY\tfail\tEXEC\tfalse\nANY\t.\tFILE\t/dev/null", stream
    )
    assert written() == {"d/fail": b"fail", "d/fine": b"fine"}
    assert not (tmp_path / "x").exists()
    assert result.exit_code == 1
    for said in ("../up: refused", "link/x: a link", "fail: false ended with status 1"):
        assert said in result.output


def test_filters_run_too(route, written):
    table = """
        [[route]]
        name = '\\.in$'
        action = "filter"
        filter = "split_bulletins"
        [[route]]
        made_by = "split_bulletins"
        action = "filter"
        filter = "wmo_batch"
        [[route]]
        made_by = "wmo_batch"
        action = "file"
        path = "again"
    """
    batch = batched("SAUS70 KWBC 151200", "METAR") + batched("SAUS71 KWBC 151200", "METAR")
    result = route(table, piped("a.in", batch), name="routes.toml")
    assert written() == {"again": batch}, result.output


def test_a_dry_run_shows_and_writes_nothing(route, written):
    table = 'WMO\t^(SA)\tFILE\t-edex %Y/\\1\n#\nWMO\t^S\tPIPE\ttouch "a b"\n'
    shown = route(table, piped("SAUS70", b"x") + piped("FT", b"y"), "--dry-run").output
    assert shown.splitlines() == [
        "SAUS70 (IDS|DDPLUS)",
        "  pqact.conf:1: append to 2024/SA",
        "  pqact.conf:1: ingest",
        "  pqact.conf:3: pipe to touch 'a b'",
        "FT (IDS|DDPLUS)",
        "  no entry matches",
    ]
    asked = route(table, b"", "--id", "SP", "--feed", "ids", "--json").output
    assert [action["words"] for action in json.loads(asked)["actions"]] == [["touch", "a b"]]
    assert written() == {}


@pytest.mark.parametrize(
    ("table", "stream", "said"),
    [
        ("WMO ^SA FILE a", b"", "pqact.conf, line 1: Only tabs"),
        ("ANY\t.\tNOOP", b"SAUS70 KWBC 151200\n" * 9, "Give PIPE the option -metadata"),
        ("ANY\t.\tNOOP", piped("SAUS70", b"whole")[:-2], "SAUS70: the stream ends 2 bytes before"),
    ],
    ids=["table", "no header", "cut off"],
)
def test_bad_input_gets_a_message(tmp_path, table, stream, said):
    (tmp_path / "pqact.conf").write_text(table)
    command = [SCRIPTS / "rainshed", "route", tmp_path / "pqact.conf", "--dir", tmp_path]
    result = subprocess.run(command, input=stream, capture_output=True)
    assert result.returncode == 2
    assert said in result.stderr.decode()


def test_check_names_the_line_in_every_kind_of_rule_file(tmp_path):
    def check():
        result = CliRunner().invoke(app, ["check", "--json", "--home", str(tmp_path)])
        return result.exit_code, [json.loads(line) for line in result.stdout.splitlines()]

    assert check() == (0, [])
    (tmp_path / "rules/distribution").mkdir()
    for name, text in {
        "rainshed.toml": "\n[[route]]\naction = 'filter'\nfilter = 'rename'",
        "rules/pqact.conf": "WMO\t.\tNOOP\n  # indented",
        "rules/distribution/a.xml": "<requestPatterns>\n<regex>(</regex></requestPatterns>",
        "rules/schema": "\n[ a [ b ]]",
        "rules/validation.toml": "\n[[expect]]\ndataset = 'a'",
    }.items():
        (tmp_path / name).write_text(text)
    code, remarks = check()
    assert (code, [remark["line"] for remark in remarks]) == (1, [2] * 5)
    assert "pattern: it is required" in remarks[0]["message"]


def test_check_names_missing_programs_and_unfilled_placeholders(tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "data/bin").mkdir(parents=True)
    (tmp_path / "data/bin/here").touch(0o755)
    (tmp_path / "rules/pqact.conf").write_text(
        "ANY\t.\tPIPE\t-close bin/here\n"
        "ANY\t.\tPIPE\t-close decoders/dcgrib2\n"
        "ANY\t.\tEXEC\tdecoders/dcgrib2\n"
        "ANY\t.\tEXEC\tno-such-program\n"
        "ANY\t(.)\tEXEC\tbin/\\1\n"
        "ANY\t.\tFILE\t-edex ${DATA_DIR}/grib/file\n"
        'ANY\t.\tPIPE\tsh -c "cat > ${HOME}/file"\n'
    )
    result = CliRunner().invoke(app, ["check", "--json", "--home", str(tmp_path)])
    found = {row["line"]: row["message"] for row in map(json.loads, result.stdout.splitlines())}
    assert (result.exit_code, sorted(found)) == (1, [2, 4, 6])
    assert f"no program {tmp_path}/data/decoders/dcgrib2 " in found[2]
    assert "also at pqact.conf:3" in found[2]
    assert "no-such-program on the PATH" in found[4]
    assert found[6].startswith("${DATA_DIR} was never filled in")
