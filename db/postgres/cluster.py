"""A Postgres in the home that starts on demand, and stops when its last user leaves.

Three file locks order this, and the kernel frees each when its holders die:

- `control.lock` is held by whoever is starting, joining or leaving;
- `users.lock` is shared by all users;
- `server.lock` is the server's standard input, so every one of its processes holds it.
"""

import atexit
import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from psycopg import pq

from rainshed.db.postgres import data_folder, sockets
from rainshed.db.postgres.locks import FileLock, exclusively, is_held
from rainshed.db.postgres.privileges import choose_account
from rainshed.db.postgres.programs import find_programs
from rainshed.errors import ServiceError

RECOVERY_SECONDS = 600
STOP_SECONDS = 30
ORPHAN_SECONDS = 2

_log = logging.getLogger(__name__)


class PrivateCluster:
    """One user's handle on the cluster in `folder`. A forked child must call `start` itself."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._data = self.folder / "data"
        self._control_lock = self.folder / "control.lock"
        self._users_lock = self.folder / "users.lock"
        self._server_lock = self.folder / "server.lock"
        self._startup_log = self.folder / "startup.log"
        self._membership: FileLock | None = None

    def start(self) -> str:
        """Register as a user, wait until Postgres accepts connections, and return its URL."""
        try:
            self._make_folder()
            with exclusively(self._control_lock):
                url = self._url()
                self._join()
                self._ensure_running(url)
        except OSError as error:
            raise ServiceError(
                f"Postgres cannot be started in {self.folder}: {error}. "
                "Choose a home that you can write to, on a disk with room."
            ) from error
        return url

    def leave(self) -> None:
        """Unregister as a user, and stop Postgres if no other user is left."""
        membership = self._membership
        if membership is None or not membership.is_open:
            return
        try:
            # If the home was deleted, Postgres notices and stops by itself.
            with suppress(FileNotFoundError), exclusively(self._control_lock):
                membership.release()
                if not is_held(self._users_lock):
                    self._stop()
        finally:
            membership.release()
            if self._membership is membership:
                atexit.unregister(self.leave)

    def is_running(self) -> bool:
        try:
            return sockets.is_listening(self._data)
        except OSError as error:
            raise ServiceError(
                f"Postgres in {self.folder} cannot be reached: {error}. "
                "Run Rainshed as the user who owns that folder."
            ) from error

    def _make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        owner = self.folder.stat().st_uid
        if owner != os.geteuid():
            raise ServiceError(
                f"{self.folder} belongs to another user (id {owner}). "
                "Run Rainshed as that user, or choose another home."
            )

    def _url(self) -> str:
        # The port is spelt out because PGPORT would otherwise change the socket's name.
        return (
            f"postgresql://{data_folder.ROLE}@/{data_folder.DATABASE}"
            f"?host={sockets.reachable_folder(self._data)}&port={sockets.PORT}"
        )

    def _join(self) -> None:
        # Always anew: the folder may have been replaced since the last time.
        earlier, self._membership = self._membership, FileLock(self._users_lock)
        self._membership.share()
        if earlier is not None:
            earlier.release()
        atexit.unregister(self.leave)
        atexit.register(self.leave)

    def _ensure_running(self, url: str) -> None:
        if self._becomes_ready(url, is_alive=self.is_running):
            return
        self._await_orphans()
        server = self._launch()
        if not self._becomes_ready(url, is_alive=lambda: server.returncode is None):
            raise ServiceError(
                f"Postgres in {self.folder} stopped while starting. Its log ends:\n"
                f"{self._log_tail()}"
            )

    def _becomes_ready(self, url: str, is_alive: Callable[[], bool]) -> bool:
        address = f"{url}&connect_timeout=10".encode()

        def is_ready() -> bool:
            # NO_ATTEMPT is a fault in the caller's PG variables, which connecting will name.
            return self.is_running() and pq.PGconn.ping(address) in (pq.Ping.OK, pq.Ping.NO_ATTEMPT)

        if not _wait_until(lambda: not is_alive() or is_ready(), RECOVERY_SECONDS):
            raise ServiceError(
                f"Postgres in {self.folder} accepts no connections after {RECOVERY_SECONDS} s. "
                f"If it is still recovering, try again later. Its log ends:\n{self._log_tail()}"
            )
        return is_alive()

    def _await_orphans(self) -> None:
        """Wait for, or end, backends that have outlived their postmaster and block a new one."""
        if _wait_until(self._has_ended, ORPHAN_SECONDS):
            return
        for standard_input in _standard_inputs():
            with suppress(OSError):
                if standard_input.readlink() == self._server_lock:
                    # What a postmaster itself sends after a crash.
                    os.kill(int(standard_input.parts[2]), signal.SIGQUIT)
        if not _wait_until(self._has_ended, STOP_SECONDS):
            raise ServiceError(
                f"Postgres in {self.folder} does not answer, yet some of its processes are alive, "
                "perhaps on another host. End them, or have the hosts share a Postgres server."
            )

    def _launch(self) -> subprocess.Popen[bytes]:
        major = data_folder.major_version(self._data)
        programs = find_programs(major)
        account = choose_account(self.folder, programs)
        if major is None:
            data_folder.initialise(self._data, programs, account)
        data_folder.prepare(self._data, account)
        lock = FileLock(self._server_lock)
        try:
            lock.share()
            with self._startup_log.open("wb") as log:
                server = subprocess.Popen(
                    [*account.prefix, programs / "postgres", "-D", self._data],
                    stdin=lock.descriptor,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    env=data_folder.environment(),
                    start_new_session=True,
                )
        finally:
            lock.close()
        threading.Thread(target=server.wait, name="postgres-reaper", daemon=True).start()
        return server

    def _stop(self) -> None:
        # The process id in the file can be trusted only while the server answers.
        if self.is_running():
            postmaster = int((self._data / "postmaster.pid").read_bytes().split()[0])
            with suppress(ProcessLookupError, PermissionError):
                os.kill(postmaster, signal.SIGINT)
            if not _wait_until(self._has_ended, STOP_SECONDS):
                _log.warning("Postgres in %s has not stopped yet.", self.folder)
        sockets.remove_link(self._data)

    def _has_ended(self) -> bool:
        return not is_held(self._server_lock)

    def _log_tail(self) -> str:
        # The logger may still be writing what the postmaster said last.
        _wait_until(self._has_ended, ORPHAN_SECONDS)
        logs = sorted(self._data.glob("log/*.log"), key=lambda log: log.stat().st_mtime_ns)
        early = self._startup_log.read_text(errors="replace")
        handed_over = logs and "redirecting log output" in early
        text = logs[-1].read_text(errors="replace") if handed_over else early
        return "\n".join(text.splitlines()[-6:])


def _standard_inputs() -> list[Path]:
    """List every process's standard input on Linux. Elsewhere the list is empty."""
    return [process / "fd/0" for process in Path("/proc").glob("[0-9]*")]


def _wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    began = time.monotonic()
    while not condition():
        waited = time.monotonic() - began
        if waited > seconds:
            return False
        time.sleep(min(0.01 + waited / 10, 0.5))
    return True
