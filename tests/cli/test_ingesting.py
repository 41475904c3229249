"""`ingest`, `retry` and `demo`, run as a user runs them."""

import gzip
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
import xarray as xr

from tests.support.corpus import shared
from tests.support.grib_samples import PATTERN, message
from tests.support.live_site import LiveSite, eventually
from tests.support.netcdf_files import sea_ice

pytestmark = pytest.mark.slow

PROMISED_COLUMNS = "id name dataset kind status reason items start end west south east north url"


def test_ingest_needs_nothing_running_and_leaves_nothing_running(tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    (folder / "a.grib2").write_bytes(message(step=12, value=212))
    (folder / "b.grib2.gz").write_bytes(gzip.compress(message(step=6, value=206)))
    (folder / "empty").touch()
    real = shared("corpus/grib/gfs.t12z.pgrbf120.2p5deg.grib2")
    with LiveSite(tmp_path / "home") as site:
        rows = {row["name"]: row for row in site.rows("ingest", folder, real, exit_code=1)}
        eventually(lambda: not site.processes())
    assert set(PROMISED_COLUMNS.split()) <= set(rows["a.grib2"])
    assert {name: (row["status"], row["items"]) for name, row in rows.items()} == {
        "a.grib2": ("stored", 1),
        "b.grib2.gz": ("stored", 1),
        "empty": ("quarantined", 0),
        real.name: ("stored", 343),
    }
    assert all(row["flow_run"] for row in rows.values())
    assert len(list(folder.iterdir())) == 3
    (group,) = xr.open_datatree(rows["a.grib2"]["url"], engine="zarr").leaves
    np.testing.assert_array_equal(group["t"].squeeze(), [206 + PATTERN, 212 + PATTERN])


def test_ingest_under_up_tells_of_duplicates_and_missing_files(live_site, tmp_path):
    (tmp_path / "twice.grib2").write_bytes(message())
    first = live_site.run("ingest", tmp_path / "twice.grib2", "--dataset", "twice")
    assert (first.returncode, first.stdout) == (0, "stored      twice.grib2: 1 field in twice\n")
    second = live_site.run("ingest", tmp_path, tmp_path / "absent", "--dataset", "twice")
    assert second.returncode == 1
    assert second.stdout.startswith("duplicate   twice.grib2: the same bytes as twice.grib2")
    assert "absent: there is no such file" in second.stderr
    assert "2 files: 1 duplicate, 1 failed." in second.stderr


def test_ingest_says_when_one_of_its_files_replaces_another(live_site, tmp_path):
    for folder, day in (("first", 1), ("other", 2), ("corrected", 1)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "clash.nc").write_bytes(sea_ice(day, title=folder))
    rows = live_site.rows("ingest", tmp_path / "first", tmp_path / "other")
    assert [row["status"] for row in rows] == ["stored", "stored"]
    said = live_site.run("ingest", tmp_path / "corrected").stdout
    assert f"it replaces all of an older file of the same name (id {rows[0]['id']})" in said


def test_retry_stores_a_file_once_the_rule_that_refused_it_has_gone(live_site, tmp_path):
    rules = live_site.home / "rules" / "validation.toml"
    rules.write_text('[[expect]]\ndataset = "strict"\nrange = [0, 1]\naction = "quarantine"\n')
    (tmp_path / "strict.grib2").write_bytes(message())
    (refused,) = live_site.rows("ingest", tmp_path, "--dataset", "strict", exit_code=1)
    assert Path(refused["quarantined"]).read_bytes() == message()
    rules.unlink()
    (stored,) = live_site.rows("retry", "strict.grib2")
    assert (stored["id"], stored["status"]) == (refused["id"], "stored")
    assert not Path(refused["quarantined"]).exists()


def test_the_example_notebook_runs_on_what_the_demo_stores(live_site, monkeypatch):
    demo = live_site.run("demo")
    assert demo.returncode == 0, demo.stderr
    assert "not real weather" in demo.stdout
    monkeypatch.setenv("RAINSHED_HOME", str(live_site.home))
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, kernel_name="python3").execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert "synthetic-forecast_" in outputs[-1]["text"]


def test_an_archive_is_replayed_and_an_import_moves_its_stations_afterwards(live_site, tmp_path):
    sample = shared("corpus/bulletin/metar_collective2.txt")
    (row,) = live_site.rows("ingest", sample, "--received", "2022-01-01 00:05")
    assert row["start"] == "2021-12-31T23:53:00Z"
    (tmp_path / "stations.csv").write_text("ICAO;Lat;Lon\nKBTV;44,47;-30,15\nKBUF;north;west\n")
    result = live_site.run("stations", "import", tmp_path / "stations.csv")
    assert result.returncode == 1
    assert "line 3: 'north' is not a latitude" in result.stderr
    assert "1 station imported, and 1 row skipped." in result.stderr
    moved = live_site.catalog.observations(bbox=(-31, 44, -30, 45))
    assert list(moved["station"]) == ["KBTV"]
    assert "KBTV" in [station["station"] for station in live_site.rows("stations", "list")]
