"""Forking a site's processes from one that has imported their libraries.

So each library is imported once, they share its memory, and one that dies is soon replaced.
"""

import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import IO

from rainshed.deployments.child import MISCONFIGURED, run_child

_REQUEST_BYTES = 256
_NUMBER_BYTES = 8


class ForkedProcess:
    """The part of Popen's interface that the supervisor uses, for a process that it has asked for.

    The process reports its id and then its exit status on one pipe, which closes when it ends.
    `pid` is None until it has been forked, and stays so if the fork server dies first.
    """

    def __init__(self, stdin: IO[str], stdout: IO[str], reports: IO[bytes]) -> None:
        self.pid: int | None = None
        self.stdin, self.stdout = stdin, stdout
        self._reports = reports
        self._status = -signal.SIGKILL.value  # Assumed unless the process reports a status.

    def poll(self, timeout: float | None = 0) -> int | None:
        while not self._reports.closed:
            if not select.select([self._reports], [], [], timeout)[0]:
                return None
            if not (reported := self._reports.read(_NUMBER_BYTES)):
                self._reports.close()
            elif self.pid:
                self._status = int.from_bytes(reported)
            else:
                self.pid = int.from_bytes(reported)
        return self._status

    def wait(self, timeout: float | None = None) -> int:
        if (status := self.poll(timeout)) is None:
            raise subprocess.TimeoutExpired("a forked process", timeout or 0)
        return status


class ForkServer:
    """The supervisor's connection to the process that forks the others."""

    def __init__(self) -> None:
        self._socket: socket.socket | None = None

    def take(self) -> socket.socket:
        """Open a new connection, and return the end for the process that calls `serve_forks`."""
        self.close()
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        return theirs

    def fork(
        self, name: str, module: str, arguments: Sequence[str], descriptors: Sequence[int] = ()
    ) -> ForkedProcess | None:
        """Ask for a process, without waiting. Return None if the fork server takes no requests.

        It calls the `main` of a module in this folder, with `arguments` and then `descriptors`.
        """
        if not self._socket:
            return None
        (given, stdin), (stdout, output), (reports, reporting) = os.pipe(), os.pipe(), os.pipe()
        request = json.dumps([name, module, *arguments]).encode().ljust(_REQUEST_BYTES)
        try:
            socket.send_fds(self._socket, [request], [given, output, reporting, *descriptors])
        except OSError:
            _close(stdin, stdout, reports)
            return None
        finally:
            _close(given, output, reporting)
        streams = os.fdopen(stdin, "w"), os.fdopen(stdout, errors="backslashreplace")
        return ForkedProcess(*streams, os.fdopen(reports, "rb", buffering=0))

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None


def serve_forks(channel: socket.socket) -> None:
    """Import each module that is asked for, and fork. Return when the supervisor has gone.

    A module's `preload`, if it has one, is called once before its first fork. Neither that nor an
    import may start a thread or open a connection.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.disable()  # It would free little, and leave holes that make forks copy the pages.
    modules: dict[str, ModuleType] = {}
    while True:
        request, descriptors, *_ = socket.recv_fds(channel, _REQUEST_BYTES, 4)
        if not request:
            return
        name, module, *arguments = json.loads(request)
        if module not in modules:
            modules[module] = import_module(f"{__package__}.{module}")
            getattr(modules[module], "preload", lambda: None)()
        # What is imported by now stays for good. The collector would copy its pages into each fork.
        gc.freeze()
        if select.select([sys.stdin], [], [], 0)[0]:
            return
        if not os.fork():
            channel.close()
            _run_fork(name, modules[module], arguments, descriptors)
            return
        _close(*descriptors)


def _run_fork(name: str, module: ModuleType, arguments: list[str], descriptors: list[int]) -> None:
    given, output, reporting, *others = descriptors
    os.setsid()
    os.write(reporting, os.getpid().to_bytes(_NUMBER_BYTES))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    gc.enable()
    for source, target in ((given, 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    _close(given, output)
    for descriptor in (reporting, *others):
        os.set_inheritable(descriptor, False)
    # A fork of this process that held the pipe would hide its death from the supervisor.
    os.register_at_fork(after_in_child=lambda: os.dup2(1, reporting, inheritable=False))
    with suppress(OSError):  # For `top` and `ps -e`, since all have the same command line.
        Path("/proc/self/comm").write_text(name)
    status = 1
    try:
        run_child(module.main, *arguments, *map(str, others))
        status = 0
    except SystemExit as error:
        status = MISCONFIGURED if error.code == MISCONFIGURED else 1
        raise
    finally:
        with suppress(BrokenPipeError):
            os.write(reporting, status.to_bytes(_NUMBER_BYTES))


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
