"""Starting, against merely importing the libraries; and the memory of an idle site."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness.figures import Figure
from benchmarks.harness.inputs import write_small_grib
from benchmarks.harness.site import RAINSHED, running_site
from benchmarks.harness.trial import Trial, tell

ROUNDS = 3
IDLE_SECONDS = 10
LIBRARIES = "import prefect.flow_engine, great_expectations, xarray, eccodes"


def measure(trial: Trial) -> Iterator[Figure]:
    rounds, folder = range(trial.scaled(ROUNDS)), trial.folder("inputs")
    bare = [_seconds(sys.executable, "-c", "import typer, rich.console") for _ in rounds]
    libraries = [_seconds(sys.executable, "-c", LIBRARIES) for _ in rounds]
    importing = "importing Prefect, Great Expectations, xarray and ecCodes"
    helps = [_seconds(RAINSHED, "--help") for _ in rounds]
    yield Figure("rainshed --help", "s", helps, "importing Typer", bare)

    started = time.perf_counter()
    with running_site(trial) as site:
        first = time.perf_counter() - started
        yield Figure(
            "The first `up` of a home, until it is ready", "s", [first], importing, libraries
        )
        statuses = [_seconds(RAINSHED, "status", "--home", site.home) for _ in rounds]
        yield Figure("rainshed status", "s", statuses, "importing Typer", bare)
        time.sleep(IDLE_SECONDS)
        processes = [site.supervisor, *site.supervisor.children(recursive=True)]
        processes += _postgres_of(site.home)
        megabytes = sum(each.memory_full_info().pss for each in set(processes)) / 1e6
        yield Figure("The memory of an idle site, with Postgres and Prefect", "MB", [megabytes])

    tell("A lone ingest")
    files = [write_small_grib(folder, number) for number in rounds]
    alone = [_seconds(RAINSHED, "ingest", file, "--home", site.home) for file in files]
    yield Figure("A lone `ingest` of a small file", "s", alone, importing, libraries)


def _seconds(*command: object) -> float:
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - started


def _postgres_of(home: Path) -> list[psutil.Process]:
    postmaster = psutil.Process(int((home / "postgres/data/postmaster.pid").read_text().split()[0]))
    return [postmaster, *postmaster.children()]
