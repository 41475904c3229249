"""The catalogue's questions about fields, and where they lie."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from rainshed.catalog.database import Database
from rainshed.catalog.index import Request, Row, StoredGroup
from rainshed.catalog.runs import GROUPS_QUERY, group_layout
from rainshed.catalog.sql_conditions import Conditions, field_conditions

_FIELDS = """
    fields
    JOIN variables ON variables.id = variable_id
    JOIN groups ON groups.id = group_id
    JOIN runs ON runs.id = run_id
"""


class SqlFields:
    def __init__(self, database: Database, roots: Mapping[str, object] | None) -> None:
        self._database = database
        self._given_roots = roots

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
            ORDER BY fields.reference_time DESC LIMIT 1
            """,
            where.parameters,
        )
        run = {keyword: [value] for row in latest for keyword, value in row.items()}
        return field_conditions(replace(request, values=request.values | run))
