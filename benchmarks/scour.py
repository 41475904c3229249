"""Scouring a routes' folder and the raw store, against `find -mtime -delete` on the same tree."""

import multiprocessing
import os
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.harness.figures import Figure
from benchmarks.harness.trial import Trial, require, tell
from rainshed.config.settings import Settings
from rainshed.db.database import Connection, Database, one
from rainshed.maintenance.retention.removals import Fate
from rainshed.maintenance.retention.scour import scour

FILES, FOLDERS, ROUNDS = 100_000, 100, 3


def measure(trial: Trial) -> Iterator[Figure]:
    settings, count = Settings.load(trial.folder("home")), trial.scaled(FILES, 10)
    (settings.rules / "scour.conf").write_text("filed 1\nraw 1\n")
    with Database.of(settings) as database:
        connection = database.connection()
        for top, what, bound in (
            (settings.data / "filed", "files that routes wrote", 3),
            (settings.home / "raw", "catalogued raw files", 3),
        ):
            ours, theirs, peaks = [], [], []
            for _ in range(ROUNDS):
                tell(f"{count:,} {what}")
                _fill(top, count)
                started = time.perf_counter()
                subprocess.run(["find", top, "-type", "f", "-mtime", "+0", "-delete"], check=True)
                theirs.append(time.perf_counter() - started)
                seconds, peak = _scoured(settings, connection, top, count)
                ours.append(seconds)
                peaks.append(peak)
            peer = "find -mtime -delete"
            yield Figure(f"Scouring {count:,} {what}", "s", ours, peer, theirs, under=bound)
            _, peak = _scoured(settings, connection, top, count // 10)
            yield Figure("Its peak memory", "MiB", peaks, "on a tenth as many", [peak], under=1.2)


def _scoured(
    settings: Settings, connection: Connection, top: Path, count: int
) -> tuple[float, float]:
    keys = _fill(top, count)
    if top.name == "raw":
        _catalogue(connection, keys)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        deleted, seconds, peak = fresh_process.submit(_timed, settings.home).result()
    require(deleted == count and not any(top.iterdir()), f"{deleted:,} of {count:,} files went.")
    listed = one(connection.execute("SELECT count(*) FROM products WHERE scoured IS NULL"))
    require(not listed["count"], "The catalogue lists copies that have gone.")
    return seconds, peak


def _timed(home: Path) -> tuple[int, float, float]:
    settings = Settings.load(home)
    with Database.of(settings) as database:
        connection = database.connection()
        started = time.perf_counter()
        removals = scour(connection, settings, datetime.now(UTC), dry_run=False)
        deleted = sum(removal.fate is Fate.DELETED for removal in removals)
        seconds = time.perf_counter() - started
    # Not getrusage's peak, which a child inherits.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return deleted, seconds, int(kibibytes) / 1024


def _fill(top: Path, count: int) -> list[str]:
    """With empty files, on which the disk's share of the time is least."""
    old, stamp = time.time() - 3 * 86400, time.time_ns()
    folders = [f"202401{1 + n // 24:02}/{n % 24:02}" for n in range(min(FOLDERS, count))]
    for folder in folders:
        (top / folder).mkdir(parents=True, exist_ok=True)
    keys = [f"{folders[n * len(folders) // count]}/{stamp:x}-{n}" for n in range(count)]
    for key in keys:
        descriptor = os.open(f"{top}/{key}", os.O_CREAT | os.O_WRONLY, 0o644)
        os.utime(descriptor, (old, old))
        os.close(descriptor)
    return keys


def _catalogue(connection: Connection, keys: list[str]) -> None:
    connection.execute(
        """
        WITH product AS (
            INSERT INTO products (identifier, name, feed, origin, created, size, checksum, raw_key)
            SELECT key, key, 'EXP', 'benchmark', now(), 0, md5(key), key
            FROM unnest(%b::text[]) AS key RETURNING id
        )
        UPDATE cursors SET position = (SELECT max(id) FROM product) WHERE reader = 'router'
        """,
        [keys],
    )
    connection.execute("ANALYZE products")
