"""Forking workers from one process that has imported their libraries.

They share its memory, and one that dies is replaced in a second, not in ten.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from typing import IO

_PID_BYTES = 8
_GLANCE_SECONDS = 0.01


class Forked:
    """As much of a `Popen` as the supervisor uses, for a process that is not its own child."""

    def __init__(self, pid: int, stdin: IO[str], stdout: IO[str], ending: IO[bytes]) -> None:
        self.pid, self.stdin, self.stdout = pid, stdin, stdout
        self._ending = ending
        self._status = -signal.SIGKILL.value  # Unless it lives to tell another.

    def poll(self, timeout: float | None = 0) -> int | None:
        while not self._ending.closed:
            if not select.select([self._ending], [], [], timeout)[0]:
                return None
            if told := self._ending.read(1):
                self._status = told[0]
            else:
                self._ending.close()
        return self._status

    def wait(self, timeout: float | None = None) -> int:
        if (status := self.poll(timeout)) is None:
            raise subprocess.TimeoutExpired("a worker", timeout or 0)
        return status


class Nursery:
    """The supervisor's end. `take` gives the other, for a process that is to call `await_birth`."""

    def __init__(self) -> None:
        self._line: socket.socket | None = None

    def take(self) -> socket.socket:
        self.close()
        self._line, theirs = socket.socketpair()
        return theirs

    def fork(self, arguments: Sequence[str]) -> Forked | None:
        """None while it is still importing, or if it has died."""
        if not self._line or not select.select([self._line], [], [], _GLANCE_SECONDS)[0]:
            return None
        (given, stdin), (stdout, output), (ending, status) = os.pipe(), os.pipe(), os.pipe()
        try:
            self._line.recv(1)
            socket.send_fds(self._line, [json.dumps(arguments).encode()], [given, output, status])
            pid = int.from_bytes(self._line.recv(_PID_BYTES, socket.MSG_WAITALL))
        except ConnectionError:
            pid = 0
        for descriptor in (given, output, status, *(() if pid else (stdin, stdout, ending))):
            os.close(descriptor)
        if not pid:
            return None
        streams = os.fdopen(stdin, "w"), os.fdopen(stdout, errors="backslashreplace")
        return Forked(pid, *streams, os.fdopen(ending, "rb", buffering=0))

    def close(self) -> None:
        if self._line:
            self._line.close()


def await_birth(line: socket.socket) -> tuple[list[str], int]:
    """Returns only in each child, with its arguments and the descriptor for its exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        try:
            line.sendall(b"!")
            if sys.stdin in select.select([sys.stdin, line], [], [])[0]:
                sys.exit()
            arguments, descriptors, *_ = socket.recv_fds(line, 4096, 3)
            if not arguments:
                sys.exit()
            if not (pid := os.fork()):
                break
            for descriptor in descriptors:
                os.close(descriptor)
            line.sendall(pid.to_bytes(_PID_BYTES))
        except ConnectionError:
            sys.exit()
    line.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    given, output, status = descriptors
    for source, target in ((given, 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    os.close(given)
    os.close(output)
    os.set_inheritable(status, False)
    return json.loads(arguments), status
