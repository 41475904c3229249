"""Queueing the paths and URLs that a run of `ingest` is given, and waiting for their outcomes."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from prefect.exceptions import Abort

from rainshed.db.queue import Job
from rainshed.feeds.pulls.rate_limits import RateLimiter
from rainshed.feeds.sources import SourceIntake, find_files
from rainshed.findings import Finding
from rainshed.processes.cancellation import CANCELLED_REASON, is_cancelled
from rainshed.routing.outcomes import OutcomeTracker
from rainshed.routing.router import route_all
from rainshed.tasks.batch import claim
from rainshed.tasks.prefect_tasks import as_task, run_logger
from rainshed.tasks.site import Site

_POLL_SECONDS = 0.1


@as_task
def accept(
    site: Site, sources: Sequence[str], dataset: str | None, received: datetime | None
) -> tuple[list[int], list[str]]:
    """Queue paths and URLs for this run. Return their ids, and why any could not be fetched."""
    lease, problems = site.lease(), list[Finding]()
    site.routes.require_in_force(lease.connection)
    created = received and received.replace(tzinfo=received.tzinfo or UTC)
    intake = SourceIntake(
        lease.connection,
        site.raw,
        dataset,
        problems.append,
        lease.holder,
        created,
        disk_space=site.store.disk_space,
    )
    with RateLimiter(site.settings, run_logger().info) as rate_limiter:
        offers = find_files(sources, site.settings.home, problems.append, rate_limiter)
        file_ids = [file_id for group in intake.take(offers) for file_id in group]
    route_all(lease.connection, site.routes)
    for problem in problems:
        run_logger().warning("%s", problem)
    return file_ids, [str(problem) for problem in problems if problem.severity == "error"]


def claims_until_done(
    site: Site, file_ids: Sequence[int], outcomes: Counter[str]
) -> Iterator[list[Job]]:
    """Claim these files, their members and their volumes, and count each outcome.

    Other workers may take some of them, and those are waited for.
    """
    tracker = OutcomeTracker(site.database, file_ids)
    while tracker.remaining:
        if is_cancelled():
            raise Abort(CANCELLED_REASON)
        route_all(site.lease().connection, site.routes)
        if jobs := claim(site, sorted(tracker.remaining)):
            yield jobs
        given_up = (
            tracker.oldest if site.store.disk_space.shortage_for_work() else tracker.postponed()
        )
        rows = tracker.finished(given_up)
        outcomes.update(row["status"] for row in rows)
        if not jobs and not rows:
            site.lease().reclaim()
            time.sleep(_POLL_SECONDS)
