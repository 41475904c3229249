"""The home of each release still opens, once it is moved, loaded and migrated."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from rainshed.catalog.safeguards.holds import current_holds
from rainshed.catalog.safeguards.tokens import token_of
from rainshed.cli.main import app
from rainshed.db.database import migrations
from tests.releases.contents import BULLETINS, HOMES, JUNK, LEVELS, STEPS, temperature
from tests.support.netcdf_files import sea_ice


def test_the_first_release_is_among_them():
    assert "0.1.0.tar.xz" in [home.name for home in HOMES]


def test_it_is_migrated_with_every_file(old):
    assert len(old.database.rows("SELECT FROM migrations")) == len(migrations())
    assert sorted(old.statuses()) == ["quarantined", *["stored"] * 6]
    assert list(old.catalog.datasets("synthetic sea ice")["name"]) == ["ice"]


@pytest.mark.parametrize(("dataset", "form"), [("in-zarr", ".zarr"), ("in-hdf5", ".hdf5")])
def test_a_run_has_its_values(old, dataset, form):
    run = old.catalog.retrieve(dataset=dataset, date=20240101, param="t")
    expected = [[temperature(step, level) for level in LEVELS] for step in STEPS]
    np.testing.assert_array_equal(run["t"].transpose("step", "levelist", ...), expected)
    np.testing.assert_array_equal(run["latitude"], [90, 0, -90])
    assert all(form in url for url in old.catalog.fields(dataset=dataset)["url"])
    assert list(old.catalog.runs(dataset)["status"]) == ["complete"]


def test_the_netcdf_file_has_its_values_and_records(old):
    ice = old.catalog.open(file="ice_20240102.nc")
    np.testing.assert_array_equal(ice["ice"], np.full((1, 2, 3), 0.25))
    assert ice["time"].values[0] == np.datetime64("2024-01-02")
    record = old.home / "xml/RAINSHED/ice/ice_20240102.xml"
    assert "Synthetic sea ice" in ElementTree.parse(record).getroot().itertext()
    assert ElementTree.parse(record.with_suffix(".xmd")).find("{*}info").get("status") == "active"


def test_the_reports_are_found(old):
    cat = old.catalog
    assert sorted(cat.bulletins()["heading"]) == sorted(BULLETINS)
    (metar,) = cat.observations("KDSM").itertuples()
    assert metar.time == pd.Timestamp("2024-03-05T19:54", tz=metar.time.tz)
    assert metar.air_temperature == pytest.approx(294.15)
    assert list(cat.forecasts("KDSM")["station"]) == ["KDSM"]
    assert list(cat.warnings(time="2024-03-05T20:10", point=(-93.6, 41.6))["office"]) == ["KDMX"]


def test_the_quarantine_the_hold_and_the_token_remain(old):
    (refused,) = old.catalog.files(status="quarantined")["quarantined"]
    assert Path(refused).read_bytes() == JUNK
    (hold,) = current_holds(old.connection)
    assert (hold.name, hold.request) == ("case", {"dataset": ["in-zarr"]})
    token = token_of(old.database, (old.home / "token.txt").read_text().strip())
    assert (token.name, token.role, list(token.datasets)) == ("provider", "upload", ["ice"])


def test_it_takes_a_new_file_and_verifies(old):
    assert old.ingest(sea_ice(3, 0.5), "ice_20240103.nc")["status"] == "stored"
    assert list(old.catalog.open(dataset="ice")["ice"].values[:, 0, 0]) == [0.25, 0.5]
    result = CliRunner().invoke(app, ["verify", "--json", "--home", str(old.home)])
    assert (result.exit_code, result.stdout) == (0, "")
