"""The queue: a log of products, and a leased job for each piece of work that remains."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from psycopg.types.json import Jsonb

from rainshed.catalog.database import Connection, as_json, one
from rainshed.catalog.locks import Lock
from rainshed.product import Product

JOBS_CHANNEL = "rainshed_jobs"
SMALL_PRODUCT_BYTES = 256 * 1024
SMALL_LANE = "small"
LONGEST_BACK_OFF_SECONDS = 60

_LANE = f"CASE WHEN size <= {SMALL_PRODUCT_BYTES} THEN '{SMALL_LANE}' ELSE 'large' END"
_BACK_OFF = f"least(2 ^ least(failures, 16), {LONGEST_BACK_OFF_SECONDS}) * interval '1 second'"


@dataclass(frozen=True, slots=True)
class Job:
    """A file to ingest. `strikes` counts the failed tries that may have been its own fault."""

    file_id: int
    product_id: int
    name: str
    given_dataset: str | None
    size: int
    checksum: str
    raw_key: str
    quarantine_key: str | None
    created: datetime
    held: int
    lane: str
    strikes: int
    last_fault: str | None


def enqueue(
    connection: Connection,
    products: Sequence[Product],
    dataset: str | None,
    holder: int | None = None,
) -> list[int]:
    """Append products whose bytes are durable, and return the ids of their files."""
    if not products:
        return []
    with connection.transaction():
        Lock.PRODUCT_LOG.take_until_commit(connection)
        jobs = connection.execute(
            f"""
            WITH product AS (
                INSERT INTO products (identifier, feed, origin, created, size, checksum, raw_key)
                SELECT identifier, feed, origin, created, size, checksum, raw_key
                FROM jsonb_populate_recordset(NULL::products, %(products)s)
                RETURNING id, identifier, size
            ), file AS (
                INSERT INTO files (product_id, rank, name, given_dataset, dataset)
                SELECT id, id, identifier, %(dataset)s, %(dataset)s FROM product ORDER BY id
                RETURNING id, product_id
            )
            INSERT INTO jobs (consumer, product_id, file_id, lane, holder)
            SELECT 'ingest', product.id, file.id, {_LANE}, %(holder)s
            FROM product JOIN file ON product_id = product.id ORDER BY product.id
            RETURNING file_id
            """,
            {
                "products": Jsonb([*map(vars, products)], as_json),
                "dataset": dataset,
                "holder": holder,
            },
        )
        _wake_workers(connection)
    return [job["file_id"] for job in jobs]


def requeue(connection: Connection, file_ids: Collection[int]) -> None:
    """Send files through again. Each keeps its place in the log, so it cannot undo a later one."""
    with connection.transaction():
        connection.execute(
            f"""
            WITH file AS (
                UPDATE files SET status = 'waiting', reason = NULL, finished = NULL
                WHERE id = ANY(%s) RETURNING id, product_id
            )
            INSERT INTO jobs (consumer, product_id, file_id, lane)
            SELECT 'ingest', product_id, file.id, {_LANE}
            FROM file JOIN products ON products.id = product_id ORDER BY product_id
            ON CONFLICT (file_id) DO UPDATE SET due = now()
            """,
            [list(file_ids)],
        )
        _wake_workers(connection)


def has_work_due(connection: Connection) -> bool:
    query = "SELECT EXISTS (SELECT FROM jobs WHERE holder IS NULL AND due <= now()) AS due"
    return bool(one(connection.execute(query))["due"])


class Lease:
    """One session's hold on jobs. It needs no renewing, and ends the moment the session does."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.holder: int = one(connection.execute("SELECT nextval('holders') AS id"))["id"]
        Lock.HOLDER.take(connection, self.holder)

    def claim(
        self,
        most_files: int,
        most_bytes: int,
        only: Sequence[int] | None = None,
        lane: str | None = None,
    ) -> list[Job]:
        """The oldest job that is due, and those of its lane that fit in a batch with it."""
        with self.connection.transaction():
            rows = self.connection.execute(
                """
                SELECT file_id, jobs.product_id, name, given_dataset, size, checksum, raw_key,
                       quarantine_key, created, held, lane, strikes, last_fault
                FROM jobs
                JOIN files ON files.id = file_id
                JOIN products ON products.id = jobs.product_id
                WHERE consumer = 'ingest' AND (holder IS NULL OR holder = %(holder)s)
                  AND due <= now() AND (%(only)s::bigint[] IS NULL OR file_id = ANY(%(only)s))
                  AND lane = coalesce(%(lane)s, lane)
                ORDER BY jobs.id LIMIT %(limit)s
                FOR UPDATE OF jobs SKIP LOCKED
                """,
                {"holder": self.holder, "only": only, "lane": lane, "limit": most_files + 1},
            )
            due = [Job(**row) for row in rows]
            batch = _first_batch(due, most_files, most_bytes)
            if batch:
                self.connection.execute(
                    "UPDATE jobs SET holder = %s WHERE file_id = ANY(%s)",
                    [self.holder, [job.file_id for job in batch]],
                )
            if len(due) > len(batch):
                # Other workers skipped these while they were locked, and may have gone to sleep.
                _wake_workers(self.connection)
        return batch

    def finish(self, file_ids: Collection[int]) -> None:
        self.connection.execute("DELETE FROM jobs WHERE file_id = ANY(%s)", [list(file_ids)])

    def put_back(self, file_ids: Collection[int], fault: str, *, suspect: bool) -> None:
        """Try these again after a pause that doubles each time; singly, if they are suspects."""
        self.connection.execute(
            f"""
            UPDATE jobs SET holder = NULL, due = now() + {_BACK_OFF}, last_fault = %s,
                            failures = failures + 1, strikes = strikes + %s
            WHERE file_id = ANY(%s) AND holder = %s
            """,
            [fault, int(suspect), list(file_ids), self.holder],
        )

    def reclaim(self) -> int:
        """Free the jobs of holders that have died, and return how many there were."""
        freed = self.connection.execute(
            """
            UPDATE jobs SET holder = NULL, failures = failures + 1, strikes = strikes + 1,
                            last_fault = 'the worker that had it died'
            WHERE holder IS NOT NULL AND holder <> %s AND pg_try_advisory_xact_lock(%s, holder)
            """,
            [self.holder, Lock.HOLDER.value],
        ).rowcount
        if freed:
            _wake_workers(self.connection)
        return freed

    def is_alive(self, holder: int) -> bool:
        with Lock.HOLDER.tried(self.connection, holder) as free:
            return holder == self.holder or not free


def _first_batch(due: Sequence[Job], most_files: int, most_bytes: int) -> list[Job]:
    batch = list(due[:1])
    if not batch or batch[0].strikes:
        return batch
    size = batch[0].size
    for job in due[1:most_files]:
        if job.lane == batch[0].lane and not job.strikes:
            size += job.size
            if size > most_bytes:
                break
            batch.append(job)
    return batch


def _wake_workers(connection: Connection) -> None:
    connection.execute(f"NOTIFY {JOBS_CHANNEL}")
