"""A pull from the command line: of the latest run or files, or of all in a span of time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count

from rainshed.backoff import Backoff
from rainshed.config.settings import Settings
from rainshed.db.database import Connection
from rainshed.errors import NotFoundError, SettingsError
from rainshed.feeds.pulls import finding, rate_limits
from rainshed.feeds.pulls.downloading import Downloader, PullResult, listing_failure
from rainshed.feeds.pulls.plans import TIMELESS, Options, PullPlan
from rainshed.feeds.pulls.rate_limits import PausedError, RateLimiter
from rainshed.wording import counted, format_duration

_LEAST_WAIT, _MOST_WAIT = timedelta(seconds=30), timedelta(hours=1)
_BACKOFF = Backoff(0.5, 60)
_BACKOFF_FOR_AN_ABSENT_RUN = Backoff(30, 60)


@dataclass
class ManualPull:
    """One run of `rainshed pull`.

    `tell` is called with progress messages, and `on_count` with each number of files found.
    """

    settings: Settings
    connection: Connection
    plan: PullPlan
    span: tuple[datetime, datetime] | None = None
    wait: timedelta | None = None
    again: bool = False
    tell: Callable[[str], object] = lambda line: None
    on_count: Callable[[int], object] = lambda files: None
    _unmatched_variants: list[Options] = field(default_factory=list)
    _variants: dict[datetime, list[Options]] = field(default_factory=dict)
    _wanted: dict[datetime, set[str]] = field(default_factory=dict)
    _done: set[str] = field(default_factory=set)

    def results(self, *, dry_run: bool = False) -> Iterator[PullResult]:
        """Yield a result for each file. Missing files come last, after they are waited for."""
        with RateLimiter(self.settings, self.tell) as limiter:
            yield from self._results(limiter, dry_run)

    def _results(self, limiter: RateLimiter, dry_run: bool) -> Iterator[PullResult]:
        self._unmatched_variants = [] if self.plan.has_runs else self.plan.variants
        moments, downloader = self._first_moments(limiter, dry_run), self._downloader(limiter)
        if self.plan.has_runs:
            self.on_count(sum(len(self.plan.files_of(run)) for run in moments))
        deadline: datetime | None = None
        waited = timedelta(0)
        for rounds in count(1):
            missing: dict[datetime, list[PullResult]] = {}
            is_final = (
                dry_run
                or self.wait == timedelta(0)
                or bool(deadline and rate_limits.now() >= deadline)
            )
            for number, moment in enumerate(moments, 1):
                for result in self._round(downloader, moment, is_final, dry_run):
                    if result.status == "lacking" and not result.is_forgotten:
                        missing.setdefault(moment, []).append(result)
                    else:
                        self._done.add(result.file.path)
                        yield result
                if self.span and len(moments) > 1 and not deadline and not dry_run:
                    state = f"{len(missing[moment]):,} missing" if moment in missing else "done"
                    self.tell(f"{moment:%Y-%m-%d %H:%M} ({number:,} of {len(moments):,}): {state}")
            rest = [result for results in missing.values() for result in results]
            if is_final or not rest:
                yield from rest
                return
            paused, earlier = _first_to_end(downloader), deadline
            if not deadline:
                deadline = rate_limits.now() + (self.wait or self._default_wait(max(missing)))
            if paused and not self.wait and paused.until < rate_limits.now() + _MOST_WAIT - waited:
                deadline = max(deadline, paused.until + _LEAST_WAIT)
            if not earlier or deadline - earlier > _LEAST_WAIT:
                patience = round((deadline - rate_limits.now()).total_seconds())
                self.tell(
                    f"Waiting up to {format_duration(patience)} for {counted(len(rest), 'file')}, "
                    f"such as {rest[0].file.path}: {rest[0].reason}."
                )
            pause = _BACKOFF.after(rounds)
            if paused and downloader.mirrors.heard <= downloader.mirrors.pauses.keys():
                pause = max(pause, (paused.until - rate_limits.now()).total_seconds())
            elif not self._done and all(result.is_absent for result in rest):
                pause = _BACKOFF_FOR_AN_ABSENT_RUN.after(rounds)
            pause = max(0, min(pause, (deadline - rate_limits.now()).total_seconds()))
            limiter.sleep(pause)
            waited += timedelta(seconds=pause)
            moments, downloader = list(missing), self._downloader(limiter)

    def unmatched_variants(self) -> list[str]:
        """Return the combinations of options for which `results` found no file."""
        return [", ".join(map(" ".join, each.items())) for each in self._unmatched_variants if each]

    def _downloader(self, limiter: RateLimiter) -> Downloader:
        return Downloader(self.settings, self.connection, self.plan, limiter, by_hand=True)

    def _default_wait(self, moment: datetime) -> timedelta:
        """Return how long to wait for missing files if the user set no time."""
        left = self.plan.due(moment) - rate_limits.now() if self.plan.has_runs else _LEAST_WAIT
        return min(max(left, _LEAST_WAIT), _MOST_WAIT)

    def _first_moments(self, limiter: RateLimiter, dry_run: bool) -> list[datetime]:
        """Find the runs or folders to take. If a paused server may have them, wait for it."""
        deadline = rate_limits.now() + (_MOST_WAIT if self.wait is None else self.wait)
        while True:
            downloader = self._downloader(limiter)
            try:
                return self._moments(downloader)
            except NotFoundError:
                if not (paused := _first_to_end(downloader)):
                    raise
            if dry_run or paused.until > deadline:
                raise NotFoundError(f"{paused}. Try again then, or give a longer --wait.")
            self.tell(f"Waiting, since {paused}.")
            limiter.sleep((paused.until - rate_limits.now()).total_seconds())

    def _moments(self, downloader: Downloader) -> list[datetime]:
        plan = self.plan
        if not plan.period:
            if self.span and not plan.layout.stamp:
                raise SettingsError("Its path has no time, so --from and --to cannot apply.")
            return [TIMELESS]
        if self.span:
            first, last = self.span[0], min(self.span[1], rate_limits.now())
            times = [t for t in plan.times(first, last) if not plan.has_runs or plan.files_of(t)]
            if not times:
                raise NotFoundError("No run or file can be in that time. Check --from and --to.")
            return times
        if plan.has_runs:
            run = finding.latest_run(plan, downloader.mirrors, rate_limits.now())
            self.tell(f"The latest run with these steps is {run:%Y-%m-%d %H:%M} UTC.")
            return [run]
        left = plan.variants
        for moment in reversed(
            plan.times(rate_limits.now() - finding.LOOKING_BACK, rate_limits.now())
        ):
            unmatched = finding.list_files(
                plan, downloader.mirrors, moment, left
            ).unmatched_variants
            if found := [each for each in left if each not in unmatched]:
                self._variants[moment] = found
            if not (left := unmatched):
                break
        if self._variants:
            return sorted(self._variants)
        raise NotFoundError(
            f"No file of the last {finding.LOOKING_BACK.days} days fits {plan.layout.path}. "
            "Check the options, or name an earlier time with --from and --to."
        )

    def _round(
        self, downloader: Downloader, moment: datetime, is_final: bool, dry_run: bool
    ) -> Iterator[PullResult]:
        """Try once to get each file of a run or folder that is not yet done."""
        plan = self.plan
        if plan.has_runs:
            files = plan.files_of(moment)
        else:
            variants = self._variants.get(moment, plan.variants)
            listing = finding.list_files(plan, downloader.mirrors, moment, variants)
            self._unmatched_variants = [
                e
                for e in self._unmatched_variants
                if e in listing.unmatched_variants or e not in variants
            ]
            yield from listing_failure(plan, listing, moment)
            if not dry_run:
                downloader.forget_unlisted(listing)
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
            yield from downloader.preview(files, moment, again=self.again)
        else:
            is_last_try = is_final or plan.due(moment) < rate_limits.now()
            yield from downloader.take(files, moment, is_last_try=is_last_try, again=self.again)


def _first_to_end(downloader: Downloader) -> PausedError | None:
    return min(downloader.mirrors.pauses.values(), key=lambda pause: pause.until, default=None)
