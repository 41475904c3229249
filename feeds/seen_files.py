"""The record of which files of a folder or a pull have been taken, so that none is taken twice."""

import os
from collections.abc import Iterable, Mapping, Sequence

from rainshed.db.database import Connection
from rainshed.names import storable


def recall(connection: Connection, folder: str) -> dict[str, str | None]:
    """Return each known path's signature when it was taken, or None if taking it failed."""
    query = "SELECT path, signature FROM sightings WHERE folder = %s"
    return {
        os.fsdecode(row["path"]): row["signature"] for row in connection.execute(query, [folder])
    }


def signatures_taken(connection: Connection, folder: str, paths: Sequence[str]) -> dict[str, str]:
    """Return the signature that each of these files had when it was taken in."""
    query = "SELECT path, signature FROM sightings WHERE folder = %s AND path = ANY(%b)"
    rows = connection.execute(query, [folder, [os.fsencode(path) for path in paths]])
    return {os.fsdecode(row["path"]): row["signature"] for row in rows}


def remember(connection: Connection, folder: str, signatures: Mapping[str, str]) -> None:
    _write(connection, folder, signatures, None)


def remember_fault(connection: Connection, folder: str, path: str, fault: str) -> None:
    _write(connection, folder, {path: None}, storable(fault))


def forget(connection: Connection, folder: str, paths: Iterable[str]) -> None:
    if encoded := [os.fsencode(path) for path in paths]:
        query = "DELETE FROM sightings WHERE folder = %s AND path = ANY(%b)"
        connection.execute(query, [folder, encoded])


def _write(
    connection: Connection, folder: str, signatures: Mapping[str, str | None], fault: str | None
) -> None:
    connection.execute(
        "INSERT INTO sightings SELECT %s, unnest(%b::bytea[]), unnest(%b::text[]), %s"
        " ON CONFLICT (folder, path)"
        " DO UPDATE SET signature = excluded.signature, fault = excluded.fault",
        [folder, [os.fsencode(path) for path in signatures], list(signatures.values()), fault],
    )
