"""Paths and URLs, from real servers on loopback into a real queue."""

import hashlib
import os
from pathlib import Path

import pytest

from rainshed.feeds import sources
from rainshed.feeds.sources import SourceIntake, find_files
from rainshed.store import raw
from tests.support.netcdf_files import sea_ice


@pytest.fixture
def hand_in(site):
    """Gives the kept bytes of each file by its name, and the problems."""

    def take(*given):
        problems = []
        offers = find_files(map(str, given), site.home, problems.append)
        list(SourceIntake(site.connection, site.raw, None, problems.append).take(offers))
        kept = {f.name: Path(f.raw).read_bytes() for f in site.catalog.files().itertuples()}
        return kept, problems

    return take


@pytest.mark.parametrize("pattern", ["member*", "member*/ice.nc"])
def test_namesakes_that_are_handed_in_together_do_not_replace_each_other(
    hand_in, site, tmp_path, pattern
):
    for number in (1, 2):
        (tmp_path / f"member{number}").mkdir()
        (tmp_path / f"member{number}/ice.nc").write_bytes(sea_ice(1, number / 10))
    hand_in(*sorted(tmp_path.glob(pattern)))
    site.route()
    site.work()
    assert site.statuses() == ["stored", "stored"]


def test_a_correction_replaces_one_of_the_namesakes_that_came_together(hand_in, site, tmp_path):
    for folder, day in (("first", 1), ("second", 2), ("corrected", 1)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "ice.nc").write_bytes(sea_ice(day, title=folder))
    hand_in(tmp_path / "first", tmp_path / "second")
    hand_in(tmp_path / "corrected")
    site.route()
    site.work()
    assert site.statuses() == ["replaced", "stored", "stored"]


def test_a_folder_is_walked_and_its_originals_are_left_alone(hand_in, site, tmp_path):
    (tmp_path / "below").mkdir()
    (tmp_path / ".git").mkdir()
    for name in ("a", "below/b", "c.part", ".git/d"):
        (tmp_path / name).write_text(name)
    before = {path: path.stat() for path in tmp_path.rglob("*") if path.is_file()}
    kept, problems = hand_in(tmp_path)
    assert kept == {"a": b"a", "b": b"below/b"}
    assert {(Path(p.place.file).name, p.severity == "error") for p in problems} == {
        ("c.part", False),
        (".git", False),
    }
    assert all(path.stat().st_ctime_ns == was.st_ctime_ns for path, was in before.items())
    assert site.catalog.files()["checksum"][0] == hashlib.sha256(b"a").hexdigest()


def test_bad_sources_are_named_and_their_neighbours_go_on(hand_in, web, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "named.part").write_text("asked for by name")
    bad = [tmp_path / "absent", f"gopher://{web.address}/x", tmp_path / "pipe"]
    kept, problems = hand_in(*bad, f"http://{web.address}/gone", tmp_path / "named.part")
    assert list(kept) == ["named.part"]
    expected = ["no such file", "gopher:// is not supported", "not a regular file", "404"]
    assert all(cause in str(problem) for cause, problem in zip(expected, problems, strict=True))


def test_a_download_follows_redirects_and_keeps_no_secret(hand_in, site, web):
    web.answers["/a%20b.grib?token=s3cret"] = [(302, b"", {"Location": "/moved"})]
    web.answers["/moved"] = [(200, b"content", {})]
    url = f"http://me:s3cret@{web.address}"
    kept, problems = hand_in(f"{url}/a%20b.grib?token=s3cret", f"{url}/gone?token=s3cret")
    assert kept == {"a b.grib": b"content"}
    assert site.catalog.files()["origin"][0] == f"http://{web.address}/a%20b.grib"
    assert "s3cret" not in str(*problems)


@pytest.mark.slow
def test_a_busy_server_and_a_cut_download_are_tried_again(hand_in, web):
    web.answers["/f"] = [(503, b"", {}), (200, b"who", {"Content-Length": 5}), (200, b"whole", {})]
    assert hand_in(f"http://{web.address}/f") == ({"f": b"whole"}, [])


def test_a_download_that_never_completes_leaves_nothing(hand_in, site, web, monkeypatch):
    monkeypatch.setattr(sources, "DOWNLOAD_ATTEMPTS", 2)
    web.answers["/f"] = [(200, b"who", {"Content-Length": 5})]
    kept, (problem,) = hand_in(f"http://{web.address}/f")
    assert "download failed" in problem.message
    assert (kept, site.raw.keys("")) == ({}, [])


def test_a_file_past_the_limit_is_refused(hand_in, tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "LARGEST_PRODUCT_BYTES", 3)
    (tmp_path / "large").write_bytes(b"four")
    kept, (problem,) = hand_in(tmp_path / "large")
    assert kept == {}
    assert "over the limit" in problem.message


def test_an_object_and_a_prefix_come_from_s3(hand_in, buckets):
    buckets.mkdir("weather")
    buckets.pipe({"weather/one": b"1", "weather/run/two": b"2", "weather/run/deep/three": b"3"})
    kept, (problem,) = hand_in("s3://weather/one", "s3://weather/run/", "s3://weather/absent")
    assert kept == {"one": b"1", "two": b"2", "three": b"3"}
    assert str(problem).startswith("s3://weather/absent: there is no such bucket or object")
