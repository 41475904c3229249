"""A field's address: the schema's three levels, read as store, group, variable and cell."""

from dataclasses import dataclass

from rainshed.fields import Key
from rainshed.rules.schema import Schema
from rainshed.store.runs.axes import axis_of
from rainshed.store.runs.layout import Cell
from rainshed.store.runs.staging import StagedField

# A level of a key, in the schema's order, in a form that can be hashed.
Level = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Address:
    dataset: str
    run: Level
    group: Level
    variable: Level
    axes: tuple[str, ...]
    cell: Cell


@dataclass(frozen=True, slots=True)
class PlacedField:
    staged: StagedField
    key: Key
    address: Address


def place(field: StagedField, schema: Schema, dataset: str | None) -> PlacedField:
    """Raises RuleError if the schema has no rule for the field."""
    key = field.key | ({"dataset": dataset} if dataset else {})
    run, group, element = schema.split({k: v for k, v in key.items() if k in schema.keywords})
    # Whatever the schema says, a store has one dataset and a group has one grid.
    run = {"dataset": key["dataset"], **run}
    if "grid" not in run:
        group = {**group, "grid": key["grid"]}
    along = {k: v for k, v in element.items() if v and k not in ("param", "grid", "dataset")}
    # Keywords that the schema leaves out still tell variables apart, so none overwrites another.
    unplaced = {k: v for k, v in key.items() if k not in schema.keywords and k not in run | group}
    return PlacedField(
        field,
        key,
        Address(
            key["dataset"],
            tuple(run.items()),
            tuple(group.items()),
            tuple(sorted((unplaced | {"param": key["param"]}).items())),
            tuple(axis_of(keyword, label) for keyword, label in along.items()),
            tuple(along.values()),
        ),
    )


def run_lock_name(key: Key) -> str:
    return repr(sorted(key.items()))
