"""Moves of a Zarr run that are interrupted, and what names the store that a run has left."""

import errno
from pathlib import Path

import pytest
import xarray as xr

from rainshed.catalog.records.writing import write_records
from rainshed.store.roots.folder import FolderRoot
from tests.support.grib_samples import message
from tests.support.recovery import lose_catalogue, reindex, verify
from tests.support.run_samples import opened, values_in, wipe_fields


class Crash(BaseException):
    pass


def fail_writes(patch, error, is_chosen, methods=("write", "copy", "adopt")):
    """Raise an error in place of each write to a run's store whose keys are chosen."""

    def failing(method):
        def call(root, objects):
            if any(key.startswith("gfs/") for key in objects) and is_chosen(list(objects)):
                raise error
            method(root, objects)

        return call

    for name in methods:
        patch.setattr(FolderRoot, name, failing(getattr(FolderRoot, name)))


def full_disk():
    return OSError(errno.ENOSPC, "No space left on device")


def work_again(site):
    site.store.forget_probes()
    site.connection.execute("UPDATE jobs SET due = now()")
    site.work()


def test_failed_moves_leave_no_stores_behind(site, monkeypatch):
    top = Path(site.ingest(message(6))["url"])
    site.queue(message(0))
    fail_writes(monkeypatch, full_disk(), lambda keys: keys[0].count(".zarr") > 1, ["write"])
    for _ in range(2):
        work_again(site)
    assert site.statuses().count("waiting") == 1
    assert list(top.glob("*.zarr")) == []
    monkeypatch.undo()
    work_again(site)
    assert set(values_in(opened(site.catalog))) == {("t", 0, 500), ("t", 6, 500)}


def test_the_first_store_lists_the_current_one_before_an_old_one_is_deleted(site, monkeypatch):
    top = site.ingest(message(6) + message(9) + message(12, value=212))["url"]
    wipe_fields(site, "step=6")
    fail_writes(monkeypatch, Crash(), lambda keys: top.endswith(keys[0].removesuffix("/zarr.json")))
    with pytest.raises(Crash):
        wipe_fields(site, "step=9")
    monkeypatch.undo()
    site.end_grace()
    lose_catalogue(site)
    reindex(site)
    assert values_in(opened(site.catalog)) == {("t", 12, 500): 212}


def test_an_outdated_store_is_deleted_on_a_full_disk(site, monkeypatch):
    site.ingest(message(6))
    reader = opened(site.catalog)
    site.ingest(message(0) + message(6, value=206))
    fail_writes(monkeypatch, full_disk(), bool)
    site.end_grace()
    with pytest.raises(OSError, match="symbolic links"):
        reader.load()


def test_a_file_restored_from_an_outdated_entry_gets_the_current_url(site):
    site.ingest(message(6))
    site.ingest(message(3))
    write_records(site.connection, site.settings)
    site.ingest(message(0))
    lose_catalogue(site)
    reindex(site)
    site.end_grace()
    assert set(site.catalog.files()["url"]) == set(site.catalog.fields()["url"])


def test_a_field_that_is_replaced_in_another_variable_is_not_read_any_more(site):
    site.ingest(message(0, value=200) + message(6, value=206) + message(0, param="u"))
    site.connection.execute("""UPDATE variables SET key = key || '{"former": "1"}'""")
    reader = opened(site.catalog)
    site.ingest(message(0, value=250))
    site.sort_runs()
    site.end_grace()
    found = values_in(opened(site.catalog))
    assert {cell: found[cell] for cell in found if cell[0] != "u"} == {
        ("t", 6, 500): 206,
        ("t_2", 0, 500): 250,
    }
    with pytest.raises(OSError, match="symbolic links"):
        reader.load()


def test_a_run_whose_first_field_has_to_wait_is_left_alone(site, monkeypatch):
    site.queue(message(0, value=200))
    with monkeypatch.context() as patch:
        fail_writes(patch, full_disk(), bool)
        assert site.work() == []
    site.store.forget_probes()
    site.sort_runs()
    assert verify(site) == []
    work_again(site)
    (url,) = site.catalog.files()["url"]
    (group,) = xr.open_datatree(url, engine="zarr").leaves
    assert values_in(group.to_dataset()) == {("t", 0, 500): 200}
