"""The metadata that a site asks of netCDF files: a packaged profile, and the operator's over it."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any, Literal

import re2
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rainshed.errors import RuleError
from rainshed.findings import SourceLocation
from rainshed.rules.files import option_faults, read_packaged, read_rule_file

PROFILE_FILE = "profile.toml"

_KEYS = (
    *("checks", "attribute", "data", "variable", "dataset", "name", "references", "names"),
    *("coordinates", "mandatory", "aliases", "vocabulary", "form", "pattern", "separator"),
    *("example", "same"),
)


@cache
def compiled_pattern(pattern: str) -> Any:
    """Compile a regex with RE2, which takes linear time whatever a file holds."""
    options = re2.Options()
    options.log_errors, options.dot_nl = False, True
    return re2.compile(pattern, options)


def _valid_pattern(pattern: str) -> str:
    try:
        compiled_pattern(pattern)
    except re2.error:
        raise ValueError(f"{pattern!r} is not a regular expression") from None
    return pattern


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _lowered(value: object) -> object:
    return value.strip().lower().replace("-", "") if isinstance(value, str) else value


Form = Literal["text", "date", "email", "url", "number", "latitude", "longitude", "units"]
Words = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class AttributeRule(_Table):
    mandatory: bool = False
    aliases: Words = ()
    vocabulary: Words = ()
    form: Annotated[Form, BeforeValidator(_lowered)] = "text"
    pattern: Annotated[str, AfterValidator(_valid_pattern)] = ""
    separator: str = ""
    example: str = ""


class GlobalRule(AttributeRule):
    same: bool = False


class VariableRule(_Table):
    mandatory: bool = False
    attribute: dict[str, AttributeRule] = {}


class Checks(_Table):
    references: bool = True
    names: bool = True
    coordinates: bool = True


class Profile(_Table):
    checks: Checks = Checks()
    attribute: dict[str, GlobalRule] = {}
    data: dict[str, AttributeRule] = {}
    variable: dict[str, VariableRule] = {}


class _Override(Profile):
    name: Words = Field(min_length=1)


class _File(Profile):
    dataset: Annotated[tuple[_Override, ...], BeforeValidator(_listed)] = ()


@dataclass(frozen=True)
class Profiles:
    """The packaged profile and the operator's, in that order."""

    files: Sequence[_File]

    def of(self, dataset: str) -> Profile:
        """Merge the layers that apply to a dataset. Each sets only its own keys; the last wins."""
        overrides = [
            override
            for file in self.files
            for override in file.dataset
            if any(fnmatchcase(dataset.lower(), glob.strip().lower()) for glob in override.name)
        ]
        layers = [
            layer.model_dump(exclude_unset=True, exclude={"dataset", "name"})
            for layer in (*self.files, *overrides)
        ]
        return Profile.model_validate(reduce(_overlaid, layers))


def load_profiles(rules_folder: Path) -> Profiles:
    path = rules_folder / PROFILE_FILE
    try:
        own = _File.model_validate(tomllib.loads(read_rule_file(path) or ""))
    except ValidationError as error:
        raise RuleError(f"{option_faults(error, _KEYS)}", location=SourceLocation(path)) from None
    except (ValueError, RecursionError) as error:
        raise RuleError(f"It is not valid TOML: {error}.", location=SourceLocation(path)) from None
    default = _File.model_validate(tomllib.loads(read_packaged("validation/default_profile.toml")))
    return Profiles([default, own])


def _overlaid(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    spellings = {key.lower(): key for key in below}
    merged = dict(below)
    for given, value in above.items():
        key = spellings.get(given.lower(), given)
        merged[key] = _overlaid(below.get(key, {}), value) if isinstance(value, dict) else value
    return merged
