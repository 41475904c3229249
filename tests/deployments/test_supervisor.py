"""Starting, stopping and killing a site's processes."""

import signal
import socket
from pathlib import Path

import numpy as np
import psutil
import pytest

from rainshed.db.queue import SMALL_PRODUCT_BYTES
from rainshed.deployments.running_services import running_services
from tests.support.grib_samples import PATTERN, message
from tests.support.live_site import LiveSite, eventually
from tests.support.wmo_samples import warning

pytestmark = pytest.mark.slow

FILES_PER_KILL = 12
LEVELS = range(100, 1001, 100)


def decoder(site):
    return psutil.Process(running_services(site.home).processes["worker-1"]).children()[0]


def large(**key):
    return message(**key).ljust(SMALL_PRODUCT_BYTES + 1, b"\0")


@pytest.fixture
def no_prefect():
    """The URL of a port on which nothing listens."""
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unanswered.getsockname()[1]}"


@pytest.fixture(scope="module")
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture(scope="module")
def running(tmp_path_factory, taken_port):
    home = tmp_path_factory.mktemp("mortal") / "home"
    with LiveSite(home, prefect__port=taken_port, workers__batch_files=4) as site:
        yield site


@pytest.fixture
def site(running):
    return running.up()


def test_up_takes_a_free_port_and_refuses_to_run_twice(site, taken_port):
    assert not site.urls["prefect"].endswith(f":{taken_port}")
    second = site.run("up")
    assert second.returncode == 2
    assert f"already up in {site.home}, as process {site.process.pid}" in second.stderr


def test_a_forked_decoder_holds_no_connection_but_the_one_to_its_worker(site):
    """Or the session of a worker that has died would live on, and with it the lease on its jobs."""
    forked = decoder(site)
    assert forked.cmdline() == forked.parent().cmdline()
    sockets = [each for each in Path(f"/proc/{forked.pid}/fd").iterdir() if each.is_socket()]
    assert len(sockets) == 1


def test_forks_inherit_no_semaphore_and_no_lock_of_another_thread(site):
    fork_server = psutil.Process(running_services(site.home).processes["fork-server"])
    assert fork_server.num_threads() == 1
    assert "/dev/shm/sem." not in Path(f"/proc/{fork_server.pid}/maps").read_text()


def test_after_kill_9_of_the_supervisor_nothing_is_lost_or_doubled(site):
    date, steps = 20240301, range(FILES_PER_KILL)
    contents = [
        b"".join(
            message(step, level, value=200 + step + level / 100, date=date) for level in LEVELS
        )
        for step in steps
    ]
    arrivals = site.catalog.subscribe(timeout=120)
    for step in steps:
        site.drop(f"killed-{step}", contents[step])
        if step == FILES_PER_KILL - 3:
            next(arrivals)
            site.process.kill()
    site.process.wait()
    site.up()

    assert {site.outcome(f"killed-{step}")["status"] for step in steps} == {"stored"}
    expected = [[200 + step + level / 100 + PATTERN for level in LEVELS] for step in steps]
    np.testing.assert_array_equal(site.catalog.retrieve(date=date)["t"], expected)
    announced = [arrival.name for arrival in site.catalog.subscribe(after=0, timeout=0)]
    assert len(announced) == len(set(announced)) == len(site.catalog.files())
    eventually(lambda: not any((site.home / "incoming").iterdir()))
    unfinished = {"flow_runs": {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}}
    eventually(lambda: site.prefect("/flow_runs/count", unfinished) == 0)


def test_a_warning_is_stored_while_every_other_worker_is_held_up(site):
    stalled = decoder(site)
    stalled.suspend()
    try:
        site.drop("long-job", large(date=20240401))
        eventually(lambda: len(site.catalog.files(name="long-job")))
        vtec = "O.NEW.KDMX.TO.W.0043.240401T2054Z-240401T2145Z"
        site.drop("tornado", warning("012054", ("IAC127", vtec, None)))
        assert site.outcome("tornado")["status"] == "stored"
        assert list(site.catalog.files(name="long-job")["status"]) == ["waiting"]
    finally:
        stalled.resume()
    assert site.outcome("long-job")["status"] == "stored"


def test_a_cancelled_run_stops_though_its_decoder_hangs_and_its_file_is_stored_later(site):
    stalled = decoder(site)
    stalled.suspend()
    site.drop("cancelled", large(date=20240402))
    wanted = {"name": {"any_": ["cancelled"]}, "state": {"type": {"any_": ["RUNNING"]}}}
    (run,) = eventually(lambda: site.prefect("/flow_runs/filter", {"flow_runs": wanted}))
    site.prefect(f"/flow_runs/{run['id']}/set_state", {"state": {"type": "CANCELLING"}})
    assert site.ended_run(run["id"])["state_type"] == "CANCELLED"
    row = site.outcome("cancelled")
    assert (row["status"], row["flow_run"] == run["id"]) == ("stored", False)
    assert not stalled.is_running()


def test_sigterm_stops_all_but_the_postgres_that_a_notebook_holds(site):
    site.catalog.files()
    assert site.down(signal.SIGTERM) == 0
    assert {process.name() for process in site.processes()} == {"postgres"}
    assert not site.status()["ready"]
    site.catalog.close()
    eventually(lambda: not site.processes())


def test_ctrl_c_during_the_start_leaves_nothing_running(tmp_path):
    with LiveSite(tmp_path / "home") as site:
        site.process = site.spawn("up")
        eventually(lambda: (site.home / "run" / "services.json").exists())
        assert site.down(signal.SIGINT) == 0
        eventually(lambda: not site.processes())
    assert "Traceback" not in site.console.read_text()


@pytest.mark.parametrize("name", ["schema", "pqact.conf"], ids=["supervisor's", "router's"])
def test_a_bad_rule_file_stops_the_start_with_its_name_and_line(
    tmp_path, new_database, no_prefect, name
):
    (tmp_path / "home" / "rules").mkdir(parents=True)
    (tmp_path / "home" / "rules" / name).write_text("[ dataset, date\n [ levtype\n")
    with LiveSite(tmp_path / "home", prefect__url=no_prefect, database__url=new_database()) as site:
        result = site.run("up")
    assert result.returncode == 2
    assert f"rules/{name}, line" in result.stderr
    assert "Traceback" not in result.stderr


def test_ingest_goes_on_when_the_given_prefect_does_not_answer(tmp_path, new_database, no_prefect):
    (tmp_path / "alone.grib2").write_bytes(message())
    with LiveSite(tmp_path / "home", prefect__url=no_prefect, database__url=new_database()) as site:
        result = site.run("ingest", tmp_path / "alone.grib2")
    assert (result.returncode, result.stdout.split()[0]) == (0, "stored")
    assert "Prefect does not answer" in result.stderr
