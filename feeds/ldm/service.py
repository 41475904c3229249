"""Running an ldmd.conf: a thread for each REQUEST, and one for the server."""

import threading
from contextlib import closing

from rainshed.backoff import Backoff
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.db.pool import Pool
from rainshed.feeds.ldm.intake import Intake
from rainshed.feeds.ldm.requesting import Requester
from rainshed.feeds.ldm.server import LdmServer
from rainshed.feeds.reconnecting import run_with_reconnects
from rainshed.rules.ldm.config import load_ldm_config


def run_ldm(settings: Settings, stopping: threading.Event) -> None:
    """Run until `stopping` is set. Raises RuleError if ldmd.conf has errors."""
    config = load_ldm_config(settings).checked()
    with (
        Database.of(settings) as database,
        closing(Pool(database, settings.server.query_seconds)) as pool,
        Intake(settings, database) as intake,
    ):
        # If commits fail for good, this ends, and the links later resume from what is durable.
        intake.committer.running.add_done_callback(lambda _: stopping.set())
        parts: list[Requester | LdmServer] = [
            Requester(settings, intake, request, config.like(request))
            for request in config.requests
        ]
        parts += [LdmServer(settings, config, pool.hiding(), intake)] if config.listens else []
        backoff = Backoff(0.1, settings.ldm.reply_seconds)
        threads = [
            threading.Thread(
                target=run_with_reconnects,
                args=[settings, part.name, part.begin, stopping, 0, backoff],
                daemon=True,
            )
            for part in parts
        ]
        for thread in threads:
            thread.start()
        stopping.wait()
        for part in parts:
            part.stop()
        for thread in threads:
            thread.join(0.1)
