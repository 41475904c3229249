"""Detecting a catalogue that is behind the stores.

One that is new, or restored from a backup, would write fields over chunks that it does not know of.
So it changes no store until `rainshed reindex` has brought it up to the repository's stamp.
"""

from rainshed.db.database import Connection, Row, one
from rainshed.errors import DataLostError
from rainshed.store.inventory import Stamp, read_stamp
from rainshed.store.roots import Root

REINDEX_ADVICE = "Run `rainshed reindex`"


def own_stamp(connection: Connection) -> Row:
    """Return the catalogue's id and serial, and whether a reindex is under way."""
    return one(connection.execute("SELECT catalogue::text, serial, reindexing FROM record_stamp"))


def is_behind(connection: Connection, stamp: Stamp | None) -> bool:
    """Tell whether the stamp was written by another catalogue, or by a later state of this one.

    Read the stamp before calling this, since the catalogue's serial is raised before the stamp's.
    """
    own = own_stamp(connection)
    return bool(stamp and (stamp.catalogue != own["catalogue"] or stamp.serial > own["serial"]))


def reason_if_behind(connection: Connection, repository: Root) -> str | None:
    """Return the reason why no store may be changed, if the catalogue is behind.

    A repository that cannot be read is no such reason.
    """
    if own_stamp(connection)["reindexing"]:
        return (
            f"the catalogue is partly rebuilt, so no store is changed. {REINDEX_ADVICE} to its end"
        )
    try:
        if not is_behind(connection, read_stamp(repository)):
            return None
    except (OSError, DataLostError):
        return None
    return (
        f"the catalogue is new or restored, and is missing data that {repository.location} lists, "
        f"so no store is changed. {REINDEX_ADVICE}"
    )
