"""Mirrors, waiting, backfills, and the presets' layouts."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from rainshed.errors import NotFoundError
from rainshed.feeds.pulls.manual import ManualPull
from tests.support.file_servers import http_server
from tests.support.pull_samples import OLD_RUN, field, gfs_path, put, put_gfs, recent_run

WISH = {"param": "t", "levels": 500}


def test_mirrors_are_tried_in_turn_for_each_file(mirror, pull, kept, tmp_path):
    put_gfs(mirror.folder, OLD_RUN, [0, 6, 12])
    put_gfs(tmp_path / "first", OLD_RUN, [0, 6])
    put(tmp_path / "first", gfs_path(OLD_RUN, 6), b"")
    with http_server(tmp_path / "first") as first, http_server(mirror.folder) as flaky:
        flaky.hangs_up_after = 50
        mirrors = ["http://127.0.0.1:9", first.url, flaky.url, mirror.url]
        results = pull(span=OLD_RUN, steps="0,6,12", mirrors=mirrors, **WISH)
    assert [result.mirror for result in results] == [first.url, mirror.url, mirror.url]
    assert [*map(kept, results)] == [field(OLD_RUN, step, "t", 500) for step in (0, 6, 12)]


def test_a_late_file_is_waited_for(site, mirror, plan):
    put_gfs(mirror.folder, run := recent_run(), [0])
    job = ManualPull(site.settings, site.connection, plan(steps="0,6", **WISH))
    job.tell = lambda line: line.startswith("Waiting") and put_gfs(mirror.folder, run, [6])
    assert [(each.status, each.file.step) for each in job.results()] == [
        ("taken", 0),
        ("taken", 6 * 3600),
    ]


def test_a_backfill_that_is_stopped_resumes(site, mirror, plan, pull):
    runs = [OLD_RUN + timedelta(hours=6 * number) for number in range(5)]
    for run in runs:
        put_gfs(mirror.folder, run, [0])
    lines, span = [], (runs[1], runs[4])
    job = ManualPull(site.settings, site.connection, plan(**WISH), span, tell=lines.append)
    results = job.results()
    assert [next(results).file.run, next(results).file.run] == runs[1:3]
    results.close()
    assert lines == ["2025-08-01 06:00 (1 of 4): done"]
    assert [each.status for each in pull(span=span, **WISH)] == ["known"] * 2 + ["taken"] * 2
    assert len(site.statuses()) == 4
    assert {each.status for each in pull(span=span, again=True, **WISH)} == {"taken"}


def test_with_no_recent_run_the_mirrors_and_their_faults_are_named(pull):
    with pytest.raises(NotFoundError, match=r"at http://127.0.0.1:9 \(.*refused"):
        pull(mirrors="http://me:secret@127.0.0.1:9")


def test_fields_come_from_a_bucket(pull, kept, bucket, buckets, tmp_path):
    put_gfs(tmp_path / "copy", run := recent_run(1), [0])
    for path in (gfs_path(run, 0), gfs_path(run, 0) + ".idx"):
        buckets.pipe(f"{bucket}/{path}", (tmp_path / "copy" / path).read_bytes())
    (result,) = pull(mirrors=bucket, anonymous=False, param="t,v", levels=850)
    assert kept(result) == field(run, 0, "t", 850) + field(run, 0, "v", 850)


def test_nexrad_gives_each_radars_newest_volume_or_those_of_a_span(pull, bucket, buckets):
    day = datetime.now(UTC).replace(hour=0, minute=0, second=0) - timedelta(days=1)

    def key(site, time, ending="_V06"):
        return f"{day:%Y/%m/%d}/{site}/{site}{day:%Y%m%d}_{time}{ending}"

    keys = [key("KFWS", "100100"), key("KTLX", "100000"), key("KTLX", "100500")]
    others = [key("KTLX", "105900", "_V06_MDM"), key("KAMA", "100000")]
    buckets.pipe({f"{bucket}/{each}": each.encode() for each in keys + others})
    asked = {"mirrors": bucket, "anonymous": False, "options": {"site": "ktlx,KFWS"}}
    assert [each.file.path for each in pull("nexrad", **asked)] == [keys[0], keys[2]]
    span = day + timedelta(hours=9), day + timedelta(hours=10, minutes=2)
    assert [each.file.path for each in pull("nexrad", span, **asked)] == keys[:2]


def test_each_radar_is_looked_back_for_and_one_with_no_file_is_named(site, mirror, plan):
    for radar, back in (("KTLX", 0), ("KTLX", 1), ("KFWS", 1)):
        day = recent_run() - timedelta(days=back)
        put(mirror.folder, f"{day:%Y/%m/%d}/{radar}/{radar}{day:%Y%m%d}_000000_V06", b"volume")
    job = ManualPull(
        site.settings, site.connection, plan("nexrad", options={"site": "KTLX,KFWS,KXXX"})
    )
    assert [result.file.path.split("/")[3] for result in job.results()] == ["KFWS", "KTLX"]
    assert job.unmatched_variants() == ["site KXXX"]


def test_goes_gives_the_channels_asked_for(mirror, pull):
    names = [
        f"ABI-L1b-RadF/2025/213/00/OR_ABI-L1b-RadF-M6C{channel}_G18_s20252130000210_e1_c2.nc"
        for channel in ("02", "12", "13")
    ]
    for name in names:
        put(mirror.folder, f"goes18/{name}", name.encode())
    options = {"satellite": 18, "product": "ABI-L1b-RadF", "channel": [2, 13]}
    span = OLD_RUN, OLD_RUN + timedelta(minutes=5)
    results = pull("goes", span, options=options, mirrors=mirror.url + "/goes{satellite}")
    assert [result.file.path for result in results] == names[::2]


def test_a_pulled_file_keeps_the_day_of_its_run_and_its_modification_time(pull, tmp_path):
    put_gfs(folder := tmp_path / "local", OLD_RUN, [0])
    written = OLD_RUN + timedelta(hours=4)
    os.utime(folder / gfs_path(OLD_RUN, 0), (written.timestamp(),) * 2)
    (result,) = pull(span=OLD_RUN, steps="0", mirrors=[str(folder)], **WISH)
    assert (result.product.filed_under, result.product.modified) == (f"{OLD_RUN:%Y-%m-%d}", written)
