"""Making sure that a command of a pqact.conf starts only once, through crashes and outages."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait

from rainshed.errors import ActionError
from rainshed.routing.actions.runner import ActionResults
from rainshed.routing.tables.action_queues import ActionJob

_INTERRUPTED = (
    "the router ended while the command was running, so it may not have finished; "
    "check its work, and run it again with `rainshed retry` if need be"
)


class StartedCommands:
    """The commands that this process has started, by job, until their outcomes are recorded.

    It outlives a session with Postgres, so that the next one takes up a command that still runs.
    """

    def __init__(self) -> None:
        self._outcomes: dict[int, Future[ActionResults]] = {}

    def outcome_of(
        self,
        job: ActionJob,
        mark: Callable[[Mapping[int, int]], None],
        run: Callable[[], ActionResults],
    ) -> ActionResults:
        """Call `run` unless the job was started before. `mark` must record the start durably."""
        outcome = Future[ActionResults]()
        if (earlier := self._outcomes.setdefault(job.id, outcome)) is not outcome:
            return earlier.result()
        try:
            if job.mark is not None:
                outcome.set_result(ActionResults(faults=[([job], ActionError(_INTERRUPTED))]))
            else:
                mark({job.id: int(time.time())})
                outcome.set_result(run())
        except BaseException as error:
            self.forget(job.id)
            outcome.set_exception(error)
        return outcome.result()

    def forget(self, job_id: int) -> None:
        self._outcomes.pop(job_id, None)

    def wait(self, seconds: float) -> None:
        wait(list(self._outcomes.values()), seconds)
