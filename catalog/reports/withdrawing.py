"""Taking back the reports of one file. Those that another file also carried pass to that one."""

from rainshed.catalog.database import Connection
from rainshed.catalog.datasets import mark_changed
from rainshed.catalog.files import lock_files
from rainshed.store.reports import TABLES


def withdraw_reports(connection: Connection, file_id: int) -> None:
    file = {"file": file_id}
    with connection.transaction():
        connection.execute("DELETE FROM repeats WHERE file_id = %(file)s", file)
        for table in TABLES.values():
            # A loader that notes a repeat locks the row, so none is missed below.
            connection.execute(
                f"SELECT FROM {table} WHERE file_id = %(file)s ORDER BY time, digest FOR UPDATE",
                file,
            )
            connection.execute(
                f"""
                WITH heir AS (
                    DELETE FROM repeats WHERE (file_id, sort, position) IN (
                        SELECT DISTINCT ON (time, digest) other.file_id, sort, other.position
                        FROM {table} AS own JOIN repeats AS other USING (time, digest)
                        WHERE own.file_id = %(file)s AND sort = '{table}'
                        ORDER BY time, digest, other.file_id, other.position)
                    RETURNING *
                )
                UPDATE {table} AS own SET file_id = heir.file_id, position = heir.position
                FROM heir WHERE (own.time, own.digest) = (heir.time, heir.digest)
                """,
                file,
            )
            connection.execute(f"DELETE FROM {table} WHERE file_id = %(file)s", file)
        lock_files(connection, [file_id])
        changed = connection.execute(
            "UPDATE files SET held = held - reports, reports = 0, sound = false"
            " WHERE id = %(file)s RETURNING dataset || also_in AS datasets",
            file,
        )
        mark_changed(connection, {name for row in changed for name in row["datasets"] if name})
