"""Five sites, as processes in a network namespace of their own, through faults.

source ─┬─ hub ─┬─ stalled
        │       └─ lossy
        └─ cut
"""

import random
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from rainshed.catalog import Catalog
from rainshed.catalog.safeguards.tokens import create_token
from rainshed.db.database import Database
from rainshed.feeds import Inserter
from rainshed.feeds.relay import statistics
from tests.support.corpus import lacking
from tests.support.live_site import SCRIPTS, eventually

pytestmark = pytest.mark.slow

# Each link has an address of its own, by which nftables knows it.
UPSTREAMS = {"hub": "source", "cut": "source", "stalled": "hub", "lossy": "hub"}
ADDRESSES = {name: f"127.0.1.{number}" for number, name in enumerate(UPSTREAMS, 1)}
PORTS = {"source": 8001, "hub": 8002}


class Tree(ExitStack):
    def __init__(self, folder, new_database):
        super().__init__()
        self.homes = {name: folder / name for name in ("source", *UPSTREAMS)}
        self.databases = {name: self.enter_context(Database(new_database())) for name in self.homes}
        for name, home in self.homes.items():
            home.mkdir()
            (home / "rainshed.toml").write_text(self._settings(name))
        self._inside = []
        command = ("sh", "-c", "ip link set lo up && echo && exec cat")
        holder = self._start("unshare", "--map-root-user", "--net", *command)
        if not holder.stdout.readline():
            lacking("the right to make a network namespace")
        self._inside = ["nsenter", f"--target={holder.pid}", "-U", "-n", "--preserve-credentials"]
        self.nft("add table ip t; add chain ip t faults { type filter hook input priority 0; }")
        self.servers = {name: self.serve(name) for name in PORTS}
        self.links = {name: self.link(name) for name in UPSTREAMS}

    def _settings(self, name):
        text = f'[database]\nurl = "{self.databases[name].url()}"\n[relay]\nname = "{name}"\n'
        text += '[server]\nhost = "0.0.0.0"\n'
        if upstream := UPSTREAMS.get(name):
            token = create_token(self.databases[upstream], name, "relay")
            text += f'[[request]]\nurl = "http://{ADDRESSES[name]}:{PORTS[upstream]}"\n'
            text += f'token = "{token}"\n[[report]]\nurl = "http://127.0.0.1:8001"\n'
            token = create_token(self.databases["source"], f"{name}-reports", "relay")
            text += f'token = "{token}"\nevery_seconds = 0.5\n'
        return text

    def _start(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.enter_context(subprocess.Popen([*self._inside, *command], **pipes))
        self.callback(process.kill)
        return process

    def serve(self, name):
        options = ("--home", self.homes[name], "--port", str(PORTS[name]))
        return self._start(SCRIPTS / "rainshed", "serve", *options)

    def link(self, name):
        home = f"RAINSHED_HOME={self.homes[name]}"
        return self._start(
            "env", home, sys.executable, "-m", "rainshed.deployments.launch", "relay"
        )

    def nft(self, script):
        return subprocess.check_output([*self._inside, "nft", script], text=True)

    def drop(self, name, which=""):
        for end in ("saddr", "daddr"):
            self.nft(f"add rule ip t faults ip {end} {ADDRESSES[name]} {which} counter drop")

    def held(self, name):
        with Catalog(self.homes[name]) as catalog:
            return catalog.files()[["identifier", "checksum", "created"]].values.tolist()


@pytest.fixture
def tree(tmp_path, new_database):
    for program in ("unshare", "nsenter", "ip", "nft"):
        if not shutil.which(program):
            lacking(f"the program {program}")
    with Tree(tmp_path, new_database) as tree:
        yield tree


def test_every_product_arrives_once(tree):
    dice = random.Random(0)

    def feed(wave):
        with Inserter(tree.homes["source"]) as inserter:
            for number in range(40):
                size = 1_100_000 if number == 20 else dice.randrange(1, 2000)
                inserter.insert(dice.randbytes(size), identifier=f"{wave} {number}", feed="IDS")

    def have_all(*names):
        sent = tree.held("source")
        eventually(lambda: all(tree.held(name) == sent for name in names))

    feed("calm")
    have_all(*UPSTREAMS)

    tree.drop("cut")
    tree.drop("lossy", "numgen inc mod 3 == 0")
    tree.links["stalled"].send_signal(signal.SIGSTOP)
    feed("faults")
    have_all("hub", "lossy")
    assert [len(tree.held(name)) for name in ("cut", "stalled")] == [40, 40]
    dropped = re.findall(r"packets (\d+)", tree.nft("list chain ip t faults"))
    assert int(dropped[0]) > 0
    assert int(dropped[2]) > 0

    tree.nft("flush chain ip t faults")
    tree.links["stalled"].send_signal(signal.SIGCONT)
    for victim in (tree.servers["source"], tree.links["hub"]):
        victim.kill()
        victim.wait()
    tree.serve("source")
    tree.link("hub")
    feed("kills")
    have_all(*UPSTREAMS)

    def shares():
        source = tree.databases["source"]
        statistics.count_arrivals(source.connection(), "source")
        bins = statistics.bins_between(source, tree.held("source")[0][2], None)
        rows = statistics.deliveries(bins, statistics.topology(source, "source"))
        return {(row["site"], row["percent"]) for row in rows}

    eventually(lambda: shares() == {(name, 100) for name in tree.homes})
