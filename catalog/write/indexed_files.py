"""Recording which of the files in repositories are present, have changed, or have gone."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from psycopg.types.json import Json

from rainshed.catalog.tables.datasets import mark_changed
from rainshed.catalog.tables.files import lock_files
from rainshed.catalog.write.replacement.same_name import SameNameFiles
from rainshed.catalog.write.replacement_notes import Replacement, summarise_file
from rainshed.db.database import Connection, Database, Row
from rainshed.db.locks import Lock
from rainshed.db.products import enqueue
from rainshed.db.queue import wake_workers
from rainshed.locations import is_repository
from rainshed.names import storable
from rainshed.product import Product, Status
from rainshed.store.repositories import IndexedFile, ListedFile
from rainshed.store.zarr_format import METADATA

_KNOWN = """
    SELECT key, signature, volume, file_id, status, dataset, also_in,
           (SELECT checksum FROM products WHERE id = product_id)
    FROM indexed LEFT JOIN files ON files.id = file_id WHERE indexed.root = %(root)s
"""


def indexed_files_at(connection: Connection, root: str, key: str = "") -> dict[str, Row]:
    """Return the rows of the indexed files at or below a key, by key."""
    query = f"""{_KNOWN} AND (%(key)s = '' OR key = %(key)s
        OR key >= %(key)s || '/' AND key < %(key)s || '0')"""
    return {row["key"]: row for row in connection.execute(query, {"root": root, "key": key})}


def roots_within(connection: Connection, folder: str) -> list[str]:
    """List the locations of the repositories that have an indexed file in a folder."""
    query = """
        SELECT url FROM roots
        WHERE (starts_with(url || '/', %(top)s) OR starts_with(%(top)s, url || '/')) AND EXISTS (
            SELECT FROM indexed WHERE root = name AND starts_with(url || '/' || key, %(top)s))
    """
    return [row["url"] for row in connection.execute(query, {"top": storable(folder) + "/"})]


def as_indexed(database: Database, root: str | None, key: str, url: str) -> IndexedFile:
    """Return the signature and checksum that a file had when it was indexed."""
    query = f"{_KNOWN} AND key = %(key)s"
    row = next(iter(database.rows(query, {"root": root, "key": key})), {})
    return IndexedFile(
        url, key.rpartition("/")[2], row.get("signature", ""), row.get("checksum", "")
    )


def note_unchanged(connection: Connection, root: str, seen: ListedFile) -> None:
    """Store the new signature of a file whose bytes have not changed."""
    query = "UPDATE indexed SET signature = %s, volume = %s WHERE root = %s AND key = %s"
    connection.execute(query, [seen.signature, seen.volume, root, seen.key])


def queue_in_place(
    connection: Connection,
    root: str,
    files: Sequence[tuple[ListedFile, Product, int | None]],
    dataset: str | None,
) -> list[int]:
    """Queue files for the workers, bypassing the routes, which would copy them. Return their ids.

    Each comes with the id of the row that it supersedes. That row is marked as replaced at once,
    since its bytes have gone.
    """
    with connection.transaction():
        Lock.PRODUCT_LOG.take_until_commit(connection)
        asked = {"root": root, "keys": [seen.key for seen, *_ in files]}
        now = {r["key"]: r for r in connection.execute(f"{_KNOWN} AND key = ANY(%(keys)s)", asked)}
        # Another process may have seen the same change first.
        ids = {
            seen.key: row["file_id"]
            for seen, product, earlier in files
            if (row := now.get(seen.key)) and row["file_id"] != earlier
            if row["checksum"] == product.checksum
        }
        new = [(seen, product) for seen, product, _ in files if seen.key not in ids]
        logged = enqueue(connection, [product for _, product in new], dataset, handed_in=True)
        superseded: dict[int, int | None] = {}
        for (seen, _), (product_id, file_id, *_) in zip(new, logged, strict=True):
            ids[seen.key] = file_id
            if seen.key in now and now[seen.key]["file_id"]:
                superseded[now[seen.key]["file_id"]] = file_id
            connection.execute(
                """
                WITH product AS (UPDATE products SET scoured = now() WHERE id = %(product)s),
                    file AS (UPDATE files SET root = %(root)s, store_key = %(key)s
                             WHERE id = %(id)s),
                    job AS (UPDATE jobs SET due = now() WHERE file_id = %(id)s)
                INSERT INTO indexed VALUES (%(root)s, %(key)s, %(id)s, %(signature)s, %(volume)s)
                ON CONFLICT (root, key) DO UPDATE SET (file_id, signature, volume, outline) =
                    (excluded.file_id, excluded.signature, excluded.volume, NULL)
                """,
                seen._asdict() | {"root": root, "id": file_id, "product": product_id},
            )
        _mark_superseded(connection, superseded, Status.REPLACED)
        wake_workers(connection)
    return [ids[seen.key] for seen, *_ in files]


def note_vanished(connection: Connection, root: str, gone: Collection[Row]) -> None:
    """Mark files as vanished, given their rows from `indexed_files_at`.

    One that has been indexed again since those were read is left alone.
    """
    with connection.transaction():
        rows = connection.execute(
            """
            DELETE FROM indexed USING unnest(%s::text[], %s::bigint[]) AS gone (key, id)
            WHERE root = %s AND indexed.key = gone.key AND file_id IS NOT DISTINCT FROM id
            RETURNING file_id
            """,
            [[row["key"] for row in gone], [row["file_id"] for row in gone], root],
        )
        _mark_superseded(
            connection, {row["file_id"]: None for row in rows if row["file_id"]}, Status.VANISHED
        )


def publish_in_place(connection: Connection, same_name: SameNameFiles) -> None:
    """Make all of an indexed file current, even if it is GRIB. Hold its dataset's lock."""
    candidate, job, replacements = same_name.candidate, same_name.candidate.job, None
    assert job.root
    with connection.transaction():
        query = "SELECT file_id FROM indexed WHERE root = %s AND key = %s FOR UPDATE"
        latest = [row["file_id"] for row in connection.execute(query, [job.root, job.store_key])]
        if latest != [job.file_id] and not same_name.newer:
            what = summarise_file(candidate.kind, candidate.metadata)
            replacements = [
                Replacement(job.file_id, id, candidate.items, what) for id in latest if id
            ]
        same_name.record(connection, job.root, job.store_key, replacements=replacements)
        if latest != [job.file_id] or same_name.newer:
            return
        connection.cursor().executemany(
            "INSERT INTO retired (root, key) VALUES (%s, %s) ON CONFLICT DO NOTHING",
            [(r["root"], r["store_key"]) for r in same_name.older if not is_repository(r["root"])],
        )
        query = "UPDATE indexed SET outline = %s WHERE file_id = %s"
        connection.execute(query, [_outline(candidate.file_store), job.file_id])
        connection.execute("UPDATE files SET held = items WHERE id = %s", [job.file_id])


def _outline(file_store: Path | None) -> Json | None:
    return Json(json.loads((file_store / METADATA).read_bytes())) if file_store else None


def _mark_superseded(
    connection: Connection, successors: dict[int, int | None], status: Status
) -> None:
    """Mark files as having no current data, and record the successor of each.

    A file that is still waiting keeps its status. Its worker will find that it is not the latest.
    """
    if not successors:
        return
    lock_files(connection, successors)
    ended = connection.execute(
        """
        UPDATE files SET held = 0, sound = false, other_id = successor, reason = NULL,
            status = CASE status WHEN 'waiting' THEN status ELSE %s END,
            finished = CASE status WHEN 'waiting' THEN finished ELSE now() END
        FROM unnest(%s::bigint[], %s::bigint[]) AS ends (id, successor)
        WHERE files.id = ends.id AND status <> 'replaced'
        RETURNING CASE WHEN items > 0 THEN dataset || also_in END AS datasets
        """,
        [status.value, list(successors), list(successors.values())],
    )
    mark_changed(connection, {name for row in ended for name in row["datasets"] or ()})
