"""Running the operator's commands, with no shell."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from rainshed.errors import ActionError, PassingError

_STDERR_TAIL_BYTES = 300


class Command:
    """A running command, in a process group of its own so that what it starts ends with it."""

    def __init__(
        self,
        words: Sequence[str],
        folder: Path | None = None,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        stdout: IO[bytes] | None = None,
    ) -> None:
        self.program = words[0]
        self._stderr = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                words,
                cwd=folder,
                stdin=stdin,
                stdout=stdout,
                stderr=self._stderr,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            self._stderr.close()
            raise PassingError(
                f"{self.program} cannot be started ({error.strerror}); install it or fix its path"
            ) from None

    def end_input(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()

    def finish(self, seconds: float, *, spares_children: bool = False) -> None:
        """Close its input and wait for it. Raises ActionError if it fails or takes too long.

        With `spares_children`, a bad exit status does not end the processes that it started.
        """
        self.end_input()
        try:
            status = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise self.abandon(f"did not end within {seconds:g} s, and was stopped") from None
        except BaseException:
            self.abandon("was interrupted")
            raise
        if status:
            how = f"status {status}" if status > 0 else f"the signal {signal.strsignal(-status)}"
            raise (self._failure if spares_children else self.abandon)(f"ended with {how}")
        self._stderr.close()

    def abandon(self, fault: str) -> ActionError:
        """Kill it, and return an error that gives `fault` and the end of its stderr."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.end_input()
        return self._failure(fault)

    def _failure(self, fault: str) -> ActionError:
        with self._stderr as stderr:
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _STDERR_TAIL_BYTES))
            said = " ".join(stderr.read().decode(errors="replace").split())
        return ActionError(f"{self.program} {fault}" + (f": {said}" if said else ""))

    def truncate_stderr(self) -> None:
        """Empty its stderr file once that is large, so that it cannot fill the disk."""
        if os.fstat(self._stderr.fileno()).st_size > 2**20:
            self._stderr.truncate(0)
