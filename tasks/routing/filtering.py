"""Running a filter in a process of its own, where it may crash or hang and harm nothing."""

import signal
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

from rainshed.errors import PASSING_ERRNOS, ActionError, BadInputError, PassingError, RainshedError
from rainshed.feed_types import checked_feed
from rainshed.filters.contract import Input, Output
from rainshed.filters.registry import BoundFilter, bind
from rainshed.product import Product
from rainshed.rules.routing.table import FilterUse
from rainshed.store.raw import blocks_of, keep
from rainshed.store.roots import open_root
from rainshed.warm_process import WarmProcess

MOST_OUTPUTS = 200_000


@dataclass(frozen=True)
class Order:
    name: str
    use: FilterUse
    modules: Path
    raw: str
    products: Sequence[Product]


class FilterProcess(WarmProcess):
    def __init__(self, folder: Path) -> None:
        super().__init__("rainshed.tasks.routing.filter_process", folder)

    def run(self, order: Order, seconds: float) -> list[Product]:
        """All its outputs, durable in the raw store, or none. It has `seconds` for each."""
        self.warm_up()
        process, pipe = self.start()
        made: list[Product] = []
        try:
            pipe.send(order)
            while pipe.poll(seconds):
                if not isinstance(answer := pipe.recv(), Product):
                    break
                made.append(answer)
            else:
                self.stop()
                answer = ActionError(f"the filter made nothing for {seconds:g} s, and was stopped")
        except (EOFError, OSError):
            answer = ActionError(f"the filter's process died (status {process.wait()})")
        if answer is None:
            return made
        open_root(order.raw).delete(*(product.raw_key for product in made))
        raise answer


def serve(pipe: Connection) -> None:
    """The child's side. It ends when the parent closes the pipe, or dies."""
    bound: dict[str, BoundFilter] = {}
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        pipe.send(True)
        while True:
            order: Order = pipe.recv()
            # So that a filter which is stopped can end its commands and clear its scratch space.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                if (use := repr(order.use)) not in bound:
                    bound[use] = bind(order.use.use, order.use.options, order.modules)
                with TemporaryDirectory(prefix="rainshed-filter-") as spare:
                    for product in _made(order, bound[use], Path(spare)):
                        pipe.send(product)
            except (Exception, SystemExit) as error:
                fault: RainshedError | None = _as_fault(error)
            else:
                fault = None
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            pipe.send(fault)


def _made(order: Order, filter: BoundFilter, spare: Path) -> Iterator[Product]:
    raw, first = open_root(order.raw), order.products[0]
    inputs = [
        Input(raw.local(p.raw_key, spare / str(number)), p.name, p.identifier, p.feed, p.created)
        for number, p in enumerate(order.products)
    ]
    forebears = dict.fromkeys(name for product in order.products for name in product.filters)
    for count, output in enumerate(filter.outputs(inputs), 1):
        if count > MOST_OUTPUTS:
            raise BadInputError(f"it gives more than {MOST_OUTPUTS:,} products; send it in parts")
        folder, _, name = output.name.rpartition("/")
        product = keep(
            raw,
            _blocks(output),
            name or first.name,
            first.origin,
            first.created,
            identifier=output.identifier,
            feed=checked_feed(output.feed) if output.feed else first.feed,
            folder="/".join(part for part in (first.folder, folder) if part),
        )
        yield replace(product, filters=(*forebears, order.name))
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
    if type(error) in (BadInputError, PassingError, ActionError):
        assert isinstance(error, RainshedError)
        return error
    if isinstance(error, OSError) and error.errno in PASSING_ERRNOS:
        return PassingError(f"the filter failed ({error})")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return ActionError(f"the filter failed at {frame.filename}, line {frame.lineno} ({error!r})")
