"""The lock, the schedule, and the catalogue's own history."""

import json
import os
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.config.settings import Settings
from rainshed.db.locks import Lock
from rainshed.maintenance.retention import sweeps
from rainshed.maintenance.retention.sweeps import SweepOptions, purge, scheduled_on
from tests.support.grib_samples import message
from tests.support.live_site import LiveSite, eventually

ONE = "[[purge]]\nkind = 'grid'\nversions = 1\n"
RAW = "[[scour]]\nfolder = 'raw'\nage = '1d'\n"


def runs(*days):
    return b"".join(message(date=20240100 + day) for day in days)


def test_a_second_purge_exits_and_a_dead_holders_lock_frees_itself(new_site):
    with new_site(ONE) as site:
        site.ingest(runs(1, 2))

        def purge_by_hand():
            return CliRunner().invoke(app, ["purge", "--home", str(site.home)])

        with site.database.connect() as holder:
            Lock.PURGE.take(holder)
            result = purge_by_hand()
            assert (result.exit_code, len(site.catalog.fields())) == (0, 2)
            assert "Another purge is running" in result.output
        eventually(lambda: "Deleted 1 field (" in purge_by_hand().output, 20)


def test_a_scheduled_purge_takes_only_the_kinds_that_are_due(new_site, monkeypatch):
    # The schedule starts a day ago, so the next long period cannot start during the test.
    monkeypatch.setattr(sweeps, "EPOCH", datetime.now(UTC) - timedelta(days=1))
    often = "[retention]\npurge_every_minutes = 100000\nkinds_every_minutes = {grid = 10}\n"
    with new_site(often + ONE) as site:

        def scheduled():
            before = site.connection.execute("SELECT * FROM sweeps").fetchall()
            list(purge(site.connection, site.settings, SweepOptions(only_due=True)))
            after = site.connection.execute("SELECT * FROM sweeps").fetchall()
            return {row["name"] for row in after if row not in before}

        assert {"grid", "radar"} <= scheduled()
        site.connection.execute("UPDATE sweeps SET finished = now() + interval '1 minute'")
        assert scheduled() == set()
        site.connection.execute("UPDATE sweeps SET finished = now() - interval '10 minutes'")
        assert scheduled() == {"grid"}


@pytest.mark.slow
def test_a_site_with_rules_stays_at_a_steady_size(new_site, command):
    tables = ("products", "files", "events", "runs", "groups", "variables", "fields", "retired")
    with new_site(f"[retention]\nhistory_days = 0\n{ONE}{RAW}") as site:
        sizes = []
        for day in range(1, 5):
            site.ingest(runs(day))
            old = (datetime.now(UTC) - timedelta(days=2)).timestamp()
            for path in (site.home / "raw").rglob("*"):
                os.utime(path, (old, old))
            command(site, "scour")
            command(site, "purge")
            counts = [site.connection.execute(f"SELECT FROM {name}").rowcount for name in tables]
            sizes.append((counts, sum(1 for _ in (site.home / "store").rglob("*"))))
        assert sizes[1:] == [sizes[1]] * 3
        assert site.statuses() == ["purged", "stored"]


@pytest.mark.slow
def test_the_deployments_are_scheduled_and_leave_artifacts(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/rainshed.toml").write_text(
        f"[retention]\nkinds_every_minutes = {{radar = 10}}\n{ONE}{RAW}"
    )
    with LiveSite(tmp_path / "home") as site:
        site.up()
        deployments = {n: site.prefect(f"/deployments/name/{n}/{n}") for n in ("scour", "purge")}
        schedules = [each["schedule"] for each in deployments["purge"]["schedules"]]
        assert sorted(each["interval"] for each in schedules) == [600, 3600]
        assert {datetime.fromisoformat(each["anchor_date"]).minute for each in schedules} == {30}
        assert len(deployments["scour"]["schedules"]) == 1
        for deployment in deployments.values():
            site.prefect(f"/deployments/{deployment['id']}/pause_deployment", {})

        site.drop("first", runs(1, 2))
        site.outcome("first")
        assert [each["what"] for each in site.rows("purge")] == ["gfs 2024-01-01T00:00"]
        (by_hand,) = site.prefect(
            "/flow_runs/filter", {"flow_runs": {"name": {"any_": ["by hand"]}}}
        )
        (row,) = json.loads(site.of_run("artifacts", by_hand["id"])[0]["data"])
        assert (row["of"], row["items"], row["fate"]) == ("grid gfs", 1, "deleted")

        site.prefect(f"/deployments/{deployments['scour']['id']}/resume_deployment", {})
        later = {"now": (datetime.now(UTC) + timedelta(days=2)).isoformat()}
        route = f"/deployments/{deployments['scour']['id']}/create_flow_run"
        run = site.ended_run(site.prefect(route, {"parameters": later})["id"])
        (row,) = json.loads(site.of_run("artifacts", run["id"])[0]["data"])
        assert (run["state_type"], row["bytes"]) == ("COMPLETED", len(runs(1, 2)))


def test_only_the_routing_host_purges_on_schedule(tmp_path):
    def scheduled(toml):
        (tmp_path / "rainshed.toml").write_text(toml)
        return [sweep.__name__ for sweep in scheduled_on(Settings.load(tmp_path))]

    hosts = "[database]\nurl = 'postgresql:///none'\n[routing]\nhost = 'a'\n[host]\nname = "
    assert scheduled("") == scheduled(hosts + "'a'") == ["scour", "purge"]
    assert scheduled(hosts + "'b'") == ["scour"]
