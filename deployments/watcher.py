"""The watcher's process."""

import threading

from rainshed.catalog.database import Database
from rainshed.catalog.health import WATCHER, announce
from rainshed.deployments.child import run_child, through_outages
from rainshed.feeds.watcher import watch
from rainshed.settings import Settings
from rainshed.store.roots import open_root
from rainshed.store.space import Room


def main(stopping: threading.Event) -> None:
    settings = Settings.in_force()
    with Database.of(settings) as database:

        def work() -> None:
            connection = database.connection()
            raw = open_root(settings.roots["raw"])
            watch(
                settings.watched,
                connection,
                raw,
                Room(settings),
                lambda: announce(connection, WATCHER),
                stopping.is_set,
            )

        through_outages(work, stopping)


if __name__ == "__main__":
    run_child(main)
