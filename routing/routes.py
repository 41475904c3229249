"""The routing table in use: its filters are loaded, and its files are watched for changes."""

import hashlib
import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rainshed.config.settings import Settings
from rainshed.db.database import Connection
from rainshed.db.hosts import is_table_in_force
from rainshed.db.products import LoggedProduct
from rainshed.errors import BadInputError, RuleError, SettingsError
from rainshed.filters.contract import Filter
from rainshed.filters.registry import BoundFilter, bind
from rainshed.findings import Finding, SourceLocation
from rainshed.routing.joiners import JOINERS
from rainshed.routing.tables.action_queues import FiredAction
from rainshed.rules.files import (
    collecting_faults,
    raise_errors,
)
from rainshed.rules.route_files import digest_of, read_table, table_files
from rainshed.rules.routing.actions import (
    Action,
    Execute,
    Ingest,
    NoOp,
    Option,
    Pipe,
    RunFilter,
    Write,
)
from rainshed.rules.routing.commands import CommandTemplate
from rainshed.rules.routing.table import RoutingTable
from rainshed.wording import listed

# An editor may empty a file before it fills it.
_QUIET_SECONDS = 0.3

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Routes:
    """A routing table with its filters loaded.

    Relative paths start at `folder`. `modules` is the folder of the operator's own filters.
    """

    table: RoutingTable
    filters: dict[str, BoundFilter]
    folder: Path
    modules: Path
    watched: Sequence[Path] = ()

    @classmethod
    def read(cls, files: Sequence[Path], folder: Path, modules: Path) -> "Routes":
        """Read a table from its files. Errors are put in the table's remarks, and not raised."""
        table, filters = read_table(files), {}
        for name, use in table.filters.items():
            with collecting_faults(use.place, table.remarks):
                filters[name] = bind(use.use, use.options, modules)
        for entry, ingest in table.ingesting:
            if ingest.decoder:
                from rainshed.decoders.registry import decoder_by_name

                try:
                    decoder_by_name(ingest.decoder)
                except BadInputError as error:
                    table.remarks.append(entry.place.error(f"{error}."))
        return cls(table, filters, folder, modules)

    @classmethod
    def of(cls, settings: Settings) -> "Routes":
        routes = cls.read(table_files(settings), settings.data, settings.rules)
        return replace(routes, watched=[folder.path for folder in settings.watched])

    def checked(self) -> "Routes":
        """Return these routes, or raise RuleError if the table has errors."""
        raise_errors(self.table.remarks)
        return self

    def missing_programs(self) -> list[Finding]:
        """Warn of each program that a PIPE or an EXEC names, and that this host does not have."""
        places: dict[str, list[SourceLocation]] = {}
        for entry in self.table.entries:
            for plan in entry.plans:
                if isinstance(plan, CommandTemplate) and (
                    name := plan.missing_program(self.folder)
                ):
                    places.setdefault(name, []).append(entry.place)
        return [
            first.warning(
                f"There is no program {name}{'' if '/' in name else ' on the PATH'} that this "
                "account may run. Install it, or correct its path."
                + (f" It is also at {listed(each.brief for each in others)}." if others else "")
            )
            for name, (first, *others) in places.items()
        ]

    def at(self, folder: Path) -> "Routes":
        return replace(self, folder=folder)

    def fired(self, arrived: LoggedProduct) -> list[FiredAction]:
        """Return the actions that the table asks for a product, in order."""
        return [
            self.assign_queue(arrived.id, entry, self._resolved(action, arrived))
            for entry, action in self.table.firings(arrived.product, arrived.received)
        ]

    def assign_queue(self, product_id: int, entry: str, action: Action) -> FiredAction:
        """Assign an action to a queue, which it shares with those whose order matters to it."""
        key: object = (product_id, entry)
        is_collected = False
        match action:
            case Ingest() | NoOp():
                return FiredAction(product_id, entry, action)
            case Write():
                key = os.path.normpath(os.path.join(self.folder, action.path))  # noqa: PTH118
            case Pipe():
                key = action.words
            case Execute() if Option.WAIT in action.options:
                key = action.series
            case RunFilter() if action.ingests or action.name in self.filters:
                if is_collected := action.ingests or bool(self.filters[action.name].collector):
                    key = (action.name, action.key)
        queue_id = hashlib.blake2b(repr((action.kind, key)).encode(), digest_size=12).hexdigest()
        return FiredAction(product_id, entry, action, queue_id, is_collected)

    def runs(self, name: str, function: Filter) -> bool:
        """Tell whether the table has this function as a filter under this name."""
        return name in self.filters and self.filters[name].function is function

    def is_complete(self, name: str, identifiers: Sequence[str]) -> bool:
        """Tell whether a collecting filter has all the products that it is waiting for."""
        built_in = JOINERS[name].collector if name in JOINERS else None
        collector = self.filters[name].collector if name in self.filters else built_in
        try:
            return bool(collector and collector.is_complete(identifiers))
        except Exception as error:
            _log.warning("is_complete of the filter %s failed (%r).", name, error)
            return False

    def _resolved(self, action: Action, arrived: LoggedProduct) -> Action:
        """Return the action with its collection's key, or a no-op if it would cause a loop."""
        product = arrived.product
        if isinstance(action, Write) and product.origin.startswith("/"):
            for folder in self.watched:
                if product.origin.startswith(f"{folder}/") and (
                    os.path.normpath(self.folder / action.path).startswith(f"{folder}/")
                ):
                    return NoOp(f"a loop was stopped: it came from {folder}")
        if not isinstance(action, RunFilter):
            return action
        if action.name in product.filters:
            return NoOp(f"a loop was stopped: it was made by the filter {action.name}")
        if not (collector := self.filters[action.name].collector):
            return RunFilter(action.name)
        try:
            keys = (action.key, str(collector.key(product.identifier)))
        except Exception as error:
            return NoOp(f"the key of the filter {action.name} failed ({error!r})", is_fault=True)
        return replace(action, key=" ".join(filter(None, keys)))


class CurrentRoutes:
    """A site's routes, reloaded when their files change. A bad edit leaves the old ones in use."""

    routes: Routes
    digest: str
    _version: dict[Path, tuple[int, int]]

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._files: list[Path] = []
        self.faults: list[str] = []
        self._load()

    def require_in_force(self, connection: Connection) -> None:
        """Raise RuleError unless this host's table is the same as the routing host's."""
        if not self._settings.is_routing_host and not is_table_in_force(connection, self.digest):
            host, leader = self._settings.host.name, self._settings.routing.host
            raise RuleError(
                f"{host} routes nothing, as its table is not that of {leader}. Copy the routes, "
                "the filters and their files from there."
            )

    def refreshed(self) -> Routes:
        """Return the routes, after reloading them if their files have changed."""
        if (version := self._version_now()) == self._version:
            return self.routes
        while version != self._version:
            self._version = version
            time.sleep(_QUIET_SECONDS)
            version = self._version_now()
        try:
            tables = Settings.load(self._settings.home).routing.tables
            routing = self._settings.routing.model_copy(update={"tables": tables})
            self._settings = self._settings.model_copy(update={"routing": routing})
            self._load()
        except (RuleError, SettingsError) as error:
            self.faults = str(error).splitlines()
        return self.routes

    def _load(self) -> None:
        before = self._version_now()
        routes = Routes.of(self._settings)
        # Which tables an ldmd.conf runs is known only once it has been read.
        self._files = routes.table.files
        self._version = {file: before.get(file, now) for file, now in self._version_now().items()}
        self.routes, self.faults = routes.checked(), []
        self.digest = digest_of(self._files)

    def _version_now(self) -> dict[Path, tuple[int, int]]:
        version = {}
        for file in {*table_files(self._settings), *self._files}:
            with suppress(OSError):
                status = file.stat()
                version[file] = (status.st_ctime_ns, status.st_size)
        return version
