"""One worker with its decoding process: over many small files, then on a very large one."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

import psutil

from benchmarks.harness.checks import check_stored
from benchmarks.harness.figures import Figure
from benchmarks.harness.inputs import AIFS, LEVELS, write_aifs, write_small_grib, write_small_netcdf
from benchmarks.harness.site import Site, running_site, status
from benchmarks.harness.trial import Trial, corpus, require, tell

LARGE_BYTES = 2 * 2**30
SMALL_FILES = 2000
# Few at a time, so that whatever a flow run leaves behind adds up as well.
WAVE = 10


def measure(trial: Trial) -> Iterator[Figure]:
    require(psutil.LINUX, "It reads the peak of memory from /proc, which only Linux has.")
    folder = trial.folder("inputs")
    with running_site(trial, {"RAINSHED_WORKERS__COUNT": "1"}) as site:
        worker = psutil.Process(status(site.home)["pids"]["worker-1"])
        processes = [worker, *worker.children(recursive=True)]
        require(len(processes) > 1, "The worker has no decoding process.")
        level = _over_small_files(site, processes, folder, trial.scaled(SMALL_FILES // WAVE, 10))
        peak = _on_a_large_file(site, processes, folder, trial.scaled(LARGE_BYTES))
    yield from (peak, level)


def _over_small_files(
    site: Site, processes: Sequence[psutil.Process], folder: Path, waves: int
) -> Figure:
    files, resident = [], []
    for wave in range(waves):
        numbers = range(wave * WAVE // 2, (wave + 1) * WAVE // 2)
        files += [
            write(folder, n) for n in numbers for write in (write_small_grib, write_small_netcdf)
        ]
        site.ingest(files[-WAVE:])
        resident.append(_megabytes(processes, "VmRSS"))
        if len(files) % 200 == 0:
            tell(f"{len(files):,} small files: {resident[-1]:.0f} MB")
    stored = len(site.catalog.files(status="stored"))
    require(stored == len(files), f"{stored} of {len(files)} small files are stored.")
    for file in files[::19]:
        check_stored(site.catalog, file)
    tenth = waves // 10
    return Figure(
        f"Resident memory over the last tenth of {len(files):,} small files",
        "MB",
        resident[-tenth:],
        "itself, over the second tenth",
        resident[tenth : 2 * tenth],
        under=1.05,
    )


def _on_a_large_file(
    site: Site, processes: Sequence[psutil.Process], folder: Path, size: int
) -> Figure:
    tell("One large file")
    steps = math.ceil(size / (corpus(AIFS).stat().st_size * len(LEVELS)))
    file = write_aifs(folder / "large.grib2", date(2026, 3, 1), range(steps))
    seconds = site.ingest([file])
    site.check_flow_runs()
    peak = _megabytes(processes, "VmHWM")
    fields = check_stored(site.catalog, file, every=37)
    return Figure(
        f"Peak resident memory on a GRIB file of {file.stat().st_size / 1e9:.2f} GB",
        "MB",
        [peak],
        under=1000,
        note=f"{fields:,} fields in {seconds:.0f} s",
    )


def _megabytes(processes: Sequence[psutil.Process], counter: str) -> float:
    """The sum of one of the kernel's counters. A restart would have reset them."""
    worker = processes[0]
    is_same = worker.is_running() and {worker, *worker.children(recursive=True)} == set(processes)
    require(is_same, "The worker or its decoding process was restarted.")
    reports = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    kibibytes = sum(int(re.findall(rf"{counter}:\s+(\d+)", report)[0]) for report in reports)
    return kibibytes * 1024 / 1e6
