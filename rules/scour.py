"""Reading scour rules from scour.conf, scour_excludes.conf and the `[[scour]]` sections."""

import fnmatch
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from rainshed.config.sections import Section
from rainshed.config.settings import SETTINGS_FILE, Settings
from rainshed.errors import RuleError
from rainshed.findings import Finding, SourceLocation
from rainshed.rules.files import (
    TomlFile,
    collecting_faults,
    read_rule_file,
    validated,
)
from rainshed.rules.scour_folders import ProtectedPlaces, is_within, resolve_folder, scourable_roots
from rainshed.rules.typos import resembles

RULES_FILE, EXCLUDES_FILE = "scour.conf", "scour_excludes.conf"

_MOST_RULES = 2000
_LONGEST_PATTERN = 500
_AGES = [
    re.compile(form, re.ASCII)
    for form in (
        r"(?P<days>\d+)",
        r"(?P<days>\d+)?-(?P<hours>\d\d?)(:(?P<minutes>[0-5]\d)(:(?P<seconds>[0-5]\d))?)?",
        r"(?P<days>\d+)-(?P<hours>[01]\d|2[0-3])(?P<minutes>[0-5]\d)(?P<seconds>[0-5]\d)?",
        # A bare "m" is left out: someone who meant months would lose nearly everything.
        r"((?P<weeks>\d+(\.\d+)?) ?w(eeks?)? ?)?((?P<days>\d+(\.\d+)?) ?d(ays?)? ?)?"
        r"((?P<hours>\d+(\.\d+)?) ?h(ours?)? ?)?((?P<minutes>\d+) ?min(utes?|s)?)?",
    )
]
_UNITS = {"w", "d", "h", "min", "mins"} | {
    unit + ending for unit in ("week", "day", "hour", "minute") for ending in ("", "s")
}
_CLASSES = {"digit": "0-9", "upper": "A-Z", "lower": "a-z", "alpha": "A-Za-z", "alnum": "A-Za-z0-9"}
# In the place of a pattern, "#*#" is one.
_COMMENT = re.compile(r"^\s*#.*|\s#+(\s.*)?$")


@dataclass(frozen=True)
class ScourRule:
    """A rule that deletes the files in a folder which match a pattern and have reached an age.

    `folder`, and the folders `excluded` below it, are real paths or s3:// URLs.
    """

    place: SourceLocation
    folder: str
    age: timedelta
    pattern: str = "*"
    keep_last: bool = False
    excluded: tuple[str, ...] = ()

    @cached_property
    def matches(self) -> Callable[[str], object]:
        """A function that tells whether a file's base name matches the pattern."""
        return re.compile(fnmatch.translate(_as_fnmatch(self.pattern))).match

    def reaches(self, folder: str) -> bool:
        """Tell whether a folder is within the rule's, and is not excluded."""
        return is_within(folder, self.folder) and not any(
            is_within(folder, excluded) for excluded in self.excluded
        )

    def __str__(self) -> str:
        age = str(self.age).removesuffix(", 0:00:00")
        which = "" if self.pattern == "*" else f"{self.pattern} "
        return f"{self.place.brief} {which}older than {age}" + ", keep_last" * self.keep_last


class _Defaults(Section):
    keep_last: bool = False


class _Section(_Defaults):
    folder: str
    age: str
    pattern: str = Field("*", min_length=1)


def load_scour_rules(settings: Settings) -> tuple[list[ScourRule], list[Finding]]:
    """Return the valid rules, and remarks on the files.

    A faulty rule is left out. All are left out if the exclusions or defaults cannot be read.
    """
    remarks: list[Finding] = []
    toml, conf = settings.home / SETTINGS_FILE, settings.rules / RULES_FILE
    excludes = settings.rules / EXCLUDES_FILE
    written = _lines(conf, remarks)
    fatal: list[Finding] = []
    keep_last = False
    with collecting_faults(SourceLocation(toml), fatal):
        sections, keep_last = _sections(toml, fatal)
        written += sections
    if len(written) > _MOST_RULES:
        message = f"There are over {_MOST_RULES:,} scour rules. Cover folders by their parent."
        fatal.append(written[_MOST_RULES][0].error(message))
    if not written and not fatal:
        return [], remarks
    with collecting_faults(SourceLocation(toml), fatal):
        bounds = ProtectedPlaces.of(settings)
    excluded = _excluded(excludes, settings, fatal)
    if fatal:
        stop = "Nothing is scoured until this is corrected."
        return [], remarks + [replace(each, message=f"{each.message} {stop}") for each in fatal]
    rules = []
    for place, keys in written:
        with collecting_faults(place, remarks):
            rule = _rule(place, {"keep_last": keep_last} | keys, settings)
            bounds.check(rule.folder)
            remarks += _warnings_about(rule, excluded, settings)
            if rule.folder not in excluded:
                below = tuple(each for each in excluded if is_within(each, rule.folder))
                rules.append(replace(rule, excluded=below))
    return rules, sorted(remarks, key=lambda each: (str(each.place.file), each.place.line or 0))


def parse_age(text: str) -> timedelta:
    for form in _AGES:
        if (found := form.fullmatch(text.strip().lower())) and found[0]:
            try:
                return timedelta(**{unit: float(n) for unit, n in found.groupdict().items() if n})
            except OverflowError:
                break
    raise RuleError(
        f"{text!r} is not an age. Write days, days-HH, days-HH:MM, days-HHMMSS or -HH:MM, "
        "or a number with w, d, h or min, as in 36h."
    )


def _lines(file: Path, remarks: list[Finding]) -> list[tuple[SourceLocation, dict[str, Any]]]:
    written = []
    for place, line in _numbered_lines(file, remarks):
        words = _COMMENT.sub("", line).split()
        if words[3:] and words[3].startswith("#"):
            del words[3:]
        if len(words) in (2, 3):
            written.append((place, dict(zip(("folder", "age", "pattern"), words, strict=False))))
        elif words:
            advice = "Write a folder, an age and at most one pattern, with no blank in any of them."
            remarks.append(place.error(f"{line!r} is not a rule. {advice}"))
    return written


def _numbered_lines(file: Path, remarks: list[Finding]) -> list[tuple[SourceLocation, str]]:
    lines: list[str] = []
    with collecting_faults(SourceLocation(file), remarks):
        lines = (read_rule_file(file) or "").split("\n")
    return [(SourceLocation(file, number), line.strip()) for number, line in enumerate(lines, 1)]


def _sections(
    file: Path, fatal: list[Finding]
) -> tuple[list[tuple[SourceLocation, dict[str, Any]]], bool]:
    """Return the `[[scour]]` sections that are rules, and the default for `keep_last`."""
    toml = TomlFile(file)
    if isinstance(single := toml.content.get("scour"), dict):
        toml.content["scour"] = [single]
    written, keep_last = [], False
    for place, keys in toml.tables("scour"):
        if keys.keys() & {"folder", "age"}:
            written.append((place, keys))
            continue
        with collecting_faults(place, fatal):
            keep_last |= validated(_Defaults, keys, _Section.model_fields).keep_last
    return written, keep_last


def _excluded(file: Path, settings: Settings, fatal: list[Finding]) -> list[str]:
    """Read the excluded folders. One that is missing may be a typo for any other, so is a fault."""
    if not os.path.lexists(file):
        for other in file.parent.glob("[!.]*"):
            stem = other.name.partition(".")[0]
            is_alike = len(stem) > len("scour") and resembles(stem, file.stem)
            if is_alike or "exclu" in other.name.lower():
                fatal.append(SourceLocation(other).error(f"It is not read. Name it {file.name}."))
        if os.path.lexists(other := settings.home / file.name):
            fatal.append(SourceLocation(other).error(f"It is not read. Move it to {file.parent}."))
    folders = []
    for place, line in _numbered_lines(file, fatal):
        if path := _COMMENT.sub("", line).strip():
            with collecting_faults(place, fatal):
                if "://" in (folder := resolve_folder(path, settings)):
                    folders.append(folder)  # The scour itself asks the bucket.
                # The second, in case what looks like a comment is part of the name.
                elif found := list(filter(os.path.isdir, [folder, resolve_folder(line, settings)])):
                    folders += found
                else:
                    raise RuleError(no_such_exclusion(folder))
    return list(dict.fromkeys(folders))


def no_such_exclusion(folder: str) -> str:
    return (
        f"There is no folder {folder} to exclude. Correct the line, remove it, or make the folder."
    )


def _rule(place: SourceLocation, keys: dict[str, Any], settings: Settings) -> ScourRule:
    if type(keys.get("age")) is int and keys["age"] < 0:
        raise RuleError('The age is negative. Write days, or hours as in "6h".')
    if "age" in keys:
        keys = keys | {"age": str(keys["age"])}
    section = validated(_Section, keys)
    if len(section.pattern) > _LONGEST_PATTERN:
        raise RuleError(f"The pattern is over {_LONGEST_PATTERN} characters long. Shorten it.")
    if "/" in section.pattern:
        raise RuleError("A pattern is matched against base names. Put the path in the folder.")
    if section.pattern.lower() in _UNITS:
        joined = section.age + section.pattern
        raise RuleError(f"{section.pattern} would be a pattern. For an age, write {joined}.")
    _as_fnmatch(section.pattern)
    folder, age = resolve_folder(section.folder, settings), parse_age(section.age)
    return ScourRule(place, folder, age, section.pattern, section.keep_last)


def _warnings_about(rule: ScourRule, excluded: list[str], settings: Settings) -> list[Finding]:
    """Return a warning or a note if a valid rule is unlikely to do what was meant."""
    if rule.folder in excluded:
        message = f"{rule.folder} is in {EXCLUDES_FILE}, so this deletes nothing. Remove one."
        return [rule.place.warning(message)]
    if not rule.age:
        return [rule.place.warning("An age of 0 deletes files however new they are.")]
    if re.fullmatch(r"""(["']).*\1""", rule.pattern):
        message = f"The quotes of {rule.pattern} are matched too, as in LDM. Remove them."
        return [rule.place.warning(message)]
    is_ours = "://" in rule.folder or rule.folder in scourable_roots(settings).values()
    if not is_ours and not os.path.lexists(rule.folder):
        first = rule.folder.removeprefix(f"{settings.data}/").partition("/")[0]
        if first != first.lower() and first.lower() in scourable_roots(settings):
            message = f"There is no {rule.folder}. For Rainshed's own, write {first.lower()}."
            return [rule.place.warning(message)]
        return [rule.place.note(f"There is no {rule.folder} yet, so it is skipped.")]
    return []


def _as_fnmatch(pattern: str) -> str:
    """Translate a shell pattern for `fnmatch`.

    Python would read the shell's `[^a]` as "^ or a", and so delete just what was to be kept.
    """

    def members(named: re.Match[str]) -> str:
        if named[1] not in _CLASSES:
            raise RuleError(f"The class {named[0]} is not supported. List its characters.")
        return _CLASSES[named[1]]

    def respelt(part: re.Match[str]) -> str:
        if part[1]:
            return f"[{part[1]}]" if part[1] in "*?[" else part[1]
        return "[!" + part[0][2:] if part[0].startswith("[^") else part[0]

    return re.sub(r"\\(.)|\[[!^]?+\]?+[^]]*\]", respelt, re.sub(r"\[:(\w+):\]", members, pattern))
