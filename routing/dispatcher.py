"""Choosing the action queues to work on, running them in threads, and recording the results."""

import logging
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from rainshed.config.settings import RoutingSettings
from rainshed.db.database import OUTAGES, Row
from rainshed.db.products import enqueue, record_lineage
from rainshed.db.queue import LONGEST_BACK_OFF_SECONDS, Lease
from rainshed.errors import ActionError, BadInputError, PassingError
from rainshed.filters.archives import unpack
from rainshed.product import Product
from rainshed.routing import joining
from rainshed.routing.actions.runner import LONG_RUN_SECONDS, ActionResults, ActionRunner, Jobs
from rainshed.routing.actions.started_commands import StartedCommands
from rainshed.routing.routes import CurrentRoutes
from rainshed.routing.tables import action_queues
from rainshed.routing.tables.members import add_members
from rainshed.store.space import DiskFullError

# It must not shrink: an append that is tried again has to cover all that its mark does.
_MOST_JOBS_OF_A_QUEUE = 256
_CHECK_SECONDS = 2
# Writing threads for each entry: one writes while the other waits for Postgres.
_WRITERS = 2
_GROUPED = ("file", "filter")

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Work:
    """The action queues that one thread works on. Those being retried get a separate thread.

    `heads` has the first job of each queue.
    """

    entry: str
    kind: str
    is_retry: bool
    heads: Sequence[Row]
    started: float = field(default_factory=time.monotonic)
    is_long: bool = False
    is_logged: bool = False

    @property
    def runs_once(self) -> bool:
        return bool(self.heads[0]["action"].get("once"))


class Dispatcher:
    """Starts the actions that are due. It and its threads take turns on the lease's session."""

    def __init__(
        self,
        lease: Lease,
        runner: ActionRunner,
        current: CurrentRoutes,
        limits: RoutingSettings,
        started: StartedCommands,
    ) -> None:
        self.has_news = threading.Event()
        self._lease = lease
        self._connection = lease.connection
        self._runner = runner
        self._current = current
        self._limits = limits
        self._started = started
        self._session = threading.Lock()
        self._threads: dict[_Work, threading.Thread] = {}
        self._checks_due = 0.0
        self._last_out_of_space = -math.inf

    def dispatch(self) -> None:
        """Start every job that is due and has a free slot."""
        self.has_news.clear()
        with self._session:
            self._run_periodic_checks()
            heads = action_queues.due_heads(self._connection, self._full_entries())
            if not (chosen := list(self._choose(heads))):
                return
            lengths = {head["id"]: _jobs_to_take(head) for work in chosen for head in work.heads}
            taken = action_queues.claim_queues(self._connection, self._lease.holder, lengths)
            for work in chosen:
                if held := [
                    joining.with_earlier_parts(self._connection, taken[head["id"]])
                    for head in work.heads
                    if head["id"] in taken
                ]:
                    thread = threading.Thread(target=self._run, args=[work, held], daemon=True)
                    self._threads[work] = thread
                    thread.start()

    def wait(self, seconds: float, *, single_runs: bool) -> None:
        """Wait for the commands that run once or, without `single_runs`, for all other work."""
        deadline = time.monotonic() + seconds
        for work, thread in list(self._threads.items()):
            if work.runs_once == single_runs:
                thread.join(max(0, deadline - time.monotonic()))

    def _run_periodic_checks(self) -> None:
        """Every few seconds, free the jobs of dead holders and deal with slow actions."""
        if (now := time.monotonic()) < self._checks_due:
            return
        self._checks_due = now + _CHECK_SECONDS
        self._lease.reclaim()
        if now - self._last_out_of_space < 2 * LONGEST_BACK_OFF_SECONDS:
            action_queues.note_commands_without_room(self._connection)
        limit = self._limits.time_limit_seconds
        for work in self._threads:
            if work.kind == "file" and now - work.started > limit:
                fault = f"the write has taken more than {limit:g} s; check its file system"
                action_queues.note_stall(
                    self._connection, [head["id"] for head in work.heads], fault
                )
            if work.runs_once and not work.is_long and now - work.started > LONG_RUN_SECONDS:
                work.is_long = True
                if work.kind == "pipe":  # LDM does not wait for one that it has closed.
                    is_complete = self._current.routes.is_complete
                    action_queues.move_to_own_queue(self._connection, work.heads[0], is_complete)
            if (
                work.runs_once
                and not work.is_logged
                and now - work.started > limit + _CHECK_SECONDS
            ):
                work.is_logged = True
                _log.warning("The command of %s is still running after %g s.", work.entry, limit)

    def _full_entries(self) -> list[str]:
        """Return the entries that already have as many writing threads as they may."""
        writing = Counter(t.entry for t in self._threads if t.kind == "file" and not t.is_retry)
        return [entry for entry, count in writing.items() if count >= _WRITERS]

    def _choose(self, heads: Sequence[Row]) -> Iterator[_Work]:
        """Group the due jobs, and yield each group that has a free slot.

        An entry's files are written in groups. Its filter's products are also grouped, and only one
        such group runs at a time.

        An entry runs a second command only while half of the slots are free, leaving others room.
        Commands that run once may never end. They have slots of their own, and one that has run
        for long counts only against its own entry.
        """
        groups = defaultdict(list)
        for head in heads:
            is_grouped = head["consumer"] == "action" and head["action"]["kind"] in _GROUPED
            key = (head["entry"], head["action"]["kind"], bool(head["failures"]))
            groups[*key, None if is_grouped else head["id"]].append(head)
        running = Counter((work.entry, work.kind, work.is_retry) for work in self._threads)
        commands = Counter(work.runs_once for work in self._threads if work.kind != "file")
        long_runs = Counter(work.entry for work in self._threads if work.is_long)
        most = self._limits.most_commands
        for (entry, kind, is_retry, alone), group in groups.items():
            work, started = _Work(entry, kind, is_retry, group), running[entry, kind, is_retry]
            slots_taken = commands[work.runs_once] - (long_runs.total() if work.runs_once else 0)
            if kind == "file":
                has_slot = started < _WRITERS
            elif started:
                has_slot = bool(alone) and slots_taken + long_runs[entry] < most // 2
            else:
                has_slot = slots_taken < most
            if not has_slot:
                continue
            commands[work.runs_once] += kind != "file"
            running[entry, kind, is_retry] += 1
            yield work

    def _run(self, work: _Work, held: Sequence[Jobs]) -> None:
        """Run one group in the current thread, and record the results."""
        perform = partial(self._runner.perform, held, self._current.routes, self._mark)
        try:
            try:
                if work.runs_once:
                    results = self._started.outcome_of(held[0][0], self._mark, perform)
                else:
                    results = perform()
            except OUTAGES:
                raise
            except Exception as error:
                _log.warning("%s failed.", work.entry, exc_info=True)
                results = ActionResults(
                    faults=[(jobs[:1], ActionError(repr(error))) for jobs in held]
                )
            with self._session:
                self._record(work, held, results)
                self._started.forget(held[0][0].id)
        except Exception as error:
            # Ending the lease is the one sure way to free its queues.
            _log.warning("The outcome of %s could not be recorded (%r).", work.entry, error)
            self._connection.close()
        finally:
            with self._session:
                del self._threads[work]
            self.has_news.set()

    def _mark(self, marks: Mapping[int, int]) -> None:
        with self._session:
            action_queues.set_marks(self._connection, marks)

    def _record(self, work: _Work, held: Sequence[Jobs], results: ActionResults) -> None:
        ended: dict[int, str | None] = {job.id: None for job in results.done}
        put_back = {}
        for jobs, error in results.faults:
            first, is_strike = jobs[0], not isinstance(error, PassingError)
            if is_full := isinstance(error, DiskFullError):
                self._last_out_of_space = time.monotonic()
            attempts = 1 if work.runs_once else self._limits.attempts
            is_last = is_strike and first.strikes + 1 >= attempts
            if is_last or isinstance(error, BadInputError):
                ended |= {job.id: str(error) for job in jobs}
                _log.warning("%s: %s gave up: %s.", first.arrived.product.name, work.entry, error)
            else:
                put_back[first.id] = action_queues.FailedAttempt(str(error), is_strike, is_full)
        unused: list[Product] = []
        with self._connection.transaction():
            for name, jobs, products in results.made:
                ended |= joining.damaged_among(jobs, products)
                unused += self._queue_outputs(name, jobs, products)
            heads = [jobs[0] for jobs in held]
            action_queues.record_results(
                self._connection, heads, ended, put_back, self._current.routes.is_complete
            )
            joining.after_recording(self._connection, held, ended)
        if unused:
            self._runner.discard(unused)

    def _queue_outputs(self, name: str, jobs: Jobs, products: list[Product]) -> list[Product]:
        """Queue what a filter made, and return those outputs that are not needed."""
        connection, routes = self._connection, self._current.routes
        if joining.is_for_ingest(jobs):
            return joining.queue_joined(connection, jobs, products, routes)
        if routes.runs(name, unpack):
            return add_members(connection, name, jobs[0].arrived.id, products)
        made = [each.product_id for each in enqueue(connection, products)]
        record_lineage(connection, name, [job.arrived.id for job in jobs], made)
        return []


def _jobs_to_take(head: Row) -> int:
    """Return how many jobs to take at once from the queue that starts with this job."""
    action = head["action"]
    if head["consumer"] == "collection":
        return int(action["count"])
    stays_open = action["kind"] == "pipe" and "close" not in action["options"]
    return _MOST_JOBS_OF_A_QUEUE if stays_open or action["kind"] == "file" else 1
