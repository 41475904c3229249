"""Finding reports and warnings by place, with nothing imported and after an import."""

import warnings

import airportsdata
import pytest
from typer.testing import CliRunner

from rainshed.catalog.write.reports import boxes
from rainshed.catalog.write.reports.stations import import_stations, import_zones
from rainshed.cli.main import app
from rainshed.rules.places.packaged_stations import packaged_stations
from rainshed.rules.places.stations import Station
from rainshed.rules.places.zones import read_zones
from tests.support.served_site import WAYS, Served, asked
from tests.support.wmo_samples import framed, warning
from tests.support.zone_samples import IOWA, MARCH, county, line, marine, public, square, zipped

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:The box may leave out files")

DES_MOINES, AMES, CHICAGO = (-93.6, 41.6), (-93.6, 42.2), (-87.6, 41.9)


def send_reports(site):
    stations = ("KDSM", "EGLL", "QQQA")
    metars = "".join(f"{id} 051954Z 18004KT 10SM CLR 10/01 A3012=\n" for id in stations)
    tafs = "".join(f"{id} 051730Z 0518/0618 18004KT P6SM SKC=\n" for id in stations)
    site.queue(framed("SAUS70 KWBC 052000", metars), "metars", received=MARCH)
    site.queue(framed("FTUS80 KWBC 051730", tafs), "tafs", received=MARCH)
    synop = "AAXX 05184\n72546 32966 21804 10100="
    site.queue(framed("SMUS01 KWBC 051800", synop), "synop", received=MARCH)
    site.work()


def send_warnings(site):
    polygon = "4150 9370 4170 9370 4170 9350 4150 9350"
    for bulletin in [
        warning("051800", ("IAC153", line("TO.W", product_class="T"), polygon)),
        warning("051800", ("IAC153", line("SV.W"), "4110 9390 4120 9390 4120 9380")),
        warning("051800", ("IAZ060", line("BZ.W"), None)),
        warning(
            "052000", ("IAZ060", line("BZ.W", "CAN"), None), ("IAZ048", line("BZ.W", "EXA"), None)
        ),
        warning("051801", ("IAZ060", line("FW.W"), None)),
        warning("051802", ("IAC153", line("TO.A"), None)),
    ]:
        site.queue(bulletin, received=MARCH)
    site.work()


def phenomena(site, point, time="2024-03-05T19:00", **more):
    found = site.catalog.warnings(point=point, time=time, **more)
    return sorted(found["phenomenon"] + "." + found["significance"])


def rainshed(site, *arguments):
    environment = {"RAINSHED_DATABASE__URL": site.database_url}
    return CliRunner().invoke(
        app, [*map(str, arguments), "--home", str(site.home)], env=environment
    )


@pytest.mark.parametrize("way", WAYS)
def test_a_box_finds_packaged_stations_and_names_the_others(site, way):
    send_reports(site)
    airport = airportsdata.load()["KDSM"]
    with asked(site, way):
        cat = site.catalog
        unplaced = r"1 station with no known position: QQQA\. .*rainshed stations import"
        for more in ({}, {"latest": True}, {"time": "2024-03-05"}, {"limit": 2}):
            with pytest.warns(UserWarning, match=unplaced):
                synop, metar = cat.observations(bbox=IOWA, **more).itertuples()
        assert (metar.latitude, metar.longitude) == (airport["lat"], airport["lon"])
        assert metar.altitude == pytest.approx(airport["elevation"] * 0.3048, abs=0.1)
        assert (synop.station, synop.latitude) == ("72546", pytest.approx(41.53, abs=0.02))
        with pytest.warns(UserWarning, match=unplaced):
            assert list(cat.forecasts(bbox=IOWA)["latitude"]) == [airport["lat"]]
        assert len(cat.observations(bbox=IOWA, kind="synop")) == 1
        assert list(cat.datasets(bbox=(-1, 51, 0, 52))["name"]) == ["metar", "taf"]

        own = [Station("KDSM", 10, 10, None, "Moved"), Station("QQQA", 42, -93, None, None)]
        import_stations(site.connection, own)
        assert list(cat.observations(bbox=IOWA)["station"]) == ["72546", "QQQA"]
        assert list(cat.forecasts(bbox=(9, 9, 11, 11))["station"]) == ["KDSM"]
        assert len(cat.stations()) == 2
        every = cat.stations(packaged=True).set_index("station")
        assert (every["name"]["KDSM"], round(every["latitude"]["EGLL"], 1)) == ("Moved", 51.5)


def test_the_api_names_the_stations_that_a_box_cannot_place(site):
    send_reports(site)
    with Served(site) as served:
        answer = served.http.get("/api/observations?bbox=-97,40,-90,44").json()
        assert [row["station"] for row in answer["rows"]] == ["KDSM", "72546"]
        assert "no known position: QQQA." in answer["warnings"][0]
        assert served.http.get("/api/observations").json()["warnings"] == []
        subset = served.http.get("/api/subset/observations?bbox=-97,40,-90,44&format=csv")
        assert "KDSM" in subset.text
        assert "no known position: QQQA." in subset.headers["Rainshed-Warning"]


def test_a_wmo_number_is_left_out_if_the_two_lists_disagree():
    # NOAA's list puts Pula a whole degree too far north.
    assert "14307" not in packaged_stations()
    assert packaged_stations()["LDPL"].latitude == pytest.approx(44.89, abs=0.01)


def test_stored_files_get_their_boxes_from_each_new_edition_of_the_lists(site, monkeypatch):
    send_reports(site)
    monkeypatch.setattr(boxes, "_FILES_AT_ONCE", 2)
    for edition, placed in [("old", 3), ("old", 0), ("new", 3)]:
        site.connection.execute(
            "UPDATE files SET (west, south, east, north) = (NULL, NULL, NULL, NULL)"
        )
        monkeypatch.setattr(boxes, "edition", lambda edition=edition: edition)
        boxes.update_boxes_for_packaged_stations(site.connection, seconds=60)
        assert len(site.catalog.files(bbox=IOWA)) == placed


@pytest.mark.parametrize("way", WAYS)
def test_a_point_finds_warnings_by_their_zones_and_leaves_out_tests(site, way, tmp_path):
    send_warnings(site)
    south, north = square(-94, 41), square(-94, 42)

    def add(stem, *records):
        import_zones(site.connection, read_zones(zipped(tmp_path, stem, *records))[0])

    with asked(site, way):
        with pytest.warns(UserWarning, match=r"3 events .*KDMX.BZ.W.0001.*rainshed zones import"):
            assert phenomena(site, DES_MOINES) == []
        assert phenomena(site, DES_MOINES, phenomenon="TO", significance="W", tests=True) == [
            "TO.W"
        ]
        assert "T" not in set(site.catalog.warnings()["product_class"])

        add("z_05mr24", public("IAZ060", south), public("IAZ048", north))
        add("c_05mr24", county("IA", "19153", south))
        with pytest.warns(UserWarning, match=r"1 event .*KDMX.FW.W.0001\. .* for IAZ060\."):
            assert phenomena(site, DES_MOINES) == ["BZ.W", "TO.A"]
        add("fz05mr24", public("IAZ060", north))
        # Zones that are redrawn later do not move the warnings of before.
        add("z_18mr25", public("IAZ060", square(-88, 41)))
        assert phenomena(site, DES_MOINES) == ["BZ.W", "TO.A"]
        assert (phenomena(site, AMES), phenomena(site, CHICAGO)) == (["FW.W"], [])
        assert phenomena(site, DES_MOINES, "2024-03-05T20:30") == ["TO.A"]
        assert phenomena(site, AMES, "2024-03-05T20:30") == ["BZ.W", "FW.W"]
        assert len(site.catalog.files(bbox=(-94, 42.5, -93, 43))) == 2


def test_holes_the_date_line_and_whole_states(site, tmp_path):
    island, across = square(179.2, 51.2, 0.2)[::-1], [(179, 51), (179, 52), (-179, 52), (-179, 51)]
    zones, _ = read_zones(zipped(tmp_path, "mz05mr24", marine("PKZ784", across, island)))
    import_zones(site.connection, zones)
    site.ingest(warning("051800", ("PKZALL", line("GL.W"), None)), received=MARCH)
    points = [(179.5, 51.5), (-179.5, 51.5), (180.5, 51.5), (179.3, 51.3), (0, 51.5)]
    assert [len(phenomena(site, point)) for point in points] == [1, 1, 1, 0, 0]
    assert len(site.catalog.warnings(zone="PKZ784")) == 1
    assert len(site.catalog.files(bbox=(-179.6, 51, -179.4, 52))) == 1


def test_the_commands_import_zones_and_tell_what_has_no_place(site, tmp_path):
    send_reports(site)
    send_warnings(site)
    told = rainshed(site, "search", "--bbox", "-97,40,-90,44").stderr
    assert "no known position: QQQA." in told
    assert "3 zones with no outline: IAC153, IAZ048, IAZ060." in told
    good = zipped(tmp_path, "c_05mr24", county("IA", "19153", square(-94, 41)))
    (bad := tmp_path / "z_05mr24.zip").write_text("<html>Not found</html>")
    result = rainshed(site, "zones", "import", bad, good)
    assert result.exit_code == 1
    assert "z_05mr24.zip was not imported: it is not a complete shapefile" in result.stderr
    assert "2 zones with no outline: IAZ048, IAZ060." in result.stderr
    assert rainshed(site, "zones", "list").stdout.split()[3:] == [
        "county",
        "2024-03-05",
        "00:00",
        "1",
    ]
    with warnings.catch_warnings(action="ignore"):
        result = rainshed(site, "plot", "metars", "--output", tmp_path)
    assert "No map shows the reports of 1 station with no known position: QQQA." in result.stderr
