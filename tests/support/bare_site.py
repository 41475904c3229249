"""A site whose steps run in the test's own process, on real Postgres, without Prefect."""

import time
from pathlib import Path

from rainshed.catalog import Catalog
from rainshed.catalog.write.sorting import delete_outdated, sort_quiet_runs
from rainshed.config.settings import Settings
from rainshed.db.products import enqueue
from rainshed.db.queue import requeue
from rainshed.routing.router import route_all
from rainshed.store.raw import write_raw
from rainshed.tasks.batch import claim, open_batch
from rainshed.tasks.pipeline import run_steps
from rainshed.tasks.site import Site
from rainshed.times import parse_time


class BareSite(Site):
    def __init__(self, home, database_url, sandbox, toml=""):
        if not (home / "rainshed.toml").exists():
            (home / "rainshed.toml").write_text(f'[database]\nurl = "{database_url}"\n{toml}')
        super().__init__(Settings.load(home))
        self.home = home
        self.database_url = database_url
        self.sandbox = sandbox
        self.catalog = Catalog(home)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.catalog.close()
        self.database.close()

    @property
    def connection(self):
        return self.lease().connection

    def another_worker(self):
        return BareSite(self.home, self.database_url, self.sandbox)

    def restarted(self, toml=""):
        """The same site, with other settings."""
        (self.home / "rainshed.toml").unlink()
        return BareSite(self.home, self.database_url, self.sandbox, toml)

    def queue(self, content, name=None, dataset=None, received=None, **dates):
        """Queue bytes or a file, and return its id. `received` is a feed's time by default."""
        if isinstance(content, Path):
            content, name = content.read_bytes(), name or content.name
        created = received and parse_time(received)
        product = write_raw(self.raw, [content], name or "sample.grib2", "test", created, **dates)
        self.raw.sync()
        (logged,) = enqueue(self.connection, [product], dataset, handed_in=True)
        self.route()
        return logged.file_id

    def route(self):
        route_all(self.connection, self.routes)

    def work(self, only=None):
        """Take what is due, or only these ids, through every step. Return the rows recorded."""
        rows = []
        while jobs := claim(self, only):
            with open_batch(self, jobs) as batch:
                rows += run_steps(batch).rows
        return rows

    def ingest(self, content, name=None, dataset=None, received=None, **dates):
        (row,) = self.work([self.queue(content, name, dataset, received, **dates)])
        return row

    def retry(self, file_id):
        requeue(self.connection, [file_id])
        (row,) = self.work([file_id])
        return row

    def reclaim_from_the_dead(self):
        """Postgres ends a closed session a moment after its client has let go."""
        while not self.lease().reclaim():
            time.sleep(0.01)

    def statuses(self):
        return list(self.catalog.files()["status"])

    def sort_runs(self, trim=True):
        sort_quiet_runs(self.connection, self.store, 0, 0 if trim else 3600)

    def end_grace(self):
        delete_outdated(self.connection, self.store, 0)


def raw_files(site):
    return {path for path in Path(site.raw.location).rglob("*") if path.is_file()}
