"""Running a filter in a separate process, so that a crash or a hang harms nothing else."""

import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path

from rainshed.config.settings import memory_limit_in_force
from rainshed.errors import (
    TRANSIENT_ERRNOS,
    ActionError,
    BadInputError,
    MemoryLimitError,
    PassingError,
    RainshedError,
)
from rainshed.feed_types import checked_feed
from rainshed.filters.contract import Input, Output
from rainshed.filters.members import (
    ArchiveMember,
    Uncompressed,
    member_origin,
    sibling_origin,
)
from rainshed.filters.registry import BoundFilter, bind
from rainshed.findings import SourceLocation
from rainshed.memory import ran_out_of_memory
from rainshed.processes.warm_process import JobPipe, WarmProcess
from rainshed.product import Product
from rainshed.rules.routing.table import FilterUse
from rainshed.store.raw import write_raw
from rainshed.store.roots import open_root
from rainshed.streams import blocks_of

MOST_OUTPUTS = 200_000
_CHECK_SECONDS = 0.5


@dataclass(frozen=True)
class FilterRequest:
    """A request to run a filter on some products.

    Temporary files go in `scratch`, or else in the system's temporary folder. `path` is a local
    copy of the only product, if there already is one.
    """

    name: str
    use: FilterUse
    modules: Path
    raw: str
    products: Sequence[Product]
    scratch: Path | None = None
    path: Path | None = None


def built_in_filter(name: str, **options: object) -> FilterUse:
    """Return the use of a filter that ingest runs with no route."""
    return FilterUse(SourceLocation(Path(name)), name, options)


class FilterProcess(WarmProcess):
    """A child process that stays running, and runs one filter request at a time."""

    def __init__(self, folder: Path | None = None) -> None:
        super().__init__("rainshed.routing.actions.filter_process", folder)

    def run(
        self, request: FilterRequest, seconds: float, check: Callable[[], None] = lambda: None
    ) -> list[Product]:
        """Run a filter, and return its outputs once all are durable in the raw store.

        The filter has `seconds` for each output. If it fails, its outputs are deleted.

        `check` is called now and then, and may raise PassingError to stop the filter.
        """
        made: list[Product] = []
        with self.job() as pipe:
            try:
                pipe.send(request)
                while _has_answer(pipe, seconds, check):
                    if not isinstance(answer := pipe.recv(), Product):
                        break
                    made.append(answer)
                else:
                    self.stop()
                    fault = f"the filter made nothing for {seconds:g} s, and was stopped"
                    answer = ActionError(fault)
            except MemoryLimitError as error:
                answer = MemoryLimitError(f"it {error}")
            except PassingError as error:
                self.stop()
                answer = error
            except (EOFError, OSError):
                answer = ActionError(f"the filter's process died (status {pipe.process.wait()})")
            except BaseException:
                self.stop()  # Or these outputs would be taken for the next request's.
                raise
        if answer is None:
            return made
        open_root(request.raw).delete(*(product.raw_key for product in made))
        raise answer


def _has_answer(pipe: JobPipe, seconds: float, check: Callable[[], None]) -> bool:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        check()
        if pipe.poll(min(left, _CHECK_SECONDS)):
            return True
    return False


def serve(pipe: Connection) -> None:
    """Answer requests in the child process, until the parent closes the pipe or dies."""
    bound: dict[str, BoundFilter] = {}
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        pipe.send(True)
        while True:
            request: FilterRequest = pipe.recv()
            # So that a filter which is stopped can end its commands and clear its scratch space.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                if (use := repr(request.use)) not in bound:
                    bound[use] = bind(request.use.use, request.use.options, request.modules)
                tempfile.tempdir = str(request.scratch) if request.scratch else None
                with tempfile.TemporaryDirectory(prefix="rainshed-filter-") as temporary:
                    for product in _run_filter(request, bound[use], Path(temporary)):
                        pipe.send(product)
            except (Exception, SystemExit) as error:
                fault: RainshedError | None = _as_fault(error)
            else:
                fault = None
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            pipe.send(fault)


def _run_filter(request: FilterRequest, filter: BoundFilter, temporary: Path) -> Iterator[Product]:
    """Run the filter, write each output to the raw store, and yield it as a product."""
    raw, first = open_root(request.raw), request.products[0]
    inputs = []
    for number, each in enumerate(request.products):
        path = request.path or raw.local(each.raw_key, temporary / str(number))
        inputs.append(Input(path, each.name, each.identifier, each.feed, each.created))
    earlier_filters = dict.fromkeys(
        name for product in request.products for name in product.filters
    )
    for count, output in enumerate(filter.outputs(inputs), 1):
        if count > MOST_OUTPUTS:
            raise BadInputError(f"it gives more than {MOST_OUTPUTS:,} products; send it in parts")
        folder, _, name = output.name.rpartition("/")
        origin, dates = first.origin, first.inherited_dates(output.modified, folder)
        if isinstance(output, ArchiveMember):
            origin = member_origin(origin, first.folder, first.file_name, output.name)
        if isinstance(output, Uncompressed):
            origin = sibling_origin(origin, first.name, name)
        product = write_raw(
            raw,
            _blocks(output),
            name or first.name,
            origin,
            identifier=output.identifier,
            feed=checked_feed(output.feed) if output.feed else first.feed,
            folder="/".join(part for part in (first.folder, folder) if part),
            **dates,
        )
        yield replace(product, filters=(*earlier_filters, request.name))
    raw.sync()


def _blocks(output: Output) -> Iterator[bytes]:
    if isinstance(output.content, bytes | bytearray):
        yield output.content
    elif isinstance(output.content, Path):
        with output.content.open("rb") as stream:
            yield from blocks_of(stream)
    else:
        yield from output.content


def _as_fault(error: BaseException) -> RainshedError:
    if ran_out_of_memory(error):
        return MemoryLimitError(f"it {MemoryLimitError.of(memory_limit_in_force())}")
    if type(error) in (BadInputError, PassingError, ActionError):
        assert isinstance(error, RainshedError)
        return error
    if isinstance(error, OSError) and error.errno in TRANSIENT_ERRNOS:
        return PassingError(f"the filter failed ({error})")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return ActionError(f"the filter failed at {frame.filename}, line {frame.lineno} ({error!r})")
