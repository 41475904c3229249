"""Reconnecting to another system after any failure, and showing the failure in `status`."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from rainshed.backoff import Backoff
from rainshed.config.settings import Settings
from rainshed.db.database import OUTAGES, Connection, Database
from rainshed.db.locks import Lock, lock_number
from rainshed.db.site_state import post_notice
from rainshed.errors import RainshedError

Step = Callable[[], object]

# The subjects of the notices, which `clear_connection_problems` clears.
_SUBJECT = "connection "
_BACKOFF = Backoff(0.1, 10)

_log = logging.getLogger(__name__)


def run_with_reconnects(
    settings: Settings,
    name: str,
    begin: Callable[[Database], Step],
    stopping: threading.Event,
    pause: float = 0,
    backoff: Backoff = _BACKOFF,
) -> None:
    """Call the step that `begin` returns until stopped, and call `begin` again after any error.

    Errors are shown by `status`. Of the hosts that share a catalogue, only one at a time runs the
    steps. `name` must hold no secret.
    """
    fault, failures = None, 0
    with Database.of(settings) as database:
        while not stopping.is_set():
            try:
                connection = database.connection()
                with Lock.CONNECTION.tried(connection, lock_number(name)) as is_ours:
                    step = begin(database) if is_ours else None
                    while step and not stopping.is_set() and not connection.closed:
                        step()
                        if fault:
                            _log.warning("%s works again.", name)
                            post_problems(connection, name, [])
                        fault, failures = None, 0
                        stopping.wait(pause)
            except Exception as error:
                cause = str(error).partition("\n")[0] or type(error).__name__
                is_foreseen = isinstance(error, (RainshedError, OSError, *OUTAGES))
                if cause != fault and not stopping.is_set():
                    _log.warning("%s is down: %s", name, cause, exc_info=not is_foreseen)
                    with suppress(*OUTAGES):
                        lines = [f"{name} is down: {cause}"]
                        post_problems(database.connection(), name, lines)
                fault = cause
            failures += 1
            stopping.wait(backoff.after(failures))


def post_problems(connection: Connection, name: str, lines: Sequence[str]) -> None:
    """Show these lines in `status`, until the next call with this name or the next start."""
    post_notice(connection, _SUBJECT + name, lines)


def clear_connection_problems(database: Database) -> None:
    """Clear all connection problems at a start, since their settings may have been removed."""
    database.rows("DELETE FROM notices WHERE starts_with(subject, %s) RETURNING 1", [_SUBJECT])
