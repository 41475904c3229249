"""Sending text again with its date. Files are handed in as `rainshed ingest` does."""

import os
from datetime import UTC, datetime, timedelta

import pytest
import xarray as xr

from rainshed.errors import BadInputError
from rainshed.feeds.repositories import Indexer, scan_sources
from rainshed.feeds.sources import SourceIntake, find_files
from rainshed.maintenance.reindex.context import ReindexContext
from rainshed.maintenance.reindex.raw import queue_unread
from rainshed.tasks.housekeeping import do_housekeeping
from rainshed.times import received_time
from rainshed.wording import outcome_detail
from tests.support.recovery import lose_catalogue, rainshed, reindex
from tests.support.wmo_samples import bare, framed

MARCH, JUNE = "2024-03-05", "2024-06-05"
NIL = framed("SAXX31 KWBC 051200", "METAR KAAA 051155Z NIL=")


def report(station="KAAA", stamp="051155"):
    return f"{station} {stamp}Z 21008KT 9999 SCT040 18/12 Q1017="


def metars(*stations, heading="SAXX31 KWBC 051200"):
    return framed(heading, "\n".join(["METAR", *map(report, stations or ["KAAA"])]))


@pytest.fixture
def send(site, tmp_path):
    """Ingests a file whose modification time is noon of a day, and gives its row."""

    def run(content, name="sa.txt", received=None, modified=JUNE):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (datetime.fromisoformat(f"{modified}T12:00Z").timestamp(),) * 2)
        created = received and received_time(received)
        intake = SourceIntake(site.connection, site.raw, None, pytest.fail, created=created)
        list(intake.take(find_files([str(path)], site.home, pytest.fail)))
        site.route()
        (row,) = site.work()
        return row

    return run


def months(site):
    """Of each observation, and of each bulletin."""
    frames = site.catalog.observations(), site.catalog.bulletins()
    return tuple(sorted(frame["time"].dt.month) for frame in frames)


def undatable():
    """A bulletin whose day is far from today's, and a date for it."""
    day = (datetime.now(UTC).day + 13) % 28 + 1
    stamp = f"{day:02}1155"
    return bare(f"SAXX31 KWBC {stamp}", report(stamp=stamp)), f"2024-03-{day:02}"


@pytest.mark.parametrize("first_date", [None, JUNE])
@pytest.mark.parametrize(
    ("content", "name"),
    [
        (metars(), "sa.txt"),
        (metars(), "elsewhere/other.txt"),
        (metars(heading="SAXX99 EGRR 051205"), "other.txt"),
        (report().encode(), "other.txt"),
    ],
    ids=["the same file", "a copy", "another heading", "no heading"],
)
def test_the_right_date_leaves_no_misdated_rows(site, send, first_date, content, name):
    first = send(metars(), received=first_date)
    assert (months(site), first["findings"]) == (([6], [6]), [])
    second = send(content, name, MARCH)
    assert months(site) == ([3], [3])
    assert site.statuses() == ["replaced", "stored"]
    assert "1 bulletin and 1 observation stored under 2024-06" in site.catalog.files()["reason"][0]
    assert "1 bulletin and 1 observation stored under 2024-06" in second["reason"]
    assert site.retry(first["id"])["status"] == "replaced"
    assert months(site) == ([3], [3])


@pytest.mark.parametrize("name", ["sa_20240305.txt", "2024/03/05/sa.txt"])
def test_a_date_in_the_path_replaces_an_assumed_month(site, send, name):
    send(metars())
    send(metars(), name)
    assert months(site) == ([3], [3])


def test_an_assumed_month_shows_in_the_outcome_and_in_why(site, send):
    assert outcome_detail(send(metars())) == "1 bulletin in metar, month assumed"
    assert "assumed from its modification time" in rainshed(site, "why", "sa.txt").stdout


def test_rows_with_no_record_of_their_month_are_replaced_too(site, send):
    """The first release stored them so."""
    send(metars())
    site.connection.execute("UPDATE files SET attributes = '{}'")
    send(metars(), "other.txt", MARCH)
    assert (months(site), site.statuses()) == (([3], [3]), ["replaced", "stored"])


def test_a_duplicate_still_replaces_and_no_retry_brings_the_wrong_month_back(site, send):
    send(metars(), received=MARCH)
    send(metars())
    duplicate = send(metars())
    assert months(site) == ([3, 6], [3, 6])
    send(metars(), received=MARCH)
    assert site.statuses() == ["stored", "replaced", "duplicate", "duplicate"]
    site.retry(duplicate["id"])
    assert months(site) == ([3], [3])


def test_only_the_reports_that_are_sent_again_are_replaced(site, send):
    send(metars("KAAA", "KAAB", "KAAC"))
    send(metars("KAAA", "KAAB"), "part.txt", MARCH)
    assert months(site) == ([3, 3, 6], [3, 6])
    assert site.statuses() == ["stored", "stored"]
    assert "2 observations stored under 2024-06; send the rest" in site.catalog.files()["reason"][0]


@pytest.mark.parametrize("content", [NIL, metars()], ids=["nil", "weather"])
def test_a_feeds_identical_bulletin_in_another_month_is_another(site, send, content):
    send(content, modified=MARCH)
    send(content, modified="2024-04-05")
    send(content, "sa_20240505.txt" if content == NIL else "sa.txt", modified="2024-05-05")
    assert months(site)[1] == [3, 4, 5]


@pytest.mark.parametrize(
    ("content", "folders"), [(NIL, ("march", "june")), (metars(), ("2024/03", "2024/06"))]
)
def test_an_archive_may_repeat_itself_from_month_to_month(site, send, content, folders):
    send(content, f"{folders[0]}/sa.txt", "2024-03")
    send(content, f"{folders[1]}/sa.txt", "2024-06")
    assert (months(site)[1], site.statuses()) == ([3, 6], ["stored", "stored"])


def test_one_equal_report_among_others_is_chance(site, send):
    send(metars("KAAA", "KAAB"))
    send(metars("KAAA", "KAAC"), "other.txt", MARCH)
    assert months(site) == ([3, 3, 6, 6], [3, 6])


def test_an_undated_file_is_quarantined_until_it_is_sent_with_its_date(site, send):
    content, date = undatable()
    first = send(content, modified="1980-01-01")
    assert (first["status"], months(site)) == ("quarantined", ([], []))
    assert "--received" in first["reason"]
    assert send(content, received=date)["attributes"] == {"month": "from --received"}
    assert (site.statuses(), months(site)) == (["replaced", "stored"], ([3], [3]))
    assert list(site.catalog.files()["reason"]) == [
        "replaced by a newer file of the same name (id 2), which gives its month: all of it",
        "it replaces an older file of the same name (id 1), whose month was unknown",
    ]


def test_a_retry_replaces_what_the_file_was_read_as_before(site, send):
    first = send(metars(), modified=MARCH)
    send(metars(heading="SAXX99 EGRR 051205"), modified=MARCH)
    site.connection.execute("UPDATE observations SET air_temperature = 274.15")
    site.retry(first["id"])
    assert list(site.catalog.observations()["air_temperature"]) == [291.15]
    site.connection.execute("UPDATE products SET filed_under = '2024/06/05'")
    site.retry(first["id"])
    assert months(site) == ([3, 6], [3, 6])
    assert list(site.catalog.observations(file=first["id"])["time"].dt.month) == [6]


def test_the_engine_dates_a_file_in_the_same_way(tmp_path):
    content, date = undatable()
    (path := tmp_path / "sa.txt").write_bytes(content)

    def opened(**options):
        found = xr.open_dataset(path, engine="rainshed", group="observations", **options)
        return str(found["time"].values[0])[:10], found.attrs["month"]

    with pytest.raises(BadInputError, match="received="):
        opened()
    assert opened(received="2024-03") == (date, "from --received")
    modified = datetime.fromisoformat(f"{date}T12:00Z") + timedelta(days=1)
    os.utime(path, (modified.timestamp(),) * 2)
    assert opened() == (date, "assumed from its modification time")


def test_a_rebuilt_catalogue_has_the_same_months(site, send):
    send(metars())
    send(metars(), received=MARCH)
    send(metars("KAAB"), "2024/05/05/sa.txt")
    do_housekeeping(site)
    lose_catalogue(site)
    reindex(site)
    queue_unread(ReindexContext(site.connection, site.settings, print, print))
    site.work()
    assert months(site) == ([3, 5], [3, 5])


def test_an_indexed_file_keeps_its_month_and_can_be_given_another(site, tmp_path):
    (folder := tmp_path / "2024/03/05").mkdir(parents=True)
    (folder / "sa.txt").write_bytes(metars())

    def indexed_day(created):
        (survey,) = scan_sources(site.connection, site.settings, [str(folder)], pytest.fail)
        list(Indexer(site.connection, pytest.fail, created=created).take(survey, None))
        (row,) = site.work()
        return str(site.catalog.open(file=row["id"])["observations"]["time"].values[0])[:10]

    assert indexed_day(None) == MARCH
    assert indexed_day(received_time(JUNE)) == JUNE
