"""A file's metadata and statistics: small values, without arrays, that pass between tasks."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, Self

from rainshed.findings import Finding
from rainshed.geography import Box, enclosing


def metadata_warning(
    problem: str,
    remedy: str | None = None,
    variable: str | None = None,
    attribute: str | None = None,
    value: str | None = None,
) -> Finding:
    """Make a warning about metadata. An `attribute` with no `variable` is a global attribute."""
    return Finding(
        "warn", "metadata", problem, None, variable, remedy=remedy, attribute=attribute, value=value
    )


class Quantity(NamedTuple):
    """A variable as the catalogue lists it. Inside a group, its name is `group/name`."""

    name: str
    standard_name: str | None = None
    long_name: str | None = None
    units: str | None = None


@dataclass(frozen=True)
class Statistics:
    """A summary of one field or variable, for validation.

    `minimum`, `maximum` and `mean` are of the unpacked values that are not missing.
    """

    position: int
    quantity: Quantity
    count: int
    missing: int
    minimum: float | None = None
    maximum: float | None = None
    mean: float | None = None


@dataclass(frozen=True, slots=True)
class Metadata:
    """What the catalogue records of one file. Times are UTC; `attributes` are its ACDD ones.

    Bounds or attributes may make the span wider than the values of the time coordinate. Then
    `first_time` and `last_time` are the first and last value. One at the span's edge is None.
    """

    start: datetime | None = None
    end: datetime | None = None
    box: Box | None = None
    variables: tuple[Quantity, ...] = ()
    attributes: dict[str, str] = field(default_factory=dict)
    first_time: datetime | None = None
    last_time: datetime | None = None

    def with_time_values(self, first: datetime | None, last: datetime | None) -> Self:
        """Return a copy that records the first and the last value of the time coordinate."""
        return replace(
            self,
            first_time=None if first == self.start else first,
            last_time=None if last == self.end else last,
        )


class VariableHeader(NamedTuple):
    dimensions: tuple[str, ...]
    attributes: dict[str, str]
    is_text: bool = False


@dataclass(frozen=True)
class Header:
    """All of a netCDF file's attributes, as text. Variables are named as in `Quantity`."""

    attributes: dict[str, str]
    variables: dict[str, VariableHeader]


def merge_metadata(first: Metadata, second: Metadata) -> Metadata:
    """Combine the metadata of two parts of one file. If attributes differ, the first's win."""
    both = Metadata(
        min(filter(None, (first.start, second.start)), default=None),
        max(filter(None, (first.end, second.end)), default=None),
        enclosing(filter(None, (first.box, second.box))) if first.box else second.box,
        tuple(dict.fromkeys((*first.variables, *second.variables))),
        second.attributes | first.attributes,
    )
    if not (first.first_time or first.last_time or second.first_time or second.last_time):
        return both
    return both.with_time_values(
        min(filter(None, (part.first_time or part.start for part in (first, second)))),
        max(filter(None, (part.last_time or part.end for part in (first, second)))),
    )
