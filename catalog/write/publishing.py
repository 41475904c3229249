"""Making staged data current: arrays first, then the rows that point to them.

Every step can be repeated. Where two files hold the same field, or one is a new version of the
other, the one that is later in the log wins, whichever comes here first.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from psycopg.types.json import Jsonb

from rainshed.catalog.tables.placement import KeyLevel, run_lock_name
from rainshed.catalog.tables.runs import Run
from rainshed.catalog.write.candidates import Candidate
from rainshed.catalog.write.deleting import delete_fields_of
from rainshed.catalog.write.field_publishing import conflict_free_groups, publish_fields
from rainshed.catalog.write.indexed_files import publish_in_place
from rainshed.catalog.write.replacement.same_name import SameNameFiles, compare_same_name
from rainshed.catalog.write.reports.misdated import remove_misdated
from rainshed.catalog.write.reports.publishing import publish_reports
from rainshed.catalog.write.root_choice import first_writable, note_data_on, root_of_run
from rainshed.db.database import Connection, Row
from rainshed.db.locks import stores_locked
from rainshed.errors import PassingError
from rainshed.findings import Finding
from rainshed.locations import is_repository
from rainshed.names import slug
from rainshed.product import Status
from rainshed.rules.stores import DEFAULT_ROOT, with_run
from rainshed.store.checksums import checksum_of_path
from rainshed.store.stores import Stores
from rainshed.store.tombstones import is_tombstone


class PublishResult(NamedTuple):
    """The exceptions among a published batch, each by file id.

    `duplicates` has the file that each repeats, `deferred` why each must wait, and `refusals` the
    findings for the parts that were refused.
    """

    duplicates: dict[int, int]
    deferred: dict[int, str]
    refusals: dict[int, list[Finding]]


def publish(
    connection: Connection, stores: Stores, candidates: Sequence[Candidate]
) -> PublishResult:
    """Publish the candidates that are not duplicates.

    A store that is down holds back only the files that need it.
    """
    candidates = sorted(candidates, key=lambda candidate: candidate.job.product_id)
    in_place = [c for c in candidates if c.job.is_in_place and c.is_all_valid]
    candidates = [candidate for candidate in candidates if not candidate.job.is_in_place]
    with_arrays = [
        candidate for candidate in candidates if candidate.fields or candidate.file_store
    ]
    keys = {field.address.run for candidate in with_arrays for field in candidate.fields}
    names = [run_lock_name(dict(key)) for key in keys]
    names += [c.datasets[0] for c in (*candidates, *in_place) if c.file_store or c.job.is_in_place]
    duplicates, deferred, refusals = result = PublishResult({}, {}, {})
    for candidate in (c for c in with_arrays if c.fields and c.job.held):
        with _deferring(stores, [candidate], deferred):
            _delete_earlier_reading(connection, stores, candidate)
    with stores_locked(connection, names):
        runs = _runs_of(connection, stores, with_arrays, deferred)
        for group in conflict_free_groups(
            [c for c in with_arrays if c.job.file_id not in deferred], runs
        ):
            with _deferring(stores, group, deferred):
                if group[0].file_store:
                    _publish_whole_file(connection, stores, group[0], result)
                    continue
                duplicates |= _originals(connection, group)
                if new := [each for each in group if each.job.file_id not in duplicates]:
                    refusals |= publish_fields(connection, stores, new, runs)
        for candidate in in_place:
            _publish_whole_file(connection, stores, candidate, result)
    candidates = [c.without(refusals.get(c.job.file_id, ())) for c in candidates]
    rows_alone = [c for c in candidates if c.reports and not (c.fields or c.file_store)]
    duplicates |= _originals(connection, rows_alone)
    duplicates |= _duplicates_in_batch(c for c in rows_alone if c.job.file_id not in duplicates)
    left_out = duplicates.keys() | deferred.keys()
    publish_reports(connection, [c for c in candidates if c.job.file_id not in left_out])
    remove_misdated(connection, [c for c in candidates if c.job.file_id not in deferred])
    return result


def _publish_whole_file(
    connection: Connection, stores: Stores, candidate: Candidate, result: PublishResult
) -> None:
    """Publish a file that is stored as one piece or indexed in place, or note why it is not."""
    same_name, job = compare_same_name(connection, stores, candidate), candidate.job
    # The bytes may be current under another name, but not under this one.
    may_repeat = not (job.is_in_place or same_name.has_other_version)
    if may_repeat and (originals := _originals(connection, [candidate])):
        result.duplicates.update(originals)
    elif same_name.refusals:
        result.refusals[job.file_id] = same_name.refusals
    elif job.is_in_place:
        publish_in_place(connection, same_name)
    elif same_name.newer:
        with connection.transaction():
            same_name.record(connection, DEFAULT_ROOT, None)
    else:
        _store_whole_file(connection, stores, same_name)


@contextmanager
def _deferring(
    stores: Stores, candidates: Sequence[Candidate], deferred: dict[int, str]
) -> Iterator[None]:
    """Catch a transient failure, and note it in `deferred` for each of these candidates."""
    file_ids = [candidate.job.file_id for candidate in candidates]
    try:
        yield
    except PassingError as error:
        deferred |= dict.fromkeys(file_ids, str(error))
    except OSError as error:
        deferred |= dict.fromkeys(file_ids, f"it could not be stored ({error})")
        stores.forget_probes()


def _delete_earlier_reading(connection: Connection, stores: Stores, candidate: Candidate) -> None:
    """Delete the fields that a file which is read again had stored under other keys."""
    positions = {field.staged.position for field in candidate.fields}
    keys = {frozenset(field.key.items()) for field in candidate.fields}

    def has_moved(field: Row) -> bool:
        return field["position"] in positions and frozenset(field["key"].items()) not in keys

    delete_fields_of(connection, stores, candidate.job.file_id, Status.REPLACED, None, has_moved)


def _runs_of(
    connection: Connection,
    stores: Stores,
    candidates: Sequence[Candidate],
    deferred: dict[int, str],
) -> dict[int, list[Run]]:
    """Return the run of each field, by file id. The slots of a batch are allocated together."""
    root_of = cache(partial(root_of_run, connection, stores))
    homes: dict[int, list[tuple[KeyLevel, str]]] = {}
    members = defaultdict(list)
    for candidate in candidates:
        with _deferring(stores, [candidate], deferred):
            addresses = [field.address for field in candidate.fields]
            homes[candidate.job.file_id] = [(a.run, root_of(a.run, a.roots)) for a in addresses]
            for home, field in zip(homes[candidate.job.file_id], candidate.fields, strict=True):
                members[home].append(field)
    runs = {
        (key, root): Run.with_slots_for(connection, fields, root, stores)
        for (key, root), fields in members.items()
    }
    return {file_id: [runs[home] for home in each] for file_id, each in homes.items()}


def _originals(connection: Connection, candidates: Sequence[Candidate]) -> dict[int, int]:
    """Map the id of each duplicate to that of a fully current file with the same bytes.

    The original takes the duplicate's rank, so that a version sent between the two cannot win by
    finishing last.
    """
    asked = [
        {
            "id": candidate.job.file_id,
            "checksum": candidate.job.checksum,
            "dataset": candidate.datasets[0],
            "also_in": list(candidate.datasets[1:]),
            # The same bulletin, a month later, is another one.
            "start": candidate.start.isoformat() if candidate.reports and candidate.start else None,
        }
        for candidate in candidates
    ]
    if not asked:
        return {}
    rows = connection.execute(
        """
        WITH found AS MATERIALIZED (
            SELECT asked.id, (SELECT rank FROM files WHERE id = asked.id), (
                -- The offset keeps a planner with stale statistics from starting at the dataset.
                SELECT min(files.id) FROM products,
                    LATERAL (SELECT * FROM files WHERE product_id = products.id OFFSET 0) AS files
                WHERE products.checksum = asked.checksum AND files.id <> asked.id
                  AND files.dataset = asked.dataset AND files.also_in = asked.also_in
                  AND sound AND held > 0 AND held >= items
                  AND raw_key <> ''  -- What is only indexed may vanish, so it stands for no copy.
                  AND coalesce(start_time = asked.start, true)
            ) AS original
            FROM jsonb_to_recordset(%s) AS asked (
                id bigint, checksum text, dataset text, also_in text[], start timestamptz)
            WHERE (SELECT held FROM files WHERE id = asked.id) = 0
        ), raised AS (
            UPDATE files SET rank = greatest(files.rank, found.rank) FROM found
            WHERE files.id = original AND store_key IS NOT NULL
        )
        SELECT id, original FROM found WHERE original IS NOT NULL
        """,
        [Jsonb(asked)],
    )
    return {row["id"]: row["original"] for row in rows}


def _duplicates_in_batch(candidates: Iterable[Candidate]) -> dict[int, int]:
    """Map the id of each file that repeats an earlier one of this batch to that one's id."""
    first: dict[object, int] = {}
    originals = {
        c.job.file_id: first.setdefault((c.job.checksum, c.start, *c.datasets), c.job.file_id)
        for c in candidates
        if c.is_all_valid and not c.job.held
    }
    return {file_id: original for file_id, original in originals.items() if original != file_id}


def _store_whole_file(connection: Connection, stores: Stores, same_name: SameNameFiles) -> None:
    """Store a whole file under a new key, and retire the stores that it replaces."""
    candidate = same_name.candidate
    job, dataset, staged = candidate.job, candidate.datasets[0], candidate.file_store
    assert staged
    # Selections are written for fields, so a file that matches none goes to the default root.
    allowed = stores.composition.ranked(with_run({"dataset": dataset}, ()), f"{dataset}/{job.name}")
    allowed = [root for root in allowed if root not in stores.sites]
    name = first_writable(connection, stores, allowed or [DEFAULT_ROOT])
    outdated = {(rival["root"], rival["store_key"]) for rival in same_name.older}
    outdated = {(root, key) for root, key in outdated if not is_repository(root)}
    store = stores[name]
    # A URL is never used twice, so that a reader cannot see the chunks of two versions.
    for attempt in count():
        version = f"{job.file_id}.{attempt}" if attempt else job.file_id
        key = f"{slug(dataset)}/{slug(job.name)}-{version}{staged.suffix}"
        if not ((name, key) in outdated or store.exists(key) or is_tombstone(store, key)):
            break
        outdated.add((name, key))
    size = sum(each.stat().st_size for each in (staged, *staged.rglob("*")) if each.is_file())
    checksum = checksum_of_path(staged)
    store.adopt({key: staged})
    store.sync()
    with connection.transaction():
        connection.cursor().executemany(
            "INSERT INTO retired (root, key, successor) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING",
            [(*place, job.file_id) for place in outdated],
        )
        connection.execute(
            "UPDATE retired SET successor = %s WHERE successor = ANY(%s)",
            [job.file_id, [rival["id"] for rival in same_name.older]],
        )
        connection.execute("DELETE FROM retired WHERE root = %s AND key = %s", [name, key])
        note_data_on(connection, [name])
        same_name.record(connection, name, key, candidate.file_store_items)
        query = "UPDATE files SET stored_size = %s, stored_checksum = %s WHERE id = %s"
        connection.execute(query, [size, checksum, job.file_id])
