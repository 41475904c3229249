"""The schema, which splits a field's key into its store, its group and its place in that."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rainshed.errors import RuleError
from rainshed.fields import Key
from rainshed.findings import SourceLocation
from rainshed.rules.files import read_packaged, read_rule_file
from rainshed.rules.schema_syntax import Predicate, SchemaRule, parse_rules


class Schema:
    """A parsed schema. `keywords` are all those that any of its rules names."""

    def __init__(self, rules: Sequence[SchemaRule], source: str) -> None:
        self.rules = tuple(rules)
        self.source = source
        self.keywords = frozenset(predicate.keyword for predicate in _predicates(rules))

    def split(self, key: Mapping[str, str]) -> tuple[Key, Key, Key]:
        """Return a key's three levels, in canonical form, ordered as in the first rule that fits.

        An empty value counts as absent. Absent and removed keywords are left out.
        """
        given = {keyword: value for keyword, value in key.items() if value}
        levels = self._choose(given)
        # A year or a month alone would give many fields the same key.
        used = {
            predicate.keyword
            for rule in levels
            for predicate in rule.predicates
            if predicate.stored_as == predicate.keyword
        }
        if unused := [keyword for keyword in given if keyword not in used]:
            raise self._error(
                levels[-1],
                f"the rule has no place for {', '.join(unused)} of the key {_format_key(given)}. "
                f"Add '{unused[0]}?' to keep it, or '{unused[0]}-' to drop it.",
            )
        first, second, third = (self._values(rule, given) for rule in levels)
        return first, second, third

    def _choose(self, key: Key) -> tuple[SchemaRule, SchemaRule, SchemaRule]:
        first = next(self._fitting(self.rules, key), None)
        if first is None:
            raise RuleError(
                f"no rule matches the key {_format_key(key)}. Add one.",
                location=SourceLocation(self.source),
            )
        for second in self._fitting(first.branches, key):
            for third in self._fitting(second.branches, key):
                return first, second, third
        raise self._error(
            first, f"no branch of the rule matches the key {_format_key(key)}. Add one."
        )

    def _fitting(self, rules: Sequence[SchemaRule], key: Key) -> Iterator[SchemaRule]:
        """Yield the rules whose listed values match the key.

        A rule that matches but needs a keyword which the key lacks raises RuleError.
        """
        for rule in rules:
            if not all(_admits(predicate, key) for predicate in rule.predicates):
                continue
            for predicate in rule.predicates:
                if not predicate.optional and predicate.keyword not in key:
                    raise self._error(
                        rule,
                        f"the rule needs {predicate.keyword}, which the key {_format_key(key)} "
                        f"lacks. Write '{predicate.keyword}?' if it may be absent.",
                    )
            yield rule

    def _values(self, rule: SchemaRule, key: Key) -> Key:
        level = {}
        for predicate in rule.predicates:
            if predicate.keyword not in key:
                continue
            try:
                value = predicate.type.canonical(key[predicate.keyword])
            except RuleError as error:
                cause = f"{predicate.keyword} is of type {predicate.type.name}. {error}"
                raise self._error(rule, cause) from None
            if value:
                level[predicate.stored_as] = value
        return level

    def _error(self, rule: SchemaRule, cause: str) -> RuleError:
        return RuleError(cause, location=SourceLocation(self.source, rule.line))


def parse_schema(text: str, source: str) -> Schema:
    """Parse the text of a schema. `source` names it in errors."""
    return Schema(parse_rules(text, source), source)


def load_schema(rules_folder: Path) -> Schema:
    """Load the operator's file `schema`, or the default schema if there is none."""
    path = rules_folder / "schema"
    text = read_rule_file(path)
    if text is None:
        return parse_schema(read_packaged("default.schema"), "the default schema")
    return parse_schema(text, str(path))


def _admits(predicate: Predicate, key: Key) -> bool:
    if predicate.values is None:
        return True
    value = key.get(predicate.keyword)
    return value is not None and (value in predicate.values) != predicate.excludes


def _predicates(rules: Sequence[SchemaRule]) -> Iterator[Predicate]:
    for rule in rules:
        yield from rule.predicates
        yield from _predicates(rule.branches)


def _format_key(key: Key) -> str:
    return ",".join(f"{keyword}={value}" for keyword, value in key.items())
