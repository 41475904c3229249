"""Logging, stopping and retrying, for every process under the supervisor."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable

from rainshed.db.database import OUTAGES
from rainshed.errors import RainshedError

# Lines with this prefix are shown in the supervisor's terminal as well as logged.
NOTICE = "rainshed: "
# The exit status that tells the supervisor that a restart would not help.
MISCONFIGURED = 78
STOP_SECONDS = 10

_log = logging.getLogger(__name__)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return (NOTICE if record.levelno >= logging.WARNING else "") + super().format(record)


def run_child(main: Callable[..., None], *arguments: str) -> None:
    """Call `main` with an event that is set once the supervisor closes our input, or dies."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("rainshed")
    logger.addHandler(handler)
    logger.propagate = False
    stopping = threading.Event()
    threading.Thread(target=_wait_for_stop, args=[stopping], daemon=True).start()
    try:
        main(stopping, *arguments)
    except RainshedError as error:
        for line in str(error).splitlines():
            logger.error("%s", line)
        sys.exit(MISCONFIGURED)


def retry_after_outages(work: Callable[[], object], stopping: threading.Event) -> None:
    """Call `work` again whenever it loses the database or a store."""
    while not stopping.is_set():
        try:
            work()
        except (*OUTAGES, OSError) as error:
            lost = "a store" if isinstance(error, OSError) else "the database"
            _log.warning("Lost %s (%s). Trying again.", lost, str(error).splitlines()[0])
            stopping.wait(1)


def _wait_for_stop(stopping: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stopping.set()
    time.sleep(STOP_SECONDS)
    os._exit(1)  # Whatever is unfinished is still in the queue.
