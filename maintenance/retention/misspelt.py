"""Comparing the names in purge rules and holds with the data that is stored."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from rainshed.db.database import Connection
from rainshed.decoders.grib.models import MODEL_NAMES
from rainshed.maintenance.retention.reports.purging import report_groups
from rainshed.maintenance.retention.versions import TimeRange, groups_of
from rainshed.rules.purge.kinds import REPORT_KINDS
from rainshed.rules.purge.loading import PurgeRules
from rainshed.rules.purge.typo_guard import GuardedRuleSet
from rainshed.rules.typos import resembles


def stored_groups(connection: Connection, kind: str, keys: Sequence[str]) -> list[dict[str, str]]:
    """Return each distinct combination of values that the stored data has for these keys."""
    if kind in REPORT_KINDS:
        return report_groups(connection, kind, keys)
    return [dict(group.values) for group in groups_of(connection, kind, keys, TimeRange())]


def guarded_rules(connection: Connection, rules: PurgeRules, kind: str) -> GuardedRuleSet:
    """Return a kind's rules, guarded against typos by comparing them with the stored data."""

    def stored(of: str, key: str) -> list[str]:
        return [group[key] for group in stored_groups(connection, of, [key])]

    return GuardedRuleSet(rules, kind, stored, MODEL_NAMES)


def with_typo_guards(connection: Connection, rules: PurgeRules) -> PurgeRules:
    """Return the rules as a purge applies them: each kind's as a GuardedRuleSet."""
    sets = {kind: guarded_rules(connection, rules, kind) for kind in rules.sets}
    return replace(rules, sets={**sets})


def datasets_misspelt_as(typed: Collection[str], datasets: Collection[str]) -> list[str]:
    """List the datasets that resemble a typed name which matches none."""
    unmatched = [
        name.casefold()
        for name in typed
        if not any(fnmatchcase(each.casefold(), name.casefold()) for each in datasets)
    ]
    return [
        dataset
        for dataset in sorted(datasets)
        if any(resembles(n, dataset) and not {n, dataset} <= MODEL_NAMES for n in unmatched)
    ]
