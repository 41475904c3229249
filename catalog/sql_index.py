"""The catalogue's questions, answered by Postgres. Nothing here writes."""

import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from rainshed.catalog.database import OUTAGES, Connection, Database
from rainshed.catalog.datasets import DATASET_COLUMNS, derive, in_dataset
from rainshed.catalog.events import EVENTS_CHANNEL, events_after
from rainshed.catalog.files import FILES_QUERY, SUBJECTS, located
from rainshed.catalog.index import ReportSearch, Request, Row, Search, StoredGroup
from rainshed.catalog.reports.queries import report_query
from rainshed.catalog.runs import GROUPS_QUERY, group_layout
from rainshed.catalog.sql_conditions import Conditions, field_conditions, file_conditions

_FIELDS = """
    fields
    JOIN variables ON variables.id = variable_id
    JOIN groups ON groups.id = group_id
    JOIN runs ON runs.id = run_id
"""


class SqlIndex:
    """`roots` says where this host sees each root; without it, the catalogue's record is used."""

    def __init__(self, database: Database, roots: Mapping[str, object] | None = None) -> None:
        self._database = database
        self._given_roots = roots
        # Waiting for a notification takes a session over, so each thread waits on its own.
        self._listeners: dict[int, Connection] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._database, self._given_roots)

    def datasets(self, search: Search) -> list[Row]:
        where = file_conditions(replace(search, current=True))
        rows = self._database.rows(
            f"""
            SELECT * FROM datasets WHERE EXISTS (
                SELECT FROM files WHERE {in_dataset("datasets.name")} AND {where}
            ) ORDER BY name
            """,
            where.parameters,
        )
        for row in rows:
            if row["derived"] < row["changes"]:
                row |= derive(self._database.connection(), row["name"])
            row |= {"start": row["start_time"], "end": row["end_time"]}
            row["title"] = row["attributes"].get("title")
        return [{column: row[column] for column in DATASET_COLUMNS} for row in rows if row["files"]]

    def files(self, search: Search, limit: int | None = None) -> list[Row]:
        where = file_conditions(search)
        chosen = str(where)
        if search.latest:
            series = ", ".join(["dataset", *(f"attributes ->> '{name}'" for name in SUBJECTS)])
            chosen = f"""files.id IN (
                SELECT DISTINCT ON ({series}) id FROM files WHERE {where}
                ORDER BY {series}, start_time DESC NULLS LAST, id DESC
            )"""
        query = f"{FILES_QUERY} WHERE {chosen} ORDER BY files.id DESC {where.limit(limit)}"
        roots = self._roots()
        return [located(row, roots) for row in self._database.rows(query, where.parameters)][::-1]

    def holder_of(self, file: int | str) -> int | None:
        where = file_conditions(Search(ids=[file]) if isinstance(file, int) else Search(name=file))
        rows = self._database.rows(
            f"""
            SELECT holder.id FROM files JOIN files AS holder ON holder.id =
                CASE files.status WHEN 'duplicate' THEN files.other_id ELSE files.id END
            WHERE {where} AND holder.held > 0
            ORDER BY files.id DESC LIMIT 1
            """,
            where.parameters,
        )
        return rows[0]["id"] if rows else None

    def fields(self, request: Request) -> list[Row]:
        where = self._field_conditions(request)
        rows = self._database.rows(
            f"""
            SELECT fields.id, files.name AS file, file_id, position, runs.root, runs.path,
                   groups.path AS "group", group_id, variables.name AS variable, cell,
                   valid_time, fields.key
            FROM {_FIELDS} JOIN files ON files.id = file_id
            WHERE {where} ORDER BY file_id, position
            """,
            where.parameters,
        )
        roots = self._roots()
        for row in rows:
            row["url"] = f"{roots[row.pop('root')]}/{row.pop('path')}"
        return rows

    def values_of(self, keyword: str, request: Request) -> list[str]:
        where = self._field_conditions(request)
        value = f"fields.key ->> {where.value(keyword)}::text"
        query = f"SELECT DISTINCT {value} AS value FROM {_FIELDS} WHERE {where}"
        return [
            row["value"] for row in self._database.rows(query, where.parameters) if row["value"]
        ]

    def reports(self, table: str, search: ReportSearch) -> list[Row]:
        where = Conditions()
        query = report_query(table, search, where)
        return self._database.rows(query.encode(), where.parameters)[::-1]

    def stations(self) -> list[Row]:
        return self._database.rows("SELECT * FROM stations ORDER BY station")

    def groups(self, ids: Collection[int]) -> dict[int, StoredGroup]:
        rows = self._database.rows(
            f"""
            SELECT groups.*, root, runs.path AS run_path
            FROM ({GROUPS_QUERY} WHERE id = ANY(%s)) AS groups JOIN runs ON runs.id = run_id
            """,
            [list(ids)],
        )
        roots = self._roots()
        return {
            row["id"]: StoredGroup(f"{roots[row['root']]}/{row['run_path']}", group_layout(row))
            for row in rows
        }

    def generations(self, ids: Collection[int]) -> dict[int, int]:
        query = "SELECT id, generation FROM groups WHERE id = ANY(%s)"
        return {row["id"]: row["generation"] for row in self._database.rows(query, [list(ids)])}

    def last_event(self) -> int:
        return int(self._database.rows("SELECT coalesce(max(id), 0) AS id FROM events")[0]["id"])

    def events(self, after: int, wait: float) -> list[Row]:
        # Twice, since the session may have died with an earlier Postgres.
        for pause in (0, min(wait, 1)):
            try:
                listener = self._listener()
                if events := events_after(listener, after):
                    return events
                list(listener.notifies(timeout=wait, stop_after=1))
                return events_after(listener, after)
            except OUTAGES:
                time.sleep(pause)  # The cursor is the caller's, so an outage loses nothing.
        return []

    def close(self) -> None:
        for listener in self._listeners.values():
            listener.close()
        self._database.close()

    def _listener(self) -> Connection:
        thread = threading.get_ident()
        if thread not in self._listeners or self._listeners[thread].closed:
            self._listeners[thread] = self._database.connect()
            self._listeners[thread].execute(f"LISTEN {EVENTS_CHANNEL}")
        return self._listeners[thread]

    def _roots(self) -> Mapping[str, object]:
        return self._given_roots or {
            row["name"]: row["url"] for row in self._database.rows("SELECT * FROM roots")
        }

    def _field_conditions(self, request: Request) -> Conditions:
        where = field_conditions(request)
        if not request.latest:
            return where
        latest = self._database.rows(
            f"""
            SELECT fields.key ->> 'date' AS date, fields.key ->> 'time' AS time
            FROM {_FIELDS} WHERE {where}
            ORDER BY reference_time DESC, date DESC, time DESC LIMIT 1
            """,
            where.parameters,
        )
        run = {keyword: [value] for row in latest for keyword, value in row.items()}
        return field_conditions(replace(request, values=request.values | run))
