"""Checks for several hosts on one catalogue, which must share their roots and routing table."""

import secrets
import time
from contextlib import suppress
from pathlib import Path

from psycopg.types.json import Jsonb

from rainshed.config.settings import Settings
from rainshed.db.database import Connection, Database
from rainshed.db.restrictions import share_restrictions
from rainshed.db.site_state import ACTIONS, ROUTER, running_hosts
from rainshed.errors import SettingsError
from rainshed.rules.remote_stores import other_sites
from rainshed.rules.stores import load_stores
from rainshed.store.roots import SHARING_MARKER, open_root

_SHARE = "Give every host the same s3:// place, or a folder that all of them mount at one path"
# How long the processes of a site that was just killed may take to end.
_SECONDS_TO_STOP = 10


def database_for_host(settings: Settings) -> Database:
    """Return the database for a process that takes in, serves or deletes the site's files.

    It gives no session, and raises SettingsError, while this host would not find files where the
    other hosts put them. A process that only reads the catalogue uses `Database.of`.
    """
    database = Database.of(settings)
    if settings.database.url:  # The private Postgres serves one host, whose name may change.
        database.first_check = lambda connection: _check_host(connection, settings)
    return database


def register_host(connection: Connection, settings: Settings) -> None:
    """Refuse to start beside a host with the same name or role, and register the routing host."""
    deadline = time.monotonic() + _SECONDS_TO_STOP
    while settings.database.url and (clash := _conflict(connection, settings)):
        if time.monotonic() >= deadline:
            raise SettingsError(f"{clash} If that host has just lost power, wait a minute.")
        time.sleep(0.2)
    if settings.routing.host and settings.is_routing_host:
        register_routing_host(connection, settings)


def register_routing_host(connection: Connection, settings: Settings) -> None:
    """Record the routing host's roots, and write a random marker in each that is a folder.

    The marker is new at each start, so a copy of a folder does not pass for the shared one.
    """
    roots, token = _roots(settings), secrets.token_hex(16)
    earlier = connection.execute("SELECT roots FROM routing_host").fetchone()
    for name, place in _folders(roots).items():
        root = open_root(place)
        # A folder that has lost its marker is a mount point with no disk on it.
        if not earlier or earlier["roots"].get(name) != place or root.exists(SHARING_MARKER):
            with suppress(OSError):  # The root is down, which is reported where it is used.
                root.write({SHARING_MARKER: token.encode()})
                root.sync()
    connection.execute(
        "INSERT INTO routing_host (roots, token) VALUES (%s, %s)"
        " ON CONFLICT (is_the_one) DO UPDATE SET roots = excluded.roots, token = excluded.token",
        [Jsonb(roots), token],
    )
    share_restrictions(connection, settings)


def _check_host(connection: Connection, settings: Settings) -> None:
    if not (leader := settings.routing.host):
        if others := sorted(running_hosts(connection) - {settings.host.name}):
            raise SettingsError(
                f"The host {others[0]} is at work on this catalogue too. On every host, set "
                "routing.host to the name of the one that carries out the routes."
            )
    elif not settings.is_routing_host:
        _require_shared_roots(connection, settings, leader)


def publish_table(connection: Connection, digest: str) -> None:
    connection.execute("UPDATE routing_host SET table_digest = %s", [digest])


def is_table_in_force(connection: Connection, digest: str) -> bool:
    query = "SELECT FROM routing_host WHERE table_digest = %s"
    return bool(connection.execute(query, [digest]).rowcount)


def _conflict(connection: Connection, settings: Settings) -> str | None:
    """Describe a conflict with a running host over its name or the routes, if there is one."""
    name, leader = settings.host.name, settings.routing.host
    if name in running_hosts(connection, [ROUTER]):
        return (
            f"A host named {name} is at work on this catalogue already, from another home. "
            "Give this one a name of its own, as host.name."
        )
    if others := sorted(running_hosts(connection, [ACTIONS]) - {leader or name}):
        return (
            f"The routes are being carried out by {others[0]}, but routing.host is {leader} here. "
            "Name the same one on every host, or stop that one first."
        )
    return None


def _require_shared_roots(connection: Connection, settings: Settings, leader: str) -> None:
    if not (theirs := connection.execute("SELECT roots, token FROM routing_host").fetchone()):
        raise SettingsError(
            f"This host is {settings.host.name}, and routing.host is {leader}, which has not "
            "started with that setting yet. Start it first, or correct either name."
        )
    ours = _roots(settings)
    for name in sorted(ours.keys() | theirs["roots"].keys()):
        if (here := ours.get(name)) != (there := theirs["roots"].get(name)):
            raise SettingsError(
                f"The root {name} is {here or 'absent'} here, but {there or 'absent'} on {leader}. "
                f"{_SHARE}."
            )
    for name, place in _folders(ours).items():
        marker = Path(place, SHARING_MARKER)
        if not marker.is_file() or marker.read_text() != theirs["token"]:
            raise SettingsError(
                f"The root {name}, {place}, is not the folder that {leader} has at that path. "
                f"{_SHARE}. If it is on a new disk, put an empty file named {SHARING_MARKER} "
                f"there and restart {leader}."
            )


def _roots(settings: Settings) -> dict[str, str]:
    stores = load_stores(settings)
    names = {"raw", "quarantine", "store", *stores.roots} - other_sites(stores).keys()
    places = {name: settings.roots[name] for name in names}
    return places | {"of the records": settings.roots[settings.records.root]}


def _folders(roots: dict[str, str]) -> dict[str, str]:
    return {name: place for name, place in roots.items() if "://" not in place}
