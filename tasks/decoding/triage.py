"""Setting apart, before decoding, the files that hold no data of their own.

These are archives, radar chunks, indexes, checksum files, and the notes in archives.
"""

from dataclasses import replace
from pathlib import Path

from rainshed.decoders.contract import HEAD_BYTES
from rainshed.decoders.nexrad import Level2Decoder
from rainshed.decoders.registry import is_for_a_plugin
from rainshed.decoders.sidecars import is_note, sidecar_kind
from rainshed.errors import ActionError, BadInputError, PassingError, RuleError
from rainshed.filters.archives import needs_unpacking, plain_head_of
from rainshed.filters.nexrad import chunk_of, radar_in
from rainshed.findings import Finding
from rainshed.product import Status
from rainshed.routing.joining import collect, collected_chunk
from rainshed.routing.tables import joins, members, unrouted
from rainshed.routing.tables.outputs import given_datasets
from rainshed.tasks.batch import Batch, IngestItem
from rainshed.tasks.decoding.unpacking import unpack_archive


def triage(batch: Batch) -> Batch:
    """Give such files their outcomes, and take out of the batch those that must wait."""
    files = []
    for file in batch.files:
        try:
            files.append(_triage_file(batch, file))
        except (PassingError, ActionError, RuleError) as error:
            is_suspect = isinstance(error, ActionError)
            batch.lease.put_back([file.job.file_id], str(error), suspect=is_suspect)
    return batch.with_files(filter(None, files))


def _triage_file(batch: Batch, file: IngestItem) -> IngestItem | None:
    job = file.job
    if not file.path or file.refusals:
        return file
    head = plain_head_of(file.path, HEAD_BYTES)
    kind = sidecar_kind(job.name, head)
    # A sender can leave a loose note out, but not one that a provider packed.
    if is_note(job.name, head) and members.nesting_of(batch.lease.connection, job.product_id).depth:
        kind = "a note that came with the archive's data"
    if kind:
        return file if is_for_a_plugin(head, job.given_decoder) else _kept(file, kind)
    if job.is_in_place:
        return file  # Nothing is copied from a repository.
    if needs_unpacking(head) and not is_for_a_plugin(head, job.given_decoder):
        try:
            return unpack_archive(batch, file)
        except BadInputError as error:
            return file.with_findings(error.finding("archive"))
    if Level2Decoder().recognises(head) and not job.held:
        return _unless_collected(batch, file, file.path)
    return file


def _kept(file: IngestItem, kind: str) -> IngestItem:
    return as_kept(file, f"it is {kind}")


def as_kept(file: IngestItem, why: str) -> IngestItem:
    """Return a valid file that gives no data, with its outcome."""
    where = "left where it lies" if file.job.is_in_place else "only kept in raw/"
    return replace(file, outcome=(Status.KEPT, f"{why}, so it is {where}"))


def _unless_collected(batch: Batch, file: IngestItem, path: Path) -> IngestItem | None:
    """Collect a radar chunk that is tried again, or whose radar only its content tells."""
    connection = batch.lease.connection
    arrived = unrouted.arrived(connection, file.job.product_id)
    if not (chunk := chunk_of(arrived.product.identifier)):
        return file
    if chunk.kind == "M":
        return _kept(file, "the model data of a Level II feed")
    if fault := joins.fault_in_joining(connection, arrived.id):
        return file.with_findings(Finding("quarantine", "volume", fault))
    routes, datasets = batch.site.routes.refreshed(), given_datasets(connection, [arrived.id])
    fired = routes.fired(arrived)
    own = collected_chunk(routes, arrived, fired, datasets) or collected_chunk(
        routes, arrived, fired, datasets, radar_in(path) or "unnamed"
    )
    if not own:
        return file
    collect(connection, routes, [own])
    return None
