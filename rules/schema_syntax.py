"""Parsing FDB's schema language into a tree of rules.

schema    = { keyword ":" type ";" } rule { rule }
rule      = "[" [ predicate { "," predicate } [ "," ] ] { rule } "]"
predicate = keyword [ ":" type ] [ "?" [ value ] | "-" [ value ] | "=" [ "!" ] values ]
values    = value { "/" value }
"""

import re
from bisect import bisect_right
from collections import ChainMap
from dataclasses import dataclass
from itertools import accumulate

from rainshed.errors import RuleError
from rainshed.findings import SourceLocation
from rainshed.rules.keyword_types import IGNORED, TYPES, UNTYPED, KeywordType

LEVELS = 3

_NAME = re.compile(r"\w+")
_VALUE = re.compile(r"[^/=,;:\[\]?]+")


@dataclass(frozen=True, slots=True)
class Predicate:
    """One keyword of a rule. Its `default` is used in requests, and is never stored."""

    keyword: str
    type: KeywordType
    optional: bool = False
    default: str | None = None
    values: frozenset[str] | None = None
    excludes: bool = False

    @property
    def stored_as(self) -> str:
        return self.type.renames_to or self.keyword


@dataclass(frozen=True, slots=True)
class SchemaRule:
    """One pair of brackets in a schema. Rules of the third level have no branches."""

    line: int
    predicates: tuple[Predicate, ...]
    branches: tuple["SchemaRule", ...]


@dataclass(frozen=True, slots=True)
class _TypeName:
    text: str
    line: int


def parse_rules(text: str, source: str) -> tuple[SchemaRule, ...]:
    return _Parser(text, source).schema()


class _Parser:
    def __init__(self, text: str, source: str) -> None:
        # As in FDB, white space means nothing, even inside a name.
        lines = ["".join(line.partition("#")[0].split()) for line in text.splitlines()]
        self._text = "".join(lines)
        self._line_ends = list(accumulate(map(len, lines)))
        self._source = source
        self._position = 0

    def schema(self) -> tuple[SchemaRule, ...]:
        types: dict[str, _TypeName] = {}
        while self._next() not in ("[", ""):
            line = self._line()
            keyword = self._keyword()
            self._expect(":", f"':' and a type after {keyword!r}, or '[' before it")
            if keyword in types:
                raise self._error(f"{keyword!r} already has a type. Remove one of the two.", line)
            types[keyword] = self._type_name()
            if not self._accept(";"):
                raise self._error(f"the type of {keyword!r} must end with ';'.", line)
        rules = []
        while self._next() == "[":
            rules.append(self._rule(1, ChainMap(types)))
        if self._next():
            raise self._unexpected("'[' (brackets must pair up, and types come before all rules)")
        if not rules:
            raise self._error("there is no rule. Write one like [ date, time [ grid [ param ]]].")
        return tuple(rules)

    def _rule(self, level: int, outer_types: ChainMap[str, _TypeName]) -> SchemaRule:
        line = self._line()
        self._accept("[")
        types = outer_types.new_child()
        predicates: dict[str, Predicate] = {}
        while self._next() not in ("[", "]", ""):
            predicate = self._predicate(types)
            if predicate.stored_as in predicates:
                raise self._error(
                    f"this level has {predicate.stored_as!r} twice. Remove one.", line
                )
            predicates[predicate.stored_as] = predicate
            if self._next() not in ("[", "]", ""):
                self._expect(",", f"',', '[' or ']' after {predicate.keyword!r}")
        branches = []
        while self._next() == "[" and level < LEVELS:
            branches.append(self._rule(level + 1, types))
        if self._next() == "[" or (self._next() and level < LEVELS and not branches):
            raise self._error("a rule must have three levels, as in [ a [ b [ c ]]].", line)
        self._expect("]", f"']' to close the '[' of line {line}")
        return SchemaRule(line, tuple(predicates.values()), tuple(branches))

    def _predicate(self, types: ChainMap[str, _TypeName]) -> Predicate:
        keyword = self._keyword()
        if self._accept(":"):
            types[keyword] = self._type_name()
        kind = self._type(types[keyword]) if keyword in types else UNTYPED
        if self._accept("?"):
            return Predicate(keyword, kind, optional=True, default=self._match(_VALUE))
        if self._accept("-"):
            return Predicate(keyword, IGNORED, optional=True, default=self._match(_VALUE))
        if not self._accept("="):
            return Predicate(keyword, kind)
        excludes = self._accept("!")
        values: list[str] = []
        while not values or self._accept("/"):
            values.append(self._require(_VALUE, f"a value for {keyword!r}"))
        return Predicate(keyword, kind, values=frozenset(values), excludes=excludes)

    def _keyword(self) -> str:
        return self._require(_NAME, "a keyword").lower()

    def _type_name(self) -> _TypeName:
        line = self._line()
        return _TypeName(self._require(_NAME, "a type"), line)

    def _type(self, name: _TypeName) -> KeywordType:
        """Look up a type. This waits for its use, as FDB lets an unused keyword have any type."""
        if name.text.lower() not in TYPES:
            known = ", ".join(kind.name for kind in TYPES.values())
            raise self._error(f"{name.text!r} is not a type. Use one of {known}.", name.line)
        return TYPES[name.text.lower()]

    def _next(self) -> str:
        return self._text[self._position : self._position + 1]

    def _accept(self, mark: str) -> bool:
        found = self._next() == mark
        self._position += found
        return found

    def _expect(self, mark: str, wanted: str) -> None:
        if not self._accept(mark):
            raise self._unexpected(wanted)

    def _match(self, pattern: re.Pattern[str]) -> str | None:
        match = pattern.match(self._text, self._position)
        if match is None:
            return None
        self._position = match.end()
        return match[0]

    def _require(self, pattern: re.Pattern[str], wanted: str) -> str:
        found = self._match(pattern)
        if found is None:
            raise self._unexpected(wanted)
        return found

    def _line(self) -> int:
        return bisect_right(self._line_ends, min(self._position, len(self._text) - 1)) + 1

    def _unexpected(self, wanted: str) -> RuleError:
        rest = self._text[self._position : self._position + 20]
        return self._error(f"expected {wanted}, but found {repr(rest) if rest else 'the end'}.")

    def _error(self, cause: str, line: int | None = None) -> RuleError:
        return RuleError(cause, location=SourceLocation(self._source, line or self._line()))
