import os
from datetime import UTC, datetime, timedelta

import pytest

from rainshed.catalog.safeguards.holds import Hold, place_hold, release_hold
from rainshed.catalog.tables.search_index import index_files
from rainshed.errors import NotFoundError
from rainshed.feeds.uploads.ftp import FtpFolder, why_it_waits
from rainshed.feeds.uploads.tables import files_of_upload
from rainshed.maintenance.health.status_report import counts
from rainshed.maintenance.retention.removals import Fate
from rainshed.maintenance.retention.sweeps import SweepOptions, purge
from rainshed.tasks.standalone.check import check_site
from tests.support import grib_samples
from tests.support.arrivals import as_bytes, sst
from tests.support.netcdf_files import sea_ice

# 14:30 in Oslo.
NOW = datetime(2024, 7, 1, 12, 30, tzinfo=UTC)


@pytest.fixture(scope="module")
def site(new_site):
    with new_site("[ftp]\npath = 'ftp'\ntime_zone = 'europe/oslo'") as bare:
        yield bare


@pytest.fixture
def put(site):
    def write(name, content, minutes_old):
        (path := site.home / "ftp" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (0, NOW.timestamp() - 60 * minutes_old))
        written.append(path)
        return path

    written = []
    yield write
    for path in written:
        path.unlink(missing_ok=True)


def look(site, rules, now=NOW):
    (site.settings.rules / "ftp_events").write_text(rules)
    uploads = FtpFolder(site.database, site.settings).scan(now)
    site.route()
    site.work()
    return [files_of_upload(site.database, upload) for upload in uploads]


def test_a_batch_is_taken_whole_in_its_hours_once_it_is_quiet(site, put):
    files = [put("a/ice_1.nc", sea_ice(1), 60), put("b/ice_2.nc", sea_ice(2), 5)]
    assert look(site, "ice 1 0 12") == look(site, "ice 10 0 14") == []
    assert "hours 14 after 10 min" in why_it_waits("ice_1.nc", site.settings)[0]
    with files[0].open("ab"):
        assert look(site, "ice 1 0 14") == []
    (batch,) = look(site, "ice 10 0 14 15\nice 4 0 014")
    assert [(f["name"], f["status"]) for f in batch] == [(f.name, "stored") for f in files]
    assert not any(file.exists() for file in files)


def test_files_stay_until_they_are_durable(site, put, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = put("snow_1.nc", sea_ice(1), 60)
    with monkeypatch.context() as patch:
        patch.setattr(type(site.raw), "sync", full)
        assert (look(site, "snow 1 0 14"), path.exists()) == ([], True)
    assert "No space left" in str(counts(site.database)["problems"])
    with monkeypatch.context() as patch:
        patch.setattr("rainshed.feeds.uploads.ftp.remove_if_same", lambda *_: None)
        assert len(look(site, "snow 1 0 14")) == 1
    assert (look(site, "snow 1 0 14"), path.exists()) == ([], False)


def test_files_of_no_listed_dataset_go_to_quarantine_after_five_hours(site, put):
    young, old = put("odd_1.nc", sea_ice(1), 299), put("odd_2.nc", content := sea_ice(2), 301)
    listed, hidden = put("late_1.nc", sea_ice(1), 999), put(".ssh/authorized_keys", b"x", 999)
    assert look(site, "late 1 0 3\nodd ten 0 3") == []
    assert len(look(site, "late 1 0 3")) == 1
    (row,) = site.catalog.files(name="odd_*").to_dict("records")
    assert (row["status"], "no dataset that rules/ftp_events" in row["reason"]) == (
        "quarantined",
        True,
    )
    assert site.quarantine.read([key := row["quarantined"].rpartition("/")[2]]) == {key: content}
    assert [path.exists() for path in (young, old, listed, hidden)] == [True, False, True, True]


def test_after_its_days_the_data_goes_and_the_metadata_stays(site, put):
    def fates(days, dry_run=False):
        order = SweepOptions(dry_run, datetime.now(UTC) + timedelta(days=days), kinds=["ftp"])
        return sorted(removal.fate for removal in purge(site.connection, site.settings, order))

    put("brief_1.nc", sea_ice(1, title="Polynya"), 60)
    put("wind_1.grib2", grib_samples.message(), 60)
    look(site, "brief 1 1 3\nbrief 1 2 14\nwind 1 2 14")
    assert (fates(1), fates(3, dry_run=True)) == ([], [Fate.DELETED] * 2)
    place_hold(site.connection, Hold("all", None, None, None, {}))
    assert fates(3) == [Fate.HELD] * 2
    release_hold(site.connection, "all")
    assert fates(3) == [Fate.DELETED] * 2
    assert not list((site.home / "store").glob("[bw]*/*.zarr"))
    for _ in range(2):
        (found,) = site.catalog.datasets("polynya", bbox=(0, 60, 5, 65)).to_dict("records")
        assert (found["name"], found["items"], found["start"].day) == ("brief", 0, 1)
        assert list(site.catalog.files("wind", variable="t")["status"]) == ["purged"]
        index_files(site.connection)
    with pytest.raises(NotFoundError, match=r"Only the metadata .* ftp_events:2 \(2 days\)"):
        site.catalog.open(dataset="brief")
    site.ingest(as_bytes(sst(["1999-01-01", "2030-01-01"])), "brief_1.nc")  # Of another place.
    assert not site.catalog.datasets("polynya").empty
    site.ingest(sea_ice(1, title="Lead"), "brief_1.nc")
    assert site.catalog.datasets("polynya").empty


def test_check_names_what_would_surprise(site):
    (site.settings.rules / "ftp_events").write_text("ice 10 0\nice 10 0 24 3\n")
    traps = [remark for remark in check_site(site.settings)[0] if remark.severity == "warn"]
    assert [(trap.place.brief, trap.message[:13]) for trap in traps] == [
        ("ftp_events:1", "It has 3 fiel"),
        ("ftp_events:2", "The hour 24 n"),
    ]


def test_a_checksum_file_of_no_dataset_is_kept(site, put):
    put("MD5SUMS", b"d41d8cd98f00b204e9800998ecf8427e  ice_1.nc\n", 6 * 60)
    ((file,),) = look(site, "ice 1 0 14")
    assert (file["name"], file["status"]) == ("MD5SUMS", "kept")


def test_a_stray_is_told_why_it_will_be_quarantined(site, put):
    put("snow_1.nc", b"any", 0)
    (site.settings.rules / "ftp_events").write_text("ice 1 0 12")
    (reason,) = why_it_waits("snow_1.nc", site.settings)
    assert reason.endswith("hours old: it is of no dataset that rules/ftp_events lists.")
