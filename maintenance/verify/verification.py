"""Comparing every store and raw copy with the catalogue, and repairing what can be repaired."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from rainshed.db.database import Connection, Row, one
from rainshed.errors import BadInputError, DataLostError, NotFoundError, PassingError, ServiceError
from rainshed.locations import is_repository
from rainshed.maintenance.verify.faults import Discrepancy, pages
from rainshed.maintenance.verify.file_faults import (
    FILE_STORES_QUERY,
    QUARANTINED,
    RAW,
    Copies,
    copy_faults,
    file_store_faults,
)
from rainshed.maintenance.verify.orphans import orphan_copies, orphan_stores
from rainshed.maintenance.verify.run_faults import run_faults
from rainshed.rules.stores import DEFAULT_ROOT
from rainshed.store.roots import MARKER
from rainshed.store.roots.listing import children
from rainshed.store.sites import is_on_a_site
from rainshed.store.stores import Stores

if TYPE_CHECKING:
    from rainshed.maintenance.verify.repair import StoreRepairer

_OF_DATASET = "(%(dataset)s::text IS NULL OR dataset = %(dataset)s)"
_RUNS = f"SELECT * FROM runs WHERE {_OF_DATASET}"
_FILE_STORES = f"{FILE_STORES_QUERY} AND {_OF_DATASET}"
_ANY_OF_DATASET = (
    "SELECT FROM files WHERE dataset = %s UNION ALL SELECT FROM runs WHERE dataset = %s LIMIT 1"
)
_COPIES = """
    SELECT * FROM ({}) AS listed WHERE (%(dataset)s::text IS NULL OR product_id IN (
        SELECT product_id FROM files WHERE dataset = %(dataset)s OR also_in @> ARRAY[%(dataset)s]))
"""
_ORPHANS_STAY = "it may be the only copy, so it is kept. Delete it yourself if it is not wanted"
_NOT_MOUNTED = (
    "it {}, yet the catalogue lists data there. Mount it. If it is mounted, or lost for good, "
    f"put an empty file named {MARKER} there and repair"
)


@dataclass
class Verification:
    """One run of `verify`. With a `repairer`, each damaged store is repaired and verified again.

    `on_progress` is told what is being checked, how many are done, and of how many.
    """

    connection: Connection
    stores: Stores
    dataset: str | None = None
    quick: bool = False
    repairer: "StoreRepairer | None" = None
    on_progress: Callable[[str, int, int | None], None] = lambda *_: None
    checked: Counter[str] = field(default_factory=Counter, init=False)
    _is_down: dict[str, bool] = field(default_factory=dict, init=False)

    def faults(self) -> Iterator[Discrepancy]:
        name = self.dataset
        if name and not self.connection.execute(_ANY_OF_DATASET, [name, name]).rowcount:
            raise NotFoundError(f"There is no dataset {name}. `rainshed search` lists them.")
        for what, query, check in (
            ("run", _RUNS, self._run),
            ("single-file store", _FILE_STORES, self._file_store),
        ):
            for page, total in self._pages(query):
                for row in page:
                    key = row.get("path", row.get("store_key"))
                    yield from self._unless_down(row["root"], check(row), key)
                    self._count(what, 1, total)
        for copies in (RAW, QUARANTINED):
            for page, total in self._pages(_COPIES.format(copies.listed)):
                yield from self._unless_down(copies.root, self._copies(copies, page))
                self._count(copies.noun, len(page), total)
        self.on_progress("orphan", 0, None)
        for fault in self._orphans():
            yield replace(fault, repair=_ORPHANS_STAY) if self._is_kept_orphan(fault) else fault

    def _is_kept_orphan(self, fault: Discrepancy) -> bool:
        return bool(self.repairer) and fault.kind == "orphan"

    def _pages(self, query: str) -> Iterator[tuple[list[Row], int]]:
        asked = {"dataset": self.dataset}
        total = one(self.connection.execute(f"SELECT count(*) FROM ({query}) AS found", asked))
        return ((page, total["count"]) for page in pages(self.connection, query, asked))

    def _count(self, what: str, more: int, total: int | None) -> None:
        self.checked[what] += more
        self.on_progress(what, self.checked[what], total)

    def _unless_down(
        self, name: str, faults: Iterable[Discrepancy], key: str | None = None
    ) -> Iterator[Discrepancy]:
        """Yield the faults of a lazy check on a root or, once, that the root is down."""
        root = self.stores[name]
        if root.location not in self._is_down:
            yield from self._outage(name)
        if self._is_down[root.location]:
            return
        try:
            yield from faults
        except (OSError, ServiceError) as error:
            url = root.url(key) if key else root.location
            unreadable = Discrepancy("unreadable", "store" if key else "root", url, str(error))
            yield from self._outage(name) or [unreadable]

    def _outage(self, name: str) -> list[Discrepancy]:
        """Find out whether a root is down. It only reads, so a full or read-only root passes."""
        root, cause = self.stores[name], None
        query = """
            SELECT FROM runs WHERE root = %(name)s AND last_time IS NOT NULL
            UNION ALL SELECT FROM files WHERE root = %(name)s AND held > reports
            UNION ALL SELECT FROM products WHERE %(name)s = 'raw' AND scoured IS NULL
            UNION ALL SELECT FROM files WHERE %(name)s = 'quarantine' AND quarantine_key IS NOT NULL
            LIMIT 1
        """
        try:
            # Only a store of our own is given a marker.
            if name in (RAW.root, QUARANTINED.root):
                sign = None if any(children(root)) else "is empty"
            else:
                sign = None if root.exists(MARKER) else f"has no file {MARKER}"
            if sign and self.connection.execute(query, {"name": name}).rowcount:
                cause = _NOT_MOUNTED.format(sign)
        except (OSError, ServiceError) as error:
            cause = f"nothing more of it was checked ({error})"
        self._is_down[root.location] = bool(cause)
        return [Discrepancy("down", "root", root.location, cause)] if cause else []

    def _run(self, row: Row) -> Iterator[Discrepancy]:
        def check() -> list[Discrepancy]:
            root = self.stores[row["root"]]
            return run_faults(self.connection, root, row, self.quick, on_fields)

        def on_fields(count: int) -> None:
            self._count("field", count, None)

        faults = check()
        if not self.repairer:
            yield from faults
            return
        obstacles, remaining = {}, faults
        if repairable := [fault for fault in faults if fault.kind != "orphan"]:
            obstacles, remaining = self.repairer.repair_run(row, repairable), check()
        # A store that had gone may now miss only some fields, which are reported in its place.
        places = {(fault.url, fault.of, fault.field_ids) for fault in remaining}
        lost = {field_id for f in remaining if f.of != "grid" for field_id in f.field_ids}
        for fault in repairable:
            is_lost = fault.of != "grid" and not lost.isdisjoint(fault.field_ids)
            if not is_lost and (fault.url, fault.of, fault.field_ids) not in places:
                yield replace(fault, mended=True, repair="written again")
        for fault in remaining:
            reason = next(
                filter(None, map(obstacles.get, fault.field_ids)), "it could not be recovered"
            )
            yield replace(fault, repair=_ORPHANS_STAY if self._is_kept_orphan(fault) else reason)

    def _file_store(self, row: Row) -> Iterator[Discrepancy]:
        root = self.stores[row["root"]]
        for fault in file_store_faults(self.connection, root, row, self.quick):
            if not self.repairer:
                yield fault
                continue
            try:
                self.repairer.repair_file(row)
            except (DataLostError, PassingError, BadInputError, OSError) as error:
                yield replace(fault, repair=str(error))
                continue
            remaining = file_store_faults(self.connection, root, row, self.quick)
            yield from (replace(each, repair="writing it again did not help") for each in remaining)
            if not remaining:
                yield replace(fault, mended=True, repair="written again")

    def _copies(self, copies: Copies, rows: list[Row]) -> Iterator[Discrepancy]:
        found = copy_faults(self.connection, copies, self.stores[copies.root], rows, self.quick)
        # The disk may have been unmounted since the last page.
        if found and (outage := self._outage(copies.root)):
            yield from outage
            return
        for row_id, fault in found:
            if not self.repairer:
                yield fault
            elif fault.kind == "missing":
                self.connection.execute(copies.forgetting, [row_id])
                yield replace(fault, mended=True, repair="recorded as gone")
            else:
                yield replace(fault, repair="put the original there, or delete it and repair again")

    def _orphans(self) -> Iterator[Discrepancy]:
        recorded = [row["name"] for row in self.connection.execute("SELECT name FROM roots")]
        names = defaultdict(list)
        for name in sorted({DEFAULT_ROOT, *self.stores.composition.roots, *recorded}):
            if not (name in ("raw", "quarantine") or is_repository(name) or is_on_a_site(name)):
                names[self.stores[name].location].append(name)
        places = {*names, *self.stores.locations.values(), self.stores.repository.location}
        for location, aliases in names.items():
            root, others = self.stores[aliases[0]], places - {location}
            found = orphan_stores(self.connection, root, aliases, others, self.dataset)
            yield from self._unless_down(aliases[0], found)
        for copies in () if self.dataset else (RAW, QUARANTINED):
            root = self.stores[copies.root]
            found = orphan_copies(self.connection, copies, root, places - {root.location})
            yield from self._unless_down(copies.root, found)
