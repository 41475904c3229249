"""Ingesting Level II chunks by way of their volume, through the collector `nexrad_volume`.

A chunk that is to be ingested waits in a collection, not in the workers' queue. One that arrives
after its volume was joined starts another collection, which takes in the earlier chunks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rainshed.db.database import Connection
from rainshed.db.products import LoggedProduct, record_lineage
from rainshed.db.queue import requeue
from rainshed.filters.nexrad import Chunk, chunk_of, nexrad_volume
from rainshed.product import Product, Status
from rainshed.routing.routes import Routes
from rainshed.routing.tables import volumes
from rainshed.routing.tables.action_queues import ActionJob, FiredAction, queue_actions
from rainshed.routing.tables.outputs import enqueue_outputs, given_datasets, was_rebuilt
from rainshed.rules.routing.actions import RunFilter
from rainshed.rules.routing.table import NEXRAD_VOLUME

# How long missing chunks are waited for. The slowest scans take about ten minutes.
SECONDS_AFTER_FIRST = 900
SECONDS_AFTER_END = 60
SECONDS_AFTER_LATE = 5
_DAMAGED = "it is cut short or corrupt, so its volume was joined without it; send it again"


class CollectedChunk(NamedTuple):
    """A chunk with its collecting action. `table_action` is the route's action that it replaces."""

    chunk: Chunk
    fired: FiredAction
    key: str
    table_action: FiredAction | None


def collected(
    routes: Routes,
    arrived: LoggedProduct,
    fired: Sequence[FiredAction],
    datasets: Sequence[str | None],
    radar: str | None = None,
) -> CollectedChunk | None:
    """Return how a product is to be collected, or None if it is not a chunk of a volume.

    `radar` is the one that its content names. Until that has been read, a chunk is not collected
    unless its identifier or its path names a radar, or a route collects it anyway.
    """
    product = arrived.product
    if not (chunk := chunk_of(product.identifier)) or chunk.kind == "M":
        return None
    if any(name == NEXRAD_VOLUME or routes.runs(name, nexrad_volume) for name in product.filters):
        return None  # The filter passed it on, because it is damaged.
    entry, table_action = "ingest", None
    action = RunFilter(
        NEXRAD_VOLUME, nexrad_volume.key(product.identifier), seconds=SECONDS_AFTER_FIRST
    )
    for each in reversed(fired):
        if isinstance(each.action, RunFilter) and routes.runs(each.action.name, nexrad_volume):
            entry, action, table_action = each.entry, each.action, each
    radar = chunk.site or _radar_in_path(product) or radar
    if not radar and not table_action:
        return None
    # Radars that start in the same second are kept apart, and so are datasets.
    parts = [None if chunk.site else radar, action.key, *datasets]
    action = replace(action, key=" ".join(filter(None, parts)), ingests=True)
    own = routes.assign_queue(arrived.id, entry, action)
    return CollectedChunk(replace(chunk, site=radar or ""), own, action.key, table_action)


def collect(connection: Connection, routes: Routes, chunks: Sequence[CollectedChunk]) -> None:
    """Move chunks from the workers' queue to their collections."""
    if not chunks:
        return
    reasons = {
        each.fired.product_id: "it waits for the other chunks of the volume "
        + "_".join(filter(None, [each.chunk.site, each.chunk.started]))
        for each in chunks
    }
    with connection.transaction():
        volumes.start_waiting(connection, reasons)
        queue_actions(connection, [each.fired for each in chunks], routes.is_complete)
        late = volumes.keys_joined_before(connection, {each.key for each in chunks})
        for seconds, due in (
            (SECONDS_AFTER_END, [each for each in chunks if each.chunk.kind == "E"]),
            (SECONDS_AFTER_LATE, [each for each in chunks if each.key in late]),
        ):
            volumes.join_within(connection, {str(each.fired.queue_id) for each in due}, seconds)


def is_for_ingest(jobs: Sequence[ActionJob]) -> bool:
    """Tell whether these jobs collect the chunks of a volume that is to be ingested."""
    return isinstance(action := jobs[0].action, RunFilter) and action.ingests


def with_earlier_chunks(connection: Connection, jobs: Sequence[ActionJob]) -> Sequence[ActionJob]:
    """Return the jobs, with the chunks that were joined before if they collect a volume."""
    if not is_for_ingest(jobs):
        return jobs
    before = volumes.joined_before(connection, _action_of(jobs).key)
    earlier = [each.arrived for each in before if not each.is_scoured]
    return [replace(jobs[0], earlier=earlier), *jobs[1:]]


def damaged_among(jobs: Sequence[ActionJob], outputs: Sequence[Product]) -> dict[int, str]:
    """Return a fault for the job of each chunk that the filter passed on instead of joining."""
    if not is_for_ingest(jobs):
        return {}
    passed_on = set(map(_identity, outputs))
    return {job.id: _DAMAGED for job in jobs if _identity(job.arrived.product) in passed_on}


def queue_volume(
    connection: Connection, jobs: Sequence[ActionJob], outputs: Sequence[Product], routes: Routes
) -> list[Product]:
    """Queue a volume unless it is here already, and give its chunks their outcome.

    Returns the outputs that are not needed.
    """
    action, damaged = _action_of(jobs), damaged_among(jobs, outputs)
    new = [job.arrived for job in jobs if job.id not in damaged]
    volume = next(output for output in outputs if not chunk_of(output.identifier))
    before = volumes.joined_before(connection, action.key)
    earlier_volumes = volumes.volumes_of(connection, [each.arrived.id for each in before])
    stored = [id for id, status in earlier_volumes.items() if status == Status.STORED]
    taken = list(dict.fromkeys(each.id for each in (*jobs[0].earlier, *new)))
    dataset = next(iter(given_datasets(connection, taken)), None)
    same = volumes.same_volume(connection, volume, dataset, earlier_volumes)
    first = jobs[0].arrived.product
    if not same and was_rebuilt(first.origin, first.raw_key):
        # It has lost its dataset, so it must not bring a restricted volume into another one.
        same = volumes.volume_in_any_dataset(connection, volume)

    # A volume that lacks scoured chunks must not replace the one that has them.
    has_all_earlier = len(jobs[0].earlier) == len(before)
    if not has_all_earlier:
        joined = {each.arrived.product.identifier for each in before}
        if stored and all(each.product.identifier in joined for each in new):
            same = stored[-1]

    if not (volume_id := same):
        is_local = not routes.runs(action.name, nexrad_volume)
        (volume_id,) = enqueue_outputs(
            connection, [volume], taken, handed_in=True, is_local=is_local
        )
    record_lineage(connection, action.name, taken, [volume_id])
    volumes.mark_joined(connection, taken, volume_id)
    if has_all_earlier:
        volumes.replace_volumes(connection, earlier_volumes.keys() - {volume_id}, volume_id)
    return [output for output in outputs if same or output is not volume]


def after_recording(
    connection: Connection, held: Sequence[Sequence[ActionJob]], ended: Mapping[int, str | None]
) -> None:
    """Send chunks that could not be joined to the workers, who quarantine them with the fault.

    Chunks that arrived while their volume was being joined are late.
    """
    queues = list(filter(is_for_ingest, held))
    if failed := [job.arrived.id for jobs in queues for job in jobs if ended.get(job.id)]:
        requeue(connection, volumes.files_of(connection, failed))
    joined = {jobs[0].queue_id for jobs in queues if jobs[0].id in ended}
    volumes.join_within(connection, joined, SECONDS_AFTER_LATE)


def _radar_in_path(product: Product) -> str | None:
    """Return the radar that a chunk's folder names. Buckets keep chunks in RADAR/VOLUME."""
    chunks = filter(None, map(chunk_of, (product.path, product.origin)))
    return next((chunk.site for chunk in chunks if chunk.site), None)


def _action_of(jobs: Sequence[ActionJob]) -> RunFilter:
    assert isinstance(jobs[0].action, RunFilter)
    return jobs[0].action


def _identity(product: Product) -> tuple[str, str]:
    return product.identifier, product.checksum
