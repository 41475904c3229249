"""Keeping the data that a purge rule was meant for, when a typo makes it match nothing."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache

from rainshed.findings import Finding
from rainshed.names import SPLIT_FROM, matches_glob
from rainshed.rules.purge.kinds import REPORT_KINDS
from rainshed.rules.purge.loading import PurgeRules
from rainshed.rules.purge.model import Condition, PurgeRule, RuleSet
from rainshed.rules.typos import resembles

StoredValues = Callable[[str, str], Iterable[str]]


class GuardedRuleSet(RuleSet):
    """A kind's rules, in which a group also gets each rule that seems to misspell its name.

    Lists of rules that tie must agree, so such a rule can keep data but never delete any.
    `stored(kind, key)` gives the values that exist, and is called only if there is a suspect.
    Two of the `models` are never taken for each other. `remarks` fills as groups are judged.
    A dataset with no rule of its own also gets the rules of the one that it was split from.
    """

    def __init__(
        self, rules: PurgeRules, kind: str, stored: StoredValues, models: Collection[str]
    ) -> None:
        own = rules.sets[kind]
        super().__init__(own.keys, own.rules(), own.names_of)
        self.remarks: dict[Finding, None] = {}
        self._kind = kind
        self._models = {
            name.casefold() for each in models for name in own.names_of("dataset", each)
        }
        self._stored_names = cache(
            lambda of, key: [rules.sets[of].names_of(key, value) for value in stored(of, key)]
        )
        # It is as easy to mistake the kind of a dataset, as when ERA5 is GRIB and not `file`.
        kinds = [kind] if kind in REPORT_KINDS else [k for k in rules.sets if k not in REPORT_KINDS]
        self._suspects = [
            (its_kind, rule)
            for its_kind in kinds
            for rule in rules.sets[its_kind].rules()
            if rule.conditions and all(each.key in self.keys for each in rule.conditions)
        ]

    def rules_for(self, values: Mapping[str, str]) -> Sequence[PurgeRule]:
        rules = list(super().rules_for(values))
        if not rules or any(rule.keeps_all for rule in rules):
            return rules
        named = {each.key for rule in rules for each in rule.conditions if not each.pattern}
        if "dataset" not in named and (former := SPLIT_FROM.get(values.get("dataset", ""))):
            inherited = super().rules_for({**values, "dataset": former})
            rules += [rule for rule in inherited if rule.conditions and rule not in rules]
        for kind, rule in self._suspects:
            unmet = [
                each
                for each in rule.conditions
                if kind != self._kind
                or not each.is_met_by(self.names_of(each.key, values.get(each.key) or ""))
            ]
            if not unmet or rule in rules or all(each.key in named for each in rule.conditions):
                continue
            typos = [self._typo(kind, each, values.get(each.key) or "") for each in unmet]
            if all(typos):
                meant = " ".join(values[each.key] for each in unmet)
                self.remarks[self._remark(kind, rule, " ".join(typos), meant)] = None
                rules.append(rule)
        return rules

    def _typo(self, kind: str, condition: Condition, value: str) -> str:
        """Find a name in the condition that is like the value, and matches nothing of its kind."""
        key = condition.key
        names = self.names_of(key, value)
        for typed in condition.spellings if value else ():
            stem = typed.casefold().strip("*")
            if stem != value and stem in self._models and value in self._models:
                continue
            if any(
                resembles(typed, name, is_code=key != "dataset") or matches_glob(name, typed)
                for name in names
            ) and not any(
                condition.is_met_by(stored)
                and (not condition.pattern or any(matches_glob(name, typed) for name in stored))
                for stored in self._stored_names(kind, key)
            ):
                return typed if condition.pattern else condition.text
        return ""

    def _remark(self, kind: str, rule: PurgeRule, typed: str, meant: str) -> Finding:
        message = (
            f"No {kind} data is named {typed}, but there is {self._kind} data named {meant}. "
            "What this rule would keep of that is not purged. "
            f"Correct the rule, or give {meant} a rule of its own."
        )
        return rule.place.warning(message)
