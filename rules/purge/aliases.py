"""EDEX's names for our kinds, keys and values."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from pydantic import Field

from rainshed.config.sections import Section
from rainshed.errors import RuleError
from rainshed.rules.files import (
    validated,
)
from rainshed.rules.purge.kinds import KINDS

Name = str | int


class _Table(Section):
    plugins: dict[str, str] = Field(default_factory=dict)
    keys: dict[str, dict[str, str]] = Field(default_factory=dict)
    values: dict[str, dict[str, dict[str, list[Name] | Name]]] = Field(default_factory=dict)


@dataclass
class Aliases:
    """The table of EDEX's names, which are looked up in lower case.

    A plugin whose kind is "" is one whose data Rainshed does not store.
    """

    plugins: dict[str, str] = field(default_factory=lambda: {kind: kind for kind in KINDS})
    _keys: dict[tuple[str, str], str] = field(default_factory=dict)
    _values: dict[tuple[str, str], dict[str, list[str]]] = field(default_factory=dict)

    def update(self, given: Any) -> None:
        """Add the entries of a TOML table. Each replaces any of the same name."""
        table = validated(_Table, given)
        for plugin, kind in table.plugins.items():
            self.plugins[plugin] = kind and checked_kind(kind)
        for kind, keys in table.keys.items():
            for theirs, ours in keys.items():
                self._keys[kind, theirs] = checked_key(checked_kind(kind), ours)
        for kind, by_key in table.values.items():
            for key, values in by_key.items():
                known = self._values.setdefault((kind, checked_key(checked_kind(kind), key)), {})
                for ours, names in values.items():
                    known[ours] = list(map(str, names if isinstance(names, list) else [names]))

    def key(self, kind: str, theirs: str) -> str:
        """Return our name for one of EDEX's keys. Raises RuleError if there is none."""
        if (ours := self._keys.get((kind, theirs.lower()), theirs.lower())) not in KINDS[kind]:
            raise RuleError(
                f"The key {theirs!r} is not known for {kind}. Use {', '.join(KINDS[kind])}, "
                f"or name one of them for it under [aliases.keys.{kind}] in rainshed.toml."
            )
        return ours

    def names_of(self, kind: str, key: str, value: str) -> list[str]:
        """Return our own name for a value, followed by EDEX's names for it."""
        lower = value.lower()
        return [value] + [
            name.replace("{lower}", lower).replace("{upper}", value.upper())
            for ours, names in self._values.get((kind, key), {}).items()
            if value and fnmatchcase(lower, ours)
            for name in names
        ]


def checked_kind(text: str) -> str:
    if (kind := text.strip().lower()) not in KINDS:
        raise RuleError(f"There is no kind {text!r}. Use one of {', '.join(KINDS)}.")
    return kind


def checked_key(kind: str, text: str) -> str:
    if (key := text.strip().lower()) not in KINDS[kind]:
        raise RuleError(f"The kind {kind} has no key {text!r}. Use {', '.join(KINDS[kind])}.")
    return key
