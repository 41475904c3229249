"""Losing, rebuilding and verifying a bare site's catalogue."""

import psycopg
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.db.database import Database
from rainshed.maintenance.reindex import run
from rainshed.maintenance.reindex.context import ReindexContext
from rainshed.maintenance.verify.verification import Verification
from rainshed.tasks.standalone.repair import Repairer


def rainshed(site, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--home", str(site.home)])


def lose_catalogue(site):
    site.catalog.close()
    site.database.close()
    with psycopg.connect(site.database_url, autocommit=True) as connection:
        connection.execute("DROP SCHEMA rainshed CASCADE")
    site.store.forget_probes()


def reindex(site, on_progress=lambda what: None):
    losses = []
    with Database.of(site.settings) as database:
        work = ReindexContext(database.connection(), site.settings, losses.append, on_progress)
        run.reindex(work)
    site.store.forget_probes()
    return work, losses


def verify(site, repair=False, **options):
    repairer = Repairer(site) if repair else None
    return list(Verification(site.connection, site.store, repairer=repairer, **options).faults())
