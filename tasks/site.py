"""The settings, connections and stores that the steps share, for as long as the process lives."""

import logging
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from rainshed.catalog.tables.run_completeness import declare_datasets
from rainshed.config.settings import SETTINGS_FILE, Settings
from rainshed.db.hosts import database_for_host
from rainshed.db.queue import Lease
from rainshed.errors import RuleError
from rainshed.routing.routes import CurrentRoutes
from rainshed.rules.purge.loading import PurgeRules, load_purge_rules
from rainshed.rules.schema import Schema, load_schema
from rainshed.rules.validation.profile import PROFILE_FILE, Profiles, load_profiles
from rainshed.rules.validation.suites import Suites, load_suites
from rainshed.store.roots import open_root
from rainshed.store.stores import Stores
from rainshed.tasks.sandbox import Sandbox
from rainshed.tasks.validating.expectations import check_suites

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rules:
    """What the rule files say that ingest needs."""

    schema: Schema
    suites: Suites
    purge: PurgeRules
    profiles: Profiles


class Site:
    """One process's access to a site. It holds secrets, so it is never a parameter of a flow."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = database_for_host(settings)
        self.raw = open_root(settings.roots["raw"])
        self.store = Stores(settings)
        self.quarantine = open_root(settings.roots["quarantine"])
        self.sandbox = Sandbox(settings.workers.memory_limit)
        self._lease: Lease | None = None
        self._rules_version = _version_of(settings)
        self._rules = _load_rules(settings)

    def lease(self) -> Lease:
        """Return this process's lease, or a new one if its session has ended."""
        connection = self.database.connection()
        if self._lease is None or self._lease.connection is not connection:
            declare_datasets(connection, self.settings.dataset)
            self._lease = Lease(connection)
        return self._lease

    @cached_property
    def routes(self) -> CurrentRoutes:
        return CurrentRoutes(self.settings)

    def rules(self) -> Rules:
        """Return the current rules. An edit that breaks a file leaves the earlier ones in force."""
        if (version := _version_of(self.settings)) != self._rules_version:
            self._rules_version = version
            try:
                self._rules = _load_rules(self.settings)
            except RuleError as error:
                _log.warning("%s The earlier rules stay in force.", error)
        return self._rules

    def close(self) -> None:
        self.sandbox.stop()
        self.database.close()


@cache
def current_site() -> Site:
    """Return the site at RAINSHED_HOME."""
    return Site(Settings.in_force())


def _load_rules(settings: Settings) -> Rules:
    suites = load_suites(settings.rules)
    check_suites(suites)
    profiles = load_profiles(settings.rules)
    return Rules(load_schema(settings.rules), suites, load_purge_rules(settings), profiles)


def _version_of(settings: Settings) -> set[tuple[Path, int]]:
    folder = settings.rules
    files = [folder / "schema", folder / "validation.toml", settings.home / SETTINGS_FILE]
    files += [folder / PROFILE_FILE, *folder.glob("purge/*")]
    return {(file, file.stat().st_ctime_ns) for file in files if file.exists()}
