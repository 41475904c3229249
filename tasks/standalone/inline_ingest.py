"""Waiting until a product is ingested, and doing the work in this process if no worker runs."""

import logging
import threading
import time
from typing import TYPE_CHECKING

from rainshed.catalog.tables.files import files_of_product, with_urls
from rainshed.config.settings import Settings
from rainshed.db import site_state
from rainshed.db.database import Database, Row
from rainshed.errors import PassingError
from rainshed.product import Status

if TYPE_CHECKING:
    from rainshed.tasks.site import Site

_POLL_SECONDS = 0.03
# The steps are written for one thread in a process.
_ONE_THREAD = threading.Lock()

_log = logging.getLogger(__name__)


class InlineIngest:
    """Ingests queued products without Prefect, unless the site's workers do."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._site: Site | None = None

    def outcomes(self, product_id: int) -> list[Row]:
        """Wait until a queued product's files have their outcomes, and return their rows."""
        while True:
            rows = files_of_product(self._database, product_id)
            waiting = {row["id"]: row for row in rows if row["status"] == Status.WAITING}
            if not waiting:
                return [with_urls(row, self._settings.roots) for row in rows]
            for stuck in site_state.stuck_files(
                self._database, [*waiting], self._settings.workers.attempts
            ):
                raise PassingError(
                    f"The fields cannot be stored now ({waiting[stuck]['reason']}). They are safe "
                    "in the queue, and are tried again whenever Rainshed runs."
                )
            roles = (site_state.WORKER, site_state.ROUTER)
            is_running = all(site_state.count_running(self._database, role) for role in roles)
            if is_running or not self._work([*waiting]):
                time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        """Do the housekeeping that a worker would have done, if this process ingested anything."""
        if site := self._site:
            from rainshed.tasks.housekeeping import do_housekeeping

            self._site = None
            try:
                do_housekeeping(site)
            finally:
                site.close()

    def _work(self, file_ids: list[int]) -> bool:
        """Take the files that are due through the steps, and tell whether there were any."""
        # These take seconds to import, which a model need not spend while the site is running.
        from rainshed.routing.router import route_all
        from rainshed.tasks.batch import claim, open_batch
        from rainshed.tasks.pipeline import run_steps
        from rainshed.tasks.site import Site

        with _ONE_THREAD:
            if self._site is None:
                self._site = Site(self._settings)
                site_state.record_roots(self._database.connection(), self._settings.roots)
            site, lease = self._site, self._site.lease()
            lease.reclaim()
            route_all(lease.connection, site.routes)
            if not (jobs := claim(site, file_ids)):
                return False
            try:
                with open_batch(site, jobs) as batch:
                    run_steps(batch)
            except Exception as error:
                # The queue has counted the failure, and gives up after a few.
                _log.warning("%r. The work will be tried again.", error)
        return True
