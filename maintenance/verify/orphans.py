"""Finding the stores, and the raw and quarantined files, that no row points to."""

import time
from collections.abc import Collection, Iterator
from itertools import islice

from rainshed.db.database import Connection
from rainshed.db.locks import Lock, stores_locked
from rainshed.maintenance.verify.faults import PAGE_ROWS, Discrepancy
from rainshed.maintenance.verify.file_faults import QUARANTINED, Copies
from rainshed.names import slug, storable
from rainshed.store.roots import Root
from rainshed.store.roots.listing import Child, children

# A raw file gets its row a moment after it is written; in an outage, up to this much later.
ARRIVING_SECONDS = 3600


def orphan_stores(
    connection: Connection,
    root: Root,
    names: Collection[str],
    others: Collection[str],
    dataset: str | None,
) -> Iterator[Discrepancy]:
    """Yield a fault for each store on a root that no row points to.

    `names` are all the names of this root. `others` are locations that may lie within it.
    """
    for folder in _children_to_check(root, "", others):
        if dataset and folder.key != slug(dataset):
            continue
        is_a_file = folder.modified is not None and not root.keys(folder.key)
        below = iter([folder]) if is_a_file else _children_to_check(root, f"{folder.key}/", others)
        while page := [child.key for child in islice(below, PAGE_ROWS)]:
            if page := _uncatalogued(connection, names, page):
                # A single file's store is put in place before its row, under its dataset's lock.
                with stores_locked(connection, [storable(folder.key)]):
                    page = [
                        key for key in _uncatalogued(connection, names, page) if root.exists(key)
                    ]
            for key in page:
                yield Discrepancy(
                    "orphan", "store", root.url(key), "it is not in the catalogue", dataset
                )


def orphan_copies(
    connection: Connection, copies: Copies, root: Root, others: Collection[str]
) -> Iterator[Discrepancy]:
    """Yield a fault for each raw or quarantined file that no row points to."""

    def unknown(keys: list[str]) -> list[str]:
        query = f"SELECT key FROM ({copies.listed}) AS listed WHERE key = ANY(%s)"
        known = {row["key"] for row in connection.execute(query, [[*map(storable, keys)]])}
        keys = [key for key in keys if key not in known]
        if copies is not QUARANTINED or not keys:
            return keys
        # A link to an old raw copy is old from the start, so its age does not tell that it is new.
        query = "SELECT file_id::text FROM jobs WHERE file_id::text = ANY(%s)"
        rows = connection.execute(query, [[storable(key).partition("-")[0] for key in keys]])
        at_work = {row["file_id"] for row in rows}
        return [key for key in keys if key.partition("-")[0] not in at_work]

    old = _files_before(root, "", others, time.time() - ARRIVING_SECONDS)
    while page := list(islice(old, PAGE_ROWS)):
        if page := unknown(page):
            with Lock.SCOUR.held(connection):
                page = [key for key in unknown(page) if root.exists(key)]
        for key in page:
            yield Discrepancy("orphan", copies.root, root.url(key), "it is not in the catalogue")


def _files_before(root: Root, prefix: str, others: Collection[str], limit: float) -> Iterator[str]:
    for child in _children_to_check(root, prefix, others):
        if child.modified is None:
            yield from _files_before(root, f"{child.key}/", others, limit)
        elif child.modified <= limit:
            yield child.key


def _children_to_check(root: Root, prefix: str, others: Collection[str]) -> Iterator[Child]:
    """Yield what lies directly below a prefix, except hidden files and the other roots."""
    for child in children(root, prefix):
        name, url = child.key.removeprefix(prefix), root.url(child.key)
        holds_another = any(f"{other}/".startswith(f"{url}/") for other in others)
        if not (name.startswith(".") or child.key == "lost+found" or holds_another):
            yield child


def _uncatalogued(connection: Connection, names: Collection[str], keys: list[str]) -> list[str]:
    """Return the keys that no row points to.

    It uses one statement, so that a store whose row is moving between tables is still seen.
    """
    rows = connection.execute(
        """
        SELECT path AS key FROM runs WHERE path = ANY(%(keys)s) AND root = ANY(%(names)s)
        UNION ALL SELECT key FROM retired WHERE key = ANY(%(keys)s) AND root = ANY(%(names)s)
        UNION ALL SELECT store_key FROM files
        WHERE store_key COLLATE "C" = ANY(%(keys)s) AND held > reports AND root = ANY(%(names)s)
        """,
        {"keys": [*map(storable, keys)], "names": list(names)},
    )
    known = {row["key"] for row in rows}
    return [key for key in keys if key not in known]
