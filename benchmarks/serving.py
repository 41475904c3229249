"""The HTTP server: a remote field against a local one, many clients, and a large upload."""

import math
import random
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import httpx
import numpy as np

from benchmarks.harness.checks import check_stored
from benchmarks.harness.figures import Figure
from benchmarks.harness.inputs import AIFS, LEVELS, write_aifs
from benchmarks.harness.site import RAINSHED, Site, running_site, status
from benchmarks.harness.trial import Trial, corpus, require, tell
from rainshed.catalog import Catalog
from rainshed.errors import RainshedError

STEPS = 5
READS = 200
CLIENTS = 50
ROUNDS_OF_A_CLIENT = 4
UPLOAD_BYTES = 2 * 10**9


def measure(trial: Trial) -> Iterator[Figure]:
    folder = trial.folder("inputs")
    with running_site(trial) as site:
        url = status(site.home)["urls"]["server"]
        run = write_aifs(folder / "run.grib2", date(2026, 3, 1), range(STEPS))
        site.ingest([run])
        check_stored(Catalog(url), run, every=7)
        yield _a_field(site.catalog, Catalog(url), trial.scaled(READS))
        yield _many_clients(site.catalog, url, trial.scaled(ROUNDS_OF_A_CLIENT))
        yield _a_large_upload(site, url, folder, trial.scaled(UPLOAD_BYTES))


def _a_field(local: Catalog, remote: Catalog, reads: int) -> Figure:
    tell("One field, by turns")
    dice = random.Random(0)
    milliseconds: dict[Catalog, list[float]] = {local: [], remote: []}
    for _ in range(reads):
        key = {"param": "t", "levelist": dice.choice(LEVELS), "step": 6 * dice.randrange(STEPS)}
        values = []
        for catalog in dice.sample([local, remote], 2):
            started = time.perf_counter()
            values.append(catalog.retrieve(**key)["t"].values)
            milliseconds[catalog].append(1000 * (time.perf_counter() - started))
        require(np.array_equal(*values), f"The two differ on {key}.")
    what = "A 0.25° field through the server, from its key to its values"
    return Figure(
        what, "ms", milliseconds[remote], "the same at home", milliseconds[local], under=2
    )


def _many_clients(local: Catalog, url: str, rounds: int) -> Figure:
    tell(f"{CLIENTS} clients at once")
    (file,) = local.files().itertuples()
    expected = {
        level: local.retrieve(levelist=level, step=0)["t"].mean().item() for level in LEVELS
    }
    paths = ("/", f"/datasets/{file.dataset}", f"/files/{file.id}", "/status", "/stac/search")
    paths += ("/api/files", "/api/subset?request=step=0,levelist=500&bbox=0,40,10,50")

    def client(number: int) -> list[str]:
        faults, level = [], LEVELS[number % len(LEVELS)]
        with httpx.Client(base_url=url, trust_env=False, timeout=120, verify=False) as http:
            for _ in range(rounds):
                try:
                    for path in paths:
                        http.get(path).raise_for_status()
                    field = Catalog(url).retrieve(levelist=level, step=0)["t"]
                    require(field.mean().item() == expected[level], "A field is wrong.")
                except (httpx.HTTPError, RainshedError) as error:
                    faults.append(str(error))
        return faults

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as threads:
        faults = [fault for each in threads.map(client, range(CLIENTS)) for fault in each]
    asked = CLIENTS * rounds * (len(paths) + 1)
    note = f"{asked:,} pages, subsets and fields in {time.perf_counter() - started:.0f} s"
    what = f"Errors among {CLIENTS} clients at once"
    return Figure(what, "errors", [len(faults)], under=1, note=". ".join([note, *faults[:1]]))


def _a_large_upload(site: Site, url: str, folder: Path, size: int) -> Figure:
    tell("A large upload")
    command = [RAINSHED, "token", "create", "provider", "--role", "upload", "--home", site.home]
    token = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    process = Path(f"/proc/{status(site.home)['pids']['server']}")
    peaks = []
    for day, share in ((2, 0.01), (3, 1)):
        steps = math.ceil(share * size / (corpus(AIFS).stat().st_size * len(LEVELS)))
        file = write_aifs(folder / f"uploaded_{day}.grib2", date(2026, 3, day), range(steps))
        arrivals = site.catalog.subscribe("uploaded", timeout=1800)
        (process / "clear_refs").write_text("5")  # Resets the peak.
        started = time.perf_counter()
        with file.open("rb") as stream, httpx.Client(trust_env=False, timeout=600) as http:
            headers = {"Authorization": f"Bearer {token}"}
            http.post(f"{url}/upload", files={"file": stream}, headers=headers).raise_for_status()
        rate = file.stat().st_size / 1e6 / (time.perf_counter() - started)
        peak = re.findall(r"VmHWM:\s+(\d+)", (process / "status").read_text())[0]
        peaks.append([int(peak) * 1024 / 1e6])
        require(next(arrivals).items == steps * len(LEVELS), "The upload was not stored whole.")
    what = f"The server's peak memory during an upload of {file.stat().st_size / 1e9:.2f} GB"
    note = f"It was durable at {rate:.0f} MB/s"
    return Figure(
        what, "MB", peaks[1], "during a hundredth of that", peaks[0], under=1.2, note=note
    )
