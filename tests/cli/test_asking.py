"""`search`, `why` and `status`, on a site that is not running."""

import json

import pytest

from tests.support.grib_samples import message
from tests.support.live_site import LiveSite
from tests.support.netcdf_files import sea_ice

pytestmark = pytest.mark.slow

AWKWARD = "[red]x[\\red]\x1b[2J.grib2"


@pytest.fixture(scope="module")
def site(new_site):
    with new_site() as bare:
        bare.ingest(sea_ice(1, title="Sea ice concentration"), "ice_1.nc")
        bare.ingest(sea_ice(9, west=100, title="Sea ice concentration"), "ice_9.nc")
        bare.ingest(b"".join(message(step, value=15) for step in range(30)), "celsius.grib2")
        bare.ingest(message()[:100], AWKWARD)
        bare.queue(message(date=20240102), "queued.grib2")
        with LiveSite(bare.home) as commands:
            yield commands


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ([], ["gfs", "ice"]),
        (["SEA", "ice"], ["ice"]),
        (["--variable", "air_temperature"], ["gfs"]),
        (["--files", "--dataset", "ice", "--bbox", "-10,50,10,65"], ["ice_1.nc"]),
        (["--files", "--time", "2024-01-05/"], ["ice_9.nc"]),
        (["--status", "waiting"], ["queued.grib2"]),
    ],
)
def test_search_finds(site, arguments, names):
    assert [row["name"] for row in site.rows("search", *arguments)] == names


def test_a_bad_question_gets_a_message_and_no_traceback(site):
    result = site.run("search", "--bbox", "1,2,3")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "west" in result.stderr


def test_a_name_stays_text_in_a_table(site):
    table = site.run("search", "--status", "quarantined").stdout
    assert "[red]x[\\red]\\x1b[2J.grib2" in table
    assert "\x1b" not in table


def test_why_gives_the_cause_and_where_the_file_is_kept(site):
    story = site.run("why", "*2J.grib2").stdout
    assert story.startswith("quarantined")
    assert "send the file again" in story
    assert str(site.home / "quarantine") in story


def test_why_shortens_a_run_of_like_warnings_and_json_keeps_them_all(site):
    story = site.run("why", "celsius.grib2").stdout
    assert story.count("Celsius") == 3
    assert "27 more" in story
    assert len(site.rows("why", "celsius.grib2")[0]["findings"]) == 30


def test_why_explains_a_file_that_was_never_taken(site):
    (site.home / "incoming" / "half.part").touch()
    for name, cause in [("half.part", "hidden or temporary"), ("never", "No file 'never'")]:
        result = site.run("why", name)
        assert result.returncode == 1
        assert cause in result.stderr


def test_status_shows_the_backlog_of_a_site_that_is_down(site):
    status = json.loads(site.run("--home", site.home, "status", "--json").stdout)
    assert (status["ready"], status["backlog"]) == (False, 1)
    assert status["files"] == {"stored": 3, "quarantined": 1, "waiting": 1}
    assert {"prefect", "server"} <= set(status["urls"])
    assert "not running" in site.run("status").stdout
