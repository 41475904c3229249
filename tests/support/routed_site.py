"""The real router of a bare site."""

import threading
from contextlib import contextmanager
from functools import partial

from rainshed.config.settings import Settings
from rainshed.deployments.child import retry_after_outages
from rainshed.maintenance.health import status_report
from rainshed.routing import service
from rainshed.routing.tables.deliveries import actions_on
from tests.support.live_site import eventually


class Routed:
    """A bare site, whose router runs in threads of the test."""

    def __init__(self, site, inserter):
        self.site = site
        self.data = site.home / "data"
        self._inserter = inserter
        self._settings = (site.home / "rainshed.toml").read_text()

    def configure(self, toml="", pqact=None):
        (self.site.home / "rainshed.toml").write_text(self._settings + toml)
        if pqact is not None:
            (self.site.home / "rules/pqact.conf").write_text(pqact)

    def insert(self, identifier, content=None, **labels):
        content = f"{identifier}\n".encode() if content is None else content
        return self._inserter.insert(content, identifier=identifier, **labels).id

    def script(self, name, text):
        (path := self.site.home / name).write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    @contextmanager
    def running(self):
        stopping = threading.Event()
        router = service.RoutingService(Settings.load(self.site.home), self.site.database)
        thread = threading.Thread(
            target=retry_after_outages, args=[partial(router.work, stopping), stopping]
        )
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            router.close()

    def drain(self):
        with self.running():
            self.await_no_backlog()

    def await_no_backlog(self):
        eventually(lambda: not self.status()["backlog"], 60)

    def status(self):
        return status_report.counts(self.site.database)

    def actions(self, file_id):
        return actions_on(self.site.connection, file_id)

    def await_action(self, file_id, **expected):
        def found():
            return next((a for a in self.actions(file_id) if expected.items() <= a.items()), None)

        return eventually(found, 60)
