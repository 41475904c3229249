"""The SQL for subscriptions: their queues, their pending downloads and their message counts."""

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from rainshed.db.database import Connection, Database, Row, one
from rainshed.feeds.relay.link_table import Link, MissedProduct
from rainshed.names import storable
from rainshed.wording import counted

_MOST_HOSTS = 10


class BrokerQueue(NamedTuple):
    """A subscription's queue at its broker.

    `bindings` are pairs of an exchange and a key. `heard` is the last time at which the queue is
    known to have existed.
    """

    name: str
    bindings: Sequence[tuple[str, str]] = ()
    heard: datetime | None = None


def queue_of(connection: Connection, subscription: str) -> BrokerQueue | None:
    row = connection.execute(
        """
        SELECT name, bindings, greatest(bound, (
            SELECT max(latest) FROM message_counts WHERE subscription = broker_queues.subscription
        )) AS heard FROM broker_queues WHERE subscription = %s
        """,
        [subscription],
    ).fetchone()
    return BrokerQueue(row["name"], [*map(tuple, row["bindings"])], row["heard"]) if row else None


def save_queue(connection: Connection, subscription: str, queue: BrokerQueue) -> None:
    connection.execute(
        "INSERT INTO broker_queues VALUES (%s, %s, %s::jsonb) ON CONFLICT (subscription)"
        " DO UPDATE SET bindings = excluded.bindings, bound = now()",
        [subscription, queue.name, json.dumps(queue.bindings)],
    )


def note_lost_queue(connection: Connection, subscription: str, heard: datetime, cause: str) -> None:
    """Record for `rainshed missed` that the broker may have dropped messages since `heard`."""
    gap = MissedProduct("", "ANY", heard, "", 0, cause)
    Link(subscription, False, "ANY", "").note(connection, subscription, [gap])


def add_awaited(connection: Connection, subscription: str, host: str, announcement: bytes) -> int:
    """Store an announcement whose download is not finished, and return its id."""
    added = connection.execute(
        "INSERT INTO awaited (subscription, host, announcement, tries, due)"
        " VALUES (%s, %s, %s, 0, now()) RETURNING id",
        [subscription, host, announcement],
    )
    return int(one(added)["id"])


def retry_later(
    connection: Connection,
    id: int,
    tries: int,
    fault: str,
    seconds: float,
    needed_place: str | None = None,
    fetch_from: Sequence[str] = (),
) -> None:
    """Schedule a download's next attempt.

    If it waits for `needed_place` to be allowed, `fault` says where to set `fetch_from`.
    """
    connection.execute(
        "UPDATE awaited SET tries = %s, fault = %s, due = now() + %s * interval '1 second',"
        " needed_place = %s, fetch_from = %s WHERE id = %s",
        [
            tries,
            storable(fault),
            seconds,
            needed_place and storable(needed_place),
            [*fetch_from],
            id,
        ],
    )


def waiting_for_hosts(connection: Connection, subscription: str) -> tuple[int, int]:
    """Return the number and the bytes of the messages whose hosts are not allowed."""
    query = (
        "SELECT count(*), coalesce(sum(octet_length(announcement)), 0) AS bytes FROM awaited"
        " WHERE subscription = %s AND needed_place IS NOT NULL"
    )
    row = one(connection.execute(query, [subscription]))
    return row["count"], row["bytes"]


def release_for_hosts(connection: Connection, subscription: str, fetch_from: Sequence[str]) -> None:
    """Retry at once the messages that were refused under a different `fetch_from`."""
    connection.execute(
        "UPDATE awaited SET tries = 0, fault = NULL, needed_place = NULL, since = now(),"
        " due = now()"
        " WHERE subscription = %s AND needed_place IS NOT NULL AND fetch_from <> %s::text[]",
        [subscription, list(fetch_from)],
    )


def end_awaited(connection: Connection, ids: Collection[int]) -> None:
    if ids:
        connection.execute("DELETE FROM awaited WHERE id = ANY(%s)", [list(ids)])


def due_awaited(
    connection: Connection,
    subscription: str,
    but: Collection[int],
    busy: Collection[str],
    most: int,
) -> list[Row]:
    """Return the due downloads, except those with ids in `but` and those of `busy` hosts."""
    return connection.execute(
        "SELECT * FROM awaited WHERE subscription = %s AND due <= now()"
        " AND id <> ALL(%s::bigint[]) AND host <> ALL(%s::text[]) ORDER BY due, id LIMIT %s",
        [subscription, list(but), list(busy), most],
    ).fetchall()


def save_fields(connection: Connection, fields: Mapping[int, Mapping[str, Any]]) -> None:
    """Store the extra fields that products were announced with, to be published again."""
    if fields:
        connection.execute(
            "INSERT INTO announced_with SELECT unnest(%s::bigint[]), unnest(%s::text[])",
            [list(fields), [json.dumps(each) for each in fields.values()]],
        )


def fields_of(connection: Connection, product_ids: Collection[int]) -> dict[int, dict[str, Any]]:
    query = "SELECT * FROM announced_with WHERE product_id = ANY(%s)"
    rows = connection.execute(query, [list(product_ids)]) if product_ids else ()
    return {row["product_id"]: json.loads(row["fields"]) for row in rows}


def count_messages(connection: Connection, subscription: str, counts: Mapping[str, int]) -> None:
    if counts:
        connection.execute(
            """
            INSERT INTO message_counts SELECT %s, unnest(%s::text[]), unnest(%s::bigint[])
            ON CONFLICT (subscription, outcome) DO UPDATE
            SET messages = message_counts.messages + excluded.messages, latest = now()
            """,
            [subscription, list(counts), list(counts.values())],
        )


def message_counts(database: Database) -> dict[str, dict[str, int]]:
    """Return the number of messages by subscription, and then by outcome."""
    rows = database.rows(
        """
        SELECT subscription, json_object_agg(outcome, messages ORDER BY outcome) AS counts FROM (
            SELECT subscription, outcome, messages FROM message_counts
            UNION ALL SELECT subscription, 'awaited', count(*) FROM awaited GROUP BY 1
        ) AS counted GROUP BY 1 ORDER BY 1
        """
    )
    return {row["subscription"]: row["counts"] for row in rows}


def download_problems(database: Database) -> list[str]:
    """Return the lines that `status` shows about downloads that are failing or waiting."""
    rows = database.rows(
        """
        SELECT subscription, host, count(*), coalesce(
            max(fault) FILTER (WHERE needed_place IS NULL), 'they have waited for over an '
            'hour; if that subscription was changed or removed, put it back') AS fault
        FROM awaited
        WHERE (fault IS NOT NULL AND needed_place IS NULL) OR due < now() - interval '1 hour'
        GROUP BY 1, 2 ORDER BY 3 DESC LIMIT 10
        """
    )
    return _host_problems(database) + [
        f"{row['count']:,} of the downloads from {row['host'] or 'local folders'} for "
        f"{row['subscription']} will be tried again: {row['fault']}"
        for row in rows
    ]


def _host_problems(database: Database) -> list[str]:
    rows = database.rows(
        f"""
        SELECT subscription, sum(count)::bigint AS count, max(section) AS section, fetch_from,
               (array_agg(needed_place ORDER BY count DESC, needed_place))[:{_MOST_HOSTS}] AS places
        FROM (
            SELECT subscription, fetch_from, needed_place, count(*), max(fault) AS section
            FROM awaited WHERE needed_place IS NOT NULL GROUP BY 1, 2, 3
        ) AS waiting GROUP BY subscription, fetch_from ORDER BY subscription
        """
    )
    return [
        f"{row['subscription']} has {counted(row['count'], 'message')} waiting, as it may not "
        f"fetch from {', '.join(row['places'])}. To allow that, give {row['section']} in "
        f"rainshed.toml: fetch_from = {json.dumps(row['fetch_from'] + row['places'])}"
        for row in rows
    ]


def forget_subscriptions(connection: Connection, before: datetime) -> None:
    """Delete old pending downloads and counts, which only a removed subscription leaves."""
    connection.execute("DELETE FROM awaited WHERE due < %s", [before])
    connection.execute("DELETE FROM message_counts WHERE latest < %s", [before])
