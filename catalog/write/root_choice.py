"""Choosing a root among those that the composition allows, and reporting those that are down."""

import errno
from collections.abc import Sequence

from psycopg.types.json import Jsonb

from rainshed.catalog.records.staleness import reason_if_behind
from rainshed.catalog.tables.placement import KeyLevel
from rainshed.db.database import Connection
from rainshed.db.site_state import post_notice, record_roots
from rainshed.errors import PassingError
from rainshed.store.stores import Stores, WriteFailure


def root_of_run(
    connection: Connection, stores: Stores, run: KeyLevel, allowed: Sequence[str]
) -> str:
    """Choose the root for a run's fields. Hold the run's lock.

    A run that has begun stays on its root, so that it is not divided.
    """
    key = dict(run)
    begun = connection.execute(
        "SELECT root FROM runs WHERE dataset = %s AND key = %s AND root = ANY(%s)"
        " AND last_time IS NOT NULL ORDER BY id LIMIT 1",
        [key["dataset"], Jsonb(key), list(allowed)],
    ).fetchone()
    return first_writable(connection, stores, [begun["root"]] if begun else allowed)


def first_writable(connection: Connection, stores: Stores, names: Sequence[str]) -> str:
    """Return the first of these roots that can be written. Raises PassingError if none can."""
    faults = []
    for name in names:
        if not (fault := root_fault(connection, stores, name)):
            return name
        faults.append(fault.text)
    raise PassingError("; ".join(faults))


def is_reachable(connection: Connection, stores: Stores, name: str) -> bool:
    """Tell whether data can be deleted from a root. A full disk does not prevent that."""
    fault = root_fault(connection, stores, name)
    return not fault or fault.is_full


def require_reachable(connection: Connection, stores: Stores, name: str) -> None:
    """Raise PassingError unless data can be deleted from a root."""
    if (fault := root_fault(connection, stores, name)) and not fault.is_full:
        raise PassingError(fault.text)


def root_fault(connection: Connection, stores: Stores, name: str) -> WriteFailure | None:
    """Return why a root cannot be written, if it cannot, and update its notice in `status`."""
    was_probed = False

    def holds_data() -> bool:
        nonlocal was_probed
        was_probed = True
        if cause := reason_if_behind(connection, stores.repository):
            raise OSError(errno.EBUSY, cause)
        query = "SELECT FROM roots WHERE name = %s AND holds_data"
        return bool(connection.execute(query, [name]).rowcount)

    fault = stores.fault_of(name, holds_data)
    if was_probed:
        record_roots(connection, {name: stores.locations[name]})
        advice = "New runs go to other lanes if there are any, and the rest waits in the queue"
        post_notice(connection, f"root {name}", [f"{fault.text}. {advice}."] if fault else [])
    return fault


def note_data_on(connection: Connection, names: Sequence[str]) -> None:
    """Record that these roots hold data, so that an empty one is later known to be unmounted."""
    query = "UPDATE roots SET holds_data = true WHERE name = ANY(%s) AND NOT holds_data"
    connection.execute(query, [sorted(names)])
