"""Visitors are shown no path of the server."""

import re

import pytest

from rainshed.catalog import Catalog
from rainshed.config.settings import Settings
from rainshed.db.products import enqueue
from rainshed.feeds.repositories import Indexer, scan_sources
from rainshed.server.private_paths import PrivatePaths
from rainshed.store.raw import write_raw
from tests.support.grib_samples import message
from tests.support.netcdf_files import sea_ice
from tests.support.served_site import Served


def test_no_route_shows_a_visitor_a_path(new_site, tmp_path):
    (lying := tmp_path / "private share" / "2024-03").mkdir(parents=True)
    (lying / "lying_1.nc").write_bytes(sea_ice(1))
    toml = f'[[repository]]\nname = "share"\npath = "{lying}"\n'
    toml += f'[[route]]\naction = "file"\npath = "{tmp_path}/private out/copy"\n'
    with new_site(toml) as site, Served(site) as served:
        contents = [message(), message(value=250), sea_ice(1), sea_ice(1, 0.9), b"junk"]
        for name, content in zip(["a", "a", "b_1.nc", "b_1.nc", "c"], contents, strict=True):
            path = f"{tmp_path}/private drop/{name}"
            product = write_raw(site.raw, [content], name, path, identifier=path)
            enqueue(site.connection, [product], handed_in=True)
            site.route()
            site.work()
        indexing = Indexer(site.connection, print)
        for survey in scan_sources(site.connection, site.settings, [str(lying)], print):
            list(indexing.take(survey, None))
        site.work()
        fault = f"[Errno 13] Permission denied: '{site.home}/store/private/x.zarr'"
        site.connection.execute("UPDATE files SET reason = %s WHERE name = 'c'", [fault])
        files = site.catalog.files()
        assert len(files) == 6

        shown = [served.http.post("/api/index/outlines", json={"ids": list(files["id"])}).text]
        paths = set()
        for template in (route for route in served.routes() if "picture" not in route):
            for row in files.to_dict("records"):
                path = re.sub(r"{(name|collection\w*)}", str(row["dataset"]), template)
                paths.add(re.sub(r"{.*?}", str(row["id"]), path))
        shown += [served.http.get(path).text for path in sorted(paths)]
        leaks = (
            rf".{{0,60}}(?:{re.escape(str(tmp_path.parent))}|private (?:drop|share|out)).{{0,40}}"
        )
        assert re.findall(leaks, "\n".join(shown)) == []
        assert list(Catalog(served.url).files()["origin"]) == list(files["name"])
        as_admin = Catalog(served.url, token=served.token("admin")).files()
        assert list(as_admin["origin"]) == list(files["origin"])


def test_only_an_admin_sees_where_the_disks_are_mounted(new_site):
    with new_site("[disk]\nwarn_percent = 100") as site, Served(site) as served:
        mount = str(next(path for path in site.home.parents if path.is_mount()))
        for headers, name in (({}, "disk-1"), (served.bearer("admin"), mount)):
            page, metrics = (
                served.http.get(a, headers=headers).text for a in ("/status", "/metrics")
            )
            assert re.findall(r"<samp>(.*?)</samp>", page) == [name]
            assert re.findall(r"The disk \w+ (\S+) is nearly full", page) == [name]
            assert set(re.findall(r'mount="(.*?)"', metrics)) == {name}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cannot open '/srv/wx/in/a.nc': denied", "cannot open 'a.nc': denied"),
        ("/mnt/my disk/a.nc is not /tmp/b.nc", "a.nc is not b.nc"),
        ("s3://ours/store/gfs/run.zarr is damaged", "run.zarr is damaged"),
        ("group /sweep_0/DBZH, 5 m/s, 12/// and /api/files", None),
        ("https://example.org/data/a.nc", None),
    ],
)
def test_only_paths_are_shortened(tmp_path, text, shown):
    assert PrivatePaths(Settings.load(tmp_path)).text(text) == (shown or text)
