"""One poll of a `[[pull]]`, which fetches what is new since the last, or was still missing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from rainshed.config.settings import Settings
from rainshed.db.database import Connection
from rainshed.db.events import PULL_EVENT, Event, append_events
from rainshed.db.locks import Lock, lock_number
from rainshed.errors import NotFoundError, PassingError, RainshedError
from rainshed.feeds.pulls import finding, progress
from rainshed.feeds.pulls.downloading import Downloader, PullResult, listing_failure
from rainshed.feeds.pulls.plans import TIMELESS, PullPlan
from rainshed.feeds.pulls.rate_limits import RateLimiter
from rainshed.feeds.pulls.reporting import unmatched_lines
from rainshed.feeds.reconnecting import post_problems
from rainshed.names import storable
from rainshed.processes.cancellation import CANCELLED_REASON, is_cancelled
from rainshed.wording import counted

_MOST_NAMED = 20


@dataclass
class PollResult:
    """The outcome of a poll.

    `status` shows the `problems` until the next poll. A missing file is not a problem until it is
    due.
    """

    results: list[PullResult] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def is_due(connection: Connection, plan: PullPlan) -> bool:
    """Tell whether a scheduled time has passed since the last poll began."""
    polled, every = progress.load_progress(connection, plan.name).polled, plan.entry.every_seconds
    return not polled or polled.timestamp() // every < datetime.now(UTC).timestamp() // every


def poll(
    settings: Settings, connection: Connection, plan: PullPlan, now: datetime | None = None
) -> PollResult:
    """Poll once, and record the pull's progress, problems and events."""
    with Lock.POLL.held(connection, lock_number(plan.name)):
        return _Poller(settings, connection, plan, now or datetime.now(UTC)).run()


class _Poller:
    def __init__(
        self, settings: Settings, connection: Connection, plan: PullPlan, now: datetime
    ) -> None:
        self._settings, self._connection, self._plan, self._now = settings, connection, plan, now
        self._progress, self._polled = progress.load_progress(connection, plan.name), PollResult()
        self._previous, self._progress.polled = self._progress.polled or now, now
        self._events: list[Event] = []

    def run(self) -> PollResult:
        polled = self._polled
        progress.save_progress(self._connection, self._progress)  # A crash counts as a poll, too.
        try:
            with RateLimiter(self._settings) as limiter:
                self._follow(Downloader(self._settings, self._connection, self._plan, limiter))
        except (RainshedError, OSError) as error:
            polled.problems.append(str(error))
        problems = dict.fromkeys([*polled.problems, *unmatched_lines(polled.results)[0]])
        polled.problems = [f"The pull {self._plan.name}: {line}" for line in problems][:_MOST_NAMED]
        with self._connection.transaction():
            progress.save_progress(self._connection, self._progress)
            post_problems(self._connection, f"pull {self._plan.name}", polled.problems)
            append_events(self._connection, self._events)
        return polled

    def _follow(self, downloader: Downloader) -> None:
        """Fetch every run or folder since the oldest unfinished one, and advance that position."""
        plan, state = self._plan, self._progress
        if state.memory != plan.memory or not state.reached:
            state.since = self._start(downloader)
            state.since = state.reached = min(state.since, state.reached or self._now)
            state.memory = plan.memory
        state.reached = min([state.reached, *self._folders_to_list_again()])
        moments = plan.times(state.reached, self._now) if plan.period else [TIMELESS]
        # The newest first, so that catching up does not delay what is current.
        missing_by_time = {moment: self._take(downloader, moment) for moment in reversed(moments)}
        if not downloader.mirrors.heard and any(missing_by_time.values()):
            return  # Nothing is given up for a fault that may be ours.
        is_paused = bool(downloader.mirrors.pauses)
        unsettled = [
            each for each in moments if not self._settle(each, missing_by_time[each], is_paused)
        ]
        state.reported = [moment for moment in state.reported if moment in unsettled]
        if not plan.period:
            state.reached = state.reached if missing_by_time[TIMELESS] else self._now
        elif unsettled or not plan.has_runs:
            state.reached = min(unsettled, default=self._now)
            # The last complete run is polled again, so that `status` keeps its unmatched fields.
            before = [moment for moment in moments if moment < state.reached]
            if plan.has_runs and before and not missing_by_time[before[-1]]:
                state.reached = before[-1]
        elif moments:
            state.reached = self._now if missing_by_time[moments[-1]] else moments[-1]

    def _folders_to_list_again(self) -> list[datetime]:
        """Once an hour, return the dated folders that may still get late files."""
        plan, since = self._plan, self._progress.since
        is_new_hour = self._previous.timestamp() // 3600 < self._now.timestamp() // 3600
        if plan.has_runs or not (plan.period and since and is_new_hour):
            return []
        minutes = plan.layout.late_after_minutes + plan.entry.retry_minutes
        first = max(since, self._now - timedelta(minutes=minutes))
        return [each for each in plan.times(first, self._now) if not self._is_expired(each)]

    def _start(self, downloader: Downloader) -> datetime:
        """Return the time from which a new pull starts."""
        plan = self._plan
        start = self._now - timedelta(minutes=plan.entry.backlog_minutes)
        if not plan.has_runs:
            return start if plan.period else self._now
        try:
            return min(start, finding.latest_run(plan, downloader.mirrors, self._now))
        except NotFoundError:
            if not downloader.mirrors.heard or downloader.mirrors.pauses:
                raise
            return start

    def _take(self, downloader: Downloader, moment: datetime) -> list[PullResult]:
        """Fetch one run or folder, and return the results of its missing files."""
        plan, results = self._plan, []
        if plan.has_runs:
            files = plan.files_of(moment)
        else:
            listing = finding.list_files(plan, downloader.mirrors, moment)
            self._polled.problems += listing.faults
            results, files = listing_failure(plan, listing, moment), listing.files
            if plan.period:
                first = self._progress.since or self._now
                files = finding.between(plan, files, first, datetime.max.replace(tzinfo=UTC))
            downloader.forget_unlisted(listing)
        is_newly_late = self._is_overdue(moment) and moment not in self._progress.reported
        for result in downloader.take(
            files, moment, is_last_try=is_newly_late or self._is_expired(moment)
        ):
            results.append(result)
            if result.file_id:
                progress.note_taken(self._connection, plan.name)
            if is_cancelled():
                raise PassingError(f"{CANCELLED_REASON}, and the next poll goes on from there.")
        self._polled.results += results
        missing = [result for result in results if result.status == "lacking"]
        if missing and downloader.mirrors.pauses:
            self._polled.problems += [f"{each}." for each in downloader.mirrors.pauses.values()]
        elif missing and plan.has_runs and not downloader.mirrors.heard:
            self._polled.problems.append(f"No mirror answers: {missing[0].reason}.")
        return missing

    def _is_overdue(self, moment: datetime) -> bool:
        """Tell whether all files should be there by now.

        For an undated folder, the delay counts from when it was last complete.
        """
        time = moment if self._plan.period else self._progress.reached or self._now
        return self._plan.due(time) < self._now

    def _is_expired(self, moment: datetime) -> bool:
        """Tell whether the time for retrying a run or folder has passed."""
        patience = timedelta(minutes=self._plan.entry.retry_minutes)
        return bool(self._plan.period) and self._plan.due(moment) + patience < self._now

    def _settle(self, moment: datetime, missing: Sequence[PullResult], is_paused: bool) -> bool:
        """Report overdue files, and return whether this run or folder needs no more polls."""
        if not missing:
            return self._plan.has_runs or self._is_overdue(moment)
        if not self._is_overdue(moment):
            return False
        # A mirror that has asked for a pause may have the files.
        is_expired = self._is_expired(moment) and not is_paused
        first = min(missing, key=lambda result: result.file.path)
        when = f"{moment:%Y-%m-%dT%H:%M}"
        line = (
            f"{when if self._plan.period else 'Its folder'} lacks {counted(len(missing), 'file')}, "
            f"such as {first.file.path}: {first.reason}."
        )
        if is_expired:
            line += " It is given up; `rainshed pull` with --from and --to tries again."
        self._polled.problems.append(line)
        if is_expired or moment not in self._progress.reported:
            payload = {
                "pull": self._plan.name,
                "dataset": self._plan.layout.dataset,
                "time": moment if self._plan.period else None,
                "lacking": len(missing),
                "missing": sorted(storable(each.file.path) for each in missing)[:_MOST_NAMED],
                "message": storable(f"the pull {self._plan.name}: {line}"),
            }
            self._events.append((PULL_EVENT + ("abandoned" if is_expired else "late"), payload))
            self._progress.reported.append(moment)
        return is_expired
