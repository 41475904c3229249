"""Which datasets rainshed.toml restricts. The file is read again whenever it changes."""

import logging
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError

from rainshed.config.datasets import DatasetSettings
from rainshed.config.settings import RULE_SECTIONS, SETTINGS_FILE, Settings
from rainshed.config.toml import parse_toml
from rainshed.errors import SettingsError
from rainshed.names import SPLIT_FROM
from rainshed.rules.typos import resembles

_SHORTEST_MISSPELT = 5
_DATASETS = TypeAdapter(tuple[DatasetSettings, ...])

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Restrictions:
    """The names, in lower case, that have `restricted = true` and `restricted = false`.

    With a `fault`, the file may restrict more than is known here.
    """

    restricted: frozenset[str] = frozenset()
    opened: frozenset[str] = frozenset()
    fault: str | None = None

    def updated(self, datasets: Iterable[DatasetSettings]) -> Self:
        """Apply the entries of a file. One that has only gone lifts no restriction.

        A file that is saved in part looks the same as one from which entries were removed.
        """
        stated = [each for each in datasets if "restricted" in each.model_fields_set]
        restricted = frozenset(each.name.lower() for each in stated if each.restricted)
        opened = frozenset(each.name.lower() for each in stated) - restricted
        return type(self)(restricted | (self.restricted - opened), opened)

    def with_successors(self, names: Iterable[str]) -> frozenset[str]:
        """Add the datasets that were split from these, unless they have their own entry."""
        given = frozenset(name.lower() for name in names)
        split = {new for new, old in SPLIT_FROM.items() if old in given & self.restricted}
        return given | (split - self.opened - self.restricted)


def current_restrictions(settings: Settings) -> Restrictions:
    """Return the settings' restrictions, with all that this process has read since it began."""
    at_start = Restrictions().updated(settings.dataset)
    return _reader(settings.home / SETTINGS_FILE, at_start).read()


def may_be_misspelt(written: str, meant: str) -> bool:
    """Tell whether a restriction may have been meant for a dataset of another name.

    This is stricter than for purge rules, because a false match hides open data.
    """
    first, second = (re.sub(r"[._+-]", "", name.lower()) for name in (written, meant))
    if first != second and re.sub(r"\d", "", first) == re.sub(r"\d", "", second):
        return False  # Such as another year or resolution.
    if max(len(first), len(second)) < _SHORTEST_MISSPELT and sorted(first) != sorted(second):
        return False
    return resembles(written, meant, is_code=True)


class _Reader:
    """A reader of rainshed.toml that parses it again only when its bytes change."""

    def __init__(self, file: Path, at_start: Restrictions) -> None:
        self._file = file
        self._known = at_start
        self._content: bytes | None = None
        self._lock = threading.Lock()

    def read(self) -> Restrictions:
        with self._lock:
            try:
                content = self._file.read_bytes()
            except OSError as error:
                return replace(self._known, fault=f"{self._file}: {error.strerror}.")
            if content != self._content:
                self._content, self._known = content, self._parsed(content)
                if self._known.fault:
                    _log.warning("%s Only admin tokens get data meanwhile.", self._known.fault)
            return self._known

    def _parsed(self, content: bytes) -> Restrictions:
        text = content.decode("utf-8-sig", errors="replace")
        try:
            given = parse_toml(text, self._file)
        except SettingsError as error:
            return replace(self._known, fault=str(error) if _may_restrict(text) else None)
        others = {key: value for key, value in given.items() if key != "dataset"}
        unknown = others.keys() - Settings.model_fields.keys() - set(RULE_SECTIONS)
        try:
            known = self._known.updated(_DATASETS.validate_python(given.get("dataset", ())))
        except ValidationError:
            return replace(self._known, fault=f"{self._file} has a fault in a [[dataset]].")
        if (unknown and _may_restrict(text)) or _has_restricting_key(others):
            return replace(known, fault=f"{self._file} has `restricted` outside a [[dataset]].")
        return known


@cache
def _reader(file: Path, at_start: Restrictions) -> _Reader:
    return _Reader(file, at_start)


def _may_restrict(text: str) -> bool:
    """Tell whether a word outside the comment lines resembles `restricted`."""
    lines = (line for line in text.replace("\0", "").splitlines() if line.lstrip()[:1] != "#")
    words = {word for line in lines for word in re.findall(r"[a-z]+", line.lower())}
    return bool(get_close_matches("restricted", words, 1, 0.75))


def _has_restricting_key(value: object) -> bool:
    if isinstance(value, dict):
        return value.get("restricted") is True or _has_restricting_key(list(value.values()))
    return isinstance(value, list) and any(map(_has_restricting_key, value))
