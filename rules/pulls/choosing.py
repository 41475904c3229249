"""Selecting the wanted fields from a file's index."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass

from rainshed.rules.files import read_packaged
from rainshed.rules.pulls.indexes import WHOLE_ATMOSPHERE, IndexRecord

_NCEP = tomllib.loads(read_packaged("pulls/ncep.toml"))
NCEP_NAMES = {tuple(codes): name for name, codes in _NCEP["codes"].items()}
SHORT_NAMES: dict[str, list[str]] = _NCEP["names"]
WITH_STATISTICS: list[str] = _NCEP["with_statistics"]
_OF_THE_WHOLE_ATMOSPHERE: list[str] = _NCEP["whole_atmosphere"]
_PLAIN_NAMES = {tuple(entry): name for name, entry in SHORT_NAMES.items() if "_" not in name}
_WIND_AT_HEIGHT = re.compile(r"(\d+)(u|v|si)")


@dataclass(frozen=True)
class FieldSelection:
    """The wanted parameters, levels and members. An empty tuple accepts any."""

    params: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()
    members: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.params or self.levels or self.members)

    def among(self, records: Sequence[IndexRecord]) -> tuple[list[IndexRecord], list[str]]:
        """Return the wanted records in order, and a phrase for each wanted item not found."""
        chosen, unmatched = set[IndexRecord](), []
        reported = set[str]()
        for param in self.params:
            found, missing_levels = self._of_param(param, records)
            chosen.update(found or ())
            reported.update(missing_levels)
            unmatched += [f"{param} at {level}" for level in missing_levels]
            if found is None:
                unmatched.append(f"param {param}{_other_names(param.lower(), records)}")
        if not self.params:
            chosen = {each for each in records if not self.levels or each.level in self.levels}
        levels, members = {each.level for each in chosen}, {each.member or 0 for each in chosen}
        # A missing pressure level may already have been reported with its parameter.
        unmatched += [f"level {level}" for level in self.levels if level not in levels | reported]
        unmatched += [f"member {member}" for member in self.members if member not in members]
        if self.members:
            chosen = {each for each in chosen if (each.member or 0) in self.members}
        return [each for each in records if each in chosen], unmatched

    def _of_param(
        self, param: str, records: Sequence[IndexRecord]
    ) -> tuple[list[IndexRecord] | None, list[str]]:
        """Return a parameter's wanted records, or None if it has none, and its missing levels."""
        name = param.lower()
        found = [each for each in records if each.name.lower() == name]
        is_short_name = not found
        found = found or [each for each in records if _is_called(each, name)]
        if not found:
            return None, []
        if is_short_name:
            found = [each for each in found if not each.is_derived] or found
        isobaric = [each for each in found if is_pressure(each.level)]
        usual = isobaric if is_short_name else []
        if name in _OF_THE_WHOLE_ATMOSPHERE:
            usual = [each for each in found if each.level == WHOLE_ATMOSPHERE] or usual
        if not self.levels:
            return usual or found, []
        wanted = [each for each in found if each.level in self.levels]
        # A field of a single level comes whatever the pressures that are asked of the others.
        if not isobaric:
            return wanted or usual or found, []
        if usual and not is_pressure(usual[0].level) and all(map(is_pressure, self.levels)):
            return [*usual, *wanted], []
        missing = set(self.levels) - {each.level for each in wanted}
        named = [
            each for each in self.levels if each in missing and (is_pressure(each) or not wanted)
        ]
        return wanted, named


def short_name(record: IndexRecord) -> str | None:
    """Return the name under which a field of NCEP's is stored, if that is not its abbreviation."""
    name = _PLAIN_NAMES.get((record.name, record.level)) or _PLAIN_NAMES.get((record.name,))
    return f"{record.statistic}_{name}" if record.statistic and name in WITH_STATISTICS else name


def _is_called(record: IndexRecord, name: str) -> bool:
    """Tell whether `retrieve` finds this field by a short name.

    It also finds an average without its avg_, and a wind by its height, as in 80u.
    """
    stored = short_name(record)
    if wind := _WIND_AT_HEIGHT.fullmatch(name):
        is_there = record.level == f"{wind[1]} m above ground"
        return is_there and stored in (name, wind[2].replace("si", "ws"))
    return stored in (name, f"avg_{name}")


def _other_names(name: str, records: Sequence[IndexRecord]) -> str:
    """Name what a file has of the same quantity, such as 2t for t, to follow a failed name."""
    abbreviation, *levels = SHORT_NAMES.get(name, [""])
    alike = (e for e in records if e.name == abbreviation and (not levels or e.level in levels))
    names = {short_name(each) or each.name for each in alike}
    return f" (there is {', '.join(sorted(names))})" if names else ""


def is_pressure(level: str) -> bool:
    return re.fullmatch(r"[\d.]+", level) is not None
