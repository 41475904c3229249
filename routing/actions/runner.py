"""Running actions. This module does not use Postgres, so a table can run with no services."""

import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, takewhile
from pathlib import Path
from typing import assert_never

from rainshed.config.settings import RoutingSettings
from rainshed.errors import (
    TRANSIENT_ERRNOS,
    ActionError,
    BadInputError,
    PassingError,
    RainshedError,
)
from rainshed.processes.commands import Command
from rainshed.product import Product
from rainshed.routing.actions.files import FileWriter, TargetFile
from rainshed.routing.actions.filtering import FilterProcess, FilterRequest, built_in_filter
from rainshed.routing.actions.payload import payload
from rainshed.routing.actions.pipes import PipePool
from rainshed.routing.actions.single_runs import run_once
from rainshed.routing.joiners import joiner_of
from rainshed.routing.routes import Routes
from rainshed.routing.tables.action_queues import ActionJob
from rainshed.rules.routing.actions import (
    Execute,
    Ingest,
    NoOp,
    Option,
    Pipe,
    RunDeployment,
    RunFilter,
    Write,
)
from rainshed.store.roots import Root
from rainshed.store.space import DiskFullError, DiskSpace

# A filter takes products one after another for this long, and then its outputs are queued.
_GROUP_SECONDS = 0.25
_MOST_IDLE_FILTER_PROCESSES = 4

# A command of a pqact.conf that has run for this long stops holding up others.
LONG_RUN_SECONDS = 5

# The first jobs of one action queue, in order.
Jobs = Sequence[ActionJob]

_log = logging.getLogger(__name__)


@dataclass
class ActionResults:
    """What became of some jobs. A job that is in none of the lists was not tried.

    Each entry of `faults` has an error and the jobs that it applies to. Each entry of `made` has a
    filter's name, its input jobs and its outputs.
    """

    done: list[ActionJob] = field(default_factory=list)
    faults: list[tuple[Jobs, RainshedError]] = field(default_factory=list)
    made: list[tuple[str, Jobs, list[Product]]] = field(default_factory=list)

    @contextmanager
    def trying(self, jobs: Jobs) -> Iterator[None]:
        """Record an error in the block as a failure of these jobs, instead of raising it."""
        try:
            yield
        except RainshedError as error:
            self.faults.append((jobs, error))
        except OSError as error:
            kind = PassingError if error.errno in TRANSIENT_ERRNOS else ActionError
            self.faults.append((jobs, kind(f"{error.filename or 'it'}: {error.strerror}")))


class ActionRunner:
    """Runs actions. Threads may share one, as long as each works on different action queues."""

    def __init__(
        self,
        raw: Root,
        folder: Path,
        limits: RoutingSettings,
        durable: bool,
        disk_space: DiskSpace | None = None,
    ) -> None:
        self._disk_space = disk_space
        self._raw = raw
        self._folder = folder
        self._seconds = limits.time_limit_seconds
        is_limit_set = "time_limit_seconds" in limits.model_fields_set
        self._single_run_seconds = self._seconds if is_limit_set else None
        self._stopping = threading.Event()
        self._durable = durable
        self.pipes = PipePool(folder, limits.most_pipes, self._seconds)
        self._filter_processes: list[FilterProcess] = []

    def perform(
        self, queues: Sequence[Jobs], routes: Routes, mark: Callable[[Mapping[int, int]], None]
    ) -> ActionResults:
        """Run the first jobs of some action queues, whose actions must all be of one kind.

        `mark` must durably record the file offset at which each job's append begins.
        """
        results = ActionResults()
        queues = [kept for jobs in queues if (kept := self._with_raw_copies(jobs, results))]
        if queues and isinstance(queues[0][0].action, Write):
            self._write(queues, results, mark)
            return results
        deadline = time.monotonic() + _GROUP_SECONDS
        for jobs in queues:
            with results.trying(jobs if isinstance(jobs[0].action, RunFilter) else jobs[:1]):
                self._folder.mkdir(parents=True, exist_ok=True)
                self._run(jobs, routes, results)
            if time.monotonic() > deadline:
                break
        return results

    def discard(self, outputs: Sequence[Product]) -> None:
        """Delete the raw copies of outputs that were not queued."""
        with suppress(OSError):  # `rainshed verify` finds what is left.
            self._raw.delete(*(product.raw_key for product in outputs))

    def stop_single_runs(self) -> None:
        """Make the threads that run a pqact.conf's commands kill them and report a failure."""
        self._stopping.set()

    def close(self) -> None:
        self.pipes.close()
        while self._filter_processes:
            self._filter_processes.pop().stop()

    def _with_raw_copies(self, jobs: Jobs, results: ActionResults) -> Jobs:
        """Return the jobs whose raw copies still exist, and record the others as failed."""
        if isinstance(jobs[0].action, Execute | RunDeployment):
            return jobs
        with results.trying(jobs[:1]):
            gone = [job for job in jobs if not self._raw.exists(job.arrived.product.raw_key)]
            if gone:
                results.faults.append((gone, BadInputError("its raw copy has gone; send it again")))
            return [job for job in jobs if job not in gone] if gone else jobs
        return []

    def _write(
        self,
        queues: Sequence[Jobs],
        results: ActionResults,
        mark: Callable[[Mapping[int, int]], None],
    ) -> None:
        writes = FileWriter(self._folder)
        targets: list[tuple[Jobs, TargetFile]] = []
        planned = 0
        for jobs in map(_compatible_jobs, queues):
            with results.trying(jobs[:1]):
                action = jobs[0].action
                assert isinstance(action, Write)
                target = writes.target(action)
                if target.size is not None:
                    jobs = self._fitting(jobs, target.path.parent, planned)
                    planned += _bytes_of(jobs)
                targets.append((jobs, target))
        if marks := {
            jobs[0].id: target.size
            for jobs, target in targets
            if jobs[0].mark is None and target.size is not None and not _overwrites(jobs[0])
        }:
            mark(marks)
        written: list[Jobs] = []
        for jobs, target in targets:
            with results.trying(jobs[:1]):
                if _overwrites(jobs[0]):
                    writes.replace(target, self._blocks(jobs[-1]))
                else:
                    blocks = chain.from_iterable(map(self._blocks, jobs))
                    writes.append(target, blocks, jobs[0].mark)
                written.append(jobs)
        try:
            writes.commit(durably=self._durable)
        except OSError as error:
            fault = PassingError(f"the write could not be finished ({error})")
            results.faults += [(jobs[:1], fault) for jobs in written]
            return
        for job in chain.from_iterable(written):
            results.done.append(job)
            if Option.LOG in _options(job):
                _log.info("%s: %s", job.arrived.product.identifier, job.action)

    def _fitting(self, jobs: Jobs, folder: Path, planned: int) -> Jobs:
        """Return the jobs that fit on the disk now, after `planned` bytes of other writes."""
        space = self._disk_space
        if not space or not space.shortage_for_writing(folder, planned + _bytes_of(jobs)):
            return jobs
        _raise_on_shortage(space.shortage_for_writing(folder, planned + _bytes_of(jobs[:1])))
        # An append that was begun must cover all that its mark does.
        return jobs[:1] if jobs[0].mark is None else jobs

    def _run(self, jobs: Jobs, routes: Routes, results: ActionResults) -> None:
        if self._disk_space and isinstance(jobs[0].action, Pipe | Execute):
            # What a command writes is not known, but most write where they run.
            _raise_on_shortage(self._disk_space.shortage_for_writing(self._folder))
        match action := jobs[0].action:
            case Pipe(once=True) | Execute(once=True):
                jobs = jobs[:1]
                blocks = self._blocks(jobs[0]) if isinstance(action, Pipe) else None
                seconds = self._single_run_seconds
                run_once(action.words, self._folder, blocks, seconds, self._stopping)
            case Pipe():
                closes = Option.CLOSE in action.options
                jobs = jobs[:1] if closes else _compatible_jobs(jobs)
                count, fault = self.pipes.send(action.words, map(self._blocks, jobs), closes)
                if fault and count < len(jobs):
                    results.faults.append((jobs[count : count + 1], fault))
                jobs = jobs[:count]
            case Execute():
                Command(action.words, self._folder).finish(self._seconds)
            case RunFilter():
                results.made.append((action.name, jobs, self._filter(action, jobs, routes)))
            case RunDeployment():
                from rainshed.routing.actions.deployment_runs import start_run

                start_run(action.name, jobs[0], self._raw)
            case Write() | Ingest() | NoOp():
                raise AssertionError(f"{action.kind} is never run from here")
            case _:
                assert_never(action)
        results.done += jobs

    def _filter(self, action: RunFilter, jobs: Jobs, routes: Routes) -> list[Product]:
        name, use = action.name, routes.table.filters.get(action.name)
        inputs = [*jobs[0].earlier, *(job.arrived for job in jobs)]
        if action.ingests:
            # Workers and retries collect parts out of order, and a correction must come last.
            inputs.sort(key=lambda each: each.id)
            joiner = joiner_of(action)
            use = built_in_filter(joiner.name, **joiner.options)
        elif not use:
            raise BadInputError(f"the filter {name} has left the table; put it back and retry")
        elif len(inputs) > 1 and not routes.filters[name].collector:
            raise BadInputError(f"the filter {name} no longer collects; retry to run it on each")
        products = [each.product for each in inputs]
        self._require_space_for_filtering()
        process = FilterProcess(self._folder)
        with suppress(IndexError):
            process = self._filter_processes.pop()
        try:
            request = FilterRequest(name, use, routes.modules, self._raw.location, products)
            return process.run(request, self._seconds, self._require_space_for_filtering)
        finally:
            if len(self._filter_processes) < _MOST_IDLE_FILTER_PROCESSES:
                self._filter_processes.append(process)
            else:
                process.stop()

    def _require_space_for_filtering(self) -> None:
        if space := self._disk_space:
            scratch = Path(tempfile.gettempdir())
            _raise_on_shortage(
                space.shortage_for_filtering() or space.shortage_for_writing(scratch)
            )

    def _blocks(self, job: ActionJob) -> Iterator[bytes]:
        return payload(job.arrived.product, self._raw, _options(job))


def _raise_on_shortage(shortage: str | None) -> None:
    if shortage:
        raise DiskFullError(f"it waits for room: {shortage.rstrip('.')}")


def _bytes_of(jobs: Jobs) -> int:
    written = jobs[-1:] if _overwrites(jobs[0]) else jobs
    return sum(job.arrived.product.size for job in written)


def _options(job: ActionJob) -> Sequence[Option]:
    return job.action.options if isinstance(job.action, Write | Pipe) else ()


def _overwrites(job: ActionJob) -> bool:
    return Option.OVERWRITE in _options(job)


def _compatible_jobs(jobs: Jobs) -> Jobs:
    """Return the leading jobs that can share one opening of their file or pipe."""

    def mode(job: ActionJob) -> object:
        if isinstance(job.action, Write):
            return _overwrites(job), job.action.within
        return Option.CLOSE in _options(job)

    first = mode(jobs[0])
    return list(takewhile(lambda job: mode(job) == first, jobs))
