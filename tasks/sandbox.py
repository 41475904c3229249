"""Decoding in a process of its own, so that a file which crashes or hangs a native library
takes nothing else with it. The process stays warm from one file to the next."""

import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from rainshed.decoders.contract import Source
from rainshed.errors import PassingError
from rainshed.store.roots import Root
from rainshed.tasks.decoding import Decoded, decode_file, refused


@dataclass(frozen=True)
class Order:
    source: Source
    store: Path
    folder: Path
    stall_seconds: int


class Sandbox:
    def __init__(self) -> None:
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._is_warm = False

    def start(self) -> tuple["subprocess.Popen[bytes]", Connection]:
        """Start the process, if it is not running, without waiting for it."""
        if self._child is None or self._child[0].poll() is not None:
            ours, theirs = Pipe()
            with theirs:
                process = subprocess.Popen(
                    [
                        sys.executable,
                        "-P",
                        "-m",
                        "rainshed.tasks.sandbox_process",
                        str(theirs.fileno()),
                    ],
                    stdin=subprocess.DEVNULL,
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
                f"the decoding process did not start (status {process.wait()})"
            ) from None

    def decode(self, source: Source, store: Path, folder: Path, stall_seconds: int) -> Decoded:
        """A file is blamed only if two processes die on it: the first may have been killed."""
        for attempt in ("first", "second"):
            self.warm_up()
            process, pipe = self.start()
            try:
                pipe.send(Order(source, store, folder / attempt, stall_seconds))
                answer: Decoded | PassingError = pipe.recv()
            except (EOFError, OSError):
                status = process.wait()
                continue
            except BaseException:
                self.stop()  # Or this file's answer would be taken for the next one's.
                raise
            if isinstance(answer, PassingError):
                raise answer
            return answer
        if status == -signal.SIGALRM:
            return refused(
                "hang",
                f"the decoder hung on it twice, with no progress for {stall_seconds} s; if the "
                "file is sound, raise workers.stall_seconds",
            )
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return refused("crash", f"the decoder crashed on it twice ({how}); it may be corrupt")

    def stop(self) -> None:
        if self._child:
            process, pipe = self._child
            pipe.close()
            process.kill()
            process.wait()


def serve(pipe: Connection) -> None:
    """The child's side. It ends when the parent closes the pipe, or dies."""
    with suppress(EOFError, ConnectionError):
        pipe.send(True)
        while True:
            pipe.send(_fulfil(pipe.recv()))


def _fulfil(order: Order) -> Decoded | PassingError:
    # With no handler, the alarm ends the process even inside a native loop.
    def progress() -> None:
        signal.alarm(order.stall_seconds)

    progress()
    try:
        return decode_file(order.source, Root(order.store), order.folder, progress)
    except PassingError as error:
        return error
    finally:
        signal.alarm(0)
