"""Which roots a field may be stored on: FDB's `local`, `remote`, `select` and `dist`, nested."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import yaml
from pydantic import TypeAdapter, ValidationError

from rainshed.config.server import OtherSiteSettings
from rainshed.config.settings import SETTINGS_FILE, Settings
from rainshed.config.toml import describe_errors
from rainshed.errors import RuleError
from rainshed.findings import SourceLocation
from rainshed.locations import checked_location
from rainshed.rules.files import (
    errors_at,
    read_rule_file,
)
from rainshed.rules.routing.patterns import Pattern

DEFAULT_ROOT = "store"
FDB_CONFIG = "config.yaml"
MOST_STORES = 1000
DEEPEST = 20
# In a selection: the values of the first level, joined by colons, which FDB's spaces match.
_RUN = ""
_FLAG = TypeAdapter(bool)

Selection = Mapping[str, Pattern]


class Store(Protocol):
    """A node in the composition of stores."""

    @property
    def roots(self) -> list[str]:
        """The names of all the roots that it may write to."""
        ...

    def ranked(self, key: Mapping[str, str], unit: str) -> list[str]:
        """Return the roots that may take this key, the best first.

        All keys of one `unit` get the same order.
        """
        ...


@dataclass(frozen=True)
class Local:
    """One root: a folder, or a place in a bucket."""

    name: str

    @property
    def roots(self) -> list[str]:
        return [self.name]

    def ranked(self, key: Mapping[str, str], unit: str) -> list[str]:
        return [self.name]


@dataclass(frozen=True)
class Remote(Local):
    """Another site, which owns what it is sent. Its name is its URL."""

    site: OtherSiteSettings


@dataclass(frozen=True)
class Dist:
    """Stores that share the data between them, by rendezvous hashing.

    A new lane takes its share from each of the others, and nothing else moves.
    """

    lanes: Sequence[Store]

    @property
    def roots(self) -> list[str]:
        return _roots_of(self.lanes)

    def ranked(self, key: Mapping[str, str], unit: str) -> list[str]:
        def weight(lane: Store) -> bytes:
            return hashlib.blake2b(repr((lane.roots[:1], unit)).encode()).digest()

        lanes = sorted(self.lanes, key=weight) if len(self.lanes) > 1 else self.lanes
        return [root for lane in lanes for root in lane.ranked(key, unit)]


@dataclass(frozen=True)
class Choice:
    selection: Selection
    excludes: Sequence[Selection]
    store: Store


@dataclass(frozen=True)
class Select:
    """Stores of which the first whose selection matches a key takes it."""

    choices: Sequence[Choice]

    @property
    def roots(self) -> list[str]:
        return _roots_of(choice.store for choice in self.choices)

    def ranked(self, key: Mapping[str, str], unit: str) -> list[str]:
        for choice in self.choices:
            if _fits(choice.selection, key) and not any(_fits(s, key) for s in choice.excludes):
                return choice.store.ranked(key, unit)
        return []


def with_run(key: Mapping[str, str], first_level: Iterable[str]) -> dict[str, str]:
    """Add the joined values of the first level to a key, for FDB's `spaces` to match."""
    return {**key, _RUN: ":".join(first_level)}


def load_stores(settings: Settings) -> Store:
    """Read the composition from `[store]` or FDB's config.yaml. The default is `storage.store`."""
    file = settings.rules / FDB_CONFIG
    text = read_rule_file(file)
    if settings.store and text is not None:
        raise RuleError(
            f"It and [store] in {SETTINGS_FILE} both say where to store. Keep one.",
            location=SourceLocation(file),
        )
    if text is None and not settings.store:
        return Local(DEFAULT_ROOT)
    if text is None:
        return _Reader(settings.home / SETTINGS_FILE).store(settings.store, "store")
    try:
        return _Reader(file).store(yaml.load(text, _Loader), "the top")
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = SourceLocation(file, mark.line + 1 if mark else None)
        cause = getattr(error, "problem", error)
        raise RuleError(f"It is not YAML ({cause}). Correct it.", location=place) from None


class _Loader(yaml.SafeLoader):
    """A YAML loader that leaves numbers as text, since it would read the expver 0012 as 10."""


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


class _Reader:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._count = 0

    def store(self, given: Any, where: str) -> Store:
        self._count += 1
        if self._count > MOST_STORES or where.count(".") > DEEPEST:
            raise self._error("the stores", f"are over {MOST_STORES} or nested over {DEEPEST} deep")
        keys = self._keys(given, where)
        match kind := str(keys.get("type", "local")).lower():
            case "local":
                return self._local(keys, where)
            case "select":
                name = "fdbs" if "fdbs" in keys else "stores"
                return Select([self._choice(*each) for each in self._listed(keys, name, where)])
            case "dist":
                return Dist([self.store(*each) for each in self._listed(keys, "lanes", where)])
            case "remote":
                return self._remote(keys, where)
        raise self._error(where, f"has the type {kind}. Use local, remote, select or dist")

    def _remote(self, keys: dict[str, Any], where: str) -> Store:
        if "url" not in keys:
            raise self._error(
                where,
                "is remote, and needs the address of a Rainshed site. In place of FDB's host and "
                'port, write url = "https://HOST:PORT", and give token or token_variable',
            )
        given = {k: v for k, v in keys.items() if k not in ("type", "select", "excludes", "schema")}
        try:
            site = OtherSiteSettings.model_validate(given)
        except ValidationError as error:  # Its own text would show the token.
            cause = describe_errors(error, OtherSiteSettings.model_fields)
            remedy = "Give url, and token or token_variable"
            raise self._error(where, f"cannot be used: {cause} {remedy}") from None
        return Remote(site.url, site)

    def _local(self, keys: dict[str, Any], where: str) -> Store:
        if "spaces" in keys:
            spaces = [(self._keys(*each), each[1]) for each in self._listed(keys, "spaces", where)]
            return Select(
                [
                    Choice(self._patterns({_RUN: s.get("regex", "")}, at), (), self._local(s, at))
                    for s, at in spaces
                ]
            )
        roots = []
        for root, at in self._listed(keys, "roots", where):
            described = self._keys({"path": root} if isinstance(root, str) else root, at)
            if not described.get("path") or described["path"] in ("raw", "quarantine"):
                raise self._error(at, "needs a path of its own")
            if self._flag(described, "writable", at) and self._flag(described, "archive", at):
                try:
                    roots.append(Local(checked_location(str(described["path"]))))
                except ValueError as error:
                    raise self._error(at, f"cannot be used: {error}") from None
        return Dist(roots)

    def _flag(self, keys: dict[str, Any], name: str, where: str) -> bool:
        try:
            return _FLAG.validate_python(keys.get(name, True))
        except ValidationError:
            raise self._error(where, f"needs true or false for {name}") from None

    def _choice(self, given: Any, where: str) -> Choice:
        keys = self._keys(given, where)
        if "select" not in keys and "excludes" not in keys:
            raise self._error(where, 'needs select or excludes. For all the rest, give select = ""')
        excludes = self._listed(keys, "excludes", where) if keys.get("excludes") else []
        return Choice(
            self._selection(keys.get("select") or "", where),
            [self._selection(*each) for each in excludes],
            self.store(given, where),
        )

    def _selection(self, text: Any, where: str) -> Selection:
        # A comma may also stand in a pattern, as in x{1,2}.
        terms = [term.partition("=") for term in re.split(r",(?=\s*\w+\s*=)", str(text)) if term]
        if not all(re.fullmatch(r"\s*\w+\s*", keyword) and sign for keyword, sign, _ in terms):
            raise self._error(where, f"selects {text!r}. Write it as in class=od,expver=0001")
        return self._patterns({k.strip().lower(): value.strip() for k, _, value in terms}, where)

    def _patterns(self, texts: Mapping[str, Any], where: str) -> Selection:
        with errors_at(SourceLocation(self._file), where):
            return {keyword: Pattern(str(text)) for keyword, text in texts.items() if text}

    def _keys(self, given: Any, where: str) -> dict[str, Any]:
        if not isinstance(given, dict):
            raise self._error(where, "must be a table of keys, such as type and roots")
        return {str(key).lower(): value for key, value in given.items()}

    def _listed(self, keys: dict[str, Any], name: str, where: str) -> list[tuple[Any, str]]:
        if not isinstance(items := keys.get(name), list) or not items:
            raise self._error(where, f"needs {name}, as a list")
        prefix = "" if where == "the top" else f"{where}."
        return [(item, f"{prefix}{name}[{number}]") for number, item in enumerate(items, 1)]

    def _error(self, where: str, cause: str) -> RuleError:
        return RuleError(f"{where} {cause}.", location=SourceLocation(self._file))


def _fits(selection: Selection, key: Mapping[str, str]) -> bool:
    return all(k in key and pattern.groups(key[k]) for k, pattern in selection.items())


def _roots_of(stores: Iterable[Store]) -> list[str]:
    return list(dict.fromkeys(root for store in stores for root in store.roots))
