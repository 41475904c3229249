"""`rainshed withdraw`."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from rainshed.catalog.safeguards.holds import Hold, place_hold
from rainshed.cli.main import app
from rainshed.errors import NotFoundError, RequestError
from rainshed.routing.tables.members import members_to_retry
from tests.support.archive_samples import zipped
from tests.support.arrivals import arrive, queue, sst
from tests.support.grib_samples import message

METAR = "METAR {} 051954Z 18010KT 10SM CLR 21/10 A2992=\r\r\n"


def withdraw(site, *arguments):
    command = ["withdraw", *arguments, "--home", str(site.home)]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def metars(site, name, *stations):
    text = "SAUS70 KWBC 052000\r\r\n" + "".join(map(METAR.format, stations))
    return site.ingest(text.encode(), name, received="2024-03-05T20:00")


def test_fields_arrays_and_reports_go_once_confirmed(site):
    site.ingest(message(0), "wrong.grib2"), site.ingest(message(6), "right.grib2")
    store = Path(arrive(site, sst(), "wrong.nc")["url"])
    metars(site, "wrong.txt", "KAAA", "KBBB"), metars(site, "right.txt", "KBBB", "KCCC")
    assert "3 files would be withdrawn" in withdraw(site, "wrong*").stderr
    assert set(site.statuses()) == {"stored"}

    withdraw(site, "wrong*", "--confirm")
    assert site.statuses() == ["withdrawn", "stored", "withdrawn", "withdrawn", "stored"]
    assert list(site.catalog.fields()["step"].astype(str)) == ["6"]
    assert sorted(site.catalog.observations()["station"]) == ["KBBB", "KCCC"]
    assert "wrong" not in list(site.catalog.datasets()["name"])
    assert not store.exists()
    assert all(Path(raw).exists() for raw in site.catalog.files()["raw"])


def test_a_name_of_several_files_needs_a_path_or_an_id(site):
    arrive(site, sst(["2023-01-01"]), "2023/data.nc")
    arrive(site, sst(["2024-01-01"]), "2024/data.nc")
    with pytest.raises(RequestError, match=r"id 1 from /incoming/2023/data.nc, id 2 from"):
        withdraw(site, "data.nc", "--confirm")
    with pytest.raises(NotFoundError):
        withdraw(site, "2025/data.nc", "--confirm")
    withdraw(site, "2023/data.nc", "--confirm")
    assert site.statuses() == ["withdrawn", "stored"]


def test_what_a_wrong_file_replaced_can_be_brought_back(site):
    arrive(site, sst(value=280)), arrive(site, sst(value=290)), arrive(site, sst(value=290))
    assert "rainshed retry 1`" in withdraw(site, "data.nc", "--confirm").stderr
    assert site.retry(1)["reason"] is None
    assert site.statuses() == ["stored", "withdrawn", "withdrawn"]
    assert site.catalog.open(dataset="data")["sst"].max() == 280


def test_an_archive_is_told_from_its_namesakes_and_a_retry_brings_its_members_back(site):
    for step in (0, 6):
        queue(site, zipped({"f": message(step)}), f"{step}/download.zip")
    site.work(), site.route(), site.work()
    with pytest.raises(RequestError, match=r"2 files are called download.zip"):
        withdraw(site, "download.zip", "--confirm")
    withdraw(site, "3", "--confirm"), withdraw(site, "6/download.zip", "--confirm")
    assert site.statuses() == ["unpacked", "withdrawn", "withdrawn", "withdrawn"]
    assert members_to_retry(site.connection, [1, 2]) == [4]


def test_a_duplicate_leads_to_the_file_that_has_its_data(site):
    site.ingest(message(), "first"), site.ingest(message(), "copy")
    with pytest.raises(RequestError, match=r"the same bytes as first \(id 1\)"):
        withdraw(site, "copy", "--confirm")


def test_a_quarantined_file_loses_the_part_that_was_stored(site):
    assert site.ingest(message(0) + message(6)[:-20], "cut")["status"] == "quarantined"
    withdraw(site, "cut", "--confirm")
    assert site.statuses() == ["withdrawn"]
    assert site.catalog.fields().empty


def test_a_hold_stops_it(site):
    arrive(site, sst())
    place_hold(site.connection, Hold("case", None, None, None, {"dataset": ["data"]}))
    with pytest.raises(RequestError, match=r"The hold case keeps data.nc"):
        withdraw(site, "1", "--confirm")
    assert site.statuses() == ["stored"]
