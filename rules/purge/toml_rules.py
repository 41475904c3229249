"""Reading one `[[purge]]` section of rainshed.toml."""

import math
import re
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from pydantic import StrictBool, StrictInt

from rainshed.config.sections import Section
from rainshed.errors import RuleError
from rainshed.findings import Finding, SourceLocation
from rainshed.rules.files import (
    validated,
)
from rainshed.rules.purge.aliases import checked_key
from rainshed.rules.purge.kinds import KINDS, usual_grouping
from rainshed.rules.purge.limits import read_limit, warnings_about
from rainshed.rules.purge.model import Condition, PurgeRule
from rainshed.rules.routing.patterns import Pattern

_MOST_COMBINATIONS = 10_000
_LIKE_A_REGEX = re.compile(r"[+?|\[\]{}^$\\]|\.\*")


class _Limits(Section):
    kind: str
    per: list[str] | str | None = None
    versions: StrictInt | None = None
    period: str | None = None
    delta: str | None = None
    round: str | None = None
    wait: str | None = None
    log_only: StrictBool = False


class TomlRules(NamedTuple):
    """A rule for each combination of the section's values, and the keys to group by."""

    keys: list[str]
    rules: list[PurgeRule]


def read_toml_rule(
    kind: str, given: dict[str, Any], place: SourceLocation, remarks: list[Finding]
) -> TomlRules:
    others = {key: value for key, value in given.items() if key not in KINDS[kind]}
    section = validated(_Limits, others, KINDS[kind])
    limits: dict[str, Any] = {}
    for limit, value in section.model_dump(exclude={"kind", "per"}, exclude_none=True).items():
        limits |= read_limit(limit, limit, str(value))
    if (bare := PurgeRule(place, **limits)).does_nothing:
        raise RuleError("The rule needs versions, period or delta. To keep all, set versions = -1.")
    if (section.delta or "").strip().startswith("~"):
        raise RuleError("A delta cannot start with ~. Remove that.")
    remarks += warnings_about(bare)
    named = [key for key in KINDS[kind] if given.get(key, "*") != "*"]
    if math.prod(len(_listed(key, given[key])) for key in named) > _MOST_COMBINATIONS:
        raise RuleError(f"Its lists make over {_MOST_COMBINATIONS:,} combinations. Use * in names.")
    choices = [
        [_condition(key, value, place, remarks) for value in _listed(key, given[key])]
        for key in named
    ]
    per = usual_grouping(kind) if section.per is None else section.per
    keys = [checked_key(kind, key) for key in ([per] if isinstance(per, str) else per)]
    return TomlRules(keys + named, [PurgeRule(place, each, **limits) for each in product(*choices)])


def _listed(key: str, given: Any) -> list[Any]:
    if given == []:
        raise RuleError(f"{key} is an empty list. Name a value, or remove it.")
    return given if isinstance(given, list) else [given]


def _condition(key: str, value: Any, place: SourceLocation, remarks: list[Finding]) -> Condition:
    if isinstance(value, dict) and list(value) == ["regex"] and isinstance(value["regex"], str):
        return Condition.fullmatch(key, Pattern(value["regex"]), takes_aliases=False)
    if type(value) not in (str, int) or not (text := str(value).strip()):
        raise RuleError(f"""{key} must be "a name", {{ regex = 'a pattern' }} or a list of them.""")
    if _LIKE_A_REGEX.search(text):
        message = f"In {text} only * is special. If it is a pattern, write {{ regex = '{text}' }}."
        remarks.append(place.warning(message))
    if "*" not in text:
        return Condition(key, text.casefold())
    source = "(?i)" + ".*".join(map(re.escape, text.split("*")))
    return replace(Condition.fullmatch(key, Pattern(source), takes_aliases=False), glob=text)
