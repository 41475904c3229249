"""The limits that the suites set for one file, each beside the values that it applies to."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from rainshed.findings import Finding
from rainshed.metadata import Metadata, Quantity, Statistics
from rainshed.rules.validation.ranges import is_spectral, likely_units, usual_range
from rainshed.rules.validation.suites import (
    Action,
    Check,
    ExpectEntry,
    Suites,
    UsualRange,
    severity_of,
)
from rainshed.rules.validation.units import converted

# A value that is on its limit may pass it when rounded to 32 bits.
ROUNDING = 1e-6
DEFAULT_SOURCE = "the default suite"

Interval = tuple[float, float]
_FINITE = (-sys.float_info.max, sys.float_info.max)
# No value meets these, so a range that cannot be applied fails.
_UNMEETABLE = (math.inf, -math.inf)

# Returns the problem and its remedy. Only a check that fails is put into words.
Explain = Callable[[], tuple[str, str]]


class Bound(NamedTuple):
    """One check: the `observed` least and greatest values must lie within `limits`."""

    check: Check
    action: Action
    position: int | None
    observed: Interval
    limits: Interval
    explain: Explain
    variable: str | None = None

    def finding(self) -> Finding:
        severity, (problem, remedy) = severity_of(self.action), self.explain()
        return Finding(severity, self.check, problem, self.position, self.variable, remedy=remedy)


class _Limits(NamedTuple):
    """The limits for a quantity, in `units` or, if that is None, in the quantity's own units."""

    check: Check
    action: Action
    limits: Interval
    source: str = DEFAULT_SOURCE
    units: str | None = None
    usual: UsualRange | None = None


def bounds_of(
    expected: "ExpectedValues", metadata: Metadata, statistics: Sequence[Statistics]
) -> list[Bound]:
    """Return every check that applies to a file's times, box and values."""
    bounds = [*_of_times(metadata, expected), *_of_box(metadata, expected)]
    bounds += _of_all_values(metadata, statistics, expected)
    for item in statistics:
        bounds += filter(
            None, (_of_item(item, rule) for rule in expected.of_quantity(item.quantity))
        )
    return [bound for bound in bounds if bound.action != "ignore"]


def missing_share(item: Statistics) -> float:
    return item.missing / item.count if item.count else 0.0


class ExpectedValues:
    """The checks for one kind of file and one dataset: the suite, and the operator's entries."""

    def __init__(self, kind: str, dataset: str, suites: Suites) -> None:
        self._kind = kind
        self._defaults = suites.defaults
        self.suite = suites.suite_of(kind)
        self.entries = suites.entries_of(dataset)
        self.of_quantity = cache(self._of_quantity)

    def action(self, check: Check, quantity: Quantity | None = None) -> Action:
        """Return the action of a default check, for a quantity or the file. The last entry wins."""
        for entry in reversed(self.entries.values()):
            applies = entry.picks(quantity) if quantity else entry.variables is None
            if entry.default == check and applies:
                return entry.action
        return self.suite.actions[check]

    def is_pooled(self, quantity: Quantity) -> bool:
        """Tell whether a quantity's missing values count only towards the whole file's share."""
        return self.suite.missing_per == "file" and not any(
            entry.picks(quantity)
            for entry in self.entries.values()
            if entry.missing is not None or (entry.default == "missing" and entry.variables)
        )

    def of_years(self) -> list[_Limits]:
        own = [
            _Limits("times", entry.action, entry.years, label)
            for label, entry in self.entries.items()
            if entry.years
        ]
        return own or [_Limits("times", self.action("times"), self.suite.years)]

    def _of_quantity(self, quantity: Quantity) -> list[_Limits]:
        """Return a quantity's rules. The operator's all apply, and replace that check's default."""
        entries = {label: entry for label, entry in self.entries.items() if entry.picks(quantity)}
        ranges = [
            _Limits("range", entry.action, entry.range, label, entry.units)
            for label, entry in entries.items()
            if entry.range and _range_applies(entry, entry.range, quantity)
        ]
        if not ranges and (usual := usual_range(quantity, self._kind, self._defaults)):
            action = self.action(usual.check, quantity)
            ranges = [_Limits(usual.check, action, usual.limits, units=usual.units, usual=usual)]
        shares = [
            _Limits("missing", entry.action, (0, entry.missing), label)
            for label, entry in entries.items()
            if entry.missing is not None
        ]
        if not shares and not self.is_pooled(quantity):
            shares = [_Limits("missing", self.action("missing", quantity), (0, self.suite.missing))]
        return [*ranges, *shares, _Limits("finite", self.action("finite", quantity), _FINITE)]


def _range_applies(entry: ExpectEntry, limits: Interval, quantity: Quantity) -> bool:
    """Tell whether an entry's range applies to a quantity.

    A range with units but no variables applies to all that can be converted to those units.
    """
    if entry.variables or not entry.units:
        return True
    return converted(limits, entry.units, quantity.units or "") is not None


def _of_item(item: Statistics, rule: _Limits) -> Bound | None:
    name, units = item.quantity.name, item.quantity.units or ""

    def bound(observed: Interval, limits: Interval, explain: Explain) -> Bound:
        return Bound(rule.check, rule.action, item.position, observed, limits, explain, name)

    if rule.check == "missing":
        share = missing_share(item)
        return bound((share, share), rule.limits, lambda: _too_sparse(item, rule))
    if item.minimum is None or item.maximum is None:
        return None
    observed = (item.minimum, item.maximum)
    if rule.check == "finite":
        return bound(
            observed,
            rule.limits,
            lambda: (
                f"{name} runs {_from_to(observed)}, and every value should be finite.",
                "Have its producer mark such values as missing.",
            ),
        )
    if rule.usual and is_spectral(item):
        return None
    limits = converted(rule.limits, rule.units or units, units)
    if limits is None:
        return bound(
            observed,
            _UNMEETABLE,
            lambda: (
                f"{name} has the units {units!r}, so the range that {rule.source} gives in "
                f"{rule.units} cannot be checked.",
                "Correct its units, or give it a range in its own.",
            ),
        )
    lenient = (limits[0] - abs(limits[0]) * ROUNDING, limits[1] + abs(limits[1]) * ROUNDING)
    return bound(observed, lenient, lambda: _out_of_range(item.quantity, observed, limits, rule))


def _of_all_values(
    metadata: Metadata, statistics: Sequence[Statistics], expected: ExpectedValues
) -> Iterator[Bound]:
    # Coordinates are left out: they are complete even in a file that holds no data.
    data = {quantity.name for quantity in metadata.variables}
    pooled = [
        item
        for item in statistics
        if (not data or item.quantity.name in data) and expected.is_pooled(item.quantity)
    ]
    if not pooled:
        return
    count, missing = sum(item.count for item in pooled), sum(item.missing for item in pooled)
    whole = Statistics(0, Quantity("It"), count, missing)
    rule = _Limits("missing", expected.action("missing"), (0, expected.suite.missing))
    if bound := _of_item(whole, rule):
        yield bound._replace(position=None, variable=None)


def _too_sparse(item: Statistics, rule: _Limits) -> tuple[str, str]:
    return (
        f"{item.quantity.name} is missing {item.missing:,} of its {item.count:,} values, and "
        f"{rule.source} allows {100 * rule.limits[1]:g}%.",
        "Ask its producer, or allow more in validation.toml.",
    )


def _out_of_range(
    quantity: Quantity, observed: Interval, limits: Interval, rule: _Limits
) -> tuple[str, str]:
    fault = (
        f"{quantity.name} runs {_from_to(observed, quantity.units)}, and {rule.source} expects "
        f"values {_from_to(limits, quantity.units)}."
    )
    if rule.usual and (likely := likely_units(rule.usual, *observed)):
        spoken = {"degC": "degrees Celsius", "K": "kelvin"}.get(likely, likely)
        return f"{fault} They look like {spoken}.", "Correct its units or its values."
    return fault, "Check its units and fill value, or set its range in validation.toml."


def _of_times(metadata: Metadata, expected: ExpectedValues) -> Iterator[Bound]:
    start, end = metadata.start or metadata.end, metadata.end or metadata.start
    if start is None or end is None:
        return
    period = f"Its times run from {start.isoformat()} to {end.isoformat()}"

    def within(rule: _Limits) -> Bound:
        message = (
            f"{period}, and {rule.source} expects years {_from_to(rule.limits)}.",
            "Check its time units, or set the years in validation.toml.",
        )
        return Bound(
            "times", rule.action, None, (start.year, end.year), rule.limits, lambda: message
        )

    yield from map(within, expected.of_years())
    seconds = (end - start).total_seconds()
    backwards = f"{period}, which is backwards.", "Have its producer correct them."
    action = expected.action("times")
    yield Bound("times", action, None, (seconds, seconds), (0, math.inf), lambda: backwards)


def _of_box(metadata: Metadata, expected: ExpectedValues) -> Iterator[Bound]:
    box = metadata.box
    if box is None:
        return

    def explain() -> tuple[str, str]:
        return (
            f"Its box runs {_from_to((box.south, box.north))} north and "
            f"{_from_to((box.west, box.east))} east. Latitudes should rise within -90 to 90, and "
            "longitudes lie within -180 to 180.",
            "Check its coordinates and their units.",
        )

    # Each edge's distance from the limit that it must not pass.
    margins = (box.south + 90, box.north - box.south, 90 - box.north)
    margin = min(*margins, 180 - abs(box.west), 180 - abs(box.east))
    if not all(map(math.isfinite, box)):
        margin = -math.inf
    action = expected.action("coordinates")
    yield Bound("coordinates", action, None, (margin, margin), (-ROUNDING, math.inf), explain)


def _from_to(span: Interval, units: str | None = None) -> str:
    suffix = f" {units}" if units and units != "1" else ""
    return f"from {span[0]:g} to {span[1]:g}{suffix}"
