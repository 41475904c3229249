"""Rate limits, Retry-After, retries, and the cost of asking for a run that is not out."""

import itertools
import os
import random
from datetime import timedelta

import pytest

from rainshed.config.settings import Settings
from rainshed.feeds.pulls.manual import ManualPull
from rainshed.feeds.pulls.mirrors import ATTEMPTS
from rainshed.feeds.pulls.polling import poll
from rainshed.feeds.pulls.rate_limits import RateLimiter
from rainshed.feeds.remote.throttling import retry_after
from rainshed.feeds.sources import SourceIntake, find_files
from rainshed.maintenance.health.status_report import outstanding
from tests.support.file_servers import http_server
from tests.support.pull_samples import OLD_RUN, field, gfs_path, put, put_gfs, recent_run

WISH = {"param": "t", "levels": 500}
SLOW_DOWN = 503, {}, b"<Error><Code>SlowDown</Code><Message>Reduce your rate</Message></Error>"


def statuses(results):
    return [result.status for result in results]


@pytest.mark.parametrize(
    ("url", "limit"),
    [
        ("https://nomads.ncep.noaa.gov/pub/data", ("ncep.noaa.gov", 100)),
        ("http://me@NOMADS.ncep.noaa.gov.:80/", ("ncep.noaa.gov", 100)),
        ("ftp://a.data.example/", ("data.example", 30)),
        ("https://b.data.example/", ("b.data.example", 5)),
        ("https://metadata.example/", None),
    ],
)
def test_the_closest_name_gives_a_hosts_limit(tmp_path, url, limit):
    limits = 'requests_per_minute = { "Data.example" = 30, "b.data.example" = 5 }'
    (tmp_path / "rainshed.toml").write_text(f"[pulling]\n{limits}")
    assert RateLimiter(Settings.load(tmp_path)).limit_of(url) == limit


@pytest.mark.slow
def test_all_pulls_and_their_redirects_share_a_hosts_limit(site, mirror, plan, clock):
    site.settings.pulling.requests_per_minute["127.0.0.1"] = 20
    put_gfs(mirror.folder / "moved", OLD_RUN, range(4))
    mirror.answer = lambda path: "moved" not in path and (307, {"Location": f"/moved{path}"})
    times, lines = [], []
    mirror.before = lambda path: times.append(clock())
    jobs = [
        ManualPull(site.settings, site.connection, each, (OLD_RUN, OLD_RUN), tell=lines.append)
        for each in (plan(steps="0/to/3", levels=at, param="t", downloads=1) for at in (500, 700))
    ]
    for pair in zip(*(job.results() for job in jobs), strict=True):
        assert statuses(pair) == ["taken"] * 2
    assert len(times) == 32
    assert 15 < max(sum(start <= time <= start + 60 for time in times) for start in times) <= 20
    assert set(lines) == {"Keeping to 20 requests a minute to 127.0.0.1."}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("120", 120),
        ("Fri, 31 Dec 1999 23:59:59 GMT", 59),
        ("Friday, 31-Dec-99 23:59:59 GMT", 59),
        ("Fri Dec 31 23:59:59 1999", 59),
        ("Fri, 31 Dec 1999 00:00:00 GMT", 0),
        *((text, None) for text in ("", "-5", "soon", "nan")),
    ],
)
def test_retry_after_is_seconds_or_a_date_on_the_servers_clock(text, seconds):
    assert retry_after({"retry-after": text, "date": "Fri, 31 Dec 1999 23:59:00 GMT"}) == seconds


@pytest.mark.parametrize(("status", "is_s3"), [(429, False), (503, True)])
def test_no_pull_asks_a_server_before_its_retry_after(site, mirror, plan, clock, status, is_s3):
    put_gfs(mirror.folder / "bucket", run := recent_run(), range(5))
    mirrors = "s3://bucket" if is_s3 else f"{mirror.url}/bucket"
    gfs = plan(**WISH, steps="0/to/4", mirrors=mirrors, endpoint=mirror.url, downloads=1)
    mirror.answer = lambda path: (status, {"Retry-After": "600"})
    for _ in range(2):
        poll(site.settings, site.connection, gfs)
    assert len(mirror.asked) == 1
    assert "asked for no requests until" in outstanding(site.database)["problems"][0]
    mirror.answer = lambda path: clock.slept < 590 and (400,)
    lines = []
    results = list(ManualPull(site.settings, site.connection, gfs, tell=lines.append).results())
    assert [(each.status, each.file.run) for each in results] == [("taken", run)] * 5
    assert "asked for no requests until" in lines[0]
    assert 590 < clock.slept < 610


@pytest.mark.parametrize("seconds", [5, 600])
def test_a_pull_by_hand_waits_out_a_pause_that_starts_midway(site, mirror, plan, clock, seconds):
    put_gfs(mirror.folder, OLD_RUN, range(5))
    times, lines = [], []
    mirror.before = lambda path: times.append(clock())
    mirror.answer = lambda path: len(times) == 4 and (429, {"Retry-After": seconds})
    gfs = plan(**WISH, steps="0/to/4", downloads=1)
    job = ManualPull(site.settings, site.connection, gfs, (OLD_RUN, OLD_RUN), tell=lines.append)
    assert statuses(job.results()) == ["taken"] * 5
    assert seconds <= times[4] - times[3] < seconds + 30
    assert f"{mirror.url} asked" in lines[0]


@pytest.mark.parametrize("status", [302, 429])
def test_a_server_that_keeps_refusing_is_left_alone(mirror, pull, status):
    mirror.answer = lambda path: (status,)
    assert set(statuses(pull(span=OLD_RUN, steps="all", downloads=1, **WISH))) == {"lacking"}
    assert len(mirror.asked) == ATTEMPTS


def test_one_failed_file_does_not_send_the_rest_to_the_second_mirror(mirror, pull):
    put_gfs(mirror.folder, OLD_RUN, range(5))
    mirror.answer = lambda path: "f000" in path and (500,)
    with http_server(mirror.folder) as second:
        mirrors = [mirror.url, second.url]
        results = pull(span=OLD_RUN, steps="0/to/4", mirrors=mirrors, downloads=1, **WISH)
    assert [result.mirror for result in results] == [second.url, *[mirror.url] * 4]


@pytest.mark.parametrize("is_s3", [False, True])
@pytest.mark.parametrize("fault", [SLOW_DOWN, None], ids=["503", "cut"])
def test_only_the_request_that_failed_is_repeated(mirror, pull, kept, clock, fault, is_s3):
    put_gfs(mirror.folder / "bucket", OLD_RUN, [0])
    count = itertools.count(1)

    def answer(path):
        fails = next(count) % 3
        mirror.hangs_up_after = 20 if fails else None
        return fails and fault

    mirror.answer = answer
    mirrors = "s3://bucket" if is_s3 else f"{mirror.url}/bucket"
    (result,) = pull(
        span=OLD_RUN, param="t", levels="500,850", mirrors=mirrors, endpoint=mirror.url
    )
    assert kept(result) == field(OLD_RUN, 0, "t", 500) + field(OLD_RUN, 0, "t", 850)
    assert [len(list(same)) for _, same in itertools.groupby(mirror.asked)] == [3, 3, 3]
    assert clock.slept >= 3 * (0.25 + 0.5)


@pytest.mark.parametrize("is_s3", [False, True])
def test_a_listing_is_retried(mirror, pull, is_s3):
    put(mirror.folder, "bucket/a.nc", b"content")
    page = b"<R><Contents><Key>a.nc</Key><Size>7</Size><ETag>1</ETag></Contents></R>"
    answers = iter([SLOW_DOWN, SLOW_DOWN, is_s3 and (200, {}, page)])
    mirror.answer = lambda path: next(answers, None)
    mirrors = "s3://bucket" if is_s3 else f"{mirror.url}/bucket"
    assert statuses(pull(None, mirrors=mirrors, endpoint=mirror.url)) == ["taken"]


@pytest.mark.parametrize("changes", [False, True])
def test_a_cut_download_resumes_unless_its_file_has_changed(mirror, pull, kept, changes):
    file = put(mirror.folder, "a.bin", content := random.Random(0).randbytes(2**21 + 9))
    mirror.gives_times, mirror.hangs_up_after = True, 2**20 + 5
    mirror.before = lambda path: changes and os.utime(file, (0, 1000 * len(mirror.asked)))
    (result,) = pull(None)
    if changes:
        assert "it changed while it was being read" in result.reason
    else:
        assert kept(result) == content
        assert [part for _, part in mirror.asked[-2:]] == [None, f"bytes={2**20 + 5}-"]


@pytest.mark.parametrize("status", [403, 404])
def test_a_run_that_is_not_out_costs_a_few_requests(site, mirror, plan, pull, status):
    mirror.answer = lambda path: (status,)
    for dry_run in (False, True):
        results = pull(span=OLD_RUN, steps="all", dry_run=dry_run, **WISH)
        assert statuses(results) == ["lacking"] * 209
        assert len(mirror.asked) <= 7
        mirror.asked.clear()
    gfs = plan(**WISH, steps="all", mirrors=["http://127.0.0.1:9", mirror.url])
    for minutes in (30, 40):
        mirror.asked.clear()
        poll(site.settings, site.connection, gfs, OLD_RUN + timedelta(minutes=minutes))
    assert len(mirror.asked) == 3


@pytest.mark.slow
def test_requests_stop_after_the_newest_step_until_the_run_is_due(site, mirror, plan):
    put_gfs(mirror.folder, OLD_RUN, [0, 1, 2, 100])
    gfs = plan(**WISH, steps="all", cycles=0, downloads=1)

    def taken(hours):
        polled = poll(site.settings, site.connection, gfs, OLD_RUN + timedelta(hours=hours))
        return {result.file.path for result in polled.results if result.file_id}

    assert taken(4) == {gfs_path(OLD_RUN, step) for step in (0, 1, 2)}
    assert len(mirror.asked) < 35
    assert taken(7) == {gfs_path(OLD_RUN, 100)}


@pytest.mark.parametrize("page", [(403,), (200, {}, b"<p>Welcome</p>")])
def test_files_beyond_a_gap_come_from_a_server_that_cannot_be_listed(mirror, pull, page):
    put_gfs(mirror.folder, OLD_RUN, [0, 11])
    mirror.answer = lambda path: path.endswith("/") and page
    for expected in ({"taken"}, {"known"}):
        results = pull(span=OLD_RUN, steps="0/to/12", **WISH)
        assert {results[step].status for step in (0, 11)} == expected


@pytest.fixture
def ingest(site, mirror, clock):
    """Hands in 12 URLs, and gives the number of files queued and the problems."""

    def run():
        urls = [f"{mirror.url}/{put(mirror.folder, f'f{n}', b'%d' % n).name}" for n in range(12)]
        problems = []
        with RateLimiter(site.settings) as pacer:
            offers = find_files(urls, site.home, problems.append, pacer)
            groups = SourceIntake(site.connection, site.raw, None, problems.append).take(offers)
            return sum(map(len, groups)), problems

    return run


def test_ingest_of_urls_keeps_to_the_rate_and_waits_out_a_short_pause(site, mirror, clock, ingest):
    site.settings.pulling.requests_per_minute["127.0.0.1"] = 10
    times = []
    mirror.before = lambda path: times.append(clock())
    mirror.answer = lambda path: len(times) == 1 and (429, {"Retry-After": "20"})
    assert ingest() == (12, [])
    assert times[1] - times[0] >= 20
    assert max(sum(start <= time <= start + 60 for time in times) for start in times) <= 10


@pytest.mark.parametrize(("headers", "requests"), [({"Retry-After": "600"}, 1), ({}, 2)])
def test_ingest_of_urls_leaves_a_refusing_server_alone(
    mirror, ingest, monkeypatch, headers, requests
):
    monkeypatch.setattr("rainshed.feeds.sources.DOWNLOAD_ATTEMPTS", 2)
    mirror.answer = lambda path: (429, headers)
    queued, problems = ingest()
    assert (queued, len(problems), len(mirror.asked)) == (0, 12, requests)
    assert "asked for no requests until" in problems[-1].message
