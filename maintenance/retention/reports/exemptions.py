"""Finding the reports that must stay although a rule would delete them."""

from collections.abc import Sequence
from datetime import datetime

from rainshed.catalog.query.reports.vtec_events import events_of
from rainshed.catalog.safeguards.holds import current_holds
from rainshed.db.database import Connection, Row
from rainshed.maintenance.retention.reports.series import KEYS, describe_series, key_of, keys_of

_IN_FORCE = "its event is in force"


def with_carriers(
    connection: Connection, table: str, reports: Sequence[Row], began: datetime
) -> list[Row]:
    """Return the reports, each with the files that carried it and their datasets.

    A report is left for the next purge if any of those files is still being ingested, or was
    ingested after this purge `began` and chose its times.
    """
    carriers = {key_of(each): {each["file_id"]} for each in reports}
    for repeat in connection.execute(
        f"SELECT repeats.* FROM repeats JOIN {KEYS} USING (time, digest) WHERE sort = %s",
        [*keys_of(reports), table],
    ):
        carriers[key_of(repeat)].add(repeat["file_id"])
    files = connection.execute(
        "SELECT id, dataset || also_in AS datasets,"
        " finished >= %s OR EXISTS (SELECT FROM jobs WHERE file_id = files.id) AS is_busy"
        " FROM files WHERE id = ANY(%s)",
        [began, list(set().union(*carriers.values()))],
    ).fetchall()
    datasets = {file["id"]: file["datasets"] for file in files}
    busy = {file["id"] for file in files if file["is_busy"]}
    return [
        each | {"carriers": ids, "datasets": {name for n in ids for name in datasets.get(n, ())}}
        for each in reports
        if busy.isdisjoint(ids := carriers[key_of(each)])
    ]


def reasons_to_hold(
    connection: Connection, table: str, reports: Sequence[Row], now: datetime
) -> list[str | None]:
    """Return, for each report, the reason why it must stay, or None."""
    holds = current_holds(connection)
    in_force = _in_force(connection, reports, now) if table == "statements" else set()

    def reason(report: Row) -> str | None:
        for hold in holds:
            own = describe_series(table, report["series"])[1].get("dataset")
            span = report["time"], report["last"]
            if any(hold.covers(dataset, *span) for dataset in (own, *report["datasets"])):
                return f"the hold {hold.name} keeps it"
        return _IN_FORCE if key_of(report) in in_force else None

    return [reason(report) for report in reports]


def _in_force(
    connection: Connection, reports: Sequence[Row], now: datetime
) -> set[tuple[object, object]]:
    """Return the keys of all the statements of these reports' events that are still in force."""
    statements = connection.execute(
        f"""
        SELECT time, digest, correction, number, start, "end", vtec, product_class, action, office,
            phenomenon, significance, zones
        FROM statements WHERE (office, phenomenon, significance, number) IN (
            SELECT office, phenomenon, significance, number FROM statements
            JOIN {KEYS} USING (time, digest))
        """,
        keys_of(reports),
    )
    return {
        key_of(statement)
        for event in events_of(statements)
        if any(ends > now for *_, ends in event.validity())
        for statement in event.statements
    }
