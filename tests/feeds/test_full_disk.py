"""Below the floor every way in refuses or waits, and above it each goes on by itself."""

import io
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.config.settings import Settings
from rainshed.deployments.services import OneShotServices
from rainshed.deployments.status import site_status
from rainshed.errors import PassingError
from rainshed.feeds import Inserter
from rainshed.feeds.ldm.pipe_stream import read_products
from rainshed.feeds.sources import SourceIntake, find_files
from rainshed.store.space import DiskSpace
from rainshed.tasks import Archiver
from rainshed.tasks.batch import claim
from tests.support.disks import GIB, free_space, watching  # noqa: F401
from tests.support.grib_samples import message
from tests.support.ldm_samples import piped
from tests.support.live_site import eventually


def test_a_pause_lasts_until_well_above_the_floor_in_every_process(tmp_path, free):
    paused = []
    for gib in (2, 1.1, 0.9, 1.1, 1.3, 1.1):
        free(gib)
        paused.append(DiskSpace(Settings.load(tmp_path)).is_paused())
    assert paused == [False, False, True, True, False, False]


def test_one_low_lane_or_a_low_raw_store_does_not_stop_the_work(tmp_path, monkeypatch):
    for name in ("a", "b", "raw"):
        (tmp_path / name).mkdir()
    (tmp_path / "rainshed.toml").write_text("[store]\nroots = ['a', 'b']")
    for low, expected in (("a", (0, 0)), ("a b", (1, 1)), ("raw", (1, 0))):
        monkeypatch.setattr(
            shutil,
            "disk_usage",
            lambda path, low=low: (GIB, 0, 9 * GIB * (path.name not in low.split())),
        )
        space = DiskSpace(Settings.load(tmp_path))
        assert (bool(space.shortage_for_intake()), bool(space.shortage_for_work())) == expected


def test_status_shows_use_and_warns_ahead(site, free):
    site.ingest(message(0))
    site.ingest(b"METAR KDSM 051954Z 18012KT 10SM BKN030 21/17 A2970=", "m_20240305")
    states = []
    for gib in (50, 4, 0.5):
        free(gib)
        states.append(site_status(site.settings, site.database))
    assert [(s["paused"], len(s["problems"])) for s in states] == [(0, 0), (0, 1), (1, 1)]
    use = states[0]["use"]
    assert use["datasets"] == {"gfs": next(site.home.glob("store/gfs/*/*/t/c.*")).stat().st_size}
    assert use["raw"] == sum(file.stat().st_size for file in site.home.glob("raw/*/*/*"))
    assert use["reports"]["observations"] > 0 == use["reports"]["forecasts"]
    shown = CliRunner().invoke(app, ["status", "--home", str(site.home)]).output
    assert all(text in shown for text in ("gfs: ", "512.0 MiB free of 100.0 GiB", "is paused"))


def test_with_a_floor_above_the_free_space_nothing_is_taken(new_site, tmp_path):
    (file := tmp_path / "a.grib").write_bytes(message(0))
    with new_site("[disk]\nfloor = '900 PB'") as site:
        command = ["--home", str(site.home)]
        refusal = CliRunner().invoke(app, ["insert", str(file), *command]).exception
        assert "a.grib was not inserted" in str(refusal)
        intake = SourceIntake(
            site.connection, site.raw, None, print, disk_space=DiskSpace(site.settings)
        )
        with pytest.raises(PassingError, match=r"lower disk\.floor"):
            list(intake.take(find_files([str(file)], site.home, print)))
        assert json.loads(CliRunner().invoke(app, ["status", "--json", *command]).stdout)["paused"]
        assert (site.statuses(), site.raw.keys("")) == ([], [])


def test_a_command_does_not_wait_for_files_that_have_no_room(site, free, monkeypatch):
    file_id = site.queue(message(0))
    free(0.5)
    monkeypatch.setattr(OneShotServices, "ensure_running", lambda self: None)
    (row,) = OneShotServices(site.settings, site.database, 1).outcomes(
        [file_id], lambda at_work: None
    )
    assert (row["status"], row["reason"][:16]) == ("waiting", "Intake is paused")


@pytest.mark.slow
def test_the_watcher_leaves_files_until_there_is_room(site, tmp_path, free, caplog):
    free(0.5)
    (tmp_path / "small").write_bytes(b"small")
    with (tmp_path / "large").open("wb") as sparse:
        sparse.truncate(GIB)
    with watching(site, tmp_path):
        time.sleep(1.2)
        assert (site.statuses(), caplog.text.count("Intake is paused")) == ([], 1)
        free(1.5)
        eventually(lambda: not (tmp_path / "small").exists() and "would take" in caplog.text, 10)
    assert list(site.catalog.files()["name"]) == ["small"]
    assert (tmp_path / "large").exists()


@pytest.mark.slow
def test_a_stream_and_a_model_wait(site, free, caplog):
    def stream():
        with Inserter(site.home) as inserter:
            return inserter.insert_all(read_products(io.BytesIO(piped("A", b"a")), inserter.raw))

    def model():
        with Archiver(site.home) as archiver:
            return archiver.archive(message(0))

    free(0.5)
    with ThreadPoolExecutor(2) as threads:
        waiting = [threads.submit(stream), threads.submit(model)]
        try:
            eventually(lambda: caplog.text.count("Intake is paused") == 2, 60)
            assert site.statuses() == []
        finally:
            free(2)
        assert [each.result() for each in waiting] == [{False: 1}, 1]
    assert len(site.catalog.files()) == 2


def test_workers_claim_nothing_and_ingest_refuses_until_there_is_room(
    site, free, tmp_path, monkeypatch
):
    site.queue(message(0))
    (file := tmp_path / "b.grib").write_bytes(message(6))
    monkeypatch.setattr(OneShotServices, "ensure_running", lambda self: None)
    free(0.5)
    assert claim(site) == []
    refusal = CliRunner().invoke(app, ["ingest", str(file), "--home", str(site.home)]).exception
    assert isinstance(refusal, PassingError)
    assert "Intake is paused" in str(refusal)
    assert (site.statuses(), len(site.raw.keys(""))) == (["waiting"], 1)
    free(2)
    assert [row["status"] for row in site.work()] == ["stored"]


def test_a_low_lane_takes_nothing_new_but_is_still_purged(new_site, free, monkeypatch):
    toml = "[store]\nroots = ['a', 'b']\n[[purge]]\nkind = 'grid'\nperiod = '1d'"
    with new_site(toml) as site:

        def lanes_of(dates):
            urls = [site.ingest(message(0, date=20240100 + day))["url"] for day in dates]
            return {url.removeprefix(f"{site.home}/")[0] for url in urls}

        assert lanes_of(range(1, 7)) == {"a", "b"}
        monkeypatch.setattr(
            shutil, "disk_usage", lambda path: (100 * GIB, 0, 9 * GIB * (path.name != "a"))
        )
        # Both lanes are on one real disk, whose mark would make them low together.
        monkeypatch.setattr(Path, "is_mount", lambda path: path.name in ("a", ""))
        assert lanes_of(range(7, 13)) == {"b"}
        free(0.5)
        assert CliRunner().invoke(app, ["purge", "--home", str(site.home)]).exit_code == 0
        assert list(site.home.glob("[ab]/gfs/*")) == []
