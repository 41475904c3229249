"""`rainshed check`: reading every rule file of a site, and collecting all that is wrong."""

from rainshed.catalog.tables.declarations import read_declarations
from rainshed.config.server import is_loopback
from rainshed.config.settings import SETTINGS_FILE, Settings
from rainshed.db.database import Database
from rainshed.findings import Finding, SourceLocation
from rainshed.maintenance.retention.sweeps import HISTORY, schedule_of
from rainshed.routing.routes import Routes
from rainshed.rules.files import TomlFile, collecting_faults
from rainshed.rules.ftp_events import FTP_EVENTS, load_ftp_events
from rainshed.rules.ldm.config import LDMD_CONF, load_ldm_config
from rainshed.rules.pulls.presets import PRESETS_FILE, load_presets
from rainshed.rules.purge.loading import load_purge_rules
from rainshed.rules.relay import check_relay
from rainshed.rules.routing.table import RoutingTable
from rainshed.rules.sarracenia.checking import remarks_on_brokers
from rainshed.rules.sarracenia.files import SR3_FILES
from rainshed.rules.schema import load_schema
from rainshed.rules.scour import load_scour_rules
from rainshed.rules.stores import FDB_CONFIG
from rainshed.rules.validation.profile import PROFILE_FILE, load_profiles
from rainshed.rules.validation.suites import load_suites
from rainshed.store.stores import Stores
from rainshed.wording import listed

_KNOWN = (
    "distribution",
    "schema",
    FDB_CONFIG,
    "validation.toml",
    PROFILE_FILE,
    PRESETS_FILE,
    "__pycache__",
    "purge",
    "scour.conf",
    FTP_EVENTS,
    "scour_excludes.conf",
    *SR3_FILES,
)


def check_site(settings: Settings) -> tuple[list[Finding], RoutingTable]:
    """Return the remarks on all rule files, and the table of routes."""
    table = (routes := Routes.of(settings)).table
    remarks = table.remarks + routes.missing_programs()
    with collecting_faults(SourceLocation(settings.rules / "schema"), remarks):
        load_schema(settings.rules)
    with collecting_faults(SourceLocation(settings.rules / "validation.toml"), remarks):
        if (suites := load_suites(settings.rules)).entries:
            from rainshed.tasks.validating.expectations import check_suites

            check_suites(suites)
    with collecting_faults(SourceLocation(settings.rules / PROFILE_FILE), remarks):
        load_profiles(settings.rules)
    with collecting_faults(SourceLocation(settings.rules / FDB_CONFIG), remarks):
        Stores(settings)
    with collecting_faults(SourceLocation(settings.home / SETTINGS_FILE), remarks):
        read_declarations(settings.dataset)
    with collecting_faults(SourceLocation(settings.home / SETTINGS_FILE), remarks):
        check_relay(settings)
    remarks += _of_retention(settings) + _of_ftp(settings) + remarks_on_brokers(settings)
    remarks += _of_pulls(settings) + _of_ldm(settings)
    named = {file.resolve() for file in table.files}
    for file in sorted(settings.rules.glob("[!.]*")):
        if file.name not in _KNOWN and file.suffix != ".py" and file.resolve() not in named:
            message = "It is not read. If it is a table, add it to routing.tables."
            remarks.append(SourceLocation(file).note(message))
    return remarks, table


def _of_retention(settings: Settings) -> list[Finding]:
    rules = load_purge_rules(settings)
    remarks = [*load_scour_rules(settings)[1], *rules.remarks]
    with collecting_faults(SourceLocation(settings.home / SETTINGS_FILE), remarks):
        schedule_of(settings.retention, HISTORY)
    if rules.sets:
        from rainshed.maintenance.retention.coverage import coverage

        with Database.of(settings) as database:
            remarks += coverage(
                database.connection(), rules, SourceLocation(settings.rules / "purge")
            )
    return remarks


def _of_ftp(settings: Settings) -> list[Finding]:
    events, place = load_ftp_events(settings.rules), SourceLocation(settings.rules / FTP_EVENTS)
    remarks = [*events.remarks, *events.summary(settings.ftp.time_zone)]
    if events.exists and not settings.ftp.path:
        message = f"No folder is watched. Set path and time_zone in [ftp] of {SETTINGS_FILE}."
        remarks.append(place.warning(message))
    elif settings.ftp.path and not events.exists:
        remarks.append(place.warning("It is missing, so nothing is taken from ftp.path."))
    return remarks


def _of_ldm(settings: Settings) -> list[Finding]:
    """Say what ldmd.conf does. Its faults are found with the table."""
    config, place = load_ldm_config(settings), SourceLocation(settings.rules / LDMD_CONF)
    if not config.files:
        return []
    ldm, hosts = settings.ldm, dict.fromkeys(each.address for each in config.requests)
    said = [f"It requests products from {listed(hosts)}." if hosts else "It requests nothing."]
    said += [f"It listens on {ldm.host}, port {ldm.port}."] if config.listens else []
    if config.listens and is_loopback(ldm.host):
        said.append('For other machines to connect, set host = "0.0.0.0" in [ldm].')
    return [place.note(" ".join(said))]


def _of_pulls(settings: Settings) -> list[Finding]:
    remarks: list[Finding] = []
    with collecting_faults(SourceLocation(settings.rules / PRESETS_FILE), remarks):
        load_presets(settings.rules)
    if remarks or not settings.pull:
        return remarks
    from rainshed.feeds.pulls.plans import pull_plan

    tables = TomlFile(settings.home / SETTINGS_FILE).tables("pull")
    for entry, (place, _) in zip(settings.pull, tables, strict=False):
        with collecting_faults(place, remarks):
            plan = pull_plan(settings, entry)
            plan.login()
            remarks.append(place.note(str(plan)))
    return remarks
