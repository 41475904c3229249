"""One pull from start to end: the latest run or files, or all of a span of time."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from rainshed.catalog.database import Connection
from rainshed.errors import NotFoundError, SettingsError
from rainshed.feeds.pulls import finding
from rainshed.feeds.pulls.plans import TIMELESS, Options, Plan
from rainshed.feeds.pulls.taking import Result, Taker, blindness
from rainshed.settings import Settings
from rainshed.wording import counted, lasting

_LEAST_WAIT, _MOST_WAIT = timedelta(seconds=30), timedelta(hours=1)
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 60


@dataclass
class HandPull:
    """`tell` gets what a person who waits would like to know, and `on_count` the files found."""

    settings: Settings
    connection: Connection
    plan: Plan
    span: tuple[datetime, datetime] | None = None
    wait: timedelta | None = None
    again: bool = False
    tell: Callable[[str], object] = lambda line: None
    on_count: Callable[[int], object] = lambda count: None
    _barren: list[Options] = field(default_factory=list)
    _variants: dict[datetime, list[Options]] = field(default_factory=dict)
    _wanted: dict[datetime, set[str]] = field(default_factory=dict)
    _done: set[str] = field(default_factory=set)

    def results(self, *, dry_run: bool = False) -> Iterator[Result]:
        """One for each file. Those that lack come last, once they have been waited for."""
        taker = self._taker()
        self._barren = [] if self.plan.is_of_runs else self.plan.variants
        moments = self._moments(taker)
        if self.plan.is_of_runs:
            self.on_count(sum(len(self.plan.files_of(run)) for run in moments))
        deadline, pause = None, _FIRST_PAUSE_SECONDS
        while True:
            lacking: dict[datetime, list[Result]] = {}
            is_final = dry_run or self.wait == timedelta(0) or bool(deadline and _now() >= deadline)
            for number, moment in enumerate(moments, 1):
                for result in self._round(taker, moment, is_final, dry_run):
                    if result.status == "lacking":
                        lacking.setdefault(moment, []).append(result)
                    else:
                        self._done.add(result.file.path)
                        yield result
                if self.span and len(moments) > 1 and not deadline and not dry_run:
                    lack = f"{len(lacking[moment]):,} lacking" if moment in lacking else "done"
                    self.tell(f"{moment:%Y-%m-%d %H:%M} ({number:,} of {len(moments):,}): {lack}")
            rest = [result for results in lacking.values() for result in results]
            if is_final or not rest:
                yield from rest
                return
            if not deadline:
                patience = self.wait or self._patience(max(lacking))
                deadline = _now() + patience
                self.tell(
                    f"Waiting up to {lasting(patience)} for {counted(len(rest), 'file')}, "
                    f"such as {rest[0].file.path}: {rest[0].reason}."
                )
            time.sleep(max(0, min(pause, (deadline - _now()).total_seconds())))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            moments, taker = list(lacking), self._taker()

    def barren(self) -> list[str]:
        """Afterwards: the combinations of options for which no file was found."""
        return [", ".join(map(" ".join, each.items())) for each in self._barren if each]

    def _taker(self) -> Taker:
        return Taker(self.settings, self.connection, self.plan, by_hand=True)

    def _patience(self, moment: datetime) -> timedelta:
        left = self.plan.due(moment) - _now() if self.plan.is_of_runs else _LEAST_WAIT
        return min(max(left, _LEAST_WAIT), _MOST_WAIT)

    def _moments(self, taker: Taker) -> list[datetime]:
        plan = self.plan
        if not plan.period:
            if self.span and not plan.layout.stamp:
                raise SettingsError("Its path has no time, so --from and --to cannot apply.")
            return [TIMELESS]
        if self.span:
            first, last = self.span[0], min(self.span[1], _now())
            times = [t for t in plan.times(first, last) if not plan.is_of_runs or plan.files_of(t)]
            if not times:
                raise NotFoundError("No run or file can be in that time. Check --from and --to.")
            return times
        if plan.is_of_runs:
            run = finding.latest_run(plan, taker.mirrors, _now())
            self.tell(f"The latest run with these steps is {run:%Y-%m-%d %H:%M} UTC.")
            return [run]
        left = plan.variants
        for moment in reversed(plan.times(_now() - finding.LOOKING_BACK, _now())):
            barren = finding.list_files(plan, taker.mirrors, moment, left).barren
            if found := [each for each in left if each not in barren]:
                self._variants[moment] = found
            if not (left := barren):
                break
        if self._variants:
            return sorted(self._variants)
        raise NotFoundError(
            f"No file of the last {finding.LOOKING_BACK.days} days fits {plan.layout.path}. "
            "Check the options, or name an earlier time with --from and --to."
        )

    def _round(
        self, taker: Taker, moment: datetime, is_final: bool, dry_run: bool
    ) -> Iterator[Result]:
        plan = self.plan
        if plan.is_of_runs:
            files = plan.files_of(moment)
        else:
            variants = self._variants.get(moment, plan.variants)
            listing = finding.list_files(plan, taker.mirrors, moment, variants)
            self._barren = [e for e in self._barren if e in listing.barren or e not in variants]
            yield from blindness(plan, listing, moment)
            files = listing.files
            if self.span:
                files = finding.between(plan, files, *self.span)
            elif plan.period:
                files = finding.newest(plan, files)
            counted_before = self._wanted.setdefault(moment, set())
            self.on_count(len({file.path for file in files} - counted_before))
            counted_before.update(file.path for file in files)
        files = [file for file in files if file.path not in self._done]
        if dry_run:
            yield from taker.preview(files, again=self.again)
        else:
            is_last_try = is_final or plan.due(moment) < _now()
            yield from taker.take(files, moment, is_last_try=is_last_try, again=self.again)


def _now() -> datetime:
    return datetime.now(UTC)
