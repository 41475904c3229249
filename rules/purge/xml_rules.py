"""Reading one of EDEX's purge rule files."""

import difflib
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rainshed.errors import RuleError
from rainshed.findings import Finding, SourceLocation
from rainshed.rules.files import collecting_faults, read_rule_file
from rainshed.rules.purge.limits import read_flag, read_limit, warnings_about, without_limits
from rainshed.rules.purge.model import Condition, PurgeRule
from rainshed.rules.routing.patterns import java
from rainshed.rules.xml import Element, parse_xml

_LIMITS = {
    "versionsToKeep": "versions",
    "period": "period",
    "delta": "delta",
    "round": "round",
    "modTimeToWait": "wait",
    "logOnly": "log_only",
}
_CHILDREN = {
    "purgeRuleSet": ("key", "defaultRule", "rule"),
    "rule": (*_LIMITS, "ruleDescription", "id", "keyValue"),
    "defaultRule": (*_LIMITS, "ruleDescription", "id"),
    "id": ("pluginName", "key"),
}
# Real values hold dots and brackets: FF.W, Imager 13 micron (IR).
_LIKE_A_REGEX = re.compile(r"[*+?|\[\]{}^$\\]|\.$")


@dataclass
class RuleFile:
    """The content of one file. `rules` may hold defaults too, in EDEX's older form."""

    place: SourceLocation
    keys: list[str] = field(default_factory=list)
    rules: list[PurgeRule] = field(default_factory=list)
    defaults: list[PurgeRule] = field(default_factory=list)


def read_xml_rules(file: Path, our_key: Callable[[str], str], remarks: list[Finding]) -> RuleFile:
    """Read a file. The result is valid only if no fault was added to `remarks`."""
    read, root = RuleFile(SourceLocation(file)), None
    with collecting_faults(read.place, remarks):
        root = parse_xml(read_rule_file(file) or "", file, "purgeRuleSet", remarks)
    if root is None:
        return read
    remarks += _unknown_parts(root)
    for key in _children(root, "key"):
        read.keys.append(key.text.strip())
        with collecting_faults(key.place, remarks):
            read.keys[-1] = our_key(read.keys[-1])
    for tag, rules in (("defaultRule", read.defaults), ("rule", read.rules)):
        for element in _children(root, tag):
            with collecting_faults(element.place, remarks):
                rules.append(_rule(element, read.keys, remarks))
    return read


def _rule(element: Element, keys: list[str], remarks: list[Finding]) -> PurgeRule:
    for old_key in (key for each in _children(element, "id") for key in _children(each, "key")):
        if old_key.text.strip().lower() != "default":
            raise RuleError("Only the key default can be read in an <id>. Use <keyValue>.")
    limits: dict[str, Any] = {}
    count = len(remarks)
    for tag, limit in _LIMITS.items():
        for number, child in enumerate(_children(element, tag)):
            with collecting_faults(child.place, remarks):
                if number:
                    raise RuleError(f"The rule has <{tag}> twice. Keep one.")
                limits |= read_limit(limit, tag, child.text)
    is_readable = len(remarks) == count
    rule = PurgeRule(element.place, _conditions(element, keys, remarks), **limits)
    if rule.delta and not (delta := _children(element, "delta")[0]).text.strip().startswith("="):
        message = "Without = before its delta the whole rule does nothing, as in EDEX. Add the =."
        remarks.append(delta.place.warning(message))
        return without_limits(rule)
    remarks += warnings_about(rule) if is_readable else []
    return rule


def _conditions(element: Element, keys: list[str], remarks: list[Finding]) -> tuple[Condition, ...]:
    values = _children(element, "keyValue")
    if len(values) > len(keys):
        raise RuleError("The rule has more values than the file has keys. Add a <key> for each.")
    conditions = []
    for key, value in zip(keys, values, strict=False):
        with collecting_faults(value.place, remarks):
            flags = [read_flag("regex", e.attributes.get("regex", "0")) for e in (element, value)]
            if not (text := value.text.strip()):
                raise RuleError("The <keyValue> is empty. Give it a value.")
            conditions.append(
                Condition.fullmatch(key, java(text)) if any(flags) else Condition(key, text)
            )
            if not any(flags) and _LIKE_A_REGEX.search(text):
                message = f'{text} is taken literally. If it is a pattern, add regex="true".'
                remarks.append(value.place.warning(message))
    padding = [Condition.fullmatch(key, java(".*")) for key in keys[len(values) :]]
    return (*conditions, *padding) if values else ()


def _unknown_parts(element: Element) -> Iterator[Finding]:
    """Yield a fault for each unknown element, attribute or text.

    Ignoring one might delete too much.
    """
    attributes = ("regex",) if element.tag in ("rule", "defaultRule", "keyValue") else ()
    for name in element.attributes:
        if name not in attributes and not name.startswith(("xmlns", "xsi:")):
            advice = _advice(name, attributes)
            yield element.place.error(f"<{element.tag}> has no attribute {name}. {advice}")
    tags = _CHILDREN.get(element.tag, ())
    if tags and (text := element.text.strip()):
        yield element.place.error(f"<{element.tag}> holds the loose text {text[:40]!r}. Tag it.")
    for child in element.children:
        if child.tag in tags:
            yield from _unknown_parts(child)
        else:
            advice = _advice(child.tag, tags)
            yield child.place.error(f"<{child.tag}> is unknown in <{element.tag}>. {advice}")


def _advice(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"Write {close[0]}." if close else "Remove it."


def _children(element: Element, tag: str) -> list[Element]:
    return [child for child in element.children if child.tag == tag]
