"""The Prefect tasks of `pull`."""

from prefect import State, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.logging import get_run_logger
from prefect.states import Failed

from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.errors import SettingsError
from rainshed.feeds.pulls import polling
from rainshed.feeds.pulls.plans import pull_plan
from rainshed.names import storable
from rainshed.wording import counted

_MOST_ROWS = 500


@task(cache_policy=NO_CACHE, persist_result=False)
def poll(name: str, only_due: bool) -> polling.PollResult | None:
    """Poll the [[pull]] of this name. Return None if it was not due."""
    settings = Settings.in_force()
    if not (entry := next((each for each in settings.pull if each.called == name), None)):
        raise SettingsError(f"No [[pull]] is called {name}. Add it, or delete its deployment.")
    plan = pull_plan(settings, entry)
    with Database.of(settings) as database:
        if only_due and not polling.is_due(database.connection(), plan):
            return None
        return polling.poll(settings, database.connection(), plan)


def report(polled: polling.PollResult) -> State[None] | None:
    """Attach an artifact if anything came. Return a failed state, not a traceback, for problems."""
    taken = [
        {"path": storable(result.file.path), "size": result.size, "id": result.file_id}
        for result in polled.results
        if result.file_id
    ]
    missing = sum(result.status == "lacking" for result in polled.results)
    summary = f"{counted(len(taken), 'file')} taken, and {missing:,} not there yet."
    get_run_logger().info("%s", summary)
    if taken:
        create_table_artifact(taken[:_MOST_ROWS], description=summary)
    return Failed(message=storable("\n".join(polled.problems))) if polled.problems else None
