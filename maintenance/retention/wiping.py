"""Deleting fields by request."""

from collections.abc import Iterator
from dataclasses import dataclass

from rainshed.catalog.index import Request
from rainshed.catalog.query.sql_conditions import WhereClause
from rainshed.catalog.query.sql_fields import fields_query, with_latest_resolved
from rainshed.catalog.tables.placement import run_lock_name
from rainshed.catalog.write.deleting import FIELD_COLUMNS, delete_fields, has_at_most_fields
from rainshed.db.database import Connection
from rainshed.db.locks import stores_locked
from rainshed.product import Status
from rainshed.store.stores import Stores


@dataclass(frozen=True)
class Wiped:
    """What a wipe deleted from one store. `is_whole` is true if no field is left in it."""

    dataset: str
    url: str
    fields: int
    is_whole: bool


def wipe(
    connection: Connection, stores: Stores, request: Request, *, confirmed: bool
) -> Iterator[Wiped]:
    """Delete what a request finds, store by store; unless `confirmed`, only tell what would go."""
    request = with_latest_resolved(connection, request)
    where = WhereClause()
    found = fields_query(request, "runs.id", where)
    query = f"SELECT * FROM runs WHERE id IN ({found}) ORDER BY id"
    for row in connection.execute(query, where.parameters).fetchall():
        with stores_locked(connection, [run_lock_name(row["key"])]):
            where = WhereClause()
            query = fields_query(request, FIELD_COLUMNS, where, run_id=row["id"])
            if not (fields := connection.execute(query, where.parameters).fetchall()):
                continue
            is_whole = has_at_most_fields(connection, row["id"], len(fields))
            if confirmed:
                delete_fields(connection, stores, row, fields, Status.WIPED)
        yield Wiped(row["dataset"], stores[row["root"]].url(row["path"]), len(fields), is_whole)
