"""A Python process that does risky work for this one, and stays warm from one job to the next."""

import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from rainshed.errors import PassingError


class WarmProcess:
    """The module gets its end of a pipe as an argument, and sends True once it is ready."""

    def __init__(self, module: str, folder: Path | None = None) -> None:
        self._module = module
        self._folder = folder
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._is_warm = False

    def start(self) -> tuple["subprocess.Popen[bytes]", Connection]:
        """Start the process, if it is not running, without waiting for it."""
        if self._child is None or self._child[0].poll() is not None:
            ours, theirs = Pipe()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", self._module, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    cwd=self._folder,
                    pass_fds=[theirs.fileno()],
                )
            self._child, self._is_warm = (process, ours), False
        return self._child

    def warm_up(self) -> None:
        process, pipe = self.start()
        try:
            self._is_warm = self._is_warm or pipe.recv()
        except (EOFError, OSError):
            raise PassingError(
                f"the process {self._module} did not start (status {process.wait()})"
            ) from None

    def stop(self) -> None:
        """It has a moment to end whatever it has started."""
        if self._child:
            process, pipe = self._child
            pipe.close()
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            process.kill()
            process.wait()
