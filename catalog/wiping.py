"""Deleting fields by request: their rows first, then their arrays."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from rainshed.catalog.database import Connection, Row
from rainshed.catalog.datasets import mark_changed
from rainshed.catalog.files import lock_files
from rainshed.catalog.index import Request
from rainshed.catalog.locks import stores_locked
from rainshed.catalog.merging import merge_run
from rainshed.catalog.placement import run_lock_name
from rainshed.catalog.runs import Run
from rainshed.catalog.sql_conditions import Conditions
from rainshed.catalog.sql_fields import FIELDS_OF_RUN, fields_query, pinned
from rainshed.catalog.whole_runs import reconsider
from rainshed.store.stores import Stores


@dataclass(frozen=True)
class Wiped:
    """Of one store. `is_whole` if no field is left in it."""

    dataset: str
    url: str
    fields: int
    is_whole: bool


def wipe(
    connection: Connection, stores: Stores, request: Request, *, confirmed: bool
) -> Iterator[Wiped]:
    """Delete what a request finds, store by store; unless `confirmed`, only tell what would go."""
    request = pinned(connection, request)
    where = Conditions()
    found = fields_query(request, "runs.id", where)
    query = f"SELECT * FROM runs WHERE id IN ({found}) ORDER BY id"
    for row in connection.execute(query, where.parameters).fetchall():
        with stores_locked(connection, [run_lock_name(row["key"])]):
            where = Conditions()
            columns = "fields.id, file_id, variable_id, cell, fields.reference_time"
            query = fields_query(request, columns, where, run_id=row["id"])
            if not (fields := connection.execute(query, where.parameters).fetchall()):
                continue
            query = f"SELECT FROM {FIELDS_OF_RUN} OFFSET %(going)s LIMIT 1"
            is_whole = not connection.execute(
                query, {"run": row["id"], "going": len(fields)}
            ).rowcount
            if confirmed:
                _delete(connection, stores, row, fields, is_whole)
        yield Wiped(row["dataset"], stores[row["root"]].url(row["path"]), len(fields), is_whole)


def _delete(
    connection: Connection, stores: Stores, row: Row, fields: list[Row], is_whole: bool
) -> None:
    run, root = Run(connection, row), stores[row["root"]]
    with connection.transaction():
        connection.execute("DELETE FROM fields WHERE id = ANY(%s)", [[f["id"] for f in fields]])
        _debit(connection, Counter(field["file_id"] for field in fields))
        if is_whole:
            connection.execute("DELETE FROM runs WHERE id = %s", [run.id])
            # Should we die before the store has gone, housekeeping finishes the job.
            query = "INSERT INTO retired VALUES (%s, %s, '-infinity')"
            connection.execute(query, [run.root, run.layout.path])
        else:
            connection.execute(
                f"""
                UPDATE runs SET settled = false, (first_time, last_time) = (
                    SELECT min(reference_time), max(reference_time) FROM {FIELDS_OF_RUN})
                WHERE id = %(run)s
                """,
                {"run": run.id},
            )
        mark_changed(connection, [row["dataset"]])
        reconsider(connection, row["dataset"], sorted({f["reference_time"] for f in fields}))
    if is_whole:
        root.delete_tree(run.layout.path)
        query = "DELETE FROM retired WHERE root = %s AND key = %s"
        connection.execute(query, [run.root, run.layout.path])
    elif run.format == "hdf5":
        merge_run(connection, stores, run, always=True)
    else:
        variables = run.variables()
        root.delete(
            *(
                f"{run.layout.path}/{key}"
                for field in fields
                for group, variable in [variables[field["variable_id"]]]
                for key in group.chunk_keys(variable, tuple(field["cell"]))
            )
        )


def _debit(connection: Connection, losses: Counter[int]) -> None:
    lock_files(connection, losses)
    connection.execute(
        """
        UPDATE files SET held = held - lost,
            status = CASE WHEN status = 'stored' AND held = lost THEN 'wiped' ELSE status END
        FROM unnest(%s::bigint[], %s::integer[]) AS losses (id, lost) WHERE files.id = losses.id
        """,
        [list(losses), list(losses.values())],
    )
