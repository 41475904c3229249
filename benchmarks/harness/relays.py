"""Sites that only relay: of all that `rainshed up` runs, the processes that a product crosses."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.harness.site import RAINSHED
from benchmarks.harness.trial import Trial, require
from rainshed.catalog.safeguards.tokens import create_token
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.db.products import PRODUCTS_CHANNEL
from rainshed.feeds import Inserter
from rainshed.feeds.relay.parcels import RELAY
from rainshed.store.sites import SiteClient

_PURE_RELAY = '[[route]]\naction = "noop"\n'
_PATIENCE_SECONDS = 600


class Node:
    """Each has a Postgres of its own."""

    def __init__(self, home: Path, stack: ExitStack, toml: str = "") -> None:
        self.home, self._stack = home, stack
        self._pids: list[int] = []
        (home / "rainshed.toml").write_text(f'[relay]\nname = "{home.name}"\n{toml}{_PURE_RELAY}')
        self.database = stack.enter_context(Database.of(Settings.load(home)))
        self.database.connection()
        self.run_service("router")

    def run(self, *command: Any) -> "subprocess.Popen[str]":
        environment = os.environ | {"RAINSHED_HOME": str(self.home)}
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen(command, env=environment, text=True, **pipes)
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        self._pids.append(process.pid)
        return process

    def run_service(self, name: str) -> "subprocess.Popen[str]":
        return self.run(sys.executable, "-m", "rainshed.deployments.launch", name)

    def await_products(self, count: int) -> None:
        """Returns the moment that it has committed this many."""
        connection, deadline = self.database.connection(), time.monotonic() + _PATIENCE_SECONDS
        connection.execute(f"LISTEN {PRODUCTS_CHANNEL}")
        while not self.database.rows("SELECT FROM products WHERE id >= %s LIMIT 1", [count]):
            require(time.monotonic() < deadline, f"{self.home.name} lacks product {count}.")
            list(connection.notifies(timeout=1, stop_after=1))

    def peak_megabytes(self) -> float:
        reports = (Path(f"/proc/{pid}/status").read_text() for pid in self._pids)
        return sum(int(re.findall(r"VmHWM:\s+(\d+)", each)[0]) for each in reports) * 1024 / 1e6

    def products(self) -> list[tuple[str, str, datetime]]:
        rows = self.database.rows("SELECT identifier, checksum, created FROM products ORDER BY id")
        return [tuple(row.values()) for row in rows]


class Listener:
    """A downstream that takes parcels and keeps nothing, like one on other cores."""

    def __init__(self, url: str, token: str, name: str) -> None:
        self._site = SiteClient(url, token)
        self._query: dict[str, Any] = {"site": name, "backlog_minutes": 0, "wait": 60}
        self.take()  # It is given its place.

    def take(self) -> bytes:
        """The products of the next parcel."""
        answer = self._site.ask("GET", f"{RELAY}/products", params=self._query)
        line, _, content = answer.content.partition(b"\n")
        manifest = json.loads(line)
        self._query |= {key: manifest[key] for key in ("position", "mark")}
        return content


class Network:
    def __init__(self, trial: Trial, stack: ExitStack, name: str) -> None:
        self._trial, self._stack = trial, stack
        self.source = Node(trial.folder(name), stack)
        self.inserter = stack.enter_context(Inserter(self.source.home))
        self.leaves: list[Node] = []
        server = self.source.run(RAINSHED, "serve", "--port", "0")
        self.url = re.findall(r"http\S+", server.stdout.readline() if server.stdout else "")[0]

    def add_leaves(self, count: int, backlog_minutes: float = 0) -> Sequence[Node]:
        for _ in range(count):
            name = f"leaf-{len(self.leaves)}"
            token = create_token(self.source.database, name, "relay")
            toml = f'[[request]]\nurl = "{self.url}"\ntoken = "{token}"\n'
            toml += f"backlog_minutes = {backlog_minutes}\n"
            self.leaves.append(Node(self._trial.folder(name), self._stack, toml))
            self.leaves[-1].run_service("relay")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not all(leaf.database.rows("SELECT FROM links") for leaf in self.leaves):
            require(time.monotonic() < deadline, "A leaf did not connect.")
            time.sleep(0.2)
        return self.leaves[-count:]

    def listener(self, name: str) -> Listener:
        return Listener(self.url, create_token(self.source.database, name, "relay"), name)


@contextmanager
def network(trial: Trial, name: str = "source") -> Iterator[Network]:
    with ExitStack() as stack:
        yield Network(trial, stack, name)
