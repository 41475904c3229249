"""SQL queries for model runs, and for whether they are complete."""

from datetime import datetime

from rainshed.catalog.index import Search
from rainshed.catalog.query.sql_conditions import WhereClause, matches
from rainshed.catalog.tables.expected_fields import Checklist
from rainshed.db.database import Database, Row
from rainshed.names import storable


class SqlRuns:
    """The methods of SqlIndex that concern runs."""

    _database: Database

    def runs(self, search: Search) -> list[Row]:
        where = WhereClause()
        if search.dataset is not None:
            where.add(matches("dataset", search.dataset, where))
        if search.start:
            where.add(f"reference_time >= {where.value(search.start)}")
        if search.end:
            where.add(f"reference_time <= {where.value(search.end)}")
        rows = self._database.rows(
            f"""
            WITH held AS (
                SELECT dataset, reference_time, sum(fields)::bigint AS fields FROM (
                    SELECT dataset, nullif(counts.reference_time, 'infinity'), fields
                    FROM field_counts AS counts JOIN runs ON runs.id = run_id WHERE fields > 0
                ) AS counts (dataset, reference_time) WHERE {where} GROUP BY 1, 2
            ), late AS (SELECT dataset, reference_time, due FROM late_runs WHERE {where})
            SELECT dataset, reference_time AS time, coalesce(fields, 0) AS fields, expected,
                CASE WHEN expected IS NULL THEN 'undeclared'
                     WHEN completed IS NOT NULL THEN 'complete'
                     WHEN late.due IS NOT NULL THEN 'late'
                     WHEN told_complete THEN 'incomplete'
                     WHEN late_after IS NULL OR met IS NULL OR whole_runs.due IS NOT NULL
                         THEN 'arriving'
                     ELSE 'incomplete' END AS status,
                completed, coalesce(late.due, whole_runs.due) AS due,
                CASE WHEN completed IS NULL THEN coalesce(met, '') END AS met
            FROM held FULL JOIN late USING (dataset, reference_time)
            LEFT JOIN whole_runs USING (dataset, reference_time)
            LEFT JOIN declarations USING (dataset)
            ORDER BY dataset, reference_time
            """,
            where.parameters,
        )
        declared = self._database.rows("SELECT dataset, blocks FROM declarations")
        checklists = {row["dataset"]: Checklist(row["blocks"]) for row in declared}
        for row in rows:
            checklist, met = checklists.get(row["dataset"]), row.pop("met")
            row |= {"lacking": 0 if checklist else None, "missing": []}
            if checklist and met is not None:
                row |= {"lacking": checklist.count_missing(met), "missing": checklist.missing(met)}
        return rows

    def missing(self, dataset: str, time: datetime) -> list[str] | None:
        rows = self._database.rows(
            """
            SELECT blocks, coalesce(met, '') AS met FROM declarations LEFT JOIN whole_runs
                ON whole_runs.dataset = declarations.dataset AND reference_time = %s
            WHERE declarations.dataset = %s
            """,
            [time, storable(dataset)],
        )
        return Checklist(rows[0]["blocks"]).missing(rows[0]["met"]) if rows else None
