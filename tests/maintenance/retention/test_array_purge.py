"""Versions of arrays, through the command."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from rainshed.catalog.query.usage import dataset_sizes
from rainshed.maintenance.health import status_report
from rainshed.maintenance.retention.sweeps import SweepOptions, purge
from rainshed.store.roots.folder import FolderRoot
from tests.support.corpus import shared
from tests.support.grib_samples import PATTERN, message
from tests.support.run_samples import CLIMATE, HDF5, analysis, objects, on_s3

pytestmark = pytest.mark.slow

NOW = ("--now", "2024-01-10T00:00")
TWO = "[[purge]]\nkind = 'grid'\nversions = 2\n"


def run_of(day, step=0, **keys):
    return message(step, date=20240100 + day, value=200 + day, **keys)


def days_held(site, **request):
    return sorted({int(date) % 100 for date in site.catalog.fields(**request)["date"]})


def bytes_below(folder):
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def test_nothing_goes_until_a_rule_says_so(site, command):
    site.ingest(run_of(1))
    assert command(site, "purge") == command(site, "scour") == []
    assert days_held(site) == [1]


@pytest.mark.parametrize("where", ["disk", "s3", "hdf5"])
def test_old_runs_go_also_from_a_file_that_spans_them(new_site, command, where, request):
    toml = {"disk": "", "hdf5": HDF5}.get(
        where, where == "s3" and on_s3(request.getfixturevalue("bucket"))
    )
    with new_site(toml + TWO) as site:
        site.ingest(run_of(1) + run_of(1, 6))
        spanning = site.ingest(run_of(2, param="u") + run_of(3))
        site.ingest(run_of(4))
        site.ingest(run_of(25))  # A wrong clock.
        before = objects(site)

        listed = command(site, "purge", "--dry-run", *NOW)
        assert [(each["what"], each["items"]) for each in listed] == [
            ("gfs 2024-01-01T00:00", 2),
            ("gfs 2024-01-02T00:00", 1),
        ]
        assert listed[0]["rule"].startswith("rainshed.toml:")
        assert objects(site) == before
        assert command(site, "purge", *NOW) == [each | {"dry_run": False} for each in listed]

        assert days_held(site) == [3, 4, 25]
        assert {key[:8] for key in objects(site)} == {"20240103", "20240104", "20240125"}
        assert site.statuses() == ["purged", "stored", "stored", "stored"]
        assert "purged by rainshed.toml" in site.catalog.files()["reason"][0]
        (dataset,) = site.catalog.datasets().to_dict("records")
        assert (dataset["start"].day, dataset["items"]) == (3, 3)
        assert [variable["name"] for variable in dataset["variables"]] == ["t"]
        assert "20240103" in site.catalog.files(file=spanning["id"])["url"].item()
        np.testing.assert_array_equal(
            site.catalog.retrieve(date=20240103)["t"].squeeze(), 203 + PATTERN
        )


def test_a_version_is_a_reference_time_and_not_a_store(new_site, command):
    with new_site("[[purge]]\nkind = 'grid'\nperiod = '7d'") as site:
        (site.home / "rules/schema").write_text(CLIMATE)
        site.ingest(b"".join(analysis(f"2024-01-0{day}T00", 250 + day) for day in (1, 2, 3, 4)))
        sizes = bytes_below(site.home / "store")
        gone = command(site, "purge", *NOW)
        assert len(gone) == 2
        lost = sizes.keys() - bytes_below(site.home / "store").keys()
        assert sum(each["size"] for each in gone) == sum(sizes[path] for path in lost)
        site.sort_runs()
        stored = xr.open_datatree(site.catalog.fields()["url"][0], engine="zarr").leaves[0]["t"]
        np.testing.assert_array_equal(stored.squeeze()[:, 0, 0], [253, 254])


def test_the_real_grid_rules_find_our_datasets_and_check_shows_them(site, command):
    (site.home / "rules/purge").mkdir()
    real = shared("conformance/configs/purge/gridPurgeRules.xml")
    (site.home / "rules/purge" / real.name).write_bytes(real.read_bytes())
    for dataset in ("rap", "other"):
        site.ingest(b"".join(map(run_of, range(4, 10))), dataset=dataset)
    notes = [remark["message"] for remark in command(site, "check")]
    assert any(
        note.startswith("grid rap gets gridPurgeRules.xml") and "4 versions" in note
        for note in notes
    )
    assert "This rule matches nothing that is stored." in notes
    command(site, "purge", *NOW)
    assert (days_held(site, dataset="rap"), days_held(site, dataset="other")) == (
        [6, 7, 8, 9],
        [8, 9],
    )


def test_a_typo_in_a_rule_or_a_heading_deletes_nothing_and_shows(new_site, command):
    keep = "[[purge]]\nkind = 'grid'\ndataset = 'ecmf128'\nversions = -1\n"
    with new_site(TWO + keep) as site:
        site.ingest(b"".join(map(run_of, range(2, 5))), dataset="ecmf-128")
        assert not site.ingest(run_of(1), dataset="ecmf-128")["findings"]
        (said,) = command(site, "purge", *NOW)
        assert (
            "No grid data is named ecmf128, but there is grid data named ecmf-128" in said["what"]
        )
        assert said["what"] in [each["message"] for each in command(site, "check", exit_code=1)]
        assert said["what"] in status_report.counts(site.database)["problems"][0]
        file = site.home / "rainshed.toml"
        text = file.read_text()
        file.write_text(text.replace(keep, keep.replace("[[purge]]", "[[purg]]")))
        (fault,) = purge(site.connection, site.settings, SweepOptions())
        assert "did you mean purge?" in fault.what
        assert days_held(site) == [1, 2, 3, 4]
        file.write_text(text.replace(keep, ""))
        command(site, "purge", *NOW)
        assert (days_held(site), status_report.counts(site.database)["problems"]) == ([3, 4], [])


def test_whole_files_go_by_their_own_kind_and_group(new_site, command):
    toml = "[[purge]]\nkind = 'radar'\nsite = 'LOT'\nperiod = '1d'\n"
    with new_site(toml + "[[purge]]\nkind = 'file'\nversions = 1") as site:
        names = ["nexrad3/LOT_N0H_2021_01_31_11_06_30", "nexrad3/KLSX_SDUS53_N0RLSX_202105041639"]
        names += [f"netcdf/sgpmetE13.b1.2019010{day}.000000.cdf" for day in (2, 1)]
        rows = [site.ingest(shared(f"corpus/{name}")) for name in names]
        freed = sum(bytes_below(Path(rows[0]["url"])).values()) + sum(
            bytes_below(Path(rows[3]["url"])).values()
        )
        assert sum(each["size"] for each in command(site, "purge")) == freed
        assert site.statuses() == ["purged", "stored", "stored", "purged"]
        assert [Path(row["url"]).exists() for row in rows] == [False, True, True, False]
        warned = [any(f["check"] == "purge" for f in row["findings"]) for row in rows]
        assert warned == [True, False, False, True]
        assert site.ingest(shared(f"corpus/{names[0]}"))["status"] == "stored"


def test_what_lies_in_a_repository_is_never_deleted(new_site, command):
    with new_site(
        "".join(f"[[purge]]\nkind = '{kind}'\nversions = 0\n" for kind in ("file", "grid"))
    ) as site:
        site.ingest(shared("corpus/netcdf/rotated_pole.nc"))
        site.ingest(run_of(1))
        assert len(command(site, "purge", "--dry-run")) == 2
        site.connection.execute("UPDATE runs SET root = 'repository:theirs'")
        site.connection.execute("UPDATE files SET root = 'repository:theirs'")
        assert command(site, "purge") == []


def test_data_that_would_go_at_once_gets_a_warning(new_site):
    with new_site(TWO) as site:
        rows = [site.ingest(run_of(day)) for day in (5, 4, 3)]
        warnings = [
            [f["message"] for f in row["findings"] if f["check"] == "purge"] for row in rows
        ]
        assert [len(each) for each in warnings] == [0, 0, 1]
        assert "rainshed.toml:3" in warnings[2][0]


def test_a_hold_keeps_its_versions_until_it_is_released(new_site, command):
    with new_site(TWO) as site:
        site.ingest(b"".join(map(run_of, range(1, 8))) + run_of(3, 48, param="u"))
        command(site, "hold", "--time", "2024-01-01", "--name", "storm")
        command(site, "hold", "param=u", "--time", "2024-01-05")
        assert len(command(site, "hold", "dataset=hrrr")) == 3
        held = [each["rule"] for each in command(site, "purge", *NOW) if each["fate"] == "held"]
        assert (held, days_held(site, param="t")) == (
            ["the hold storm", "the hold hold"],
            [1, 3, 6, 7],
        )
        command(site, "hold", "--release", "storm")
        command(site, "purge", *NOW)
        assert days_held(site) == [3, 6, 7]


def test_a_cap_drops_the_oldest_versions_but_never_the_last(new_site, command):
    with new_site() as site:
        site.ingest(b"".join(map(run_of, range(1, 6))))
        total = dataset_sizes(site.connection)["gfs"]
        assert total == sum(
            size
            for path, size in bytes_below(site.home / "store").items()
            if path.parent.name == "t" and path.name != "zarr.json"
        )
    for most, kept in ((total, [1, 2, 3, 4, 5]), (total * 7 // 10, [3, 4, 5]), (1, [5])):
        with site.restarted(f"[[dataset]]\nname = 'gfs'\nmost_size = '{most}B'") as capped:
            listed = command(capped, "purge", "--dry-run")
            assert len(command(capped, "purge")) == len(listed)
            assert days_held(capped) == kept


@pytest.mark.parametrize("schema", ["", CLIMATE], ids=["whole store", "part of a store"])
def test_a_purge_that_is_killed_halfway_is_finished_by_the_next(
    new_site, command, monkeypatch, schema
):
    def die(*_):
        raise SystemExit(9)

    with new_site(TWO) as site:
        if schema:
            (site.home / "rules/schema").write_text(schema)
        site.ingest(b"".join(analysis(f"2024-01-0{day}T00", 250) for day in (1, 2, 3)))

        def chunks():
            links = (site.home / "store").rglob("t/c.*")
            return len({path.stat().st_ino for path in links if path.is_file()})

        with monkeypatch.context() as patch:
            patch.setattr(FolderRoot, "delete_tree", die)
            patch.setattr("rainshed.catalog.write.deleting.tombstone_chunks", die)
            command(site, "purge", exit_code=9)
        assert (days_held(site), chunks()) == ([2, 3], 3)
        command(site, "purge")
        assert chunks() == 2


def test_a_late_field_that_races_the_purge_leaves_a_sound_run_or_none(new_site, command):
    with (
        new_site("[[purge]]\nkind = 'grid'\nperiod = '1d'") as site,
        ThreadPoolExecutor(1) as thread,
    ):
        ingesting = thread.submit(lambda: [site.ingest(run_of(1, step)) for step in range(12)])
        purged = 0
        while not ingesting.done():
            purged += sum(each["items"] for each in command(site, "purge", "grid"))
        ingesting.result()
        site.ingest(run_of(1, 12))
        left = site.catalog.retrieve()["t"].load()
        assert purged + left.sizes["step"] == 13
        assert purged > 0
        assert (left == 201 + PATTERN).all()
        (url,) = site.catalog.fields()["url"].unique()
        assert [str(path) for path in (site.home / "store/gfs").iterdir()] == [url]
        assert len(list(Path(url).glob("*/t/c.*"))) == left.sizes["step"]


def test_a_kind_that_fails_stops_no_other_and_shows_until_it_is_mended(new_site, command):
    with new_site(TWO) as site:
        site.ingest(b"".join(map(run_of, (1, 2, 3))))
        (bad := site.home / "rules/purge/radarPurgeRules.xml").parent.mkdir()
        bad.write_text(
            "<purgeRuleSet><defaultRule><period>1 day-</period></defaultRule></purgeRuleSet>"
        )
        for _ in range(4):
            assert "radarPurgeRules.xml" in command(site, "purge", exit_code=1)[-1]["what"]
        assert days_held(site) == [2, 3]
        assert "the purge of radar failed" in status_report.counts(site.database)["problems"][0]
        bad.unlink()
        command(site, "purge")
        assert status_report.counts(site.database)["problems"] == []


def test_a_complete_run_is_the_latest_complete_until_it_is_purged(new_site, command):
    now = datetime.now(UTC)
    days = [int(f"{now - timedelta(days=back):%Y%m%d}") for back in (2, 1)]
    declared = "[[dataset]]\nname = 'gfs'\nsteps = [0, 6]\n[[purge]]\nkind = 'grid'\nversions = 1"
    with new_site(declared) as site:
        site.ingest(message(6, date=days[0]))
        site.ingest(message(0, date=days[0]) + message(0, date=days[1]))
        assert set(site.catalog.fields(date="latest-complete")["date"]) == {str(days[0])}
        command(site, "purge")
        assert site.catalog.fields(date="latest-complete").empty


def test_neither_the_future_nor_a_store_that_is_down_makes_a_cap_take_more(new_site, command):
    with new_site("[store]\nroots = ['a']") as site:
        site.ingest(run_of(1))
    with site.restarted("[store]\nroots = ['b', 'a']") as site:
        site.ingest(b"".join(map(run_of, (2, 3, 4, 25, 26))))
        most = dataset_sizes(site.connection)["gfs"] * 7 // 12
    toml = f"[store]\nroots = ['b', 'a']\n[[dataset]]\nname = 'gfs'\nmost_size = '{most}B'"
    with site.restarted(toml) as site:
        (site.home / "a").rename(site.home / "unmounted")
        assert [each["fate"] for each in command(site, "purge", *NOW, exit_code=1)] == ["failed"]
        (site.home / "unmounted").rename(site.home / "a")
        command(site, "purge", *NOW)
        assert days_held(site) == [2, 3, 4, 25, 26]
