"""Restrictions that are added, mistyped and lifted while the server runs."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import xarray as xr

from rainshed.deployments.status import site_status
from tests.support.grib_samples import message
from tests.support.netcdf_files import sea_ice
from tests.support.served_site import Served

DATASETS = {"Partner-SST", "partner-sst", "ØRESUND", "lake-ice", "gfs", "gdas"}


@pytest.fixture(scope="module")
def stocked(new_site):
    with new_site() as site:
        for name in sorted(DATASETS - {"gfs", "gdas"}):
            site.queue(sea_ice(1), "data.nc", name)
        site.queue(message(), "gfs.t00z")
        site.queue(message(value=250), "gdas.t00z")
        site.work()
        with Served(site) as served:
            yield served


@pytest.fixture
def served(stocked):
    file = stocked.site.home / "rainshed.toml"
    before = file.read_text()
    yield stocked
    file.write_text(before)
    restrict(stocked, *DATASETS, "lake_ice", value="false")
    assert hidden(stocked) == set()
    file.write_text(before)


def restrict(served, *names, value="true"):
    with (served.site.home / "rainshed.toml").open("a") as file:
        file.writelines(f'[[dataset]]\nname = "{n}"\nrestricted = {value}\n' for n in names)


def hidden(served, headers=None):
    rows = served.http.get("/api/files", headers=headers).raise_for_status().json()["rows"]
    return DATASETS - {row["dataset"] for row in rows}


def test_a_restriction_applies_at_once_and_in_any_letter_case(served):
    rows = served.http.get("/api/files?dataset=Partner-SST").json()["rows"]
    addresses = [rows[0]["url"] + "/zarr.json", rows[0]["raw"], "/datasets/Partner-SST"]
    assert [served.http.get(each).status_code for each in addresses] == [200] * 3
    restrict(served, "PARTNER-sst", "øresund")
    assert hidden(served) == {"Partner-SST", "partner-sst", "ØRESUND"}
    assert [served.http.get(each).status_code for each in addresses] == [404] * 3
    assert "SST" not in served.http.get("/api/events").text
    assert hidden(served, served.bearer("read", "partner-sst")) == {"ØRESUND"}


def test_an_open_dataset_raises_once_it_is_restricted_and_is_never_nan(served):
    url = served.http.get("/api/files?dataset=lake-ice").json()["rows"][0]["url"]
    opened = xr.open_zarr(url, chunks=None)
    restrict(served, "lake-ice")
    with pytest.raises(Exception, match="410"):
        opened["ice"].load()
    chunks = (f"{url.replace('lake-ice', name)}/ice/c/0" for name in ("lake-ice", "unknown"))
    assert len({served.http.get(chunk).text for chunk in chunks}) == 1


def test_a_request_that_waits_gets_no_event_of_what_was_restricted_meanwhile(served):
    after = served.http.post("/api/index/last-event").json()["value"]
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(served.http.get, f"/api/events?after={after}&wait=30")
        time.sleep(0.3)
        restrict(served, "lake-ice")
        served.site.ingest(sea_ice(2), "later.nc", "lake-ice")
        served.site.connection.execute("NOTIFY rainshed_events")
        assert waiting.result().json()["rows"] == []


def test_gdas_keeps_the_restriction_of_gfs_which_held_it(served):
    restrict(served, "gfs")
    assert hidden(served) == {"gfs", "gdas"}
    assert hidden(served, served.bearer("read", "gfs")) == set()
    restrict(served, "gdas", value="false")
    assert hidden(served) == {"gfs"}


def test_a_misspelt_name_restricts_the_dataset_that_it_resembles(served):
    restrict(served, "lake_ice")
    assert hidden(served) == {"lake-ice"}
    problems = site_status(served.site.settings, served.site.database)["problems"]
    assert any("restricts lake_ice" in line and "lake-ice" in line for line in problems)


def test_a_broken_restriction_leaves_only_admins_served(served):
    restrict(served, "gfs", value="ture")
    assert served.http.get("/api/files").status_code == 503
    assert served.http.get("/health").status_code == 200
    assert hidden(served, served.bearer("admin")) == set()
