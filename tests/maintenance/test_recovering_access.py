"""Restoring and reindexing open no restricted data, drop no hold and revive no token."""

import shutil

import pytest

from rainshed.catalog import Catalog
from rainshed.catalog.records.arrivals import ARRIVALS
from rainshed.catalog.records.writing import write_records
from rainshed.catalog.safeguards.copies import sync_safeguards
from rainshed.catalog.safeguards.holds import Hold, current_holds, place_hold, release_hold
from rainshed.catalog.safeguards.tokens import create_token, token_of
from rainshed.db.products import enqueue
from rainshed.maintenance.reindex.context import ReindexContext
from rainshed.maintenance.reindex.raw import queue_unread
from rainshed.store.raw import write_raw
from tests.support.archive_samples import tar
from tests.support.grib_samples import message
from tests.support.netcdf_files import sea_ice
from tests.support.recovery import lose_catalogue, rainshed, reindex
from tests.support.served_site import Served
from tests.support.server_samples import metars

pytestmark = pytest.mark.slow

TOML = """
[[dataset]]
name = "secret"
restricted = true
[[route]]
pattern = "routed"
action = "ingest"
dataset = "secret"
"""


def hold(name):
    return Hold(name, "a case", None, None, {"dataset": [name]})


@pytest.mark.parametrize("lost", [(), ("catalogue", "xml"), ("catalogue", "safeguards")], ids=str)
def test_an_older_backup_undoes_no_revocation_and_no_hold(site, tmp_path, lost):
    kept, revoked = (create_token(site.database, name, "read") for name in ("kept", "revoked"))
    place_hold(site.connection, hold("released"))
    place_hold(site.connection, hold("old"))
    assert rainshed(site, "backup", tmp_path / "dump").exit_code == 0
    release_hold(site.connection, "released")
    place_hold(site.connection, hold("new"))
    assert rainshed(site, "token", "revoke", "revoked").exit_code == 0
    before = current_holds(site.connection)
    for what in lost:
        lose_catalogue(site) if what == "catalogue" else shutil.rmtree(site.home / what)
    assert rainshed(site, "restore", tmp_path / "dump").exit_code == 0
    assert current_holds(site.connection) == before
    assert token_of(site.database, kept)
    assert not token_of(site.database, revoked)


def test_holds_come_back_with_no_backup_and_a_damaged_one_is_named(site):
    place_hold(site.connection, hold("case"))
    write_records(site.connection, site.settings)
    lose_catalogue(site)
    place_hold(site.connection, Hold("case", None, None, None, {}))
    (site.home / "safeguards" / "hold-cut.json").write_text('{"name": ')
    (loss,) = reindex(site)[1]
    assert "hold-cut.json is damaged" in loss.why
    holds = {each.name: each.request for each in current_holds(site.connection)}
    assert holds == {"case": {}, "case_2": {"dataset": ["case"]}}
    release_hold(site.connection, "case_2")
    sync_safeguards(site.connection, site.settings)
    assert [each.name for each in current_holds(site.connection)] == ["case"]


@pytest.mark.parametrize("has_repository", [True, False])
def test_raw_copies_do_not_come_back_in_an_open_dataset(new_site, has_repository):
    def feed(station, name):
        product = write_raw(
            site.raw, [metars(station)], f"{name}_20240315.txt", "feed", identifier=name
        )
        enqueue(site.connection, [product], repeat_seconds=60)
        site.route()

    with new_site(TOML) as site:
        site.queue(metars("KOPN"), "open_20240315.txt")
        site.queue(metars("KGIV"), "given_20240315.txt", "secret")
        feed("KRTD", "routed")
        feed("KRTD", "repeat")
        site.work()
        site.queue(message(), "waiting.grib2", "secret")
        site.work([site.queue(tar({"member.nc": sea_ice(1)}), "secret_1.tar")])
        site.route()
        write_records(site.connection, site.settings)
        site.queue(metars("KLAT"), "last_20240315.txt", "secret")
        lose_catalogue(site)
        if not has_repository:
            shutil.rmtree(site.home / "xml")

        reindex(site)
        losses = []
        queue_unread(ReindexContext(site.connection, site.settings, losses.append, print))
        while site.work():
            site.route()
        with Served(site) as served:
            seen = set(Catalog(served.url).files()["name"])
        if has_repository:
            assert seen == {"open_20240315.txt"}
            assert [loss.what for loss in losses] == ["last_20240315.txt"]
            secret = site.catalog.files(dataset="secret", status="stored")
            assert set(secret["kind"]) == {"bulletin", "grib", "netcdf"}
            assert set(site.catalog.observations()["station"]) == {"KOPN", "KGIV", "KRTD"}
        else:
            assert (seen, len(losses)) == (set(), 8)


def test_the_notes_of_an_hour_go_with_its_last_raw_copy(site):
    (old := site.home / "xml" / ARRIVALS / "20200101" / "00").mkdir(parents=True)
    (old / "note.json").write_text("{}")
    site.queue(message())
    write_records(site.connection, site.settings)
    assert not old.exists()
    assert len([*(site.home / "xml" / ARRIVALS).rglob("*.json")]) == 1
