"""Storing data at other sites: upload it, put the job back, and poll until they have stored it."""

import hashlib
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import timedelta
from itertools import chain
from pathlib import Path

from pydantic import ValidationError
from urllib3.fields import format_multipart_header_param

from rainshed import errors
from rainshed.catalog.remote_stores import transfers
from rainshed.catalog.remote_stores.splitting import split_among_sites
from rainshed.catalog.remote_stores.transfers import (
    FROM_A_STORE,
    WHOLE_FILE,
    Transfer,
    transfers_of,
)
from rainshed.catalog.tables.source_paths import source_path_of
from rainshed.catalog.write.candidates import Candidate
from rainshed.catalog.write.replacement.versions import has_times
from rainshed.db.database import Connection
from rainshed.feeds.uploads.reports import Account
from rainshed.findings import Finding
from rainshed.names import storable
from rainshed.product import Status
from rainshed.store.sites import SiteClient, SiteResponse
from rainshed.streams import blocks_of
from rainshed.tasks.batch import Batch, IngestItem
from rainshed.wording import counted

# A file that is stored within this time need not be decoded here a second time.
LINGER_SECONDS = 1.0
_POLL_SECONDS = 0.1
_ANSWER_SECONDS = 30
_OVERDUE = timedelta(minutes=10)
_KEPT = (Status.STORED, Status.DUPLICATE, Status.REPLACED)
_REFUSALS = (errors.BadInputError, errors.RequestError, errors.AccessError, errors.DataLostError)
_NOT_PASSED_ON = (
    "it came from another site's remote store, and is not passed on to a further one; "
    "name the last site there, or give it a local store here"
)


def defer_pending_uploads(batch: Batch) -> Batch:
    """Put back the files that other sites are still ingesting, so they are not decoded again."""
    sent = [
        each for each in _transfers_of(batch) if each.upload and each.root in batch.site.store.sites
    ]
    return _await_uploads(batch, sent, {}, 0)


def send(batch: Batch, candidates: dict[int, Candidate]) -> tuple[Batch, dict[int, Candidate]]:
    """Upload what belongs elsewhere. Return the files that need not wait, and their local parts."""
    connection, stores = batch.lease.connection, batch.site.store
    received = transfers.sent_by_stores(connection, (f.job.product_id for f in batch.files))
    files = {file.job.file_id: file for file in batch.files}
    rest = dict(candidates)
    faults: dict[int, str] = {}
    with_arrays = [
        c for c in candidates.values() if (c.fields or c.file_store) and not c.job.is_in_place
    ]
    if with_arrays:
        stores.forget_site_probes()  # A run that is assigned to a site has to wait for it.
    for candidate in with_arrays:
        file_id, may_leave = candidate.job.file_id, candidate.job.product_id not in received
        with _catching(faults, file_id):
            rest[file_id], is_refused = split_among_sites(
                connection, stores, candidate, may_leave=may_leave
            )
            if is_refused:
                rest[file_id] = replace(rest[file_id], is_all_valid=False)
                refusal = Finding("quarantine", "remote", _NOT_PASSED_ON)
                files[file_id] = files[file_id].with_findings(refusal)
    of_batch = _transfers_of(batch)
    down: dict[str, str] = {}
    for each in of_batch:
        if not (each.upload or each.outcome or each.file_id in faults):
            with _catching(faults, each.file_id), _unless_down(down, each.root):
                _send(batch, files[each.file_id], each)
    batch = _await_uploads(batch.with_files(files.values()), of_batch, faults, LINGER_SECONDS)
    return batch, {f.job.file_id: rest[f.job.file_id] for f in batch.files if f.job.file_id in rest}


def with_remote_outcomes(batch: Batch) -> Batch:
    """Add each file's outcome at other sites to its outcome here."""
    by_file = defaultdict(list)
    for each in _transfers_of(batch):
        by_file[each.file_id].append(each)
    return batch.with_files(
        _with_remote_outcome(batch, file, by_file[file.job.file_id]) for file in batch.files
    )


def _transfers_of(batch: Batch) -> list[Transfer]:
    return transfers_of(batch.lease.connection, [file.job.file_id for file in batch.files])


@contextmanager
def _catching(faults: dict[int, str], file_id: int) -> Iterator[None]:
    try:
        yield
    except errors.RainshedError as error:
        faults[file_id] = storable(str(error))


@contextmanager
def _unless_down(down: dict[str, str], root: str) -> Iterator[None]:
    """Fail at once for a site that has already failed, so that a batch waits for it only once."""
    if root in down:
        raise errors.ServiceError(down[root])
    try:
        yield
    except errors.ServiceError as error:
        down[root] = str(error)
        raise


def _send(batch: Batch, file: IngestItem, transfer: Transfer) -> None:
    connection = batch.lease.connection
    rivals = transfers.competing_transfers(connection, transfer, batch.lease.holder)
    if rivals.is_earlier_on_its_way:
        return
    marked = zip(transfer.positions, transfer.marks, strict=True)
    if not (positions := {position for position, mark in marked if mark not in rivals.later}):
        transfers.note_replaced(connection, transfer, rivals.later[transfer.marks[0]])
        return
    site = batch.site.store.site(transfer.root)
    try:
        path = _content(file, positions, batch.folder)
        name = _path_there(connection, file) if WHOLE_FILE in positions else file.job.name
        account = _upload(site, path, name, transfer.dataset)
    except _REFUSALS as error:
        transfers.note_outcome(connection, transfer, "refused", str(error))
    else:
        transfers.note_upload(connection, transfer, account.id)


def _path_there(connection: Connection, file: IngestItem) -> str:
    """Give a path under which the other site will tell the file from its namesakes as we would."""
    source = source_path_of(connection, file.job)
    is_timed = has_times(file.decoded.kind, file.decoded.metadata)
    digest = hashlib.sha256(source.parent.encode()).hexdigest()[:12]
    folder = source.full_folder if is_timed else digest
    return f"{folder}/{source.name}" if folder else source.name


def _content(file: IngestItem, positions: set[int], folder: Path) -> Path:
    assert file.path
    if WHOLE_FILE in positions:
        return file.path
    from rainshed.catalog.client.fields.originals import copy_messages

    job, findings = file.job, [asdict(finding) for finding in file.decoded.findings]
    raw = {"raw": str(file.path), "name": job.name, "created": job.created, "findings": findings}
    keys = {field.staged.position: {"key": field.key} for field in file.fields}
    with (path := folder / "transfer").open("wb") as output:
        copy_messages(raw, {position: keys[position] for position in positions}, output, folder)
    return path


def _upload(site: SiteClient, path: Path, name: str, dataset: str) -> Account:
    boundary = secrets.token_hex(16)
    disposition = f'form-data; name="file"; {format_multipart_header_param("filename", name)}'
    head = f"--{boundary}\r\nContent-Disposition: {disposition}\r\n\r\n".encode()
    tail = f"\r\n--{boundary}--\r\n".encode()
    headers = {
        "Content-Type": f"multipart/form-data; boundary={boundary}",
        "Content-Length": str(len(head) + path.stat().st_size + len(tail)),
    }
    with path.open("rb") as stream:
        content = chain([head], blocks_of(stream), [tail])
        params = {"dataset": dataset, FROM_A_STORE: "true"}
        answer = site.ask("POST", "/upload", params=params, headers=headers, content=content)
    return _account(site, answer)


def _account(site: SiteClient, answer: SiteResponse) -> Account:
    try:
        return Account.model_validate_json(answer.content)
    except ValidationError:
        message = f"{site.url} does not answer as Rainshed does. Check the store's url."
        raise errors.ServiceError(message) from None


def _await_uploads(
    batch: Batch, of_batch: Sequence[Transfer], faults: dict[int, str], seconds: float
) -> Batch:
    """Poll these uploads for a while, then put back the files that still wait or have failed."""
    deadline = time.monotonic() + seconds
    down: dict[str, str] = {}

    def awaited() -> list[Transfer]:
        return [each for each in of_batch if not each.outcome and each.file_id not in faults]

    while sent := [each for each in awaited() if each.upload]:
        for each in sent:
            with _catching(faults, each.file_id), _unless_down(down, each.root):
                _poll_upload(batch, each)
        if not awaited() or time.monotonic() >= deadline:
            break
        time.sleep(_POLL_SECONDS)
    for file_id, fault in faults.items():
        batch.lease.put_back([file_id], fault, suspect=False)
    waiting = {each.file_id: each for each in awaited()}
    for file_id, each in waiting.items():
        pause = min(max((each.age or timedelta()).total_seconds() / 4, 0.25), 10)
        batch.lease.postpone(file_id, f"{each.root} has yet to store it", pause)
    left_out = faults.keys() | waiting.keys()
    return batch.with_files(file for file in batch.files if file.job.file_id not in left_out)


def _poll_upload(batch: Batch, transfer: Transfer) -> None:
    connection, site = batch.lease.connection, batch.site.store.site(transfer.root)
    try:
        answer = site.ask("GET", f"/uploads/{transfer.upload}", timeout=_ANSWER_SECONDS)
    except errors.NotFoundError:
        transfers.note_upload(connection, transfer, None)
        raise errors.PassingError(f"{site.url} has lost the upload, so it is sent again") from None
    files = _account(site, answer).files
    if waiting := [file for file in files if file.status == Status.WAITING]:
        # These count as failures, so that whoever waits for the file is told in the end.
        if waiting[0].reason:
            raise errors.PassingError(f"{site.url} cannot store it now: {waiting[0].reason}")
        if transfer.age and transfer.age > _OVERDUE:
            raise errors.PassingError(f"{site.url} has it, but is slow to store it; see its status")
        return
    ids = [file.id for file in files if file.id]
    if reasons := [file.reason or file.status for file in files if file.status not in _KEPT]:
        transfers.note_outcome(connection, transfer, "refused", " ".join(reasons), ids)
    elif all(file.status == Status.DUPLICATE for file in files):
        transfers.note_outcome(connection, transfer, "duplicate", None, ids)
    else:
        transfers.note_outcome(connection, transfer, "stored", None, ids)


def _with_remote_outcome(batch: Batch, file: IngestItem, of_file: Sequence[Transfer]) -> IngestItem:
    if not of_file:
        return file
    connection, job = batch.lease.connection, file.job
    refusals = [
        Finding("quarantine", "remote", f"{each.root} refused it: {each.reason}")
        for each in of_file
        if each.outcome == "refused"
    ]
    kept = [each for each in of_file if each.outcome in ("stored", "duplicate")]
    entire = sum(WHOLE_FILE in each.positions for each in kept)
    fields = sum(len(each.positions) for each in kept if WHOLE_FILE not in each.positions)
    elsewhere = fields + entire * file.decoded.file_store_items
    transfers.note_items(connection, job.file_id, file.items + elsewhere, file.datasets)
    original = None
    if not (file.items or file.refusals) and all(t.outcome == "duplicate" for t in of_file):
        original = transfers.original_of(connection, job.file_id, job.checksum, file.datasets[0])
    sent = "its data" if entire else counted(fields, "field")
    roots = " and ".join(dict.fromkeys(each.root for each in kept))
    remote_note = f"{sent} went to {roots}" if kept else None
    file = replace(file, items=file.items + elsewhere, duplicate_of=original)
    return replace(file.with_findings(*refusals), remote_note=remote_note)
