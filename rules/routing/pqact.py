"""Parsing LDM's pqact.conf."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rainshed.errors import RuleError
from rainshed.feed_types import feed_mask
from rainshed.findings import Finding, SourceLocation
from rainshed.rules.files import collecting_faults
from rainshed.rules.routing.actions import OPTIONS, Execute, Ingest, NoOp, Option, Pipe
from rainshed.rules.routing.commands import CommandTemplate
from rainshed.rules.routing.confinement import confined_write, is_code
from rainshed.rules.routing.patterns import posix
from rainshed.rules.routing.table import ActionTemplate, Entry, RoutingTable
from rainshed.rules.routing.templates import LDM, Template, placeholder_warnings

_WORD = re.compile(r'(?:"[^"]*"|[^ \t"])+')
_KINDS = {"FILE": "file", "STDIOFILE": "file", "PIPE": "pipe", "EXEC": "exec", "NOOP": "noop"}
_ACTION = f"(?:{'|'.join(_KINDS)})"
_WHOLE_ENTRY = re.compile(rf"\s+(?:[^\t]+\t+){{0,2}}{_ACTION}(?:\t|\s*$)")
_LEFT_OUT = ("DBFILE", "SPIPE", "XPIPE")
_USE_TABS = "Only tabs separate the feed type, the pattern, the action and its arguments"


@dataclass(frozen=True)
class _Field:
    text: str
    place: SourceLocation


def parse_pqact(text: str, file: Path) -> RoutingTable:
    table = RoutingTable()
    for fields in _entries(text, file, table.remarks):
        if entry := _entry(fields, table.remarks):
            table.entries.append(entry)
    return table


def _entries(text: str, file: Path, remarks: list[Finding]) -> Iterator[list[_Field]]:
    """Yield the tab-separated fields of each entry, with its continuation lines joined."""
    fields: list[_Field] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        place = SourceLocation(file, number)
        if line.lstrip().startswith("#"):
            if not line.startswith("#"):
                warning = (
                    "LDM joins the next entry to this one after an indented comment, or drops it"
                )
                remarks.append(place.warning(f"{warning}. Move the # to column 1."))
            continue
        if fields and not line.startswith((" ", "\t")):
            yield fields
            fields = []
        if len(fields) >= 3 and _WHOLE_ENTRY.match(line):
            warning = "This line is indented, so it gives arguments to the entry above"
            remarks.append(place.warning(f"{warning}. Unindent it, or comment it out."))
        fields += [_Field(part, place) for part in re.split(r"\t+", line.strip()) if part]


def _entry(fields: list[_Field], remarks: list[Finding]) -> Entry | None:
    if len(fields) < 3:
        last = fields[-1]
        has_spaces = len(" ".join(field.text for field in fields).split()) >= 3
        cause = f"{_USE_TABS}, and this entry has spaces or no action. Use tabs."
        if not has_spaces:
            cause = "The entry has no action. Indent the line that continues it, with no gap."
        remarks.append(last.place.error(cause))
        return None
    feed, pattern, action, *arguments = fields
    with collecting_faults(feed.place, remarks):
        if re.match(r"\w+ +[^-|+) ]", feed.text):
            raise RuleError(f"{_USE_TABS}. Put one after {feed.text.split()[0]}.")
        mask = feed_mask(feed.text)
        with collecting_faults(pattern.place, remarks):
            if re.search(rf" {_ACTION}( |$)", pattern.text) and action.text.upper() not in _KINDS:
                raise RuleError(f"{_USE_TABS}. Put one after the pattern.")
            compiled = posix(pattern.text)
            if re.search(r"(?<!\\)\\[dD]", pattern.text):
                warning = r"In LDM's patterns \d is the letter d. Write [0-9] for a digit."
                remarks.append(pattern.place.warning(warning))
            with collecting_faults(action.place, remarks):
                warnings: list[str] = []
                words = _words(" ".join(field.text for field in arguments))
                plans = _plans(action.text.strip(), words, compiled.group_count, warnings)
                remarks += [action.place.warning(warning) for warning in warnings]
                return Entry(feed.place, compiled, plans, mask)
    return None


def _words(text: str) -> list[str]:
    if text.count('"') % 2:
        raise RuleError('A quotation is not closed. Add the other ".')
    return [word.replace('"', "") for word in _WORD.findall(text)]


def _plans(action: str, words: list[str], groups: int, warnings: list[str]) -> list[ActionTemplate]:
    if not (kind := _KINDS.get(action.upper())):
        if action.split()[0].upper() in _KINDS:
            raise RuleError(f"{_USE_TABS}. Put one after {action.split()[0]}.")
        known = "is not supported" if action.upper() in _LEFT_OUT else "is not an action"
        raise RuleError(f"{action} {known}. Use one of {', '.join(_KINDS)}.")
    if kind == "noop":
        return [NoOp()]
    options = _take_options(kind, words, warnings)
    if not words:
        raise RuleError(f"{action} needs {'a path' if kind == 'file' else 'a command'}. Add one.")
    warnings += _placeholders(words)
    templates = [Template(word, LDM) for word in words]
    if (highest := max(template.highest_group for template in templates)) > groups:
        warnings.append(f"The pattern has no group {highest}, so \\{highest} is always empty.")
    if kind != "file":
        # LDM never repeats a command, so it may be unsafe to repeat.
        once = kind == "exec" or Option.CLOSE in options
        return [CommandTemplate(Pipe if kind == "pipe" else Execute, templates, options, once)]
    if len(words) > 1:
        warnings.append(f'Only the last word, {words[-1]}, is the path. Put it all in "quotes".')
    return [
        lambda match: confined_write(templates[-1].pieces(match), options),
        *([Ingest()] if Option.EDEX in options else []),
    ]


def _placeholders(words: list[str]) -> Iterator[str]:
    for number, word in enumerate(words):
        if not is_code(words[:number]):
            yield from placeholder_warnings(word)


def _take_options(kind: str, words: list[str], warnings: list[str]) -> tuple[Option, ...]:
    """Remove the leading options from `words`, and return them. LDM reads only two letters."""
    options = []
    while words and words[0].startswith("-"):
        word = words.pop(0)
        option = next((option for option in OPTIONS[kind] if option[:2] == word[1:3]), None)
        options += [option] if option else []
        if not option or not option.startswith(word[1:]):
            effect = f"is taken for -{option}" if option else "is ignored"
            warnings.append(f"{word} {effect}. The options are -{', -'.join(OPTIONS[kind])}.")
    return tuple(options)
