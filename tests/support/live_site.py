"""A site that runs as a user's does: by the `rainshed` command, in processes of its own."""

import json
import os
import signal
import subprocess
import sysconfig
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from rainshed.catalog import Catalog
from rainshed.deployments.prefect_password import prefect_password

SCRIPTS = Path(sysconfig.get_path("scripts"))
PATIENCE_SECONDS = 180


def eventually(probe, seconds=PATIENCE_SECONDS):
    """The first true value that `probe` returns."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(pause)
        pause = min(2 * pause, 0.2)
    return value


def plain_client(url):
    """Return a client for an http:// URL on loopback. It loads no certificates, which is slow."""
    return httpx.Client(base_url=url, verify=False, trust_env=False, timeout=60)


class LiveSite:
    """A home and the commands run on it. Nothing starts until `up` or `run` is called.

    Settings are named as in the environment: `LiveSite(home, workers__count=2)`.
    What is spawned runs under the command `prefix`.
    """

    def __init__(self, home, prefix=(), **settings):
        self.prefix = prefix
        self.home = home.resolve()
        self.console = self.home.with_suffix(".console")
        settings = {"prefect__port": 0, "server__port": 0, "workers__count": 1} | settings
        self.environment = os.environ | {"RAINSHED_HOME": str(self.home)}
        self.environment |= {f"RAINSHED_{key.upper()}": str(v) for key, v in settings.items()}
        self.process = None
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
            process.kill()
        self.catalog.close()

    @cached_property
    def catalog(self):
        return Catalog(self.environment.get("RAINSHED_DATABASE__URL", self.home))

    def run(self, *arguments):
        """Run a command to its end."""
        return subprocess.run(
            [SCRIPTS / "rainshed", *map(str, arguments)],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def rows(self, *arguments, exit_code=0):
        """What a command prints with --json."""
        result = self.run(*arguments, "--json")
        assert result.returncode == exit_code, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def status(self):
        return self.rows("status")[0]

    def spawn(self, *arguments):
        """Start a command, and add what it prints to the file `console`."""
        with self.console.open("a") as console:
            process = subprocess.Popen(
                [*self.prefix, SCRIPTS / "rainshed", *map(str, arguments)],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )
        self._started.append(process)
        return process

    def up(self):
        """Run `rainshed up`, unless it is running, and wait until the site is ready."""
        if self.process is None or self.process.poll() is not None:
            self.console.write_text("")
            self.process = self.spawn("up")

        def ready():
            assert self.process.poll() is None, self.console.read_text()
            # The console first: each `status` takes processor time from the start.
            status = "Ready" in self.console.read_text() and self.status()
            return status and status["ready"] and status

        self.urls = eventually(ready)["urls"]
        return self

    def down(self, ending=signal.SIGTERM):
        """Signal the process group of `up`, as a terminal does, and return the exit code."""
        os.killpg(self.process.pid, ending)
        return self.process.wait(60)

    def drop(self, name, content):
        """Rename a file into incoming/."""
        draft = self.home / "incoming" / ".draft"
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.rename(draft.with_name(name))

    def outcome(self, name):
        """The row of the only file with this name, once it is no longer waiting."""

        def finished():
            files = self.catalog.files()
            rows = files[files["name"] == name].to_dict("records")
            return all(row["status"] != "waiting" for row in rows) and rows

        (row,) = eventually(finished)
        return row

    @cached_property
    def password(self):
        """Return the password of its Prefect server."""
        return prefect_password(self.home)

    @property
    def prefect_environment(self):
        """Return what another process needs in order to use its Prefect server."""
        return {
            "PREFECT_API_URL": self.urls["prefect_api"],
            "PREFECT_API_AUTH_STRING": self.password,
        }

    def prefect(self, path, body=None):
        """GET from Prefect's API, or POST if there is a body."""
        method = "GET" if body is None else "POST"
        auth = tuple(self.password.split(":", 1))
        with plain_client(self.urls["prefect_api"]) as client:
            return client.request(method, path, json=body, auth=auth).raise_for_status().json()

    def ended_run(self, run_id):
        """A flow run, once it is in a final state."""

        def ended():
            run = self.prefect(f"/flow_runs/{run_id}")
            return run["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and run

        return eventually(ended)

    def of_run(self, kind, run_id):
        """A flow run's "task_runs", "logs" or "artifacts"."""
        return self.prefect(f"/{kind}/filter", {kind: {"flow_run_id": {"any_": [run_id]}}})

    def processes(self):
        """All that work in the home, Postgres and the decoders included."""
        return [
            process
            for process in psutil.process_iter(["cwd"])
            if Path(process.info["cwd"] or "/").is_relative_to(self.home)
        ]
