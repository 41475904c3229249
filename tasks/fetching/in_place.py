"""The step `fetch` for a file that is only indexed, and stays in its repository."""

from dataclasses import replace
from pathlib import Path

from rainshed.catalog.write.indexed_files import indexed_files_at
from rainshed.db.site_state import recorded_location
from rainshed.findings import Finding
from rainshed.store.repositories import Repository, checksum_at, signature_at
from rainshed.tasks.batch import Batch, IngestItem


def fetch_in_place(batch: Batch, file: IngestItem) -> IngestItem | None:
    """Give the file a local path or a finding. Return None if its repository cannot be read."""
    job, settings = file.job, batch.site.settings
    assert job.root
    assert job.store_key
    connection, key = batch.lease.connection, job.store_key
    # The [[repository]] may have been added since this worker started.
    location = settings.roots.get(job.root) or recorded_location(connection, job.root)
    repository = Repository.at(location, settings.home)
    url, known = repository.url(key), indexed_files_at(connection, job.root, key).get(key)
    try:
        if key not in repository.listing(key).files:
            if known and repository.seems_unmounted(key, known["volume"]):
                raise OSError("it seems not to be mounted")
            return file.with_findings(Finding("quarantine", "repository", f"{url} has gone"))
        if "://" in url:
            path = batch.folder / f"{job.file_id}.raw"
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as copy:
                is_same = checksum_at(url, copy.write) == job.checksum
        else:
            path, noted = Path(url), known and (known["checksum"], known["signature"])
            is_same = noted == (job.checksum, signature_at(url)) or checksum_at(url) == job.checksum
    except OSError as error:
        fault = f"its repository, {location}, cannot be read ({error.strerror or error})"
        batch.lease.put_back([job.file_id], fault, suspect=False)
        return None
    if not is_same:
        message = f"{url} changed before it could be indexed; index it again"
        return file.with_findings(Finding("quarantine", "repository", message))
    return replace(file, path=path)
