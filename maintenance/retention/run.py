"""Running a scour or a purge of the site at RAINSHED_HOME, with or without Prefect."""

from collections.abc import Iterator

from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.maintenance.retention.removals import Removal, Tally
from rainshed.maintenance.retention.sweeps import Sweep, SweepOptions
from rainshed.processes.cancellation import is_cancelled


def run_sweep(sweep: Sweep, options: SweepOptions) -> Tally:
    """Run a sweep and sum its removals.

    It has a Postgres session of its own, so its lock is freed however it ends.
    """
    settings = Settings.in_force()
    with Database.of(settings) as database:
        return Tally().add_all(_until_cancelled(sweep(database.connection(), settings, options)))


def _until_cancelled(removals: Iterator[Removal]) -> Iterator[Removal]:
    for removal in removals:
        yield removal
        if is_cancelled():
            return
