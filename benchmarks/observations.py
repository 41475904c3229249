"""One station's day, out of 100,000 observations and then out of a million."""

import random
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from benchmarks.harness import feed
from benchmarks.harness.figures import Figure
from benchmarks.harness.site import Site, running_site
from benchmarks.harness.trial import Trial, require, tell

STATIONS = 2000
HOURS = (50, 500)
QUERIES = 200


def measure(trial: Trial) -> Iterator[Figure]:
    folder, dice = trial.folder("inputs"), random.Random(0)
    stations = feed.STATIONS[: trial.scaled(STATIONS)]
    first = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(days=22)
    milliseconds, stored = [], 0
    with running_site(trial) as site:
        for hours in HOURS:
            tell(f"Up to {hours * len(stations):,} observations")
            times = (first + timedelta(hours=hour) for hour in range(stored, hours))
            files = [folder / f"{each:%Y%m%d%H}.txt" for each in times]
            for hour, file in enumerate(files, stored):
                file.write_bytes(feed.metars(stations, first + timedelta(hours=hour), dice).content)
            seconds = site.ingest(files)
            stored = hours
            asked = [(dice.choice(stations), dice.randrange(hours - 24)) for _ in range(QUERIES)]
            milliseconds.append([_a_day(site, s, first + timedelta(hours=h)) for s, h in asked])
    few, many = (f"{hours * len(stations):,}" for hours in HOURS)
    yield Figure(
        f"One station's day out of {many} observations",
        "ms",
        milliseconds[1],
        f"itself, out of {few}",
        milliseconds[0],
        under=2,
        note=f"They were stored at {len(files) * len(stations) / seconds:,.0f} a second",
    )


def _a_day(site: Site, station: str, start: datetime) -> float:
    started = time.perf_counter()
    found = site.catalog.observations(station, time=(start, start + timedelta(hours=23)))
    seconds = time.perf_counter() - started
    require(len(found) == 24, f"{station} has {len(found)} of its 24 reports from {start}.")
    return 1000 * seconds
