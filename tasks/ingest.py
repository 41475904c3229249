"""The Prefect tasks of `ingest`. Outside a flow run, as in an outage, they run bare."""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import wraps
from typing import ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.logging import get_run_logger

from rainshed.catalog.database import Row
from rainshed.catalog.files import FILES_QUERY, located
from rainshed.feeds.sources import Intake, Problem, find_offers
from rainshed.product import Status
from rainshed.tasks import steps
from rainshed.tasks.announcing import attach_outcomes, send_events
from rainshed.tasks.batch import Batch
from rainshed.tasks.site import Site
from rainshed.wording import outcome_detail

P = ParamSpec("P")
R = TypeVar("R")


def _task(function: Callable[P, R]) -> Callable[P, R]:
    # No retries here: the queue retries, file by file, and remembers across a crash.
    as_task = task(cache_policy=NO_CACHE, persist_result=False)(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return as_task(*args, **kwargs) if FlowRunContext.get() else function(*args, **kwargs)

    return call


@_task
def accept(
    site: Site, sources: Sequence[str], dataset: str | None, received: datetime | None
) -> tuple[list[int], list[str]]:
    """Queue paths and URLs for this run. Return their ids, and what could not be had."""
    lease, problems = site.lease(), list[Problem]()
    offers = find_offers(sources, site.settings.home, problems.append)
    created = received and received.replace(tzinfo=received.tzinfo or UTC)
    intake = Intake(lease.connection, site.raw, dataset, problems.append, lease.holder, created)
    file_ids = [file_id for group in intake.take(offers) for file_id in group]
    for problem in problems:
        _logger().warning("%s", problem)
    return file_ids, [str(problem) for problem in problems if problem.is_failure]


fetch = _task(steps.fetch)
decode = _task(steps.decode)
validate = _task(steps.validate)
store = _task(steps.store)


@_task
def record(batch: Batch) -> list[Row]:
    context = FlowRunContext.get()
    return steps.record(batch, context.flow_run.id if context and context.flow_run else None)


@_task
def notify(claimed: Batch, recorded: list[Row]) -> list[Row]:
    """Report on every file that was claimed, those that wait for another try included."""
    connection = claimed.lease.connection
    put_back = {file.job.file_id for file in claimed.files} - {row["id"] for row in recorded}
    waiting = connection.execute(f"{FILES_QUERY} WHERE files.id = ANY(%s)", [list(put_back)])
    rows = [*recorded, *(located(row, claimed.site.settings.roots) for row in waiting)]
    for row in rows:
        level = (
            logging.WARNING
            if row["status"] in (Status.QUARANTINED, Status.WAITING)
            else logging.INFO
        )
        _logger().log(level, "%s: %s: %s", row["name"], row["status"], outcome_detail(row))
    if FlowRunContext.get():
        send_events(connection)
        attach_outcomes(rows)
    return rows


def _logger() -> "logging.Logger | logging.LoggerAdapter[logging.Logger]":
    return get_run_logger() if FlowRunContext.get() else logging.getLogger("prefect.bare")
