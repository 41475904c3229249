"""A batch of files that a worker has claimed from the queue, and the state of each."""

import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from uuid import UUID

from rainshed.catalog.tables.placement import PlacedField
from rainshed.db.database import ConnectionLostError, Row
from rainshed.db.queue import Job, Lease
from rainshed.findings import Finding
from rainshed.processes.cancellation import CANCELLED_REASON, is_cancelled
from rainshed.product import Status
from rainshed.store.staging import Decoded
from rainshed.tasks.site import Site

# A suspect is a file whose last try failed in a way that may have been its own fault.
# Retrying the 2,000 files of a dead worker one by one would delay a feed by ten minutes.
_MOST_SUSPECTS = 45


@dataclass(frozen=True)
class IngestItem:
    """One file in a batch. Each step returns a copy with what it has found out."""

    job: Job
    path: Path | None = None
    decoded: Decoded = field(default_factory=Decoded)
    fields: Sequence[PlacedField] = ()
    datasets: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    expectations: Sequence[str] = ()
    # How many of its fields, variables or bulletins were published.
    items: int = 0
    duplicate_of: int | None = None
    # A sentence on what went to other sites.
    remote_note: str | None = None
    # The status and reason of a file that holds no data of its own, such as an archive.
    outcome: tuple[Status, str] | None = None

    @property
    def refusals(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "quarantine"]

    def with_findings(self, *findings: Finding) -> Self:
        return replace(self, findings=(*self.findings, *findings)) if findings else self


class Batch:
    """The files that go through the steps together, with the site and the lease on their jobs.

    `folder` is where they are staged. `rows` are their rows in `files`, once they are recorded.
    It is not a dataclass or a list, because Prefect would walk through those at every task.
    """

    def __init__(
        self,
        site: Site,
        lease: Lease,
        folder: Path,
        files: Iterable[IngestItem],
        flow_run: UUID | None = None,
    ) -> None:
        self.site = site
        self.lease = lease
        self.folder = folder
        self.files = list(files)
        self.flow_run = flow_run
        self.rows: list[Row] = []

    def with_files(self, files: Iterable[IngestItem]) -> "Batch":
        return Batch(self.site, self.lease, self.folder, files, self.flow_run)

    def with_rows(self, rows: list[Row]) -> "Batch":
        batch = self.with_files(self.files)
        batch.rows = rows
        return batch


def claim(site: Site, only: Sequence[int] | None = None, lane: str | None = None) -> list[Job]:
    """Claim a batch of due jobs, or none if a disk is full. `only` limits it to some files."""
    if site.store.disk_space.shortage_for_work():
        return []
    limits = site.settings.workers
    # A file that kills its worker costs the rest of its batch two attempts.
    suspects = _MOST_SUSPECTS if limits.attempts > 2 else 1
    return site.lease().claim(limits.batch_files, limits.batch_size, only, lane, suspects)


@contextmanager
def handing_over(site: Site, jobs: list[Job]) -> Iterator[None]:
    """Give claimed jobs to the flow run that the block starts, so that it need not claim them."""
    lease = site.lease()
    lease.handed_over = jobs
    try:
        yield
    finally:
        lease.handed_over = []


def jobs_for_run(site: Site, file_ids: Sequence[int] | None) -> Iterator[list[Job]]:
    """Yield the jobs that a worker has handed over, as one batch.

    A run that is started or retried from Prefect has none, and claims its own: those of these
    files that remain or, with no ids, one batch of whatever is due.
    """
    lease = site.lease()
    if jobs := lease.handed_over:
        lease.handed_over = []
        yield jobs
        return
    while jobs := claim(site, file_ids):
        yield jobs
        if file_ids is None:
            return


@contextmanager
def open_batch(site: Site, jobs: Sequence[Job], flow_run: UUID | None = None) -> Iterator[Batch]:
    """Make a batch of claimed jobs, with a staging folder. An error puts them back in the queue."""
    lease = site.lease()
    folder = site.store.staging / f"{lease.holder}-{secrets.token_hex(4)}"
    try:
        yield Batch(site, lease, folder, map(IngestItem, jobs), flow_run)
    except Exception as error:
        if not lease.connection.closed:
            # A full disk or a lost connection is not the files' fault.
            suspect = not isinstance(error, OSError | ConnectionLostError)
            fault = f"{type(error).__name__}: {error}"
            lease.put_back([job.file_id for job in jobs], fault, suspect=suspect)
        raise
    except BaseException:
        if is_cancelled() and not lease.connection.closed:
            lease.put_back([job.file_id for job in jobs], CANCELLED_REASON, suspect=False)
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)
