"""The table, and which of its entries fire for a product."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rainshed.feed_types import ANY, feed_mask
from rainshed.findings import Finding, SourceLocation
from rainshed.product import Product
from rainshed.rules.files import errors_in
from rainshed.rules.routing.actions import Action, Ingest
from rainshed.rules.routing.patterns import Pattern, PatternSet
from rainshed.rules.routing.templates import Match

ELSE = "^_ELSE_$"
# The filters that ingest runs with no route.
UNPACK, NEXRAD_VOLUME, GOES_SCENE = "unpack", "nexrad_volume", "goes_scene"
INGEST_FILTERS = (UNPACK, NEXRAD_VOLUME, GOES_SCENE)

# An action with no substitutions, or what makes one.
ActionTemplate = Action | Callable[[Match], Action]


@dataclass(frozen=True)
class Entry:
    """A pattern and a feed mask, with the actions for the products that match.

    `made_by` is the filter that a product must come from, or "" if it must come from none. The
    product must also match `requires`, which is the -p of its table's pqact.
    """

    place: SourceLocation
    pattern: Pattern
    plans: Sequence[ActionTemplate]
    feed: int = ANY
    exclusions: Sequence[Pattern] = ()
    made_by: str | None = None
    matches: Literal["identifier", "name"] = "identifier"
    requires: Pattern | None = None


@dataclass(frozen=True)
class FilterUse:
    """A filter with its options. `use` is the name of an entry point, or an import path."""

    place: SourceLocation
    use: str
    options: Mapping[str, Any] = field(default_factory=dict)


class Firing(NamedTuple):
    entry: str
    action: Action


@dataclass
class RoutingTable:
    """The entries and filters of a routing table, the `files` read, and the remarks on them."""

    entries: list[Entry] = field(default_factory=list)
    filters: dict[str, FilterUse] = field(default_factory=dict)
    remarks: list[Finding] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    def __add__(self, other: "RoutingTable") -> "RoutingTable":
        return RoutingTable(
            self.entries + other.entries,
            self.filters | other.filters,
            self.remarks + other.remarks,
            self.files + other.files,
        )

    @property
    def faults(self) -> list[Finding]:
        return errors_in(self.remarks)

    @cached_property
    def ingesting(self) -> list[tuple[Entry, Ingest]]:
        """The entries that ingest, each with its action."""
        return [(e, plan) for e in self.entries for plan in e.plans if isinstance(plan, Ingest)]

    def firings(self, product: Product, received: datetime) -> list[Firing]:
        """Return the actions for a product, in order. With no entries, it is ingested."""
        if not self.entries:
            return [Firing("", Ingest())]
        firings = []
        for entry in self.matching(product):
            match = Match(product, received, entry.pattern, getattr(product, entry.matches))
            firings += [
                Firing(entry.place.brief, plan(match) if callable(plan) else plan)
                for plan in entry.plans
            ]
        return firings

    def matching(self, product: Product) -> list[Entry]:
        """Return the entries that fire for a product, in order."""
        candidates = [
            numbers[found]
            for subject, (numbers, patterns) in self._searches.items()
            for found in patterns.matching(getattr(product, subject))
        ]
        if not product.identifier.startswith("_"):
            candidates += self._otherwise
        mask, maker = feed_mask(product.feed), product.filters[-1] if product.filters else ""
        fired: list[Entry] = []
        for number in sorted(candidates):
            entry = self.entries[number]
            if not entry.feed & mask or entry.made_by not in (None, maker):
                continue
            if entry.requires and not entry.requires.groups(product.identifier):
                continue
            if entry.pattern.text == ELSE and any(e.place.file == entry.place.file for e in fired):
                continue
            if not entry.exclusions or not any(
                exclusion.groups(getattr(product, entry.matches)) for exclusion in entry.exclusions
            ):
                fired.append(entry)
        return fired

    @cached_property
    def _otherwise(self) -> list[int]:
        return [n for n, entry in enumerate(self.entries) if entry.pattern.text == ELSE]

    @cached_property
    def _searches(self) -> dict[str, tuple[list[int], PatternSet]]:
        by_subject: dict[str, list[int]] = {}
        for number, entry in enumerate(self.entries):
            if entry.pattern.text != ELSE:
                by_subject.setdefault(entry.matches, []).append(number)
        return {
            subject: (numbers, PatternSet([self.entries[n].pattern for n in numbers]))
            for subject, numbers in by_subject.items()
        }
