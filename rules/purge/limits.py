"""Reading what a rule keeps (versions, period, delta), for both TOML and XML rules."""

import re
from dataclasses import replace
from typing import Any

from rainshed.errors import RuleError
from rainshed.findings import Finding
from rainshed.rules.purge.durations import parse_duration
from rainshed.rules.purge.model import PurgeRule

_PREFIXES = {"period": "~", "delta": "=~", "round": "+", "wait": ""}


def read_limit(limit: str, name: str, text: str) -> dict[str, Any]:
    """Parse one limit into keyword arguments of PurgeRule. `name` is what the file calls it."""
    text = text.strip()
    if limit == "log_only":
        return {limit: read_flag(name, text)}
    if limit == "versions":
        if not re.fullmatch(r"[+-]?[0-9]{1,10}", text):
            raise RuleError(f"{name} is {text!r}. Write a whole number.")
        return {limit: int(text)}
    if text == "0":
        return {}
    prefix, length = parse_duration(name, text, _PREFIXES[limit])
    if not length and limit in ("delta", "round"):
        raise RuleError(f"{name} has no length. Give it one, or remove it.")
    is_prefixed = {"period": "period_from_newest", "round": "round_is_added"}.get(limit)
    return {limit: length} | ({is_prefixed: bool(prefix)} if is_prefixed else {})


def read_flag(name: str, text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "false", "1", "0"):
        raise RuleError(f"{name} is {text.strip()!r}. Write true or false.")
    return word in ("true", "1")


def without_limits(rule: PurgeRule) -> PurgeRule:
    """Return the rule without its limits. Negative versions stay, and still turn purging off."""
    versions = rule.versions if rule.keeps_all else None
    return replace(rule, versions=versions, period=None, delta=None)


def warnings_about(rule: PurgeRule) -> list[Finding]:
    """Return a warning for each combination of limits that is unlikely to be what was meant."""
    has_versions, has_period = rule.versions is not None, rule.period is not None
    warnings = {
        "It sets no versions, period or delta, so it does nothing.": rule.does_nothing,
        "Its period has no length, so it keeps nothing.": has_period
        and not (rule.period or rule.period_from_newest),
        "Its round has no effect without a delta.": rule.round and not rule.delta,
        "Its wait has no effect without a number of versions.": rule.wait and not has_versions,
        "Its period is ignored, since it has versions, delta and round.": (
            has_period and has_versions and rule.delta and rule.round
        ),
        "Multiples of its delta beyond its versions are never deleted. Add a round.": (
            has_versions and rule.delta and not (rule.round or rule.keeps_all)
        ),
    }
    return [rule.place.warning(message) for message, holds in warnings.items() if holds]
