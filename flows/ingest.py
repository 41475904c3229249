"""The flow that every file goes through: fetch, decode, validate, store, record and notify.

Each step is the module of that name in `tasks/`, and `tasks/pipeline.py` puts them in order.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from prefect import flow

from rainshed.db.queue import Job
from rainshed.errors import BadInputError
from rainshed.tasks.batch import jobs_for_run, open_batch
from rainshed.tasks.fetching.sources import accept, claims_until_done
from rainshed.tasks.notify import notify
from rainshed.tasks.pipeline import run_steps
from rainshed.tasks.prefect_tasks import as_task, flow_run_id
from rainshed.tasks.site import Site, current_site


@flow(name="ingest", persist_result=False)
def ingest(
    sources: list[str] | None = None,
    dataset: str | None = None,
    files: list[int] | None = None,
    received: datetime | None = None,
) -> dict[str, int]:
    """Decode, validate, store and catalogue files. With no parameters, take what is waiting.

    Args:
        sources: Paths, folders or URLs to take in. Prefect shows them, so leave out secrets.
        dataset: The dataset for the sources, if not the one that their content or names suggest.
        files: The ids of files that are already in the queue.
        received: When the sources first arrived, which gives their bulletins a month and a year.
    """
    site = current_site()
    outcomes = Counter[str]()
    if not sources:
        for jobs in jobs_for_run(site, files):
            outcomes += _ingest_batch(site, jobs)
        return dict(outcomes)

    accepted, failures = accept(site, sources, dataset, received)
    for jobs in claims_until_done(site, [*(files or ()), *accepted], outcomes):
        _ingest_batch(site, jobs)
    if failures:
        raise BadInputError("\n".join(failures))
    return dict(outcomes)


def _ingest_batch(site: Site, jobs: Sequence[Job]) -> Counter[str]:
    with open_batch(site, jobs, flow_run_id()) as claimed:
        recorded = run_steps(claimed, as_task)
    return notify(claimed, recorded)
