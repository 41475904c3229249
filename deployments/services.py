"""Running a home's services, until they are stopped or until one command's files are done."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rainshed.catalog.tables.files import with_urls
from rainshed.config.settings import Settings
from rainshed.db import site_state
from rainshed.db.database import OUTAGES, Database, Row
from rainshed.deployments.running_services import running_services
from rainshed.deployments.supervisor import Supervisor
from rainshed.errors import ServiceError
from rainshed.routing.outcomes import OutcomeTracker
from rainshed.store.space import DiskSpace

_LAST_RECORDS_SECONDS = 2
_REPLACING_SECONDS = 20

_log = logging.getLogger(__name__)


@contextmanager
def long_running_services(settings: Settings, database: Database) -> Iterator[Supervisor]:
    """Supervise all the services of `up`, after waiting for any command that runs its own."""
    # Imported here, since it needs NumPy and `status` must start quickly.
    from rainshed.catalog.records.writing import write_records

    count, has_warned = settings.workers.count, False
    while not (supervisor := Supervisor.take(settings, database, count, watching=True)):
        if (other := running_services(settings.home)) and other.watching:
            raise ServiceError(
                f"Rainshed is already up in {settings.home}, as process {other.pid}."
            )
        if other and not has_warned:
            _log.warning("Waiting for process %d to finish its files.", other.pid)
            has_warned = True
        time.sleep(0.2)
    try:
        yield supervisor
    finally:
        # Processes that are still importing would miss the request, and have nothing to finish.
        supervisor.stop(gently=supervisor.has_been_ready)
        with suppress(*OUTAGES):
            write_records(database.connection(), settings, _LAST_RECORDS_SECONDS)


class OneShotServices:
    """The services that process one command's files: those of `up`, or else temporary ones."""

    def __init__(self, settings: Settings, database: Database, files: int) -> None:
        self._settings = settings
        self._database = database
        self._workers = min(settings.workers.count, max(1, files))
        self._supervisor: Supervisor | None = None
        self._disk_space = DiskSpace(settings)

    def ensure_running(self) -> None:
        """Make sure that services are running, and start them if `up` is not or has stopped."""
        self._supervisor = self._supervisor or Supervisor.take(
            self._settings, self._database, self._workers, watching=False
        )
        if self._supervisor:
            self._supervisor.ensure_running()

    def outcomes(self, file_ids: Sequence[int], on_wait: Callable[[bool], None]) -> Iterator[Row]:
        """Yield each file's row once it is done, or once a fault of the site has held it up.

        An archive is followed by its members, and a radar chunk by its volume. `on_wait` is called
        now and then with whether any worker has started.
        """
        tracker = OutcomeTracker(self._database, file_ids)
        while tracker.remaining:
            self.ensure_running()
            on_wait(site_state.count_running(self._database, site_state.WORKER) > 0)
            shortage = self._disk_space.shortage_for_work()
            stuck = tracker.oldest if shortage else tracker.failing(self._settings.workers.attempts)
            for row in tracker.finished(stuck):
                if shortage and row["status"] == "waiting":
                    row["reason"] = shortage
                yield with_urls(row, self._settings.roots)
            time.sleep(0.1 if tracker.remaining else 0)
        deadline = time.monotonic() + _REPLACING_SECONDS
        while tracker.is_replacing() and time.monotonic() < deadline:
            self.ensure_running()
            time.sleep(0.1)

    def finish_pending_work(self) -> None:
        """If the services are temporary, wait for them to finish the work that the files caused."""
        while self._supervisor and site_state.has_fresh_work(self._database):
            if self._disk_space.shortage_for_work():
                return
            self._supervisor.ensure_running()
            time.sleep(0.1)

    def finish(self) -> None:
        """Stop the temporary services, then sort the runs and write the records in their place."""
        if not self._supervisor:
            return
        from rainshed.catalog.records.writing import write_records
        from rainshed.catalog.write.sorting import sort_quiet_runs
        from rainshed.store.stores import Stores

        self._supervisor.stop()
        sort_quiet_runs(self._database.connection(), Stores(self._settings), 0, 0)
        write_records(self._database.connection(), self._settings)
