"""Running a table over a stream of products as pqact does: in order, with no services."""

import math
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple

from rainshed.config.settings import RoutingSettings
from rainshed.db.products import LoggedProduct
from rainshed.product import Product
from rainshed.routing.actions.runner import LONG_RUN_SECONDS, ActionRunner
from rainshed.routing.routes import Routes
from rainshed.routing.tables.action_queues import ActionJob, FiredAction
from rainshed.rules.routing.actions import (
    Execute,
    Ingest,
    NoOp,
    Option,
    Pipe,
    RunDeployment,
    RunFilter,
    runs_once,
)
from rainshed.store.roots.folder import FolderRoot


def marking_repeats(products: Iterable[Product], seconds: float) -> Iterator[tuple[Product, bool]]:
    """Yield each product, and whether the same one was seen in the last `seconds`."""
    seen = OrderedDict[str | None, float]()
    for product in products:
        now = time.monotonic()
        while seen and next(iter(seen.values())) <= now - seconds:
            seen.popitem(last=False)
        yield product, product.signature in seen
        seen.setdefault(product.signature, now)


class _Running(NamedTuple):
    """A command in a thread. It takes up a slot until the time `counted_until`."""

    thread: threading.Thread
    product: Product
    counted_until: float


class StandaloneRouter:
    """Runs a table with no database. `raw` is temporary storage, and `counts` has the outcomes."""

    def __init__(
        self,
        routes: Routes,
        raw: FolderRoot,
        limits: RoutingSettings,
        on_fault: Callable[[str], None],
    ) -> None:
        self.counts = Counter[str]()
        self._routes = routes
        self._raw = raw
        self._limits = limits
        self._on_fault = on_fault
        self._runner = ActionRunner(raw, routes.folder, limits, durable=False)
        self._running: list[_Running] = []
        self._collections: dict[str, list[ActionJob]] = {}
        self._users = Counter[str]()
        self._ids = count(1)

    def run(self, products: Iterable[Product]) -> None:
        try:
            for product, is_repeat in marking_repeats(products, self._limits.repeat_seconds):
                if is_repeat:
                    self.counts["repeated"] += 1
                    self._raw.delete(product.raw_key)
                else:
                    self._route(product)
                self._raw.forget_unsynced()
        except KeyboardInterrupt:
            self._runner.stop_single_runs()
            raise
        finally:
            self._finish()

    def _finish(self) -> None:
        try:
            while self._collections:
                self._join(next(iter(self._collections)))
            for each in self._running:
                each.thread.join()
        finally:
            self._runner.stop_single_runs()
            self._runner.close()

    def _route(self, product: Product) -> None:
        arrived = LoggedProduct(next(self._ids), product, datetime.now(UTC))
        fired = self._routes.fired(arrived) if self._routes.table.entries else []
        self.counts["routed" if fired else "unmatched"] += 1
        self._users[product.raw_key] += 1
        for each in fired:
            self._run_action(each, ActionJob(0, each.queue_id or "", each.action, arrived, 0, None))
        self._release(product)

    def _run_action(self, fired: FiredAction, job: ActionJob) -> None:
        match action := job.action:
            case NoOp():
                if action.is_fault:
                    self._fail(job, action.reason)
            case Ingest() | RunDeployment():
                self.counts["actions left out, as they need a site"] += 1
            case Execute() if Option.WAIT not in action.options:
                self._start(job)
            case Pipe(once=True):
                self._start(job).join(LONG_RUN_SECONDS)
            case RunFilter() if fired.is_collected:
                self._collect(job, action)
            case _:
                self._perform([job])

    def _start(self, job: ActionJob) -> threading.Thread:
        """Run a command in a thread, once a slot is free."""
        while self._slots_in_use() >= self._limits.most_commands:
            time.sleep(0.005)
        thread = threading.Thread(target=self._perform, args=[[job]])
        seconds = LONG_RUN_SECONDS if runs_once(job.action) else math.inf
        self._users[job.arrived.product.raw_key] += 1
        thread.start()
        self._running.append(_Running(thread, job.arrived.product, time.monotonic() + seconds))
        return thread

    def _slots_in_use(self) -> int:
        for ended in [each for each in self._running if not each.thread.is_alive()]:
            self._running.remove(ended)
            self._release(ended.product)
        return sum(time.monotonic() < each.counted_until for each in self._running)

    def _collect(self, job: ActionJob, action: RunFilter) -> None:
        self._users[job.arrived.product.raw_key] += 1
        members = self._collections.setdefault(job.queue_id, [])
        members.append(job)
        identifiers = [member.arrived.product.identifier for member in members]
        age = (job.arrived.received - members[0].arrived.received).total_seconds()
        is_due = len(members) >= action.count or age >= action.seconds
        if is_due or self._routes.is_complete(action.name, identifiers):
            self._join(job.queue_id)

    def _join(self, queue_id: str) -> None:
        self._perform(members := self._collections.pop(queue_id))
        for member in members:
            self._release(member.arrived.product)

    def _perform(self, jobs: Sequence[ActionJob]) -> None:
        results = self._runner.perform([jobs], self._routes, lambda marks: None)
        action = jobs[0].action
        if results.faults and isinstance(action, Pipe) and Option.CLOSE not in action.options:
            # As in LDM, a command that has gone is started once more.
            results = self._runner.perform([jobs], self._routes, lambda marks: None)
        for failed, error in results.faults:
            for job in failed:
                self._fail(job, str(error))
        for _, _, products in results.made:
            for product in products:
                self._route(product)

    def _fail(self, job: ActionJob, fault: str) -> None:
        self.counts["actions failed"] += 1
        self._on_fault(f"{job.arrived.product.identifier}: {fault}.")

    def _release(self, product: Product) -> None:
        """Delete a product's temporary copy once its last action is done."""
        self._users[product.raw_key] -= 1
        if not self._users[product.raw_key]:
            del self._users[product.raw_key]
            self._raw.delete(product.raw_key)
