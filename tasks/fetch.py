"""Step 1 of ingest: find each file's bytes, and check that they are the ones that arrived."""

import hashlib
from dataclasses import replace
from pathlib import Path

from rainshed.findings import Finding
from rainshed.store.roots import Root
from rainshed.tasks.batch import Batch, IngestItem
from rainshed.tasks.fetching.in_place import fetch_in_place
from rainshed.tasks.site import Site
from rainshed.tasks.storing import remote_stores


def fetch(batch: Batch) -> Batch:
    """Give each file a local path, or a finding that says why it has none."""
    if batch.site.store.sites:
        batch = remote_stores.defer_pending_uploads(batch)
    return batch.with_files(filter(None, (_fetch_file(batch, file) for file in batch.files)))


def _fetch_file(batch: Batch, file: IngestItem) -> IngestItem | None:
    site, job = batch.site, file.job
    found = (
        fetch_in_place(batch, file)
        if job.is_in_place
        else _with_stored_copy(site, file, batch.folder)
    )
    if found and found.path and job.strikes >= site.settings.workers.attempts:
        message = f"it failed {job.strikes} times, last because {job.last_fault}"
        return found.with_findings(Finding("quarantine", "attempts", message, remedy="see the log"))
    return found


def _with_stored_copy(site: Site, file: IngestItem, folder: Path) -> IngestItem:
    job = file.job
    copies = [(site.raw, job.raw_key)]
    copies += [(site.quarantine, job.quarantine_key)] if job.quarantine_key else []
    spare = folder / f"{job.file_id}.raw"
    path = next(filter(None, (_intact_path(*copy, spare, job.checksum) for copy in copies)), None)
    if not path:
        where = site.raw.url(job.raw_key)
        message = f"its copy at {where} has gone or changed since it arrived"
        return file.with_findings(Finding("quarantine", "raw", message, remedy="send it again"))
    return replace(file, path=path)


def _intact_path(root: Root, key: str, spare: Path, checksum: str) -> Path | None:
    try:
        path = root.local(key, spare)
    except FileNotFoundError:
        return None
    with path.open("rb") as stream:
        return path if hashlib.file_digest(stream, "sha256").hexdigest() == checksum else None
