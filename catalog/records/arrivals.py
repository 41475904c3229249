"""Notes in the XML repository that say which datasets each raw copy was meant for.

A raw copy holds only a file's bytes and name. Without its note, `reindex --raw` could put a file
that was given a restricted dataset into an open one.
"""

import json
import secrets
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from rainshed.catalog.tables.source_paths import source_paths_of
from rainshed.db.database import Connection, Row
from rainshed.store.inventory import encode_entry
from rainshed.store.roots import Root
from rainshed.store.roots.listing import children

ARRIVALS = ".inventory/arrivals/"
UNKNOWN_DATASET = (
    "its dataset was lost with the catalogue and may be a restricted one, so it is not ingested. "
    "Ingest its raw copy with --dataset, or `rainshed retry` it if it may be open"
)
_PAGE = 5000


class ArrivalNote(NamedTuple):
    """The datasets given with a product or by its routes, and the archives that held it.

    `passed` is its status, `routed` or `unmatched`, if the routes left it out of ingest.
    """

    datasets: list[str]
    archives: list[str]
    passed: str | None


def note_arrivals(connection: Connection, repository: Root, raw: Root, deadline: float) -> None:
    """Write the notes of the products that have been routed since the last call."""
    while rows := _unnoted(connection):
        sources = source_paths_of(connection, [row["id"] for row in rows if not row["datasets"]])
        by_hour: dict[str, dict[str, ArrivalNote]] = defaultdict(dict)
        for row in rows:
            if row["has_copy"] and not row["is_unknown"]:
                archives = sources[row["id"]].archive_names if row["id"] in sources else []
                arrival = ArrivalNote(row["datasets"] or [], archives, row["passed"])
                by_hour[hour_of(row["raw_key"])][row["raw_key"]] = arrival
        days = {hour.partition("/")[0] for hour in by_hour}
        is_new_day = not all(repository.exists(ARRIVALS + day) for day in days)
        name = f"{secrets.token_hex(8)}.json"
        repository.write(
            {f"{ARRIVALS}{h}/{name}": encode_entry(notes) for h, notes in by_hour.items()}
        )
        repository.sync()
        query = "UPDATE cursors SET position = %s WHERE reader = 'arrivals'"
        connection.execute(query, [rows[-1]["id"]])
        if is_new_day and len(rows) < _PAGE:
            _delete_unneeded(repository, raw)
        if time.monotonic() > deadline:
            return


def read_arrivals(repository: Root, hour: str) -> dict[str, ArrivalNote]:
    """Return the notes of one folder of the raw store, by raw key. A damaged one is left out."""
    prefix = f"{ARRIVALS}{hour}/"
    arrivals: dict[str, ArrivalNote] = {}
    for content in repository.read(prefix + key for key in repository.keys(prefix)).values():
        with suppress(ValueError, TypeError, AttributeError):
            arrivals |= {key: ArrivalNote(*note) for key, note in json.loads(content).items()}
    return arrivals


def hour_of(raw_key: str) -> str:
    """Return the folder of a raw key, which is named for its date and hour."""
    return raw_key.rpartition("/")[0]


def _unnoted(connection: Connection) -> list[Row]:
    """Return the next page of routed products that have no note yet.

    A duplicate was not routed, so it also takes the datasets of the product that it repeats.
    """
    return connection.execute(
        f"""
        SELECT products.id, raw_key, raw_key <> '' AND scoured IS NULL AS has_copy, file.*
        FROM products, LATERAL (
            SELECT array_agg(DISTINCT given_dataset) FILTER (WHERE given_dataset IS NOT NULL)
                    AS datasets,
                min(status) FILTER (WHERE status IN ('routed', 'unmatched')) AS passed,
                bool_or(reason = %s) AS is_unknown
            FROM files WHERE product_id = ANY(products.id || ARRAY(
                SELECT other.product_id FROM files AS own JOIN files AS other
                    ON other.id = own.other_id AND own.status = 'duplicate' AND own.kind IS NULL
                WHERE own.product_id = products.id))
        ) AS file
        WHERE products.id > (SELECT position FROM cursors WHERE reader = 'arrivals')
          AND products.id <= (SELECT position FROM cursors WHERE reader = 'router')
        ORDER BY products.id LIMIT {_PAGE}
        """,
        [UNKNOWN_DATASET],
    ).fetchall()


def _delete_unneeded(repository: Root, raw: Root) -> None:
    """Delete the notes of each hour that has no raw copies left."""
    if not any(children(raw)):
        return  # Its disk may not be mounted.
    for day in list(children(repository, ARRIVALS)):
        hours = list(children(repository, f"{day.key}/"))
        for hour in hours:
            if not any(children(raw, f"{hour.key.removeprefix(ARRIVALS)}/")):
                repository.delete_tree(hour.key)
        if not hours:
            repository.delete_tree(day.key)
