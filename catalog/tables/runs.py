"""A run's layout as rows: its groups, variables and axis slots. Change it only under its lock."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from psycopg.types.json import Json, Jsonb

from rainshed.catalog.tables.placement import Address, KeyLevel, PlacedField
from rainshed.config.datasets import Format
from rainshed.db.database import Connection, Row, one
from rainshed.decoders.grib.vectors import GRID_RELATIVE_FLAG, component_of, lacks_flag
from rainshed.fields import Key
from rainshed.grouping import grouped
from rainshed.names import slug, unused_name
from rainshed.store.hdf5.parts import write_part
from rainshed.store.runs import axes
from rainshed.store.runs.layout import (
    GridLayout,
    GroupLayout,
    Hdf5Location,
    RunLayout,
    VariableLayout,
)
from rainshed.store.runs.writing import place_fields, write_metadata
from rainshed.store.stores import Stores
from rainshed.store.zarr_format import LAYOUT_VERSION

# Each group with its variables. Add a WHERE clause.
GROUPS_QUERY = """
    SELECT groups.*, (
        SELECT coalesce(json_agg(variables ORDER BY id), '[]') FROM variables
        WHERE group_id = groups.id
    ) AS variables
    FROM groups
"""


def group_layout(row: Row) -> GroupLayout:
    """Build a group's layout from a row of GROUPS_QUERY."""
    return GroupLayout(
        row["path"],
        row["key"],
        GridLayout(**row["grid"]),
        row["axes"],
        row["generation"],
        [VariableLayout(v["name"], v["axes"], v["attributes"]) for v in row["variables"]],
        # An inventory's entry of layout 1 lacks these.
        row.get("folder"),
        row.get("version", 1),
        row.get("hidden", []),
    )


class Variable(NamedTuple):
    id: int
    layout: VariableLayout


@dataclass
class RunGroup:
    """A group's row and layout. It is `unwritten` while the store's metadata is behind the row."""

    id: int
    layout: GroupLayout
    variables: dict[tuple[KeyLevel, tuple[str, ...]], Variable]
    oldest_generation: int
    unwritten: bool

    @classmethod
    def of(cls, row: Row) -> Self:
        layout = group_layout(row)
        variables = {
            (_sorted(v["key"].items()), tuple(v["axes"])): Variable(v["id"], variable)
            for v, variable in zip(row["variables"], layout.variables, strict=True)
        }
        return cls(row["id"], layout, variables, row["oldest_generation"], row["unwritten"])


class Run:
    """One run's groups and variables. Load it again after an error, which may leave it stale."""

    def __init__(self, connection: Connection, row: Row) -> None:
        self._connection = connection
        self.id: int = row["id"]
        self.root: str = row["root"]
        self.format: Format = row["format"]
        rows = connection.execute(f"{GROUPS_QUERY} WHERE run_id = %s ORDER BY id", [self.id])
        self.groups = {_sorted(group["key"].items()): RunGroup.of(group) for group in rows}
        layouts = [group.layout for group in self.groups.values()]
        self.layout = RunLayout(row["path"], row["key"], layouts)

    @classmethod
    def with_slots_for(
        cls, connection: Connection, fields: Sequence[PlacedField], root: str, stores: Stores
    ) -> Self:
        """Load or create the run of these fields on a root, and commit a slot for each."""
        with connection.transaction():
            run = cls(connection, _run_row(connection, dict(fields[0].address.run), root, stores))
            for key, members in grouped(fields, lambda field: field.address.group).items():
                group = run.groups.get(_sorted(key)) or run._add_group(members[0])
                run._allocate_slots(group, members)
        return run

    def locate(self, address: Address) -> tuple[GroupLayout, Variable]:
        """Return the group and the variable at an address."""
        group = self.groups[_sorted(address.group)]
        return group.layout, group.variables[_variable_key(group, address), address.axes]

    def variables(self) -> dict[int, tuple[GroupLayout, VariableLayout]]:
        """Return each variable's layout with that of its group, by the variable's id."""
        groups = self.groups.values()
        return {
            v.id: (group.layout, v.layout) for group in groups for v in group.variables.values()
        }

    def place(self, stores: Stores, fields: Sequence[PlacedField]) -> Sequence[Hdf5Location | None]:
        """Store the fields' arrays durably. For HDF5, return where each has gone."""
        root = stores[self.root]
        located = [
            (group, variable.layout, field.address.cell, field.staged)
            for field in fields
            for group, variable in [self.locate(field.address)]
        ]
        if self.format == "hdf5":
            return write_part(root, stores.scratch, self.layout, located) if fields else []
        place_fields(root, self.layout, located)
        self.write_metadata(stores)
        root.sync()
        return [None] * len(fields)

    def write_metadata(self, stores: Stores) -> None:
        """Bring the store's metadata up to the rows, if it is behind."""
        behind = [group for group in self.groups.values() if group.unwritten]
        if not behind:
            return
        paths = {group.layout.path for group in behind}
        write_metadata(stores[self.root], stores.scratch, self.layout, paths)
        self._connection.execute(
            "UPDATE groups SET unwritten = false, switched = coalesce(switched, now())"
            " WHERE id = ANY(%s)",
            [[group.id for group in behind]],
        )
        for group in behind:
            group.unwritten = False

    def _add_group(self, field: PlacedField) -> RunGroup:
        key = dict(field.address.group)
        name = slug("_".join(value for value in key.values() if value))
        path = unused_name(name, [group.path for group in self.layout.groups])
        layout = GroupLayout(
            path, key, field.staged.grid, folder=self.layout.folder, version=LAYOUT_VERSION
        )
        row = self._connection.execute(
            "INSERT INTO groups (run_id, key, path, grid, axes, folder, version)"
            " VALUES (%s, %s, %s, %s, '{}', %s, %s) RETURNING id",
            [self.id, Jsonb(key), path, Json(asdict(layout.grid)), layout.folder, layout.version],
        )
        self.layout.groups.append(layout)
        group = self.groups[_sorted(key.items())] = RunGroup(one(row)["id"], layout, {}, 0, True)
        return group

    def _allocate_slots(self, group: RunGroup, fields: Sequence[PlacedField]) -> None:
        wanted: dict[str, set[str]] = defaultdict(set)
        for field in fields:
            for axis, label in zip(field.address.axes, field.address.cell, strict=True):
                wanted[axis].add(label)
        slots = group.layout.axes
        changed = False
        for axis, labels in wanted.items():
            if new := labels - set(slots.setdefault(axis, [])):
                slots[axis] += axes.sorted_labels(axis, new)
                changed = True
        for field in fields:
            if (field.address.variable, field.address.axes) not in group.variables:
                self._add_variable(group, field, field.address.variable)
                changed = True
            elif self._has_other_winds(group, field):
                self._add_variable(group, field, _with_winds(field.address))
                changed = True
            else:
                changed |= self._renew_variable(group, field)
        if changed:
            group.unwritten = True
            self._connection.execute(
                "WITH run AS (UPDATE runs SET settled = false WHERE id = %s)"
                " UPDATE groups SET axes = %s, hidden = %s, unwritten = true WHERE id = %s",
                [self.id, Jsonb(slots), group.layout.hidden, group.id],
            )

    def _has_other_winds(self, group: RunGroup, field: PlacedField) -> bool:
        """Tell whether a wind is relative to the grid and its variable to the earth, or vice versa.

        The flag is an attribute of the variable, so such a field needs a variable of its own.
        """
        layout = self.locate(field.address)[1].layout
        return (
            bool(layout.attributes.get(GRID_RELATIVE_FLAG)) != field.address.is_grid_relative
            and layout.name not in group.layout.hidden
            and component_of(layout.attributes) is not None
            and not lacks_flag(layout.attributes, field.key["grid"])
        )

    def _renew_variable(self, group: RunGroup, field: PlacedField) -> bool:
        """Describe a variable anew if it was hidden or its winds' flag differs, and tell if so."""
        variable_id, layout = self.locate(field.address)[1]
        flag = field.staged.attributes.get(GRID_RELATIVE_FLAG)
        is_hidden = layout.name in group.layout.hidden
        if is_hidden:
            group.layout.hidden.remove(layout.name)
        elif flag == layout.attributes.get(GRID_RELATIVE_FLAG):
            return False
        layout.attributes.clear()
        layout.attributes.update(_attributes(field, _variable_key(group, field.address)))
        query = "UPDATE variables SET attributes = %s WHERE id = %s"
        self._connection.execute(query, [Json(layout.attributes), variable_id])
        return True

    def _add_variable(self, group: RunGroup, field: PlacedField, key: KeyLevel) -> None:
        address, layout = field.address, group.layout
        taken = {
            *axes.COORDINATE_NAMES,
            *layout.axes,
            *layout.grid.dims,
            *layout.grid.coordinates,
            *(variable.name for variable in layout.variables),
        }
        name = unused_name(slug(field.key["param"]), taken)
        variable = VariableLayout(name, list(address.axes), _attributes(field, key))
        row = self._connection.execute(
            "INSERT INTO variables (group_id, name, key, axes, attributes)"
            " VALUES (%s, %s, %s, %s, %s) RETURNING id",
            [
                group.id,
                name,
                Jsonb(dict(key)),
                variable.axes,
                Json(variable.attributes),
            ],
        )
        layout.variables.append(variable)
        group.variables[key, address.axes] = Variable(one(row)["id"], variable)


def _with_winds(address: Address) -> KeyLevel:
    """Return the key of the variable for winds whose flag differs from that of the run's first."""
    return _sorted([*address.variable, ("winds", "grid" if address.is_grid_relative else "earth")])


def _variable_key(group: RunGroup, address: Address) -> KeyLevel:
    key = _with_winds(address)
    return key if (key, address.axes) in group.variables else address.variable


def _attributes(field: PlacedField, key: KeyLevel) -> dict[str, Any]:
    # For plain readers: it is these that tell `t` from `t_2`.
    unplaced = {k: v for k, v in key if k not in ("param", "paramid")}
    return unplaced | field.staged.attributes


def _run_row(connection: Connection, key: Key, root: str, stores: Stores) -> Row:
    """Return the row of a run on a root, creating it at an unused path if there is none."""
    format = stores.format_of(key["dataset"])
    found = connection.execute(
        "SELECT * FROM runs WHERE dataset = %s AND key = %s AND root = %s",
        [key["dataset"], Jsonb(key), root],
    ).fetchone()
    # Dates lead, so that a listing of the folder is in order of time.
    keywords = sorted(key.keys() - {"dataset"}, key=lambda k: (k != "date", k != "time", k))
    stem = f"{slug(key['dataset'])}/{slug('_'.join(key[keyword] for keyword in keywords))}"
    taken: set[str] = set()
    while not found:
        path = unused_name(stem, taken)
        taken.add(path)
        if stores[root].exists(f"{path}.{format}"):
            continue  # It may be a store whose rows were lost.
        found = connection.execute(
            """
            INSERT INTO runs (dataset, key, reference_time, root, format, path)
            SELECT %(dataset)s, %(key)s, %(time)s, %(root)s, %(format)s, %(path)s
            WHERE NOT EXISTS (SELECT FROM retired WHERE root = %(root)s AND key = %(path)s)
            ON CONFLICT (path) DO NOTHING RETURNING *
            """,
            {"dataset": key["dataset"], "key": Jsonb(key), "time": axes.reference_time(key)}
            | {"root": root, "format": format, "path": f"{path}.{format}"},
        ).fetchone()
    return found


def _sorted(level: Iterable[tuple[str, str]]) -> KeyLevel:
    return tuple(sorted(level))
