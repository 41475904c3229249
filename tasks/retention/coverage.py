"""Which purge rule each group of the stored data gets, and which rules get none."""

from collections.abc import Iterator

from rainshed.catalog.database import Connection
from rainshed.catalog.reports.purging import report_groups
from rainshed.catalog.versions import Span, groups_of
from rainshed.rules.files import Place, Remark
from rainshed.rules.purge.kinds import KINDS, REPORT_KINDS
from rainshed.rules.purge.loading import PurgeRules


def coverage(connection: Connection, rules: PurgeRules, folder: Place) -> Iterator[Remark]:
    for kind in (kind for kind in KINDS if kind not in rules.faults):
        rule_set = rules.sets.get(kind)
        keys = list(dict.fromkeys(["dataset", *(rule_set.keys if rule_set else ())]))
        if kind in REPORT_KINDS:
            groups = report_groups(connection, kind, [key for key in keys if key in KINDS[kind]])
        else:
            groups = [dict(group.values) for group in groups_of(connection, kind, keys, Span())]
        used = set()
        for values in groups:
            applying = rule_set.rules_for(values) if rule_set else ()
            used |= {rule.place for rule in applying}
            name = " ".join([kind, *filter(None, values.values())])
            fate = (
                f"gets {' and '.join(map(str, applying))}"
                if applying
                else "is kept: no rule applies"
            )
            yield Remark(applying[0].place if applying else folder, f"{name} {fate}.", "note")
        for rule in rule_set.rules() if rule_set else ():
            if rule.place not in used:
                yield Remark(rule.place, "This rule matches nothing that is stored.", "note")
