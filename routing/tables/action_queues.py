"""The action queues: ordered lists of jobs, of which only the first is ever due.

A blocked queue therefore costs the others nothing, however many jobs wait in it. The column
`jobs.lane` holds the id of a job's queue.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb
from pydantic import TypeAdapter

from rainshed.db.database import Connection, Row
from rainshed.db.locks import Lock
from rainshed.db.products import PRODUCT_COLUMNS, LoggedProduct
from rainshed.db.queue import BACK_OFF
from rainshed.names import storable
from rainshed.rules.routing.actions import Action, NoOp, StoredAction

MOST_HEADS = 256

_ACTION: TypeAdapter[Action] = TypeAdapter(StoredAction)
_HEAD = "consumer <> 'ingest' AND due < 'infinity'"

# Given a collecting filter's name and its products' identifiers, tells whether it has them all.
IsComplete = Callable[[str, Sequence[str]], bool]


class FiredAction(NamedTuple):
    """An action that fired for a product. With no `queue_id`, it only needs to be recorded."""

    product_id: int
    entry: str
    action: Action
    queue_id: str | None = None
    is_collected: bool = False


@dataclass(frozen=True, slots=True)
class ActionJob:
    """A queued action with its product.

    `mark` is the file's length before an append, or the time at which a command that runs once was
    started. `earlier` has, for a collection's first job, the products of earlier collections with
    the same key.
    """

    id: int
    queue_id: str
    action: Action
    arrived: LoggedProduct
    strikes: int
    mark: int | None
    earlier: Sequence[LoggedProduct] = ()


class FailedAttempt(NamedTuple):
    """A failure after which a job is tried again.

    If the product may be its cause, it `is_strike` and uses up an attempt.
    """

    message: str
    is_strike: bool
    waits_for_space: bool


def jobs_in(queue_id: str, columns: str, limit: str | int) -> str:
    """Return SQL that selects the first jobs of an action queue.

    The queue changes faster than its statistics. With `=`, the planner may walk all jobs by id.
    """
    return (
        f"SELECT {columns} FROM jobs AS member WHERE member.lane BETWEEN {queue_id} AND {queue_id}"
        f" ORDER BY member.lane, member.id LIMIT {limit}"
    )


def _awaits_a_write(state: str) -> str:
    """Return SQL for whether `head` is a command behind a write whose queue is in `state`."""
    return f"""CASE
        WHEN head.action ->> 'kind' <> 'exec'
             AND NOT head.action @> '{{"kind": "pipe", "options": ["close"]}}' THEN false
        ELSE EXISTS (
            SELECT FROM jobs AS write
            WHERE write.product_id = head.product_id
              AND write.id < head.id AND write.action ->> 'kind' = 'file'
              AND ({jobs_in("write.lane", state, 1)})
            OFFSET 0
        ) END"""


def parse_action(stored: dict[str, Any]) -> Action:
    return _ACTION.validate_python(stored)


def queue_actions(
    connection: Connection, fired: Sequence[FiredAction], is_complete: IsComplete
) -> None:
    """Queue the actions that fired, and record those that need no job as done."""
    if not fired:
        return
    firsts = {each.queue_id: each for each in reversed(fired) if not each.is_collected}
    rows = [
        {
            "due": "now" if firsts.get(each.queue_id) is each else "infinity",
            "product_id": each.product_id,
            "entry": each.entry,
            "action": _ACTION.dump_python(each.action, mode="json"),
            "lane": each.queue_id,
            "consumer": "collection" if each.is_collected else "action",
            "last_fault": str(a) if isinstance(a := each.action, NoOp) and a.is_fault else None,
        }
        for each in fired
    ]
    with connection.transaction():
        Lock.LANES.take_until_commit(connection)
        connection.execute(
            f"""
            WITH fired AS (SELECT * FROM jsonb_populate_recordset(NULL::jobs, %s)), ended AS (
                INSERT INTO deliveries (product_id, entry, action, fault)
                SELECT product_id, entry, action, last_fault FROM fired WHERE lane IS NULL
            )
            INSERT INTO jobs (consumer, product_id, entry, action, lane, due)
            SELECT consumer, product_id, entry, action, lane, CASE
                WHEN due = 'infinity' OR ({jobs_in("fired.lane", "true", 1)}) THEN 'infinity'
                ELSE due END
            FROM fired WHERE lane IS NOT NULL
            """,
            [Jsonb(rows)],
        )
        if collecting := {each.queue_id for each in fired if each.queue_id and each.is_collected}:
            advance(connection, collecting, is_complete)


def due_heads(connection: Connection, busy_entries: Collection[str]) -> list[Row]:
    """Return the due first jobs of the queues, a limited number for each entry, oldest first.

    A command waits for its product's earlier writes, which it may need, unless those are failing. A
    write that only waits for free space does not count as failing.
    """
    return connection.execute(
        f"""
        WITH RECURSIVE entries (name) AS (
            SELECT min(entry) FROM jobs WHERE {_HEAD}
            UNION ALL
            SELECT (SELECT min(entry) FROM jobs WHERE {_HEAD} AND entry > name)
            FROM entries WHERE name IS NOT NULL
        )
        SELECT head.* FROM entries, LATERAL (
            SELECT id, consumer, product_id, entry, lane, action, failures, due FROM jobs
            WHERE {_HEAD} AND entry = name AND due <= now() AND holder IS NULL
            ORDER BY due, id LIMIT {MOST_HEADS}
        ) AS head
        WHERE name <> ALL(%s) AND NOT {_awaits_a_write("last_fault IS NULL OR waits_for_space")}
        ORDER BY due, id
        """,
        [list(busy_entries)],
    ).fetchall()


def claim_queues(
    connection: Connection, holder: int, lengths: Mapping[int, int]
) -> dict[int, list[ActionJob]]:
    """Claim the queues that start with these jobs, and return the given number of jobs of each.

    `lengths` and the result are keyed by the first job's id. A queue that is no longer free is left
    out.
    """
    columns = "id, lane, action, product_id, strikes, mark"
    rows = connection.execute(
        f"""
        WITH head AS (
            UPDATE jobs SET holder = %s WHERE id = ANY(%s) AND holder IS NULL AND due <= now()
            RETURNING id, lane, (%s::jsonb ->> id::text)::int AS length
        )
        SELECT head.id AS head, job.*, {PRODUCT_COLUMNS} FROM head,
            LATERAL ({jobs_in("head.lane", columns, "length")}) AS job,
            LATERAL (SELECT * FROM products WHERE id = product_id OFFSET 0) AS products
        ORDER BY job.id
        """,
        [holder, list(lengths), Jsonb(lengths)],
    )
    queues = defaultdict(list)
    for row in rows:
        action, arrived = parse_action(row["action"]), LoggedProduct.of(row)
        task = ActionJob(row["id"], row["lane"], action, arrived, row["strikes"], row["mark"])
        queues[row["head"]].append(task)
    return queues


def set_marks(connection: Connection, marks: Mapping[int, int]) -> None:
    """Record each job's `mark`, by job id."""
    connection.execute(
        "UPDATE jobs SET mark = (%s::jsonb ->> id::text)::bigint WHERE id = ANY(%s)",
        [Jsonb(marks), list(marks)],
    )


def delete_jobs(connection: Connection, job_ids: Sequence[int]) -> None:
    """Delete jobs. The caller must then call `advance` on their queues."""
    connection.execute("DELETE FROM jobs WHERE id = ANY(%s)", [job_ids])


def move_to_own_queue(connection: Connection, head: Row, is_complete: IsComplete) -> None:
    """Move a running job to a queue of its own, so that the next in its old queue may start."""
    with connection.transaction():
        Lock.LANES.take_until_commit(connection)
        query = "UPDATE jobs SET lane = 'job ' || id WHERE id = %s AND holder IS NOT NULL"
        connection.execute(query, [head["id"]])
        advance(connection, [head["lane"]], is_complete)


def note_stall(connection: Connection, job_ids: Sequence[int], fault: str) -> None:
    query = "UPDATE jobs SET last_fault = %s, waits_for_space = false WHERE id = ANY(%s)"
    connection.execute(query, [fault, job_ids])


def note_commands_without_room(connection: Connection) -> None:
    """Mark the commands behind a write that waits for free space, so that they show as waiting."""
    connection.execute(
        f"""
        UPDATE jobs SET last_fault = 'it waits for room to file its product first',
            waits_for_space = true
        WHERE id = ANY(ARRAY(
            SELECT id FROM jobs AS head
            WHERE {_HEAD} AND last_fault IS NULL AND {_awaits_a_write("waits_for_space")}
            FOR UPDATE SKIP LOCKED))
        """
    )


def record_results(
    connection: Connection,
    heads: Sequence[ActionJob],
    ended: Mapping[int, str | None],
    put_back: Mapping[int, FailedAttempt],
    is_complete: IsComplete,
) -> None:
    """Record the results of claimed queues, and release them.

    `ended` has None for each job that is done, and the error of each that is given up. The jobs in
    `put_back` are retried later.
    """
    with connection.transaction():
        Lock.LANES.take_until_commit(connection)
        connection.execute(
            """
            WITH ended AS (
                DELETE FROM jobs WHERE id = ANY(%(ids)s)
                RETURNING id, product_id, entry, action, failures
            )
            INSERT INTO deliveries (product_id, entry, action, tries, fault)
            SELECT product_id, entry, action, failures + 1, %(faults)s::jsonb ->> id::text
            FROM ended ORDER BY id
            """,
            {
                "ids": list(ended),
                "faults": Jsonb({id: storable(fault) for id, fault in ended.items() if fault}),
            },
        )
        connection.cursor().executemany(
            f"UPDATE jobs SET due = now() + {BACK_OFF}, last_fault = %s, failures = failures + 1,"
            # A command that runs once is put back only if it has not started.
            " mark = CASE WHEN action ->> 'once' = 'true' THEN NULL ELSE mark END,"
            " strikes = strikes + %s, waits_for_space = %s WHERE id = %s",
            [
                (storable(failed.message), int(failed.is_strike), failed.waits_for_space, id)
                for id, failed in put_back.items()
            ],
        )
        if remaining := [head.id for head in heads if head.id not in ended]:
            connection.execute("UPDATE jobs SET holder = NULL WHERE id = ANY(%s)", [remaining])
        advance(connection, {head.queue_id for head in heads}, is_complete)


def advance(connection: Connection, queue_ids: Collection[str], is_complete: IsComplete) -> None:
    """Make each queue's first job due: at once or, for a collection, when it is full or old."""
    identifier = """coalesce(nullif(member.action ->> 'label', ''),
        (SELECT identifier FROM products WHERE id = member.product_id))"""
    members = jobs_in("head.lane", identifier, "(head.action ->> 'count')::int")
    collections = connection.execute(
        f"""
        WITH head AS MATERIALIZED (
            SELECT job.*
            FROM unnest(%s::text[]) AS lanes (name), LATERAL ({jobs_in("name", "*", 1)}) AS job
        ), started AS (
            UPDATE jobs SET due = CASE consumer WHEN 'action' THEN now()
                ELSE queued + (action ->> 'seconds')::float8 * interval '1 second' END
            WHERE id = ANY(ARRAY(SELECT id FROM head WHERE due = 'infinity'))
        )
        SELECT id, action, ARRAY({members}) AS identifiers
        FROM head WHERE consumer = 'collection' AND holder IS NULL AND failures = 0
        """,
        [list(queue_ids)],
    )
    if full := [
        row["id"]
        for row in collections
        if len(row["identifiers"]) >= row["action"]["count"]
        or is_complete(row["action"]["name"], row["identifiers"])
    ]:
        connection.execute("UPDATE jobs SET due = least(due, now()) WHERE id = ANY(%s)", [full])
