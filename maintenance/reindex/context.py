"""The state and the database helpers that the steps of a reindex share."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from psycopg import sql
from psycopg.types.json import Json

from rainshed.catalog.records.writing import last_id
from rainshed.config.settings import Settings
from rainshed.db.database import Connection, Row, as_json, one
from rainshed.db.locks import Lock
from rainshed.errors import ServiceError
from rainshed.routing.router import route_all
from rainshed.routing.routes import CurrentRoutes
from rainshed.store.roots import MARKER, Root
from rainshed.store.stores import Stores


class Loss(NamedTuple):
    """Something that could not be restored as it was, and the reason."""

    what: str
    why: str


@dataclass
class ReindexContext:
    """The state of one reindex.

    `is_behind` means that the catalogue is older than the XML repository, whose entries then
    overrule its rows. `is_resumed` means that an earlier reindex was interrupted.
    """

    connection: Connection
    settings: Settings
    on_loss: Callable[[Loss], None]
    on_progress: Callable[[str], None]
    is_behind: bool = False
    is_resumed: bool = False
    restored: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.stores = Stores(self.settings)
        self._routes = CurrentRoutes(self.settings)
        self._mounted: set[str] = set()
        self._columns: dict[str, list[str]] = {}

    def report_loss(self, what: str, why: str) -> None:
        self.on_loss(Loss(what, why))

    def retire(self, root: str, keys: list[str]) -> None:
        """Have these stores deleted after the grace period."""
        self.connection.execute(
            "INSERT INTO retired (root, key) SELECT %s, unnest(%s::text[]) ON CONFLICT DO NOTHING",
            [root, keys],
        )

    def is_retired(self, root: str, key: str) -> bool:
        query = "SELECT FROM retired WHERE root = %s AND key = %s"
        return bool(self.connection.execute(query, [root, key]).rowcount)

    def mounted(self, name: str) -> Root:
        """Return a root that should hold data. Raise ServiceError if it is not mounted.

        If it were taken for empty, its files would be recorded as lost.
        """
        root = self.stores[name]
        if name not in self._mounted and not root.exists(MARKER):
            raise ServiceError(
                f"The store {root.location} has no file {MARKER}, yet data is listed there. "
                "Mount it or, if it is lost for good, put an empty file of that name there. "
                "Then run `rainshed reindex` again."
            )
        self._mounted.add(name)
        return root

    @contextmanager
    def without_routing(self) -> Iterator[None]:
        """Open a transaction whose new products are not routed, since they were routed before."""
        connection = self.connection
        with connection.transaction():
            Lock.PRODUCT_LOG.take_until_commit(connection)
            route_all(connection, self._routes)
            yield
            query = "UPDATE cursors SET position = greatest(position, %s) WHERE reader = 'router'"
            connection.execute(query, [last_id(connection, "products")])

    def reserve(self, table: str, last: int) -> None:
        """Advance the table's sequence, so that no new row gets an id up to `last`."""
        if last > last_id(self.connection, table):
            self.connection.execute("SELECT setval(%s, %s)", [f"{table}_id_seq", last])

    def insert(self, table: str, row: Mapping[str, Any]) -> Row:
        """Insert a row, with its old id if that is free. Missing columns get their defaults."""
        row = dict(row)
        if wanted := row.pop("id", None):
            self.reserve(table, wanted)
            if not self.connection.execute(f"SELECT FROM {table} WHERE id = %s", [wanted]).rowcount:
                row["id"] = wanted
        query = (
            "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns}"
            " FROM json_populate_record(NULL::{table}, %s) RETURNING *"
        )
        return one(self.connection.execute(self._filled(query, table, row), [Json(row, as_json)]))

    def update(self, table: str, row_id: int, row: Mapping[str, Any]) -> None:
        row = {column: value for column, value in row.items() if column != "id"}
        query = (
            "UPDATE {table} SET ({columns}) ="
            " (SELECT {columns} FROM json_populate_record(NULL::{table}, %s)) WHERE id = %s"
        )
        self.connection.execute(self._filled(query, table, row), [Json(row, as_json), row_id])

    def _filled(self, query: str, table: str, row: Mapping[str, Any]) -> sql.Composed:
        if table not in self._columns:
            found = self.connection.execute(
                "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass"
                " AND attnum > 0 AND NOT attisdropped AND attgenerated = ''",
                [table],
            )
            self._columns[table] = [each["attname"] for each in found]
        columns = (sql.Identifier(name) for name in self._columns[table] if name in row)
        return sql.SQL(query).format(
            table=sql.Identifier(table), columns=sql.SQL(",").join(columns)
        )
