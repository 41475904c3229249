"""Dividing a file between this site's roots and other sites."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from rainshed.catalog.remote_stores import transfers
from rainshed.catalog.remote_stores.transfers import WHOLE_FILE, TransferItem
from rainshed.catalog.tables.placement import KeyLevel, PlacedField, run_lock_name
from rainshed.catalog.tables.source_paths import source_path_of
from rainshed.catalog.write.candidates import Candidate
from rainshed.catalog.write.replacement.versions import has_times
from rainshed.catalog.write.root_choice import first_writable, root_of_run
from rainshed.db.database import Connection
from rainshed.db.locks import stores_locked
from rainshed.rules.stores import with_run
from rainshed.store.stores import Stores


def split_among_sites(
    connection: Connection, stores: Stores, candidate: Candidate, *, may_leave: bool
) -> tuple[Candidate, int]:
    """Record a transfer for each part of a file that belongs at another site.

    Returns what stays here, and the number of items that have nowhere to go: those that only other
    sites take, if the file may not leave. Raises PassingError if a store that it needs is down.
    """
    file_id = candidate.job.file_id
    items = _items(connection, stores, candidate)
    transfers.drop_unsent(connection, file_id, stores.sites)
    gone = {p for sent in transfers.transfers_of(connection, [file_id]) for p in sent.positions}
    undecided = [
        (item, run, roots)
        for item, run, roots in items
        if item.position not in gone and not stores.sites.keys().isdisjoint(roots)
    ]
    if not may_leave:
        placeless = {p.position for p, _, roots in undecided if set(roots) <= stores.sites.keys()}
        return _without(stores, candidate, placeless), len(placeless)

    @cache
    def root_of(unit: str, run: KeyLevel | None, roots: Sequence[str]) -> str:
        if begun := transfers.site_of_unit(connection, unit, roots):
            return first_writable(connection, stores, [begun])
        if run:
            return root_of_run(connection, stores, run, roots)
        return first_writable(
            connection, stores, _roots_with_same_name(connection, candidate, roots) or roots
        )

    # A site may be slow to answer, so it is asked before the locks are taken, and not again.
    for item, run, roots in undecided:
        root_of(item.unit, run, roots)
    root_of.cache_clear()
    leaving = defaultdict(list)
    with stores_locked(connection, {item.unit for item, _, _ in undecided}):
        for item, run, roots in undecided:
            if (root := root_of(item.unit, run, roots)) in stores.sites:
                leaving[root, item.dataset].append(item)
                gone.add(item.position)
        for (root, _), site_items in leaving.items():
            transfers.add_transfer(connection, file_id, root, site_items)
    return _without(stores, candidate, gone), 0


def _items(
    connection: Connection, stores: Stores, candidate: Candidate
) -> list[tuple[TransferItem, KeyLevel | None, tuple[str, ...]]]:
    """List a file's items, each with its run and the roots that may take it."""
    if not candidate.file_store:
        return [(_transfer_item(f), f.address.run, f.address.roots) for f in candidate.fields]
    dataset = candidate.datasets[0]
    unit = f"{dataset}/{candidate.job.name}"
    roots = stores.composition.ranked(with_run({"dataset": dataset}, ()), unit)
    # A later file of this name supersedes this one only if their metadata agrees.
    source, metadata = source_path_of(connection, candidate.job), candidate.metadata
    described = [source.full_folder, metadata.start, metadata.end, metadata.box, metadata.variables]
    alike = described if has_times(candidate.kind, metadata) else [source.parent]
    identity = repr([unit, candidate.kind, *alike])
    return [(TransferItem(WHOLE_FILE, dataset, unit, identity), None, tuple(roots))]


def _transfer_item(field: PlacedField) -> TransferItem:
    key, unit = field.key, run_lock_name(dict(field.address.run))
    identity = repr(sorted(key.items()))
    return TransferItem(
        field.staged.position, key["dataset"], unit, identity, key["date"], key["time"]
    )


def _roots_with_same_name(
    connection: Connection, candidate: Candidate, roots: Sequence[str]
) -> list[str]:
    """List the roots that have a current file of this name.

    A new version must go to the site of the old one, or it could not replace it.
    """
    rows = connection.execute(
        "SELECT root FROM files"
        " WHERE name = %s AND dataset = %s AND held > reports AND root = ANY(%s)",
        [candidate.job.name, candidate.datasets[0], list(roots)],
    )
    return [row["root"] for row in rows]


def _without(stores: Stores, candidate: Candidate, positions: set[int]) -> Candidate:
    if WHOLE_FILE in positions:
        return replace(candidate, file_store=None, file_store_items=0)

    def kept_here(field: PlacedField) -> PlacedField:
        roots = tuple(root for root in field.address.roots if root not in stores.sites)
        return replace(field, address=replace(field.address, roots=roots))

    fields = [kept_here(f) for f in candidate.fields if f.staged.position not in positions]
    return replace(candidate, fields=fields)
