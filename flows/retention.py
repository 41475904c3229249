"""The flows that delete: raw files by their age, and stored data by its versions."""

from datetime import datetime

from prefect import flow

from rainshed.maintenance.retention import sweeps
from rainshed.tasks.retention import delete, report


@flow(name="scour", persist_result=False)
def scour(dry_run: bool = False, now: datetime | None = None, only_due: bool = False) -> None:
    """Delete old files from the raw store, the quarantine and the folders that routes file into.

    Args:
        dry_run: Only report what would go.
        now: The time, in UTC, from which ages are counted.
        only_due: Do nothing if a scour has gone through since the last scheduled time.
    """
    options = sweeps.SweepOptions(dry_run, now, only_due)
    if tally := delete(sweeps.scour, options):
        report("scour", tally, options)


@flow(name="purge", persist_result=False)
def purge(
    dry_run: bool = False,
    now: datetime | None = None,
    only_due: bool = False,
    kinds: list[str] | None = None,
) -> None:
    """Delete the versions of stored data that the rules no longer keep.

    Args:
        dry_run: Only report what would go.
        now: The time, in UTC, from which ages are counted.
        only_due: Leave out each kind that has been purged since its last scheduled time.
        kinds: Only these kinds of data, such as grid or radar.
    """
    options = sweeps.SweepOptions(dry_run, now, only_due, kinds or ())
    if tally := delete(sweeps.purge, options):
        report("purge", tally, options)
