"""The discrepancies between the catalogue and the stores, which `verify` reports and repairs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rainshed.db.database import Connection, Row

PAGE_ROWS = 1000

Kind = Literal["missing", "damaged", "orphan", "unreadable", "down"]
Subject = Literal["field", "part", "grid", "metadata", "store", "raw", "quarantine", "root"]


@dataclass(frozen=True, slots=True)
class Discrepancy:
    """Something that is missing, damaged, unreadable or orphaned in a store.

    After a repair, `repair` says what was done, or why nothing could be.
    """

    kind: Kind
    of: Subject
    url: str
    detail: str
    dataset: str | None = None
    file: str | None = None
    mended: bool = False
    repair: str | None = None
    # The fields that must be written again or, for a grid, any that lie on it.
    field_ids: tuple[int, ...] = ()

    def as_row(self) -> dict[str, Any]:
        columns = ("kind", "of", "url", "detail", "dataset", "file", "mended", "repair")
        return {column: getattr(self, column) for column in columns}


def pages(connection: Connection, query: str, parameters: Mapping[str, Any]) -> Iterator[list[Row]]:
    """Yield a query's rows in pages, ordered by `id`, with no transaction open between pages."""
    paged = f"SELECT * FROM ({query}) AS found WHERE id > %(after)s ORDER BY id LIMIT {PAGE_ROWS}"
    after = 0
    while page := connection.execute(paged, {**parameters, "after": after}).fetchall():
        yield page
        after = page[-1]["id"]
