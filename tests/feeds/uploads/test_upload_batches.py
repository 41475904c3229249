import gzip
import lzma
import shutil
import tarfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from rainshed.decoders import unpacking
from rainshed.feeds.source_files import SourceFile
from rainshed.feeds.uploads import cdl
from rainshed.feeds.uploads.intake import take_batch
from rainshed.feeds.uploads.tables import files_of_upload, upload_of, upload_row
from rainshed.maintenance.retention.history import prune_products
from tests.support.archive_samples import tar, zipped
from tests.support.bare_site import raw_files
from tests.support.grib_samples import message
from tests.support.netcdf_files import sea_ice

CDL = """// Made by hand.
netcdf buoy {
dimensions: time = 2 ;
variables:
  double time(time) ; time:units = "hours since 2024-01-01" ;
  float t(time) ; t:units = "K" ;
data: time = 0, 1 ; t = 271.5, 272.25 ;
}
"""
needs_ncgen = pytest.mark.skipif(not shutil.which("ncgen"), reason="ncgen is not installed")


@pytest.fixture(scope="module")
def site(new_site):
    with new_site() as bare:
        yield bare


def take(site, files, dataset=None):
    offers = [SourceFile(name, "test", [content].__iter__) for name, content in files.items()]
    id = take_batch(site.database, site.settings, offers, name="b", sender="s", dataset=dataset)
    site.route()
    site.work()
    return id, files_of_upload(site.database, id)


def test_every_packing_is_taken_off_and_names_or_content_give_the_dataset(site):
    id, files = take(
        site,
        {
            "ice_1.nc": sea_ice(1),
            "ice_2.nc.gz": gzip.compress(sea_ice(2)),
            "one.tgz": tar({"deep/ice_3.nc": sea_ice(3), "deep/._ice_3.nc": b"x"}, "w:gz"),
            "snow_all.zip": zipped({"a.nc": sea_ice(4)}),
            "two.tar.xz": lzma.compress(tar({"mine_1.grib2": message()})),
            "model.t00z.f006": message(step=6),
        },
    )
    by_content = site.ingest(message(step=12))["dataset"]
    assert {(f["name"], f["packed_in"], f["dataset"], f["status"]) for f in files} == {
        ("ice_1.nc", None, "ice", "stored"),
        ("ice_2.nc", "ice_2.nc.gz", "ice", "stored"),
        ("ice_3.nc", "one.tgz", "ice", "stored"),
        ("a.nc", "snow_all.zip", "snow", "stored"),
        ("mine_1.grib2", "two.tar.xz", "mine", "stored"),
        ("model.t00z.f006", None, by_content, "stored"),
    }
    assert [note["value"] for note in upload_row(site.database, id)["notes"]] == ["deep/._ice_3.nc"]
    assert upload_of(site.database, files[0]["id"]) == id
    assert upload_of(site.database, site.queue(b"other")) is None
    assert not list((site.home / "run/uploads").iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (tar({"a": b"fine", "/b": b"x"}), "outside the archive"),
        (zipped({"a": b"fine", "../b": b"x"}), "outside the archive"),
        (tar({"a": b"fine", "b": tarfile.SYMTYPE}), "link or a device"),
        (tar({"a": b"fine", "b": tarfile.CHRTYPE}), "link or a device"),
        (gzip.compress(bytes(2**22), mtime=0), "archive bomb"),
        (gzip.compress(b"cut short" * 99, mtime=0)[:-9], "ends early"),
    ],
    ids=["absolute", "climbing", "link", "device", "bomb", "cut"],
)
def test_an_unsafe_archive_goes_whole_to_quarantine(site, content, cause, monkeypatch):
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED_BYTES", 2**20)
    before = raw_files(site)
    _, (file,) = take(site, {"bad_1.pack": content})
    assert (file["status"], file["faults"][0]["topic"]) == ("quarantined", "packaging")
    assert cause in file["faults"][0]["problem"]
    (kept,) = Path(site.quarantine.location).glob(f"{file['id']}-*")
    assert kept.read_bytes() == content
    assert len(raw_files(site) - before) == 1


def test_members_keep_their_folders_and_the_archive_is_a_product_too(site):
    inner = tar({"data.nc": sea_ice(13)}, "w:gz")
    members = {"2023/data.nc": sea_ice(11), "2024/data.nc": sea_ice(12), "more/in.tgz": inner}
    _, files = take(site, {"years.zip": zipped(members)}, "years")
    assert [(f["name"], f["packed_in"]) for f in files] == [
        *[("data.nc", "years.zip")] * 2,
        ("data.nc", "in.tgz"),
    ]
    query = (
        "SELECT origin, folder, status FROM products JOIN files ON product_id = products.id"
        " WHERE dataset = 'years' ORDER BY products.id"
    )
    rows = site.database.rows(query)
    assert [(row["origin"], row["folder"]) for row in rows] == [
        ("test/years.zip/2023/data.nc", "2023"),
        ("test/years.zip/2024/data.nc", "2024"),
        ("test/years.zip/more/in.tgz/data.nc", "more"),
        ("test/years.zip/more/in.tgz", "more"),
        ("test", ""),
    ]
    assert [row["status"] for row in rows[-2:]] == ["unpacked"] * 2


def test_archives_within_archives_are_bounded_in_depth_and_share_one_limit(site, monkeypatch):
    content = message()
    for depth in range(4):
        content = zipped({f"level{depth}": content})
    _, (file,) = take(site, {"deep.zip": content})
    assert (file["name"], file["status"]) == ("level1", "quarantined")
    assert "3 deep at most" in file["reason"]
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED_BYTES", 2**20)
    half = zipped({"zeros": bytes(600_000)})
    _, (first, second) = take(site, {"wide.zip": zipped({"a.zip": half, "b.zip": half})})
    assert (first["name"], second["name"]) == ("zeros", "b.zip")
    assert "past that archive's limit on size" in second["reason"]


@needs_ncgen
def test_cdl_becomes_netcdf_and_a_bad_one_spares_its_neighbours(site):
    windows = CDL.replace("\n", "\r\n").encode("utf-8-sig")
    members = {"buoy_1.CDL": windows, "buoy_2.cdl": CDL.replace("float", "flat").encode()}
    _, (good, bad) = take(site, {"all.tar": tar(members)})
    assert (good["name"], good["status"], bad["status"]) == ("buoy_1.nc", "stored", "quarantined")
    assert list(site.catalog.open(file=good["id"])["t"].values) == [271.5, 272.25]
    assert "line 6" in bad["reason"]


@needs_ncgen
def test_ncgen_has_a_time_limit(site, monkeypatch):
    monkeypatch.setattr(cdl, "MOST_SECONDS", 0)
    _, (file,) = take(site, {"buoy_3.cdl": CDL.encode()})
    assert "ncgen took over" in file["reason"]


def test_without_ncgen_the_remedy_is_given(site, monkeypatch):
    monkeypatch.setenv("PATH", "")
    _, (file,) = take(site, {"buoy_4.cdl": CDL.encode()})
    assert "install ncgen" in file["faults"][0]["remedy"]


def test_after_an_error_nothing_is_queued_or_left(site):
    def failing():
        yield bytes(2**21)
        raise OSError("gone")

    before = raw_files(site), len(site.statuses())
    offers = [SourceFile("a_1", "test", [b"fine"].__iter__), SourceFile("a_2", "test", failing)]
    with pytest.raises(OSError, match="gone"):
        take_batch(site.database, site.settings, offers, name="b", sender="s", dataset=None)
    assert (raw_files(site), len(site.statuses())) == before


def test_an_upload_is_forgotten_with_the_last_of_its_files(site):
    id, files = take(site, {"junk_1": b"one", "junk_2": b"two"})
    for file in files:
        assert upload_row(site.database, id)
        site.connection.execute(
            "WITH f AS (UPDATE files SET quarantine_key = NULL WHERE id = %s RETURNING product_id)"
            " UPDATE products SET scoured = now() FROM f WHERE id = product_id",
            [file["id"]],
        )
        soon = datetime.now(UTC) + timedelta(days=1)
        assert prune_products(site.connection, soon, dry_run=False) == 1
    assert upload_row(site.database, id) is None
