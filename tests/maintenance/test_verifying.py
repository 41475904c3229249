"""Verify finds what was done to a store behind the catalogue's back, and nothing else."""

import io
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.maintenance.verify import orphans
from tests.support.grib_samples import message
from tests.support.recovery import verify
from tests.support.run_samples import cells_held, field, objects, plain, wipe

pytestmark = pytest.mark.slow

ICE = np.arange(600.0).reshape(20, 30)


def netcdf(offset=0):
    return bytes(xr.Dataset({"ice": (("y", "x"), ICE + offset), "n": 1}).to_netcdf(engine="scipy"))


def kinds(faults):
    return sorted({(fault.kind, fault.of) for fault in faults})


def spoil(root, key):
    root.write({key: root.read([key])[key][:-9]})


def test_every_state_that_normal_work_leaves_is_clean(anywhere, monkeypatch):
    site = anywhere
    monkeypatch.setattr(orphans, "ARRIVING_SECONDS", -5)
    for work in (
        lambda: None,
        lambda: site.ingest(field(12) + message(6, value=190)),
        lambda: (site.ingest(field(0)), site.ingest(field(6) + field(0) + field(6, 850))),
        lambda: site.sort_runs(trim=False),
        lambda: (site.ingest(field(3)), site.ingest(field(0, time=600)), site.sort_runs()),
        lambda: [site.ingest(netcdf(n), "ice_1.nc") for n in (0, 1)],
        lambda: (wipe(site, "step=0", "--confirm"), site.ingest(b"junk"), site.queue(field(9))),
        lambda: (site.sort_runs(), site.end_grace()),
    ):
        work()
        assert verify(site) == []
    assert verify(site, quick=True) == []


def test_what_is_lost_or_damaged_is_repaired_and_what_was_deleted_stays_so(anywhere):
    site, root = anywhere, anywhere.store["store"]
    site.ingest(field(0) + message(6, value=190) + field(12))
    site.ingest(field(6))
    wipe(site, "step=12", "--confirm")
    whole = site.ingest(netcdf(), "ice_1.nc")["url"].removeprefix(root.url(""))
    site.sort_runs()
    site.end_grace()
    before = list(site.catalog.fields()["id"]), site.statuses()

    for key in objects(site):
        spoil(root, f"gfs/{key}")
    spoil(root, whole if site.suffix == ".nc" else f"{whole}/ice/c.0.0")
    harmed = ["part"] if site.suffix == ".nc" else ["field", "grid", "metadata"]
    assert kinds(verify(site)) == [("damaged", of) for of in (*harmed, "store")]
    assert {fault.mended for fault in verify(site, repair=True)} == {True}
    assert verify(site) == []

    root.delete_tree("gfs")
    root.delete_tree(whole)
    assert [(f.kind, f.of) for f in verify(site, quick=True)] == [("missing", "store")] * 2
    assert [fault.mended for fault in verify(site, repair=True)] == [True, True]
    site.sort_runs()
    site.end_grace()
    assert verify(site) == []
    assert (list(site.catalog.fields()["id"]), site.statuses()) == before
    assert cells_held(site.catalog.retrieve()["t"]) == {(0, 500), (6, 500)}
    assert set(site.catalog.files(dataset="gfs")["url"]) == set(site.catalog.fields()["url"])
    np.testing.assert_array_equal(site.catalog.open(dataset="ice")["ice"], ICE)


def test_orphans_are_listed_and_kept(anywhere, monkeypatch):
    site, root = anywhere, anywhere.store["store"]
    site.ingest(field(0))
    site.sort_runs()
    run = f"gfs/{objects(site)[0].partition('/')[0]}"
    group = site.catalog.fields()["group"][0]
    inner = f"{run}/stray.nc" if site.suffix == ".nc" else f"{run}/{group}/t/c.7.7.0.0"
    root.write({inner: b"x", "gfs/old.zarr/zarr.json": b"{}"})
    site.raw.write({"20200101/00/stray": b"x"})
    strays = {root.url(inner), root.url("gfs/old.zarr")}
    assert {fault.url for fault in verify(site)} == strays  # The raw one may be arriving.
    monkeypatch.setattr(orphans, "ARRIVING_SECONDS", -5)
    for _ in range(2):
        faults = verify(site, repair=True)
        assert {fault.url for fault in faults} == strays | {site.raw.url("20200101/00/stray")}
        assert all(fault.kind == "orphan" and "kept" in fault.repair for fault in faults)


def test_a_grid_that_is_damaged_in_the_shared_copy_too_comes_from_the_raw_one(site):
    site.ingest(field(0))
    latitude = plain(site)["latitude"].values
    (chunk,) = site.home.glob("store/gfs/*/*/latitude/c.0")
    os.truncate(chunk, 20)
    assert [(f.of, f.mended) for f in verify(site, repair=True)] == [("grid", True)]
    np.testing.assert_array_equal(plain(site)["latitude"], latitude)


def test_an_image_is_repaired(site):
    Image.linear_gradient("L").save(png := io.BytesIO(), "PNG")
    stored = Path(site.ingest(png.getvalue(), "sky_1.png")["url"])
    assert verify(site) == []
    os.truncate(stored, 100)
    assert [(f.kind, f.mended) for f in verify(site, repair=True)] == [("damaged", True)]
    assert stored.read_bytes() == png.getvalue()


def test_without_a_raw_copy_the_reason_and_the_remedy_are_given(site):
    raw = Path(site.ingest(field(0))["raw"])
    Path(site.ingest(field(6))["raw"]).write_bytes(b"changed")
    raw.unlink()
    next(site.home.glob("store/gfs/*/*/t/c.0.*")).unlink()
    lost, gone, changed = verify(site, repair=True)
    assert (lost.of, lost.mended, gone.mended, changed.kind) == ("field", False, True, "damaged")
    assert f"Put the original at {raw}" in lost.repair
    assert list(site.catalog.files()["raw"].isna()) == [True, False]
    raw.write_bytes(field(0))
    assert verify(site, repair=True)[0].mended
    assert cells_held(plain(site)) == {(0, 500), (6, 500)}


def test_a_root_that_is_down_is_named_once_and_nothing_is_recorded_of_it(new_site, tmp_path):
    with new_site(f"[store]\nroots = ['{tmp_path}/lane']") as site:
        site.ingest(field(0) + field(0, time=600))
        site.ingest(netcdf(), "ice_1.nc")
        assert verify(site) == []
        shutil.rmtree(tmp_path / "lane")
        shutil.rmtree(site.home / "raw")
        assert [(f.kind, Path(f.url).name) for f in verify(site, repair=True)] == [
            ("down", "lane"),
            ("down", "raw"),
        ]
        assert site.catalog.files()["raw"].notna().all()


def test_a_site_at_work_is_clean(site):
    def work():
        with site.another_worker() as worker:
            for step in range(8, 0, -1):
                worker.ingest(field(step))
                worker.ingest(netcdf(step), "ice_1.nc")
                worker.sort_runs()
                worker.end_grace()

    site.ingest(field(9))
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        while not working.done():
            assert verify(site) == []
        working.result()


@pytest.mark.parametrize("flags", [[], ["--quick", "--dataset", "gfs"]])
def test_the_command(site, flags):
    def run(*more):
        return CliRunner().invoke(app, ["verify", "--home", str(site.home), *flags, *more])

    site.ingest(field(0), "one.grib")
    assert run().exit_code == 0
    next(site.home.glob("store/gfs/*/*/t/c.0.*")).unlink()
    found = run("--json")
    assert (found.exit_code, json.loads(found.stdout)["file"]) == (1, "one.grib")
    assert "no dataset" in str(run("--dataset", "gsf").exception)


def test_a_repair_exits_0_and_imports_no_prefect(site):
    site.ingest(field(0))
    next(site.home.glob("store/gfs/*/*/t/c.0.*")).unlink()
    code = "import sys; sys.modules['prefect'] = None; from rainshed.cli.main import main; main()"
    command = [sys.executable, "-c", code, "verify", "--repair", "--home", site.home]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "1 repaired and 0 not" in done.stderr


def test_a_store_is_down_without_its_marker_whatever_else_is_there(site):
    site.ingest(field(0))
    (store := site.home / "store").rename(site.home / "unmounted")
    (store / "lost+found").mkdir(parents=True)
    assert kinds(verify(site, repair=True)) == [("down", "root")]
    assert [path.name for path in store.iterdir()] == ["lost+found"]
    (store / ".probe").touch()
    assert [(f.of, f.mended) for f in verify(site, repair=True)] == [("store", True)]


def test_the_quarantine_is_verified(site, monkeypatch):
    monkeypatch.setattr(orphans, "ARRIVING_SECONDS", -5)
    gone, changed, _ = (site.ingest(b"GRIB" + bytes([n]))["quarantined"] for n in range(3))
    Path(gone).unlink()
    Path(changed).unlink()  # It is a link to the raw copy, which is to stay sound.
    Path(changed).write_bytes(b"changed")
    on_its_way = f"{site.queue(b'GRIB')}-sample.grib2"
    site.quarantine.write({"stray": b"x", on_its_way: b"GRIB"})
    assert [(f.kind, f.of, f.url, f.mended) for f in verify(site, repair=True)] == [
        ("missing", "quarantine", gone, True),
        ("damaged", "quarantine", changed, False),
        ("orphan", "quarantine", site.quarantine.url("stray"), False),
    ]
    assert list(site.catalog.files()["quarantined"].notna()) == [False, True, True, False]
