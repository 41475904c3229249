"""Reading a rule file, the operator's or a packaged one, and reporting where it is wrong."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rainshed.config.toml import describe_errors, keys_of, parse_toml
from rainshed.errors import RuleError, SettingsError
from rainshed.findings import Finding, SourceLocation

MAX_RULE_FILE_BYTES = 4 * 2**20

Model = TypeVar("Model", bound=BaseModel)


def read_rule_file(path: Path) -> str | None:
    """Return a file's text, or None if it does not exist. A broken link raises RuleError."""
    if not os.path.lexists(path):
        return None
    line = None
    try:
        if path.stat().st_size <= MAX_RULE_FILE_BYTES:
            return path.read_text(encoding="utf-8-sig")
        cause = f"It is larger than {MAX_RULE_FILE_BYTES // 2**20} MiB. Is it the right file?"
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        cause = "It is not UTF-8 text. Save it as UTF-8."
    except OSError as error:
        cause = f"It cannot be read: {error.strerror}. Correct or remove it."
    raise RuleError(cause, location=SourceLocation(path, line))


def read_packaged(name: str) -> str:
    """Return the text of a file that is installed with `rainshed.rules`."""
    return files("rainshed.rules").joinpath(name).read_text(encoding="utf-8")


class TomlFile:
    """A rule file in TOML, which knows the lines of its tables. A missing file is empty."""

    def __init__(self, path: Path, text: str | None = None, *, keeps_case: bool = False) -> None:
        self._path = path
        self._text = (read_rule_file(path) or "") if text is None else text
        with errors_at(SourceLocation(path)):
            self.content = parse_toml(self._text, path, keeps_case=keeps_case)

    def locations(self, header: str) -> list[SourceLocation]:
        """Return the start of each table whose header matches a regex, or else the file itself."""
        opening = re.compile(rf"\s*+\[*+\s*+{header}", re.IGNORECASE)
        lines = [n for n, line in enumerate(self._text.split("\n"), 1) if opening.match(line)]
        return [SourceLocation(self._path, line) for line in lines] or [SourceLocation(self._path)]

    def tables(self, name: str) -> list[tuple[SourceLocation, dict[str, Any]]]:
        """Return each `[[name]]` with its location."""
        tables, places = self.content.get(name, []), self.locations(rf"{name}\s*[\]=]")
        if not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
            cause = f"Start each entry with [[{name}]], in double brackets."
            raise RuleError(cause, location=places[0])
        return [(places[min(n, len(places) - 1)], table) for n, table in enumerate(tables)]


def validated(model: type[Model], given: object, other_keys: Iterable[str] = ()) -> Model:
    """Validate a table, or raise RuleError. `other_keys` may be suggested besides the model's."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise RuleError(describe_errors(error, {*keys_of(model), *other_keys})) from None


@contextmanager
def errors_at(place: SourceLocation, subject: str = "") -> Iterator[None]:
    """Raise an error in the rules as a RuleError that names its place, and then `subject`."""
    try:
        yield
    except (RuleError, SettingsError) as error:
        message = f"{subject}: {error.message}" if subject else error.message
        raise RuleError(message, location=error.location or place) from None


@contextmanager
def collecting_faults(place: SourceLocation, remarks: list[Finding]) -> Iterator[None]:
    """Turn an error into a finding and go on, so that one reading finds every fault."""
    try:
        yield
    except (RuleError, SettingsError) as error:
        remarks.append((error.location or place).error(error.message))


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def raise_errors(findings: Iterable[Finding]) -> None:
    """Raise a RuleError that lists the errors among these findings, if there are any."""
    if errors := errors_in(findings):
        raise RuleError("\n".join(map(str, errors)))
