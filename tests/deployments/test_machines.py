"""Hosts that share only Postgres, S3 and Prefect, and the files that put a site on several."""

import configparser
import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.config.settings import Settings
from rainshed.db import site_state
from rainshed.db.database import Database
from rainshed.db.queue import SMALL_PRODUCT_BYTES
from rainshed.deployments.running_services import running_services
from tests.support.corpus import lacking
from tests.support.grib_samples import PATTERN, message
from tests.support.live_site import SCRIPTS, LiveSite, eventually

pytestmark = pytest.mark.slow

TOP = Path(__file__).parents[2]
FILES = TOP / "deployments"
POOLS = ("process", "docker", "kubernetes")
HIDING = ("unshare", "--map-root-user", "--mount", "sh", "-c")


@pytest.fixture
def hosts(live_site, new_database, bucket, tmp_path):
    """Two, each of which sees an empty folder in place of the other's home."""
    if subprocess.run([*HIDING, "true"]).returncode:
        lacking("the right to make a mount namespace")
    toml = f"""
        database.url = '{new_database()}'
        prefect = {{ url = '{live_site.urls["prefect"]}', deployment = 'machines' }}
        storage = {{ raw = '{bucket}/raw', store = '{bucket}/store', quarantine = '{bucket}/bad' }}
        records.root = '{bucket}/xml'
        workers.batch_files = 1
        routing.host = 'main'
        route = [{{ action = 'ingest' }}, {{ action = 'file', path = 'filed/\\1', pattern = '(.*)' }}]
    """  # noqa: E501
    with ExitStack() as stack:
        sites = []
        for name, other in (("main", "second"), ("second", "main")):
            (tmp_path / name).mkdir()
            (tmp_path / name / "rainshed.toml").write_text(toml)
            prefix = (*HIDING, 'mount -t tmpfs tmpfs "$0" && exec "$@"', tmp_path / other)
            sites.append(stack.enter_context(LiveSite(tmp_path / name, prefix, host__name=name)))
            sites[-1].environment["PREFECT_API_AUTH_STRING"] = live_site.password
        yield sites


def large(step):
    return message(step, value=200 + step).ljust(SMALL_PRODUCT_BYTES + 1, b"\0")


def test_two_hosts_write_one_run_and_stock_workers_the_rest(hosts, live_site, bucket, buckets):
    main, second = hosts
    main.process = main.spawn("up")
    eventually((main.home / "run/services.json").exists)
    second.process = second.spawn("up")
    workers = [running_services(site.up().home).processes["worker-1"] for site in hosts]
    decoders = [psutil.Process(worker).children()[0] for worker in workers]

    # While the main host is held up with the first file, the second does the others.
    for decoder in decoders:
        decoder.suspend()
    for step in (0, 1):
        main.drop(f"step-{step}", large(step))
    with Database.of(Settings.load(main.home)) as database:

        def holders():
            query = "SELECT DISTINCT holder FROM jobs WHERE holder > 0 AND consumer = 'ingest'"
            return len(database.rows(query))

        eventually(lambda: holders() == 2)
        decoders[1].resume()
        second.drop("step-2", large(2))
        assert second.outcome("step-2")["status"] == "stored"

        # The second is lost with a file in its hands.
        decoders[1].suspend()
        main.drop("step-3", large(3))
        eventually(lambda: holders() == 2 and len(main.catalog.files()) == 4)
        for process in (second.process, *second.processes()):
            os.kill(process.pid, signal.SIGKILL)
        decoders[0].resume()
        assert [main.outcome(f"step-{step}")["status"] for step in range(4)] == ["stored"] * 4
        assert site_state.running_hosts(database.connection()) == {"main"}

    backfill(hosts, live_site, bucket, buckets, range(4, 6))
    expected = [200 + step + PATTERN for step in range(6)]
    np.testing.assert_array_equal(main.catalog.retrieve()["t"].squeeze(), expected)
    eventually(lambda: len([*main.home.glob("data/filed/*")]) == 6)
    assert not (second.home / "data").exists()


def backfill(hosts, live_site, bucket, buckets, steps):
    """A run for each step, and on each host a stock worker that takes one."""

    def prefect(site, *arguments):
        environment = site.environment | live_site.prefect_environment
        command = [*site.prefix, SCRIPTS / "prefect", "--no-prompt", *arguments]
        return subprocess.Popen(command, env=environment, cwd=site.home)

    pool = {"name": "rainshed-process", "type": "process"}
    live_site.prefect("/work_pools/", pool)
    deploy = ("deploy", "--prefect-file", FILES / "prefect.yaml", "--name", "process")
    assert prefect(hosts[0], *deploy).wait() == 0
    route = f"/deployments/{live_site.prefect('/deployments/name/ingest/process')['id']}"
    runs, workers = [], []
    for site, step in zip(hosts, steps, strict=True):
        buckets.pipe(source := f"{bucket}/past/step-{step}", message(step, value=200 + step))
        order = {"parameters": {"sources": [source]}, "work_queue_name": site.home.name}
        runs.append(live_site.prefect(f"{route}/create_flow_run", order)["id"])
        queue = ("--pool", pool["name"], "--work-queue", site.home.name)
        workers.append(prefect(site, "worker", "start", *queue, "--run-once"))
    assert [worker.wait() for worker in workers] == [0, 0]
    assert [live_site.ended_run(run)["state_type"] for run in runs] == ["COMPLETED"] * 2
    assert [hosts[0].outcome(f"step-{step}")["flow_run"] for step in steps] == runs


def is_a_command(words):
    return (
        Path(words[0]).name == "rainshed"
        and not CliRunner().invoke(app, [*words[1:], "--help"]).exit_code
    )


def test_the_unit_and_the_image_run_a_command_that_exists():
    unit = configparser.ConfigParser()
    unit.read(FILES / "rainshed.service")
    assert is_a_command(shlex.split(unit["Service"]["ExecStart"]))
    image = (FILES / "Dockerfile").read_text()
    assert is_a_command(json.loads(*re.findall(r"(?m)^CMD (.*)", image)))
    assert (TOP / re.findall(r"--constraint /source/(\S+)", image)[0]).is_file()


def test_every_pool_runs_the_flow_in_the_image_that_compose_builds():
    deployments = yaml.safe_load((FILES / "prefect.yaml").read_text())["deployments"]
    assert [each["work_pool"]["name"] for each in deployments] == [f"rainshed-{p}" for p in POOLS]
    assert len({each["entrypoint"] for each in deployments}) == 1
    image = yaml.safe_load((FILES / "compose.yaml").read_text())["services"]["main"]["image"]
    assert {each["work_pool"]["job_variables"]["image"] for each in deployments[1:]} == {image}


def test_the_hosts_of_compose_have_valid_settings_and_share_their_roots(tmp_path, monkeypatch):
    services, loaded = yaml.safe_load((FILES / "compose.yaml").read_text())["services"], []
    for name in ("main", "worker"):
        with monkeypatch.context() as patch:
            for variable, value in services[name]["environment"].items():
                patch.setenv(variable, value)
            loaded.append(Settings.load(tmp_path / name))
        assert "data:/srv/rainshed" in services[name]["volumes"]
    main, worker = loaded
    assert (main.is_routing_host, worker.is_routing_host) == (True, False)
    assert main.roots == worker.roots
    assert all(
        place.startswith("/srv/rainshed/") for place in (*main.roots.values(), main.records.root)
    )
