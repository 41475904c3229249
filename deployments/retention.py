"""The scheduled deployments: scour and purge."""

from dataclasses import asdict

from prefect.client.orchestration import SyncPrefectClient, get_client

from rainshed.config.settings import Settings
from rainshed.db.database import Connection
from rainshed.deployments.flow_runs import WarmDeployment, site_name
from rainshed.flows import retention
from rainshed.maintenance.retention.sweeps import PURGE_PARTS, SCOUR, SweepOptions, schedule_of


def scheduled_deployment(
    client: SyncPrefectClient, settings: Settings, name: str
) -> WarmDeployment:
    """Return the deployment of scour or purge, with a schedule for each frequency.

    Whichever run comes first does all that is due.
    """
    flow, parts = (retention.scour, [SCOUR]) if name == SCOUR else (retention.purge, PURGE_PARTS)
    intervals = sorted({schedule_of(settings.retention, part) for part in parts})
    return WarmDeployment(client, flow, site_name(settings) or name, intervals)


def run_by_hand(
    connection: Connection, settings: Settings, name: str, options: SweepOptions
) -> bool:
    """Run scour or purge as a flow run in this process. Return False if Prefect failed."""
    parameters = {key: value for key, value in asdict(options).items() if value}
    with get_client(sync_client=True) as client:
        return scheduled_deployment(client, settings, name).run(connection, "by hand", parameters)
