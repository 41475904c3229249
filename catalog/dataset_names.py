"""Choosing a file's dataset from its name."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from rainshed.catalog.safeguards.holds import current_holds
from rainshed.config.settings import Settings
from rainshed.db.database import Connection
from rainshed.errors import RuleError
from rainshed.names import dataset_from_file_name, name_prefix
from rainshed.rules.ftp_events import load_ftp_events
from rainshed.rules.purge.loading import load_purge_rules
from rainshed.rules.restrictions import current_restrictions, may_be_misspelt
from rainshed.rules.stores import load_stores, with_run
from rainshed.rules.validation.profile import load_profiles
from rainshed.rules.validation.suites import load_suites


def dataset_by_name(
    connection: Connection, settings: Settings, file_name: str, archive_names: Sequence[str] = ()
) -> str:
    """Return the dataset of a file's name or, if only that is declared, of its archive's name.

    The connection must see the whole catalogue.
    """
    restricted = current_restrictions(settings).restricted
    declared = {
        name.casefold() for name in (*restricted, *(each.name for each in settings.dataset))
    }
    datasets = [_of_name(connection, settings, declared, n) for n in (file_name, *archive_names)]

    def is_declared(name: str) -> bool:
        # A dataset whose restriction is misspelt is hidden, so its members must stay in it too.
        return name.casefold() in declared or any(may_be_misspelt(r, name) for r in restricted)

    return next(filter(is_declared, datasets), datasets[0])


def _of_name(connection: Connection, settings: Settings, declared: set[str], file_name: str) -> str:
    """Return the name's prefix without its date, unless the site knows the prefix with it.

    Otherwise the file could escape the restriction or the rules of that dataset.
    """
    dated, undated = name_prefix(file_name), dataset_from_file_name(file_name)
    if dated == undated or dated.casefold() in declared:
        return dated
    try:
        return dated if any(_claims(connection, settings, dated, undated)) else undated
    except RuleError:
        return dated  # The rules that cannot be read may name it.


def _claims(connection: Connection, settings: Settings, dated: str, undated: str) -> Iterator[bool]:
    """Tell, for each other place that names datasets, whether it singles out the dated name."""
    query = """
        SELECT FROM datasets WHERE name = %(name)s
        UNION ALL SELECT FROM tokens WHERE %(name)s = ANY(datasets) AND revoked IS NULL
    """
    yield bool(connection.execute(query, {"name": dated}).rowcount)
    yield any(hold.names(dated) and not hold.names(undated) for hold in current_holds(connection))
    yield dated in load_ftp_events(settings.rules).datasets

    purge = load_purge_rules(settings)
    yield any(
        condition.is_met_by([dated]) and not condition.is_met_by([undated])
        for rule_set in purge.sets.values()
        for rule in rule_set.rules()
        for condition in rule.conditions
        if condition.key == "dataset"
    )
    # A rule may also name it by an alias.
    yield any(
        rule_set.rules_for({"dataset": dated}) != rule_set.rules_for({"dataset": undated})
        for rule_set in purge.sets.values()
    )
    yield bool(purge.faults)
    suites = load_suites(settings.rules)
    yield bool(suites.entries_of(dated).keys() - suites.entries_of(undated).keys())
    yield any(
        fnmatchcase(dated.lower(), glob) and not fnmatchcase(undated.lower(), glob)
        for file in load_profiles(settings.rules).files
        for override in file.dataset
        for glob in (each.strip().lower() for each in override.name)
    )
    stores = load_stores(settings)
    roots = [set(stores.ranked(with_run({"dataset": n}, ()), "")) for n in (dated, undated)]
    yield roots[0] != roots[1]
