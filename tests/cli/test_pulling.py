"""`rainshed pull`, and a configured pull as a deployment."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.deployments.environment import service_environment
from rainshed.errors import SettingsError
from tests.support.file_servers import http_server
from tests.support.live_site import eventually
from tests.support.pull_samples import OLD_RUN, put, put_gfs, recent_run

pytestmark = pytest.mark.slow


def pull(home, *words):
    return CliRunner().invoke(app, ["pull", *words, "--home", str(home)], catch_exceptions=False)


def test_one_command_brings_the_latest_run(live_site, tmp_path):
    put_gfs(tmp_path, recent_run(1), [0, 6])
    with http_server(tmp_path) as mirror:
        wishes = ["--param", "t,u,v", "--levels", "500,850", "--steps", "0/to/6/by/6"]
        rows = live_site.rows("pull", "gfs", *wishes, "--mirror", mirror.url, "--dataset", "pulled")
    assert [(row["status"], row["items"]) for row in rows] == [("stored", 6)] * 2
    assert live_site.catalog.retrieve(dataset="pulled", date="latest")["v"].shape == (2, 2, 4, 8)


def test_a_dry_run_of_a_backfill_names_what_lacks(site, tmp_path):
    put_gfs(tmp_path, OLD_RUN, [0])
    span = ["--from", "2025080100", "--to", "2025-08-01 06:00", "--resolution=0p25"]
    result = pull(site.home, "gfs", *span, "--mirror", str(tmp_path), "--dry-run", "--json")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.exit_code, [row["status"] for row in rows]) == (1, ["wanted", "lacking"])


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--param t u", "'u' is not understood. Put commas"),
        ("--parm t", "no option parm. Write param"),
        ("--to 2025-08-01", "--to needs --from"),
        ("--from 2025-08-02 --to 2025-08-01", "--from is after --to"),
    ],
)
def test_a_slip_is_explained_before_anything_is_fetched(tmp_path, words, complaint):
    with pytest.raises(SettingsError, match=complaint):
        pull(tmp_path, "gfs", *words.split(), "--mirror", "http://127.0.0.1:9")


def test_a_configured_pull_is_a_scheduled_deployment_without_its_secret(
    live_site, new_site, tmp_path
):
    put(tmp_path, "first", b"1")
    with http_server(tmp_path) as mirror:
        url = mirror.url.replace("://", "://me:hush@")
        toml = f'[[pull]]\nname = "drop"\nurl = "{url}"\nevery_seconds = 2\nquiet_seconds = 0'
        command = [sys.executable, "-P", "-m", "rainshed.deployments.launch", "puller"]
        with new_site(toml) as site:
            environment = service_environment(site.settings, live_site.urls["prefect_api"])
            environment |= live_site.prefect_environment
            with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment):
                eventually(site.statuses)
                deployment = live_site.prefect("/deployments/name/pull/drop")
                put(tmp_path, "second", b"2")
                live_site.prefect(f"/deployments/{deployment['id']}/create_flow_run", {})
                eventually(lambda: len(site.statuses()) == 2)
                tmp_path.rename(tmp_path.with_name("moved"))
                failing = live_site.prefect(f"/deployments/{deployment['id']}/create_flow_run", {})
                assert "404" in live_site.ended_run(failing["id"])["state"]["message"]
    runs = live_site.prefect("/flow_runs/filter", {"deployments": {"name": {"any_": ["drop"]}}})
    live_site.prefect(f"/deployments/{deployment['id']}/pause_deployment", {})
    assert [each["schedule"]["interval"] for each in deployment["schedules"]] == [2]
    assert "COMPLETED" in {run["state_type"] for run in runs}
    assert "hush" not in json.dumps([deployment, runs])
