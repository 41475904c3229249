"""Calling a function on outside input in another process, under the memory limit."""

import atexit
import os
import queue
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from rainshed.errors import BadInputError, MemoryLimitError, RainshedError
from rainshed.memory import private_bytes, ran_out_of_memory, release_free_memory
from rainshed.processes.warm_process import JobPipe, WarmProcess

MOST_AT_ONCE = 2
IDLE_SECONDS = 600
_MODULE = "rainshed.processes.isolation_process"
_RELEASE_EVERY_BYTES = 64 * 2**20

P = ParamSpec("P")
T = TypeVar("T")

# In the child, its end of the pipe.
_to_parent: Connection | None = None


class FunctionCall(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class CallResult(NamedTuple):
    value: Any = None
    error: Exception | None = None


class IsolatedProcess(WarmProcess):
    """A warm process that calls the functions it is sent. One thread may use it at a time."""

    def __init__(self, module: str = _MODULE, memory_limit: int | None = None) -> None:
        super().__init__(module, memory_limit=memory_limit)

    def call(self, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """Return or raise what the function does. It, its arguments and its result are pickled.

        Raises MemoryLimitError past the limit, and BadInputError if the process dies twice. The
        text of either continues a sentence that starts with the name of the input.
        """
        for _ in range(2):  # The first may have been killed, or have been ending when idle.
            with self.job() as job:
                outcome = self._outcome(job, FunctionCall(function, arguments, keywords))
            if outcome is None:
                continue
            if ran_out_of_memory(outcome.error):
                raise MemoryLimitError.of(self.memory_limit)
            if outcome.error:
                raise outcome.error
            return cast(T, outcome.value)
        raise crash_error(job.process.wait())

    def _outcome(self, job: JobPipe, call: FunctionCall) -> CallResult | None:
        try:
            job.send(call)
            return cast(CallResult, job.recv())
        except (EOFError, OSError):
            job.process.wait()
            return None
        except BaseException:
            self.stop()  # Or this call's outcome would be taken for the next one's.
            raise


class ProcessPool:
    """Isolated processes that threads share. Each starts on first use, and ends when long idle."""

    def __init__(self, size: int, module: str = _MODULE, memory_limit: int | None = None) -> None:
        self._all = [IsolatedProcess(module, memory_limit) for _ in range(size)]
        self._free = queue.LifoQueue[IsolatedProcess]()
        for process in self._all:
            self._free.put(process)

    @contextmanager
    def borrowed(self, wait_seconds: float | None = None) -> Iterator[IsolatedProcess]:
        """Lend a process. Raises queue.Empty if none becomes free in time."""
        process = self._free.get(timeout=wait_seconds)
        try:
            yield process
        finally:
            self._free.put(process)

    def close(self) -> None:
        for process in self._all:
            process.stop()


def isolated(function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Make an `IsolatedProcess.call` in one of the processes that all threads share."""
    with _shared_pool(os.getpid()).borrowed() as process:
        return process.call(function, *arguments, **keywords)


@cache
def _shared_pool(_pid: int) -> ProcessPool:
    """Return this process's pool. A fork gets its own."""
    atexit.register((pool := ProcessPool(MOST_AT_ONCE)).close)
    return pool


def crash_error(status: int) -> BadInputError:
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return BadInputError(
        f"crashed the decoder ({how}), so it may be corrupt", remedy="send the file again"
    )


def tell_parent(message: object) -> None:
    """Send a message from inside a call, for a parent that reads the job's pipe itself."""
    assert _to_parent
    _to_parent.send(message)


def serve(pipe: Connection, idle_seconds: float | None = None) -> None:
    """Run the child's loop: make each call that arrives, until the parent closes the pipe."""
    global _to_parent
    _to_parent = pipe
    released_at = private_bytes(os.getpid())
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        pipe.send(True)
        while pipe.poll(idle_seconds):
            outcome = _run_call(pipe.recv())
            # Or the parent would take memory that is free for growth, and replace this process.
            if private_bytes(os.getpid()) - released_at > _RELEASE_EVERY_BYTES:
                release_free_memory()
                released_at = private_bytes(os.getpid())
            pipe.send(outcome)
            del outcome


def _run_call(call: FunctionCall) -> CallResult:
    try:
        return CallResult(call.function(*call.arguments, **call.keywords))
    except Exception as error:
        if ran_out_of_memory(error):
            return CallResult(error=MemoryError())
        if isinstance(error, RainshedError | OSError):
            return CallResult(error=error.with_traceback(None))
        # A library's own exception may not survive pickling.
        failure = BadInputError(f"made the decoder fail ({error!r}); it may be corrupt")
        failure.add_note(traceback.format_exc())
        return CallResult(error=failure)
