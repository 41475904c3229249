"""What the commands and pages say that a file held."""

import pytest
from typer.testing import CliRunner

from rainshed.catalog.query.sql_index import SqlIndex
from rainshed.cli.commands.site import _event_lines
from rainshed.cli.main import app
from tests.support.netcdf_files import sea_ice
from tests.support.server_samples import MARCH, metars, tornado_warning
from tests.support.wmo_samples import framed

TEN = [f"KAA{letter}" for letter in "ABCDEFGHIJ"]
TAF = framed("FTUS80 KWBC 151130", "TAF KJFK 151130Z 1512/1618 18004KT P6SM SKC=")
EXPECTED = {
    "ten": "10 METARs from 1 bulletin in metar",
    # Two of its three METARs came in the first file too.
    "mixed": "3 METARs and 1 TAF from 2 bulletins in metar",
    "tornado": "1 VTEC line from 1 bulletin in warnings",
    "notice": "1 bulletin in text",
    "ice.nc": "1 variable in ice",
}


@pytest.fixture(scope="module")
def stocked(new_site):
    with new_site() as site:
        site.queue(metars(*TEN), "ten", received=MARCH)
        site.queue(metars(*TEN[:2], "KBOS") + TAF, "mixed", received=MARCH)
        site.queue(tornado_warning(1), "tornado", received=MARCH)
        site.queue(framed("NOUS41 KWBC 151200", "A NOTICE"), "notice", received=MARCH)
        site.queue(sea_ice(1), "ice.nc")
        site.work()
        yield site


def test_why_counts_reports_by_their_own_names(stocked):
    for name, expected in EXPECTED.items():
        said = CliRunner().invoke(app, ["why", name, "--home", str(stocked.home)]).stdout
        assert said.startswith(f"stored      {name}: {expected}\n")


def test_up_counts_them_in_the_same_way(stocked):
    index = SqlIndex(stocked.database, stocked.settings.roots)
    lines = _event_lines(index.events(0, wait=0), index, stocked.database)
    assert dict(line.plain.split("stored")[1].strip().split(": ") for line in lines) == EXPECTED
