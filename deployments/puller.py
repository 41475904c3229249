"""The process of the scheduled pulls. Each has a thread, so none delays ingest or another."""

import threading
from datetime import timedelta

from prefect.client.orchestration import get_client

from rainshed.config.pulls import PullSettings
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.deployments.flow_runs import WarmDeployment, site_name
from rainshed.feeds.pulls.plans import TIMELESS, PullPlan, pull_plan
from rainshed.feeds.pulls.polling import is_due, poll
from rainshed.feeds.pulls.progress import load_progress
from rainshed.feeds.reconnecting import Step, run_with_reconnects
from rainshed.flows.pull import pull

_PAUSE_SECONDS = 2


def main(stopping: threading.Event) -> None:
    settings = Settings.in_force()
    for entry in settings.pull:
        threading.Thread(target=follow, args=[settings, entry, stopping], daemon=True).start()
    # They are not waited for: a file is remembered only with its place in the queue.
    stopping.wait()


def follow(settings: Settings, entry: PullSettings, stopping: threading.Event) -> None:
    name = "-".join(filter(None, [site_name(settings), entry.called]))
    interval = timedelta(seconds=entry.every_seconds), TIMELESS
    with get_client(sync_client=True) as client:
        deployment = WarmDeployment(client, pull, name, [interval], {"name": entry.called})
        deployment.await_server(settings, stopping)

        def begin(database: Database) -> Step:
            plan = pull_plan(settings, entry)
            deployment.close_abandoned(database.connection())
            return lambda: _step(settings, database, plan, deployment)

        run_with_reconnects(settings, f"The pull {entry.called}", begin, stopping, _PAUSE_SECONDS)


def _step(
    settings: Settings, database: Database, plan: PullPlan, deployment: WarmDeployment
) -> None:
    connection = database.connection()
    if not load_progress(connection, plan.name).polled:
        deployment.run(connection, "first poll", {"name": plan.name})
    elif deployment.run_scheduled(connection):
        deployment.close_abandoned(connection)
    # Data does not wait for Prefect to come back.
    if not deployment.is_reachable() and is_due(connection, plan):
        poll(settings, connection, plan)
