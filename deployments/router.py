"""The router's process."""

import logging
import threading

from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.db.restrictions import share_restrictions
from rainshed.deployments.child import retry_after_outages
from rainshed.routing.service import RoutingService


def main(stopping: threading.Event) -> None:
    settings = Settings.load()
    logging.getLogger("rainshed").setLevel(logging.INFO)  # For the option -log.
    if settings.routing.host and settings.is_routing_host:
        threading.Thread(target=_keep_sharing, args=[settings, stopping], daemon=True).start()
    with Database.of(settings) as database:
        service = RoutingService(settings, database)
        try:
            retry_after_outages(lambda: service.work(stopping), stopping)
        finally:
            service.close()


def _keep_sharing(settings: Settings, stopping: threading.Event) -> None:
    """Pass each change of the restricted datasets on to the other hosts within a second."""
    with Database.of(settings) as database:

        def share() -> None:
            share_restrictions(database.connection(), settings)
            stopping.wait(1)

        retry_after_outages(share, stopping)
