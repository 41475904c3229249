"""Decoding in a process of its own, so that a file which crashes or hangs a native library
takes nothing else with it. The process stays warm from one file to the next."""

import shutil
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path

from rainshed.cancellation import WHY, is_cancelled
from rainshed.decoders.contract import Source
from rainshed.errors import BadInputError, PassingError, RainshedError
from rainshed.store.folder_root import FolderRoot
from rainshed.store.staging import Decoded, decode_file, refused
from rainshed.warm_process import WarmProcess

# Each costs two new processes, and as many passes over the file.
MOST_FATAL_PARTS = 5
_GLANCE_SECONDS = 0.5
_MOST_DEATHS = 2 * MOST_FATAL_PARTS + 3

Answer = Decoded | PassingError


@dataclass(frozen=True)
class Order:
    source: Source
    store: Path
    folder: Path
    stall_seconds: int
    # The parts that killed earlier processes, with how; and the one after which none is read.
    fatal: Mapping[str, str] = field(default_factory=dict)
    last_part: str | None = None
    keeps_values: bool = True


@dataclass(frozen=True)
class _Death:
    status: int
    part: str | None

    @property
    def is_hang(self) -> bool:
        return self.status == -signal.SIGALRM

    def cause(self, stall_seconds: int) -> str:
        if self.is_hang:
            return (
                f"hung the decoder, with no progress for {stall_seconds} s; if the file is sound, "
                "raise workers.stall_seconds"
            )
        how = signal.strsignal(-self.status) if self.status < 0 else f"exit status {self.status}"
        return f"crashed the decoder ({how}); it may be corrupt, so send the file again"


class Sandbox(WarmProcess):
    def __init__(self) -> None:
        super().__init__("rainshed.tasks.sandbox_process")

    def decode(self, orders: Sequence[Order]) -> list[Answer]:
        """Decode files in one exchange with the process or, should it die, one by one."""
        if len(orders) > 1 and isinstance(answers := self._attempt(orders), list):
            return answers
        return [self._decode_alone(order) for order in orders]

    def _decode_alone(self, order: Order) -> Answer:
        """Decode a file, less any part of it that is fatal to the decoder.

        Blame takes two deaths in the same place: the first process may have been killed.
        """
        suspects: set[str | None] = set()
        for _ in range(_MOST_DEATHS):
            answers = self._attempt([order])
            if isinstance(answers, list):
                return answers[0]
            death = answers
            cause = death.cause(order.stall_seconds)
            if death.part not in suspects:
                suspects.add(death.part)
            elif death.part is None:
                break
            else:
                fatal = {**order.fatal, death.part: cause}
                last = death.part if len(fatal) >= MOST_FATAL_PARTS else None
                order = replace(order, fatal=fatal, last_part=last)
        return refused("hang" if death.is_hang else "crash", f"it {cause}")

    def _attempt(self, orders: Sequence[Order]) -> list[Answer] | _Death:
        if is_cancelled():
            return [PassingError(WHY) for _ in orders]
        try:
            self.warm_up()
        except PassingError as error:
            return [error for _ in orders]
        process, pipe = self.start()
        part = None
        try:
            pipe.send(orders)
            while not is_cancelled():
                if pipe.poll(_GLANCE_SECONDS):
                    if isinstance(answers := pipe.recv(), list):
                        return answers
                    part = answers
        except (EOFError, OSError):
            death = _Death(process.wait(), part)
            for order in orders:
                shutil.rmtree(order.folder, ignore_errors=True)
            return death
        except BaseException:
            self.stop()  # Or this file's answer would be taken for the next one's.
            raise
        self.stop()
        return [PassingError(WHY) for _ in orders]


def serve(pipe: Connection) -> None:
    """The child's side. It ends when the parent closes the pipe, or dies."""
    with suppress(EOFError, ConnectionError):
        pipe.send(True)
        while True:
            pipe.send([_fulfil(order, pipe) for order in pipe.recv()])


class _Parts:
    """Tells the parent which part is being read, and keeps the decoder from the fatal ones."""

    def __init__(self, order: Order, pipe: Connection) -> None:
        self._order = order
        self._pipe = pipe
        self._has_given_up = False

    @contextmanager
    def reading(self, label: str) -> Iterator[None]:
        if label in self._order.fatal:
            self._has_given_up |= label == self._order.last_part
            raise BadInputError(self._order.fatal[label])
        if self._has_given_up:
            raise BadInputError(
                f"was not read, as {len(self._order.fatal)} before it crashed or hung the decoder; "
                "send the file again"
            )
        self._pipe.send(label)
        try:
            yield
        except (RainshedError, OSError):
            raise
        except Exception as error:
            raise BadInputError(f"made the decoder fail ({error!r}); it may be corrupt") from error
        finally:
            self._pipe.send(None)


def _fulfil(order: Order, pipe: Connection) -> Answer:
    # With no handler, the alarm ends the process even inside a native loop.
    def progress() -> None:
        signal.alarm(order.stall_seconds)

    source = replace(order.source, part=_Parts(order, pipe).reading)
    progress()
    try:
        return decode_file(
            source, FolderRoot(order.store), order.folder, progress, keeps_values=order.keeps_values
        )
    except PassingError as error:
        return error
    finally:
        signal.alarm(0)
