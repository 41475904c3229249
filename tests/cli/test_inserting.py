"""`insert`, and a table at work on a running site."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.support.corpus import shared
from tests.support.grib_samples import PATTERN, message
from tests.support.ldm_samples import BEGIN, piped
from tests.support.live_site import SCRIPTS, LiveSite, eventually
from tests.support.recovery import rainshed
from tests.support.wmo_samples import framed

pytestmark = pytest.mark.slow

ROUTES = r"""
[[route]]
pattern = '^wanted'
action = "deployment"
deployment = "mine/on-arrival"

[[route]]
pattern = '^L2-BZIP2/'
action = "filter"
filter = "nexrad_volume"

[[route]]
made_by = "nexrad_volume"
action = "ingest"
"""
TABLE = "WMO\t^SA.* (..)....\tFILE\t-edex -log metar/(\\1:yyyy)(\\1:mm)\\1\n"
TABLE += "NGRID\t.\tFILE\t-edex grids\n"
METAR = framed("SAUS70 KWBC 151200", "METAR\nKDSM 151154Z 18012KT 10SM BKN030 21/17 A2970=", 7)


def reader(site):
    command = [SCRIPTS / "rainshed", "insert", "--ldm", "--json"]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=site.environment, stdin=pipe, stdout=pipe, stderr=pipe)


@pytest.fixture(scope="module")
def ldm_site(tmp_path_factory):
    home = tmp_path_factory.mktemp("ldm") / "home"
    (home / "rules").mkdir(parents=True)
    (home / "rainshed.toml").write_text(ROUTES)
    (home / "rules/pqact.conf").write_text(TABLE)
    with LiveSite(home) as site:
        yield site.up()


@pytest.fixture
def idle(site):
    """Commands on a home whose services are not running."""
    with LiveSite(site.home) as commands:
        yield commands


def test_ldms_stream_is_filed_and_ingested_with_its_own_labels(ldm_site):
    stream = piped("SAUS70 KWBC 151200", METAR, sequence=40213)
    grid = piped("YTQB85 KWBC 151200 !grib2/ncep/GFS", message(), "NGRID")
    said, _ = reader(ldm_site).communicate(BEGIN + stream + grid + stream)
    assert json.loads(said) == {"queued": 2, "repeats": 1}
    eventually(lambda: not ldm_site.status()["backlog"])
    assert (ldm_site.home / "data/metar/20240315").read_bytes() == METAR
    assert str(ldm_site.catalog.observations()["time"].item()).startswith("2024-03-15 11:54")
    np.testing.assert_array_equal(ldm_site.catalog.retrieve()["t"].squeeze(), 280 + PATTERN)
    first, repeat = ldm_site.rows("why", "SAUS70 KWBC 151200")
    labels = [first[key] for key in ("feed", "origin", "sequence", "created")]
    assert labels == ["IDS|DDPLUS", "upstream.example", 40213, "2024-03-15T12:34:56Z"]
    assert repeat["status"] == "duplicate"
    story = ldm_site.run("why", "YTQB85 KWBC 151200 !grib2/ncep/GFS").stdout
    assert "pqact.conf:2: append to grids (done)" in story
    assert "append to metar/20240315" in (ldm_site.home / "logs/rainshed.log").read_text()


def test_a_route_runs_the_users_own_deployment(ldm_site, tmp_path):
    flow = ldm_site.prefect("/flows/", {"name": "mine"})
    deployment = ldm_site.prefect("/deployments/", {"name": "on-arrival", "flow_id": flow["id"]})
    (tmp_path / "note.txt").write_text("rain")
    ldm_site.rows("insert", tmp_path / "note.txt", "--id", "wanted 1", "--feed", "gps")
    wanted = {"deployments": {"id": {"any_": [deployment["id"]]}}}
    (run,) = eventually(lambda: ldm_site.prefect("/flow_runs/filter", wanted))
    product = run["parameters"]["product"]
    assert (product["identifier"], product["feed"], product["size"]) == ("wanted 1", "GPS", 4)
    assert ldm_site.catalog.files(name="note.txt")["raw"].item() == product["raw"]


def test_radar_chunks_in_any_order_become_a_stored_volume(ldm_site):
    volume = shared("corpus/nexrad2/Level2_TSTL_20220213_2357.ar2v").read_bytes()
    ends = [24]
    while ends[-1] < len(volume):
        ends.append(ends[-1] + 4 + abs(int.from_bytes(volume[ends[-1] :][:4], signed=True)))
    chunks = [volume[start:end] for start, end in zip([0, *ends[1:]], ends[1:], strict=False)]
    kinds = "S" + "I" * (len(chunks) - 2) + "E"
    products = [
        piped(f"L2-BZIP2/TSTL/20220213235700/8/{number}/{kind}/V08/0", chunk, "NEXRAD2")
        for number, (kind, chunk) in enumerate(zip(kinds, chunks, strict=True), 1)
    ]
    reader(ldm_site).communicate(b"".join(reversed(products)))
    joined = ldm_site.outcome("TSTL_20220213_235700.ar2v")
    assert (joined["status"], joined["size"]) == ("stored", len(volume))
    assert len(ldm_site.rows("why", joined["id"])[0]["made_from"]) == len(chunks)


def test_a_broken_settings_file_stops_neither_the_feed_nor_status(ldm_site):
    (ldm_site.home / "rainshed.toml").write_text(f"{ROUTES}\n[[route]")
    try:
        reader(ldm_site).communicate(piped("after the typo", b"grid", "NGRID"))
        assert ldm_site.outcome("after the typo")["status"] == "quarantined"
        assert (
            "earlier table stays in force" in eventually(lambda: ldm_site.status()["problems"])[0]
        )
    finally:
        (ldm_site.home / "rainshed.toml").write_text(ROUTES)


def test_a_file_is_labelled_by_its_heading_and_a_bad_one_spares_it(site, tmp_path):
    (tmp_path / "obs").write_bytes(METAR)
    result = rainshed(site, "insert", tmp_path / "absent", tmp_path / "obs")
    assert result.exit_code == 1
    assert "absent was not inserted: No such file" in result.stderr
    assert "not running" in result.stderr
    (row,) = site.catalog.files()[["name", "identifier", "feed", "sequence"]].to_numpy().tolist()
    assert row == ["obs", "SAUS70 KWBC 151200", "IDS|DDPLUS", 7]


def test_what_came_before_a_cut_is_kept_and_the_reader_imports_nothing_heavy(idle):
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from rainshed.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, "insert", "--ldm"]
    stream = piped("complete", b"1") + piped("cut", b"234")[:-1]
    result = subprocess.run(command, env=idle.environment, input=stream, capture_output=True)
    assert result.returncode == 2
    assert b"cut: the stream ends 1 bytes before it does" in result.stderr
    assert list(idle.catalog.files()["name"]) == ["complete"]
    modules = set(result.stdout.decode().split())
    assert "psycopg" in modules
    assert not modules & {"numpy", "pandas", "xarray", "prefect", "eccodes"}


def test_a_signal_leaves_nothing_in_the_pipe(idle):
    with reader(idle) as process:
        process.stdin.write(piped("first", b"1"))
        process.stdin.flush()
        eventually(lambda: len(idle.catalog.files()))
        process.send_signal(signal.SIGTERM)
        process.communicate(piped("last", b"2"))
    assert list(idle.catalog.files()["name"]) == ["first", "last"]
