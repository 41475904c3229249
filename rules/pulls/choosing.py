"""Which of a file's fields are wanted, and what was asked for that it does not have."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass

from rainshed.rules.files import read_packaged
from rainshed.rules.pulls.indexes import Record

_NCEP = tomllib.loads(read_packaged("pulls/ncep.toml"))
NCEP_NAMES = {tuple(codes): name for name, codes in _NCEP["codes"].items()}
_SHORT_NAMES: dict[str, list[str]] = _NCEP["names"]


@dataclass(frozen=True)
class Choice:
    """What is left empty may be anything."""

    params: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()
    members: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.params or self.levels or self.members)

    def among(self, records: Sequence[Record]) -> tuple[list[Record], list[str]]:
        """Those that are wanted, in their order, and a phrase for each wish that none meets."""
        chosen, unmatched = set[Record](), []
        for param in self.params:
            found, lacking = self._of_param(param, records)
            chosen.update(found)
            unmatched += lacking
        if not self.params:
            chosen = {each for each in records if not self.levels or each.level in self.levels}
        levels, members = {each.level for each in chosen}, {each.member or 0 for each in chosen}
        # A pressure level that a parameter lacks has been named with it.
        unmatched += [
            f"level {level}"
            for level in self.levels
            if level not in levels and not any(w.endswith(f" at {level}") for w in unmatched)
        ]
        unmatched += [f"member {member}" for member in self.members if member not in members]
        if self.members:
            chosen = {each for each in chosen if (each.member or 0) in self.members}
        return [each for each in records if each in chosen], unmatched

    def _of_param(self, param: str, records: Sequence[Record]) -> tuple[list[Record], list[str]]:
        name, *implied = _SHORT_NAMES.get(param.lower(), [""])
        found = [each for each in records if each.name.lower() == param.lower()]
        is_short_name = not found
        found = found or [each for each in records if each.name == name]
        if is_short_name and implied:
            found = [each for each in found if each.level in implied]
        if not found:
            return [], [f"param {param}"]
        isobaric = [each for each in found if is_pressure(each.level)]
        if not self.levels:
            return (isobaric if is_short_name and isobaric else found), []
        wanted = [each for each in found if each.level in self.levels]
        # A field of a single level comes whatever the pressures that are asked of the others.
        if not isobaric:
            return wanted or found, []
        lacking = set(self.levels) - {each.level for each in wanted}
        named = [
            each for each in self.levels if each in lacking and (is_pressure(each) or not wanted)
        ]
        return wanted, [f"{param} at {level}" for level in named]


def is_pressure(level: str) -> bool:
    return re.fullmatch(r"[\d.]+", level) is not None
