"""Small text bulletins, a file each, against the mean rate of a full university feed."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from benchmarks.harness import feed
from benchmarks.harness.figures import Figure
from benchmarks.harness.site import running_site
from benchmarks.harness.trial import Trial, require, tell

FEED_RATE = 109
WARM_UP, FEW, MANY = 200, 2_000, 20_000


def measure(trial: Trial) -> Iterator[Figure]:
    folder, first = trial.folder("inputs"), datetime.now(UTC) - timedelta(days=1)
    sent: list[feed.Bulletin] = []
    rates = []
    with running_site(trial) as site:
        for count in map(trial.scaled, (WARM_UP, FEW, MANY)):
            tell(f"{count:,} bulletins")
            files = []
            for number in range(len(sent), len(sent) + count):
                sent.append(feed.mixed(number, first + timedelta(seconds=number)))
                files.append(folder / f"bulletin-{number}")
                files[-1].write_bytes(sent[-1].content)
            rates.append(count / site.ingest(files))
        catalog = site.catalog
        for what, found, expected in (
            ("bulletins", catalog.bulletins(), len(sent)),
            ("observations", catalog.observations(), sum(b.observations for b in sent)),
            ("warnings", catalog.warnings(), sum(b.warnings for b in sent)),
            # Each TAF has three periods.
            ("periods", catalog.forecasts(superseded=True), 3 * sum(b.forecasts for b in sent)),
        ):
            require(len(found) == expected, f"{len(found):,} {what} of {expected:,} are stored.")
    _, few, many = rates
    size = sum(len(bulletin.content) for bulletin in sent) / len(sent)
    what = f"{trial.scaled(MANY):,} bulletins of {size:.0f} bytes on average"
    peer = "a university's feed"
    yield Figure(what, "a second", [many], peer, [FEED_RATE], at_least=5)
    peer = f"itself, on {trial.scaled(FEW):,}"
    yield Figure("Time for each of them", "ms", [1000 / many], peer, [1000 / few], under=1.2)
