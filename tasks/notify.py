"""Step 6 of ingest: tell Prefect each file's outcome, in the log, an artifact and an event."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from prefect.artifacts import create_table_artifact
from prefect.client.orchestration import get_client

from rainshed.catalog.tables.files import files_with_jobs, with_urls
from rainshed.db.database import Connection, Row
from rainshed.db.events import FILE_EVENT, PAGE, RUN_EVENT, deliver_page
from rainshed.db.queue import has_work_due
from rainshed.maintenance.health.report_counts import with_report_counts
from rainshed.product import Status
from rainshed.tasks.batch import Batch
from rainshed.tasks.notifying.automations import listened_for
from rainshed.tasks.prefect_tasks import as_task, flow_run_id, run_logger
from rainshed.wording import outcome_detail

_LONGEST_WAIT_SECONDS = 10


@as_task
def notify(claimed: Batch, recorded: Batch) -> Counter[str]:
    """Report every claimed file, those that wait for another try included, and count by status."""
    connection = claimed.lease.connection
    put_back = {file.job.file_id for file in claimed.files} - {row["id"] for row in recorded.rows}
    # A radar chunk that waits for its volume has no job, and has not failed.
    waiting = files_with_jobs(connection, put_back)
    rows = [*recorded.rows, *(with_urls(row, claimed.site.settings.roots) for row in waiting)]
    _log_outcomes(with_report_counts(claimed.site.database, rows))
    if flow_run_id():
        _attach_outcomes(rows)
        send_events(connection)
    return Counter(row["status"] for row in rows)


def send_events(connection: Connection) -> None:
    """Send Prefect the events that it needs and has not received, including those from an outage.

    An event costs Prefect as much as a bulletin costs us, so it stops after a page if files wait.
    """
    sent: list[Row] = []
    while len(deliver_page(connection, "prefect", lambda page: sent.extend(_post(page)))) == PAGE:
        if len(sent) < PAGE:
            continue
        # Prefect accepts events faster than it stores them, and drops those past 10,000.
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while time.monotonic() < deadline:
            if has_work_due(connection):
                return
            if _is_stored(sent[0]):
                break
            time.sleep(0.2)
        sent.clear()


def _log_outcomes(rows: Sequence[Row]) -> None:
    """Log each failure on its own, and the rest in one entry, since Prefect is slow with many."""
    logger, routine = run_logger(), []
    for row in rows:
        line = f"{row['name']}: {row['status']}: {outcome_detail(row)}"
        if row["status"] in (Status.QUARANTINED, Status.WAITING):
            logger.warning("%s", line)
        else:
            routine.append(line)
    if routine:
        logger.info("%s", "\n".join(routine))


def _attach_outcomes(rows: Sequence[Row]) -> None:
    columns = ("name", "status", "dataset", "kind", "items", "reason", "id")
    table = [
        {column: "" if row[column] is None else row[column] for column in columns} for row in rows
    ]
    create_table_artifact(table, description="What became of each file")


def _is_stored(event: Row) -> bool:
    wanted = {"filter": {"id": {"id": [str(event["uuid"])]}}}
    with get_client(sync_client=True) as client:
        return bool(client.request("POST", "/events/filter", json=wanted).json()["total"])


def _post(events: list[Row]) -> list[Row]:
    """Post the events, except the routine ones that nothing listens for. Return those posted."""
    with get_client(sync_client=True) as client:
        # Asked after the events were read, so that no automation is too new for them.
        is_listened_for = listened_for(client)
        wanted = [
            event
            for event in events
            if not _is_routine(event["name"]) or is_listened_for(event["name"], _resource(event))
        ]
        # Over HTTP, not by `emit_event`, which cannot say whether the server took them. They are
        # dated now because automations ignore events that seem old.
        body = [
            {
                "id": str(event["uuid"]),
                "event": event["name"],
                "occurred": datetime.now(UTC).isoformat(),
                "resource": _resource(event),
                "payload": event["payload"],
            }
            for event in wanted
        ]
        if body:
            client.request("POST", "/events", json=body)
    return wanted


def _is_routine(name: str) -> bool:
    return name.startswith(FILE_EVENT) and name != FILE_EVENT + Status.QUARANTINED


def _resource(event: Row) -> dict[str, str]:
    name, subject = event["name"], event["payload"]
    if name.startswith(RUN_EVENT):
        return {
            "prefect.resource.id": f"rainshed.run.{subject['dataset']}.{subject['time']}",
            "prefect.resource.name": f"{subject['dataset']} {subject['time']}",
            "rainshed.dataset": subject["dataset"],
        }
    if not name.startswith(FILE_EVENT):
        kind = name.split(".")[1]
        return {
            "prefect.resource.id": f"rainshed.{kind}.{subject[kind]}",
            "prefect.resource.name": subject[kind],
            "rainshed.dataset": subject["dataset"] or "",
        }
    return {
        "prefect.resource.id": f"rainshed.file.{subject['id']}",
        "prefect.resource.name": subject["name"],
        "rainshed.dataset": subject["dataset"] or "",
        "rainshed.kind": subject["kind"] or "",
    }
