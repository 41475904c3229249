"""One worker with its decoding process: over many small files, and on very large ones."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime
from pathlib import Path

import psutil

from benchmarks.harness import feed
from benchmarks.harness.checks import check_stored
from benchmarks.harness.figures import Figure
from benchmarks.harness.inputs import AIFS, LEVELS, write_aifs, write_small_grib, write_small_netcdf
from benchmarks.harness.site import Site, running_site, status
from benchmarks.harness.trial import Trial, corpus, require, tell

LARGE_BYTES = 2 * 2**30
SMALL_FILES = 2000
BULLETINS = 10_000
BUFR_COPIES = 5
DWD_SYNOPS = "bufr/Z__C_EDZW_20210516120400_bda01,synop_bufr_GER_999999_999999__MW_466.bufr"
# Few at a time, so that whatever a flow run leaves behind adds up as well.
WAVE = 10


def measure(trial: Trial) -> Iterator[Figure]:
    require(psutil.LINUX, "It reads the peak of memory from /proc, which only Linux has.")
    folder = trial.folder("inputs")
    with running_site(trial, {"RAINSHED_WORKERS__COUNT": "1"}) as site:
        general, small = (_processes(site, name) for name in ("worker-1", "worker-small"))
        waves = trial.scaled(SMALL_FILES // WAVE, 10)
        figures = [
            _over_small_files(site, [general, small], folder, waves),
            _on_long_files(site, general, folder, "bulletins", trial.scaled(BULLETINS), _bulletin),
            _on_long_files(site, general, folder, "BUFR", trial.scaled(BUFR_COPIES, 2), _bufr),
            _on_a_large_file(site, general, folder, trial.scaled(LARGE_BYTES)),
        ]
    yield from figures


def _processes(site: Site, name: str) -> list[psutil.Process]:
    worker = psutil.Process(status(site.home)["pids"][name])
    require(worker.children(), "The worker has no decoding process.")
    return [worker, *worker.children(recursive=True)]


def _over_small_files(
    site: Site, workers: Sequence[Sequence[psutil.Process]], folder: Path, waves: int
) -> Figure:
    """Either worker may take them. The figure is of the one that grows more."""
    files, samples = [], []
    for wave in range(waves):
        numbers = range(wave * WAVE // 2, (wave + 1) * WAVE // 2)
        files += [
            write(folder, n) for n in numbers for write in (write_small_grib, write_small_netcdf)
        ]
        site.ingest(files[-WAVE:])
        samples.append([_megabytes(processes, "VmRSS") for processes in workers])
        if len(files) % 200 == 0:
            tell(f"{len(files):,} small files: {max(samples[-1]):.0f} MB")
    stored = len(site.catalog.files(status="stored"))
    require(stored == len(files), f"{stored} of {len(files)} small files are stored.")
    for file in files[::19]:
        check_stored(site.catalog, file)
    tenth = waves // 10
    resident = max(map(list, zip(*samples, strict=True)), key=lambda each: each[-1] / each[tenth])
    return Figure(
        f"Resident memory over the last tenth of {len(files):,} small files",
        "MB",
        resident[-tenth:],
        "itself, over the second tenth",
        resident[tenth : 2 * tenth],
        under=1.05,
    )


def _on_long_files(
    site: Site,
    processes: Sequence[psutil.Process],
    folder: Path,
    sort: str,
    count: int,
    piece: Callable[[int], bytes],
) -> Figure:
    """A file of `count` pieces, and one of ten times as many."""
    peaks, items = [], []
    for numbers in (range(count), range(count, 11 * count)):
        tell(f"A file of {sort}, in {len(numbers):,} pieces")
        file = folder / f"{sort}-{len(numbers)}"
        file.write_bytes(b"".join(map(piece, numbers)))
        for process in processes:
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # Resets the peak.
        site.ingest([file])
        peaks.append(_megabytes(processes, "VmHWM"))
        items += list(site.catalog.files(name=file.name)["items"])
    require(items[1] == 10 * items[0], f"The files of {sort} have {items} items.")
    what = f"Peak resident memory on a file of {sort} with {items[1]:,} items"
    return Figure(what, "MB", peaks[1:], f"itself, with {items[0]:,}", peaks[:1], under=1.1)


def _bulletin(number: int) -> bytes:
    return feed.mixed(number, datetime.now(UTC)).content


def _bufr(number: int) -> bytes:
    return corpus(DWD_SYNOPS).read_bytes()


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
