"""The Prefect tasks of `scour` and `purge`."""

from prefect import task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.logging import get_run_logger

from rainshed.errors import BusyError, PassingError
from rainshed.maintenance.retention.removals import Tally
from rainshed.maintenance.retention.run import run_sweep
from rainshed.maintenance.retention.sweeps import Sweep, SweepOptions


@task(cache_policy=NO_CACHE, persist_result=False)
def delete(sweep: Sweep, options: SweepOptions) -> Tally | None:
    """Run a scour or a purge, and return its summary, or None if another is running."""
    try:
        return run_sweep(sweep, options)
    except BusyError as error:
        get_run_logger().info("%s", error)
        return None


@task(cache_policy=NO_CACHE, persist_result=False)
def report(key: str, tally: Tally, options: SweepOptions) -> None:
    """Attach the artifact, and then fail the run if any part did."""
    summary = tally.summary(options.dry_run)
    get_run_logger().info("%s", summary)
    create_table_artifact(tally.rows, key=key, description=summary)
    if tally.faults:
        raise PassingError("\n".join(tally.faults))
