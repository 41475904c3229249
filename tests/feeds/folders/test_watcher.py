"""Real folders and file system events, with a real queue behind them."""

import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from rainshed.config.settings import WatchSettings
from rainshed.feeds.folders import folder as folders
from rainshed.feeds.folders.folder import why_not_taken
from rainshed.feeds.folders.watcher import watch
from rainshed.maintenance.health import status_report
from rainshed.store.space import DiskSpace
from rainshed.streams import blocks_of
from tests.support.grib_samples import message
from tests.support.live_site import eventually

pytestmark = pytest.mark.slow

NEVER = 3600


@pytest.fixture
def watching(site, tmp_path):
    """Runs a watcher on the test's folder for the length of a `with`."""

    @contextmanager
    def run(**settings):
        settings = {"path": tmp_path, "quiet_seconds": 0, "poll_seconds": 0.1} | settings
        started, stopping = threading.Event(), threading.Event()
        with site.database.connect() as connection:
            arguments = [
                [WatchSettings(**settings)],
                connection,
                site.raw,
                DiskSpace(site.settings),
            ]
            thread = threading.Thread(target=watch, args=[*arguments, started.set, stopping.is_set])
            thread.start()
            try:
                assert started.wait(30)
                yield
            finally:
                stopping.set()
                thread.join()

    return run


@pytest.fixture
def taken(site):
    """Waits for so many files to be queued, and gives each one's name and kept bytes."""

    def at_least(count):
        eventually(lambda: len(site.catalog.files()) >= count, 30)
        return [(f.name, Path(f.raw).read_bytes()) for f in site.catalog.files().itertuples()]

    return at_least


def rename_in(path, content):
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    draft.rename(path)


def test_a_renamed_file_is_taken_at_once_and_one_written_in_place_waits(watching, taken, tmp_path):
    with watching(quiet_seconds=NEVER, poll_seconds=NEVER, remove=True):
        (tmp_path / "slow").write_bytes(b"half")
        rename_in(tmp_path / "whole", b"all")
        assert taken(1) == [("whole", b"all")]
    assert [path.name for path in tmp_path.iterdir()] == ["slow"]


def test_a_file_moved_in_from_another_folder_is_taken_at_once(watching, taken, tmp_path):
    (tmp_path / "watched").mkdir()
    (tmp_path / "outside").write_bytes(b"all")
    with watching(path=tmp_path / "watched", quiet_seconds=NEVER, poll_seconds=NEVER):
        (tmp_path / "outside").rename(tmp_path / "watched" / "inside")
        assert taken(1) == [("inside", b"all")]
        (tmp_path / "run").mkdir()
        (tmp_path / "run" / "step").write_bytes(b"too")
        (tmp_path / "run").rename(tmp_path / "watched" / "run")
        assert taken(2)[1] == ("step", b"too")


@pytest.mark.parametrize("events", [True, False], ids=["events", "polling"])
def test_a_growing_file_is_taken_once_it_goes_quiet(watching, taken, tmp_path, events):
    with watching(quiet_seconds=1.5, events=events):
        for _ in range(10):
            with (tmp_path / "growing").open("ab") as stream:
                stream.write(b"x")
            time.sleep(0.2)
        assert taken(1) == [("growing", b"x" * 10)]


def test_a_stalled_writer_keeps_its_file(watching, taken, tmp_path):
    with (tmp_path / "stalled").open("wb", buffering=0) as stream, watching(quiet_seconds=0.1):
        stream.write(b"first ")
        time.sleep(1)
        stream.write(b"second")
        stream.close()
        assert taken(1) == [("stalled", b"first second")]


def test_temporary_and_hidden_names_are_left_and_explained(watching, taken, site, tmp_path):
    (tmp_path / ".rsync").mkdir()
    ignored = ["a.TMP", "a.part", "a.filepart", "a~", ".a", ".rsync/a"]
    for name in [*ignored, "real"]:
        (tmp_path / name).write_bytes(b"x")
    with watching(remove=True):
        assert taken(1) == [("real", b"x")]
    assert all((tmp_path / name).exists() for name in ignored)
    (reason,) = why_not_taken("a.part", [WatchSettings(path=tmp_path)], site.connection)
    assert "hidden or temporary" in reason


def test_what_came_while_it_was_down_is_found_whatever_its_mtime(watching, taken, tmp_path):
    (tmp_path / "seen").write_bytes(b"1")
    with watching():
        taken(1)
    (tmp_path / "below").mkdir()
    for name, year in [("ancient", 0), ("below/future", 100)]:
        (tmp_path / name).write_bytes(b"2")
        os.utime(tmp_path / name, (year * 365 * 86400,) * 2)
    with watching():
        assert taken(3) == [("seen", b"1"), ("ancient", b"2"), ("future", b"2")]


def test_a_change_is_a_new_version_even_at_the_same_size_and_mtime(watching, taken, tmp_path):
    file = tmp_path / "latest"
    file.write_bytes(b"one")
    before = file.stat()
    with watching(events=False):
        taken(1)
    file.write_bytes(b"two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with watching(events=False):
        assert taken(2) == [("latest", b"one"), ("latest", b"two")]


def test_an_unreadable_file_is_reported_and_tried_again(
    watching, taken, site, tmp_path, monkeypatch
):
    # Root can read a file whatever its mode, so the refusal is staged.
    def refuse(path):
        raise PermissionError(13, "Permission denied", path)

    (tmp_path / "locked").write_bytes(b"x")
    with watching():
        with monkeypatch.context() as patch:
            patch.setattr(folders, "open_without_following", refuse)
            (tmp_path / "later").write_bytes(b"y")
            problems = eventually(lambda: status_report.counts(site.database)["problems"], 30)
        assert "Permission denied" in problems[0]
        assert sorted(taken(2)) == [("later", b"y"), ("locked", b"x")]
    assert status_report.counts(site.database)["problems"] == []


def test_a_link_and_a_pipe_are_refused_and_their_neighbour_is_taken(
    watching, taken, site, tmp_path
):
    (tmp_path / "link").symlink_to(site.home / "rainshed.toml")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "plain").write_bytes(b"x")
    with watching():
        eventually(lambda: len(status_report.counts(site.database)["problems"]) == 2, 30)
        assert taken(1) == [("plain", b"x")]


def test_a_share_that_drops_out_and_returns_is_not_taken_again(watching, taken, tmp_path):
    share = tmp_path / "share"
    share.mkdir()
    (share / "old").write_bytes(b"1")
    with watching(path=share, events=False):
        taken(1)
        share.rename(tmp_path / "unmounted")
        share.mkdir()
        time.sleep(0.5)
        (tmp_path / "unmounted").replace(share)
        rename_in(share / "new", b"2")
        assert taken(2) == [("old", b"1"), ("new", b"2")]


def test_a_file_queued_just_before_a_crash_is_removed_and_not_doubled(watching, taken, tmp_path):
    (tmp_path / "once").write_bytes(b"x")
    with watching(remove=False):
        taken(1)
    with watching(remove=True):
        eventually(lambda: not (tmp_path / "once").exists(), 30)
    assert taken(1) == [("once", b"x")]


def test_a_bulletin_overtakes_a_long_copy_and_a_grib_file_does_not(
    watching, taken, tmp_path, monkeypatch
):
    def arriving_meanwhile(stream):
        if str(stream.name).endswith("long"):
            rename_in(tmp_path / "resent", message())
            rename_in(tmp_path / "warning", b"WFUS53 KDMX 192054\nTornado")
            time.sleep(0.5)
        yield from blocks_of(stream)

    monkeypatch.setattr(folders, "blocks_of", arriving_meanwhile)
    monkeypatch.setattr(folders, "_BLOCKS_BETWEEN_PAUSES", 1)
    with watching(poll_seconds=NEVER, quiet_seconds=NEVER):
        rename_in(tmp_path / "long", bytes(3 * 2**20))
        assert [name for name, _ in taken(3)] == ["warning", "long", "resent"]


def test_odd_names_are_taken_into_the_folders_dataset(watching, taken, site, tmp_path):
    for name in ["a b'; $(x)\n.grib", os.fsdecode(b"caf\xe9"), "é" * 120]:
        (tmp_path / name).write_bytes(b"x")
    with watching(dataset="odd"):
        names = {name for name, _ in taken(3)}
    assert names == {"a b'; $(x)\n.grib", "caf\\udce9", "é" * 120}
    assert set(site.catalog.files()["dataset"]) == {"odd"}


def test_a_file_that_ends_in_mid_message_waits_for_the_rest(watching, taken, site, tmp_path):
    whole = message()
    (tmp_path / "slow.grib2").write_bytes(whole[:100])
    with watching(quiet_seconds=0.5, remove=True):
        (tmp_path / "neighbour.grib2").write_bytes(message(step=6))
        assert [name for name, _ in taken(1)] == ["neighbour.grib2"]
        (reason,) = why_not_taken("slow.grib2", [WatchSettings(path=tmp_path)], site.connection)
        assert "seems to end inside a GRIB message" in reason
        assert "2 min" in reason
        with (tmp_path / "slow.grib2").open("ab") as file:
            file.write(whole[100:])
        assert taken(2)[1] == ("slow.grib2", whole)


def test_a_truncated_file_is_taken_in_the_end_and_quarantined(watching, taken, site, tmp_path):
    (tmp_path / "cut.grib2").write_bytes(message()[:100])
    with watching(quiet_seconds=0.02):
        taken(1)
    site.route()
    assert [row["status"] for row in site.work()] == ["quarantined"]


def test_a_writer_that_pauses_between_messages_loses_nothing(watching, taken, tmp_path):
    """Without events it cannot be told that the file is open, as on a network file system."""
    first, second = message(), message(step=6)
    with (
        (tmp_path / "run.grib2").open("wb", buffering=0) as file,
        watching(quiet_seconds=0.2, remove=True, events=False),
    ):
        file.write(first)
        taken(1)
        eventually(lambda: not (tmp_path / "run.grib2").exists(), 30)
        file.write(second)
        assert taken(2) == [("run.grib2", first), ("run.grib2", first + second)]


def test_a_file_keeps_its_modification_time(watching, taken, site, tmp_path):
    (tmp_path / "sa.txt").write_text("METAR KAAA 051155Z 21008KT 18/12 Q1017=\n")
    os.utime(tmp_path / "sa.txt", (1709640000, 1709640000))
    with watching():
        taken(1)
    site.route()
    (row,) = site.work()
    assert f"{row['start']:%Y-%m-%d}" == "2024-03-05"
    assert row["attributes"] == {"month": "assumed from its modification time"}
