import gzip
import os
import pickle
import shutil
from datetime import UTC, datetime

import netCDF4
import numpy as np
import pytest
import xarray as xr

from rainshed.catalog import Catalog
from rainshed.config.settings import Settings
from rainshed.errors import DataLostError, NotFoundError, SettingsError
from rainshed.feeds.repositories import Indexer, scan_sources, update_repository
from rainshed.maintenance.health.status_report import counts
from rainshed.maintenance.retention.sweeps import SweepOptions, purge, scour
from rainshed.maintenance.verify.verification import Verification
from rainshed.tasks.standalone.repair import Repairer
from tests.support import grib_samples, wmo_samples
from tests.support.netcdf_files import add, sea_ice
from tests.support.served_site import Served

NAMES = ("formats", "changes", "mounts", "links", "called", "kept", "routed")
METAR = wmo_samples.bare("SAUS70 KWBC 011200", "METAR KBOS 011154Z 27010KT 10SM CLR 05/M02 A3001=")


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top = tmp_path_factory.mktemp("theirs")
    for name in NAMES:
        (top / name).mkdir()
    return top


@pytest.fixture(scope="module")
def site(new_site, top):
    sections = (f"[[repository]]\nname='{n}'\npath='{top / n}'\nquiet_seconds=0\n" for n in NAMES)
    rest = "[[dataset]]\nname='secret'\nrestricted=true\n[[purge]]\nkind='file'\nperiod='1d'\n"
    rest += "[[route]]\npattern='routed'\naction='file'\npath='copy'\n"
    with new_site("".join(sections) + rest) as bare:
        yield bare


@pytest.fixture(scope="module")
def served(site):
    with Served(site) as server:
        yield server


def look(site, name):
    (section,) = (each for each in site.settings.repository if each.name == name)
    update_repository(site.connection, site.settings, section)
    site.route()
    return site.work()


def index(site, *sources, dataset=None):
    problems = []
    indexing = Indexer(site.connection, problems.append)
    surveys = scan_sources(site.connection, site.settings, map(str, sources), problems.append)
    ids = [id for survey in surveys for group in indexing.take(survey, dataset) for id in group]
    site.work()
    return ids, [str(problem) for problem in problems]


def statuses(site, dataset):
    return list(site.catalog.files(dataset)["status"])


def problems(site):
    return " ".join(counts(site.database)["problems"])


def awkward(path, format):
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.createDimension("time", None)
        add(file, "time", "time", [0.0, 1, 2], units="days since 2024-1-1", calendar="noleap")
        packed = np.arange(15, dtype="i2").reshape(3, 5)
        add(file, "t", "time x", packed, scale_factor=0.5, _FillValue=np.int16(3))
        add(file, "unwritten", "x", np.array([1, 2, 3, 4, -32767], "i2"))
        add(file, "scalar", "", np.float32(4))
        add(file, "letters", "x n", np.array([list("ab")] * 5, "S1"))
        add(file, "wide", "time y", np.arange(3 * 200_000.0).reshape(3, -1))
        if format == "NETCDF4":
            add(file.createGroup("inner"), "names", "k", np.array(["Ås", "Bø"], object))
    return path.read_bytes()


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4"])
def test_netcdf_reads_in_place_as_a_stored_copy_does(site, served, top, format, monkeypatch):
    path = top / "formats" / f"{format} #1.nc"
    stored = site.ingest(awkward(path, format), path.name, "copies")
    (row,) = look(site, "formats")
    assert (row["status"], row["url"], row["raw"]) == ("stored", str(path), None)
    monkeypatch.setattr("rainshed.catalog.client.in_place.decode_file", None)
    for catalog in (site.catalog, Catalog(served.url)):
        for raw in (True, False):
            tree = pickle.loads(pickle.dumps(catalog.open(file=row["id"], raw=raw)))
            assert tree["wide"].chunks
            xr.testing.assert_identical(
                tree.load(), catalog.open(file=stored["id"], raw=raw).load()
            )
        with netCDF4.Dataset(path) as file:
            np.testing.assert_array_equal(tree["t"], file["t"][:].filled(np.nan))


def test_other_formats_open_too_and_nothing_is_copied(new_site, tmp_path):
    files = {
        "a.grib2": grib_samples.message(step=0, value=280),
        "b.grib2": grib_samples.message(step=6, value=281),
        "ice_1.nc.gz": gzip.compress(sea_ice(1, 0.25)),
        "metar_202401011200.txt": METAR,
        "rubbish.bin": b"\x01\x02 nothing",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with new_site() as site, Served(site) as served:
        index(site, tmp_path)
        assert site.statuses() == ["stored"] * 4 + ["quarantined"]
        model = site.catalog.files()["dataset"][0]
        for catalog in (site.catalog, Catalog(served.url)):
            (node,) = catalog.open(dataset=model).children.values()
            assert list(node["t"].isel(latitude=0, longitude=0).values.ravel()) == [280, 281]
            assert catalog.open(dataset="ice")["ice"].mean() == 0.25
            reports = catalog.open(file="metar_202401011200.txt")
            assert "KBOS" in str(reports)
        kept = [p for root in ("raw", "store", "quarantine") for p in (site.home / root).rglob("*")]
        assert not [path for path in kept if path.is_file() and path.name != ".probe"]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_changed_and_vanished_files_are_noticed(site, served, top):
    first, second = top / "changes/2023/day_x.nc", top / "changes/2024/day_x.nc"
    for day, path in enumerate((first, second), 1):
        path.parent.mkdir()
        path.write_bytes(sea_ice(day))
    old, _ = look(site, "changes")
    assert site.catalog.open(dataset="day").sizes["time"] == 2
    os.utime(first, (0, 0))
    opened = [each.open(file=old["id"]) for each in (site.catalog, Catalog(served.url))]
    assert look(site, "changes") == []

    first.write_bytes(sea_ice(1, 0.75))
    for tree in opened:
        with pytest.raises(DataLostError, match="has changed"):
            tree.load()
    (new,) = look(site, "changes")
    assert site.catalog.open(file=new["id"])["ice"].mean() == 0.75
    with pytest.raises(DataLostError, match="has changed"):
        opened[1].load()

    second.unlink()
    with pytest.raises(DataLostError, match=r"day_x\.nc has gone"):
        site.catalog.open(dataset="day")
    look(site, "changes")
    assert statuses(site, "day") == ["replaced", "vanished", "stored"]
    (dataset,) = site.catalog.datasets("day_x").to_dict("records")
    assert (dataset["files"], dataset["end"].day) == (1, 1)

    first.write_bytes(b"spoilt")
    look(site, "changes")
    assert site.catalog.datasets("day_x").empty


def test_a_repository_that_is_not_mounted_loses_nothing(site, top):
    folder = top / "mounts"
    (folder / "nfs_1.nc").write_bytes(sea_ice(1))
    look(site, "mounts")
    folder.rename(top / "away")
    look(site, "mounts")
    assert "cannot be reached" in problems(site)
    folder.mkdir()
    look(site, "mounts")
    assert "seems not to be mounted" in problems(site)
    (top / "away").rename(folder)
    look(site, "mounts")
    assert (statuses(site, "nfs"), "mount" in problems(site)) == (["stored"], False)
    (folder / "nfs_1.nc").unlink()
    look(site, "mounts")
    with pytest.raises(NotFoundError, match="vanished"):
        site.catalog.open(file="nfs_1.nc")


def test_no_link_leads_out(site, top):
    (top / "outside_1.nc").write_bytes(sea_ice(1))
    (top / "links/linked_1.nc").write_bytes(sea_ice(1))
    (top / "links/latest.nc").symlink_to("linked_1.nc")
    (top / "links/out.nc").symlink_to(top / "outside_1.nc")
    (top / "links/up").symlink_to(top)
    (top / "links/half_1.nc.part").write_bytes(b"CDF")
    assert [row["name"] for row in look(site, "links")] == ["linked_1.nc"]
    assert "out.nc: it lies outside" in problems(site)
    assert "outside" in index(site, top / "links/out.nc")[1][0]
    assert "[[repository]]" in index(site, "s3://elsewhere/x.nc")[1][0]
    assert "overlaps" in index(site, site.home / "incoming")[1][0]


def test_the_http_call_keeps_to_its_root_and_its_datasets(site, served, top):
    def call(*paths, tied=(), name="called", role="upload", **more):
        url, body = f"/api/repositories/{name}/files", {"paths": paths, **more}
        return served.http.post(url, json=body, headers=served.bearer(role, *tied))

    for name in ("mine_1.nc", "secret_1.nc"):
        (top / "called" / name).write_bytes(sea_ice(1))
    (top / "called/up").symlink_to(top)
    (top / "beyond_1.nc").write_bytes(sea_ice(1))
    for path in ("../beyond_1.nc", "up/beyond_1.nc", str(top / "beyond_1.nc"), "no.nc", "\0"):
        assert call(path).status_code == 422
    assert call("mine_1.nc", name="other").status_code == 404
    assert call("mine_1.nc", role="read").status_code == 403
    assert call("mine_1.nc", tied=["yours"]).status_code == 403
    assert call("secret_1.nc", dataset="mine").status_code == 403
    answer = call("mine_1.nc", tied=["mine"])
    assert (answer.status_code, answer.json()["files"][0]["status"]) == (202, "waiting")
    site.work()
    assert call("mine_1.nc").json()["files"][0]["status"] == "stored"
    assert call("mine_1.nc", tied=["yours"], dataset="yours").status_code == 403
    (top / "called/mine_1.nc").unlink()
    assert call("mine_1.nc").json()["vanished"] == ["mine_1.nc"]


def test_nothing_that_deletes_or_routes_touches_it(site, top):
    (path := top / "kept/routed_1.nc").write_bytes(content := sea_ice(1))
    look(site, "kept")
    (site.settings.rules / "scour.conf").write_text(f"{top / 'kept'}\t1\n")
    later = SweepOptions(now=datetime(2100, 1, 1, tzinfo=UTC))
    assert "a repository" in str(list(scour(site.connection, site.settings, later)))
    (site.settings.rules / "scour.conf").unlink()
    list(purge(site.connection, site.settings, later))
    assert not list(Verification(site.connection, site.store, repairer=Repairer(site)).faults())
    assert not site.connection.execute("SELECT FROM jobs").rowcount
    assert statuses(site, "routed") == ["stored"]
    # The same bytes, handed in, are wanted as a copy of our own.
    assert site.ingest(content, path.name)["status"] == "stored"
    site.end_grace()
    assert (look(site, "kept"), statuses(site, "routed")) == ([], ["replaced", "stored"])
    assert path.read_bytes() == content


def test_a_named_path_is_its_own_root_and_is_indexed_once(site, tmp_path):
    (tmp_path / "deep").mkdir()
    (path := tmp_path / "deep/own_1.nc").write_bytes(sea_ice(1))
    (ids, _), (again, _) = index(site, path), index(site, path)
    assert ids == again
    index(site, tmp_path)
    assert statuses(site, "own") == ["replaced", "stored"]
    assert site.retry(site.catalog.files("own")["id"].tolist()[1])["current_items"] == 4
    for folder, is_refused in (("deep", True), ("beside", False)):
        (site.settings.rules / "scour.conf").write_text(f"{tmp_path / folder}\t1\n")
        removals = list(scour(site.connection, site.settings, SweepOptions(dry_run=True)))
        assert ("a repository" in str(removals)) == is_refused
    shutil.rmtree(path.parent)
    index(site, tmp_path)
    assert statuses(site, "own") == ["replaced", "vanished"]


def test_a_bucket(new_site, bucket, buckets, monkeypatch):
    for day in (1, 2):
        buckets.pipe(f"{bucket}/top/a/ice_{day}.nc", sea_ice(day, day / 4))
    buckets.pipe(f"{bucket}/topless/ice_3.nc", sea_ice(3))
    with new_site(f"[[repository]]\nname='b'\npath='{bucket}/top'\ndataset='sea'") as site:
        assert len(look(site, "b")) == 2
        tree = site.catalog.open(dataset="sea")
        assert list(tree["ice"][:, 0, 0].values) == [0.25, 0.5]
        buckets.pipe(f"{bucket}/top/a/ice_1.nc", sea_ice(1, 1.0))
        with pytest.raises(DataLostError, match="has changed"):
            tree.load()
        buckets.rm(f"{bucket}/top/a/ice_2.nc")
        look(site, "b")
        assert site.statuses() == ["replaced", "vanished", "stored"]
        assert "outside" in index(site, f"{bucket}/top/../topless")[1][0]
        buckets.rm(bucket, recursive=True)
        look(site, "b")
        assert ("cannot be reached" in problems(site), site.statuses()[-1]) == (True, "stored")


@pytest.mark.parametrize("place", ["raw/x", ".", "incoming"])
def test_a_repository_may_not_be_where_files_are_deleted(tmp_path, place):
    (tmp_path / "rainshed.toml").write_text(f"[[repository]]\nname='a'\npath='{place}'")
    with pytest.raises(SettingsError, match="the repository a overlaps"):
        Settings.load(tmp_path)
