"""What is expected of a file: the packaged suite of its kind, and the operator's entries."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from rainshed.config.sections import Texts
from rainshed.errors import RuleError
from rainshed.findings import Severity, SourceLocation
from rainshed.metadata import Quantity
from rainshed.names import matches_glob
from rainshed.rules.files import (
    TomlFile,
    errors_at,
    read_packaged,
    validated,
)
from rainshed.rules.validation.units import parse_units

GENERAL = "general"
MAX_ENTRIES = 1000


def _two_numbers(given: object) -> object:
    if not isinstance(given, list) or [type(each) in (int, float) for each in given] != [True] * 2:
        raise ValueError("give two numbers, as in [1900, 2100]")
    return given


def _in_order(limits: tuple[float, float]) -> tuple[float, float]:
    if not limits[0] <= limits[1]:
        raise ValueError("give the lower limit first")
    return limits


def _known_units(text: str) -> str:
    if parse_units(text) is None:
        raise ValueError(f"{text!r} is not a unit; write it as CF does, like 'K' or 'm s-1'")
    return text


Check = Literal["range", "missing", "finite", "coordinates", "times"]
Action = Literal["warn", "quarantine", "ignore"]
Number = Annotated[float, Field(strict=True)]
Limits = Annotated[tuple[Number, Number], BeforeValidator(_two_numbers), AfterValidator(_in_order)]
Share = Annotated[Number, Field(ge=0, le=1)]
Units = Annotated[str, AfterValidator(_known_units)]
Globs = Annotated[Texts, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class Suite(_Table):
    actions: dict[Check, Action]
    missing: Share
    missing_per: Literal["item", "file"]
    years: Limits


class UsualRange(_Table):
    """The values that a quantity plausibly takes. default_suites.toml explains the keys."""

    limits: Limits
    units: Units | None = None
    check: Check = "range"
    standard_names: tuple[str, ...] = ()
    named: re.Pattern[str] | None = None
    spelt: re.Pattern[str] | None = None
    confused_with: tuple[Units, ...] = ()
    except_kinds: tuple[str, ...] = ()


class Defaults(_Table):
    suites: dict[str, Suite]
    ranges: tuple[UsualRange, ...]
    derived: re.Pattern[str]


class ExpectEntry(_Table):
    """One `[[expect]]` of the operator's file."""

    dataset: Globs
    variables: Globs | None = None
    action: Action
    range: Limits | None = None
    units: Units | None = None
    missing: Share | None = None
    years: Limits | None = None
    default: Check | None = None
    expectation: str | None = None
    arguments: dict[str, Any] = {}

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        forms = ("range", "missing", "years", "default", "expectation")
        if sum(getattr(self, form) is not None for form in forms) != 1:
            raise ValueError(f"give exactly one of {', '.join(forms)}")
        if self.units and not self.range:
            raise ValueError("units goes only with range")
        if self.arguments and not self.expectation:
            raise ValueError("arguments goes only with expectation")
        if self.action == "ignore" and not self.default:
            raise ValueError("only a default can be ignored; say warn or quarantine")
        if self.variables and (self.years or self.default == "times"):
            raise ValueError("times belong to the whole file, so leave out variables")
        return self

    def picks(self, quantity: Quantity) -> bool:
        """Tell whether the entry applies to a quantity.

        It may be named with or without its group, or by its standard name.
        """
        if self.variables is None:
            return True
        names = (quantity.name, quantity.name.rpartition("/")[2], quantity.standard_name)
        return any(matches_glob(name, *self.variables) for name in names if name)


@dataclass(frozen=True)
class Suites:
    """The default suites and the operator's entries.

    `entries` are in order, under the labels that messages give them.
    """

    defaults: Defaults
    entries: dict[str, ExpectEntry]
    places: dict[str, SourceLocation]

    def suite_of(self, kind: str) -> Suite:
        return self.defaults.suites.get(kind, self.defaults.suites[GENERAL])

    def entries_of(self, dataset: str) -> dict[str, ExpectEntry]:
        return {
            label: entry
            for label, entry in self.entries.items()
            if matches_glob(dataset, *entry.dataset)
        }


def severity_of(action: Action) -> Severity:
    return "quarantine" if action == "quarantine" else "warn"


def load_suites(rules_folder: Path) -> Suites:
    """Load the defaults, and the operator's `validation.toml` if there is one."""
    defaults = Defaults.model_validate(
        tomllib.loads(read_packaged("validation/default_suites.toml"))
    )
    path = rules_folder / "validation.toml"
    toml, entries, places = TomlFile(path, keeps_case=True), {}, {}
    with errors_at(SourceLocation(path)):
        if unknown := toml.content.keys() - {"expect"}:
            raise RuleError(f"unknown key {min(unknown)!r}. Start each entry with [[expect]].")
        if len(tables := toml.tables("expect")) > MAX_ENTRIES:
            raise RuleError(f"It has more than {MAX_ENTRIES} entries. Join some with globs.")
    for number, (place, table) in enumerate(tables, 1):
        label = f"{path.name}, entry {number}"
        with errors_at(place, f"entry {number}"):
            entries[label], places[label] = validated(ExpectEntry, table), place
    return Suites(defaults, entries, places)
