"""`rainshed ingest` and `retry`: queueing files and waiting for their outcomes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from rainshed.cli.common import (
    AsJson,
    Home,
    err,
    open_site,
    out,
    outcome_line,
    print_json,
    printable,
)
from rainshed.errors import NotFoundError
from rainshed.product import Status
from rainshed.wording import counted

if TYPE_CHECKING:
    from rainshed.config.settings import Settings
    from rainshed.db.database import Database
    from rainshed.deployments.services import OneShotServices
    from rainshed.findings import Finding


def ingest(
    sources: Annotated[list[str], typer.Argument(help="Files, folders, http(s):// or s3:// URLs.")],
    dataset: Annotated[str | None, typer.Option(help="The dataset to put them in.")] = None,
    received: Annotated[
        str | None,
        typer.Option(
            help="Their date, in UTC. It gives bulletins their month and year, whatever their "
            "content or names say."
        ),
    ] = None,
    feed: Annotated[str | None, typer.Option(help="Their feed type, for the routes.")] = None,
    index_only: Annotated[
        bool, typer.Option("--index-only", help="Index them where they lie, and copy nothing.")
    ] = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Store files, leaving the originals alone. Exits 1 if any was not stored."""
    if index_only:
        raise typer.Exit(0 if _index_sources(home, sources, dataset, json, received, feed) else 1)
    raise typer.Exit(0 if ingest_sources(home, sources, dataset, json, received, feed) else 1)


def retry(
    names: Annotated[
        list[str] | None, typer.Argument(help="Names or ids. Default: all that failed.")
    ] = None,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Try quarantined files and failed actions again, or any files that you name."""
    from rainshed.catalog.index import Search
    from rainshed.catalog.query.sql_index import SqlIndex
    from rainshed.cli.commands.search import lookup_files
    from rainshed.db.queue import requeue
    from rainshed.routing.retrying import retry_actions
    from rainshed.routing.routes import Routes
    from rainshed.routing.tables.members import members_to_retry

    with open_site(home, to_start=True) as (settings, database):
        index, routes = SqlIndex(database, settings.roots), Routes.of(settings).checked()
        rows = [] if names else index.files(Search(status=[Status.QUARANTINED]))
        actions = 0 if names else retry_actions(database.connection(), routes, None)
        for name in names or ():
            if not (found := lookup_files(index, name)):
                raise NotFoundError(
                    f"No file {name!r} has arrived. `rainshed search --files` lists them."
                )
            again = retry_actions(database.connection(), routes, [row["id"] for row in found])
            actions += again
            rows += [row for row in found if row["status"] == Status.QUARANTINED] or (
                [] if again else [row for row in found if row["current_items"]] or found[-1:]
            )
        members = members_to_retry(database.connection(), [row["id"] for row in rows])
        for row in [
            row for row in rows if not (row["raw"] or row["quarantined"] or row["indexed"])
        ]:
            err.print(printable(f"{row['name']} has been scoured, so it cannot be tried again."))
            rows.remove(row)
        if not (file_ids := sorted({*members, *(row["id"] for row in rows)})) and not actions:
            err.print("There is nothing to try again.")
            return
        if actions:
            err.print(f"{counted(actions, 'action')} queued again.")
        requeue(database.connection(), file_ids)
        with one_shot_services(settings, database, len(file_ids)) as (services, progress):
            services.ensure_running()
            statuses = print_outcomes(services, progress, file_ids, json)
    raise typer.Exit(0 if not file_ids or summarise(statuses, 0) else 1)


def ingest_sources(
    home: Path | None,
    sources: Sequence[str],
    dataset: str | None,
    json: bool,
    received: str | None = None,
    feed: str | None = None,
) -> bool:
    """Ingest files, folders and URLs. Return whether all are stored, now or from before."""
    from rainshed.catalog.index import Search
    from rainshed.catalog.query.sql_index import SqlIndex
    from rainshed.feed_types import checked_feed
    from rainshed.feeds.pulls.rate_limits import RateLimiter
    from rainshed.feeds.sources import SourceIntake, find_files
    from rainshed.names import checked_dataset
    from rainshed.store.roots import open_root
    from rainshed.store.space import DiskSpace
    from rainshed.times import received_time

    dataset = dataset and checked_dataset(dataset)
    feed = feed and checked_feed(feed)
    created = received_time(received) if received else None
    failures = copied_bytes = 0

    def report(problem: "Finding") -> None:
        nonlocal failures
        failures += problem.severity == "error"
        err.print(printable(problem), style="red" if problem.severity == "error" else "dim")

    with (
        open_site(home, to_start=True) as (settings, database),
        RateLimiter(settings, lambda line: err.print(printable(line))) as pacer,
    ):
        if not (offers := find_files(sources, settings.home, report, pacer)):
            return summarise(Counter(), failures)
        with one_shot_services(settings, database, len(offers)) as (services, progress):
            copying = progress.add_task("Copying", total=len(offers))

            def on_bytes(count: int) -> None:
                nonlocal copied_bytes
                copied_bytes += count
                progress.update(copying, description=f"Copying {decimal(copied_bytes)}")

            raw = open_root(settings.roots["raw"])
            intake = SourceIntake(
                database.connection(),
                raw,
                dataset,
                report,
                None,
                created,
                on_bytes,
                feed,
                room=DiskSpace(settings),
            )
            file_ids: list[int] = []
            for group in intake.take(offers):
                file_ids += group
                progress.advance(copying, len(group))
                if group:
                    services.ensure_running()
            statuses = print_outcomes(services, progress, file_ids, json)
        for row in SqlIndex(database, settings.roots).files(
            Search(ids=file_ids, status=[Status.REPLACED])
        ):
            err.print(
                printable(f"{row['origin']} is not current: {row['reason']}."), style="yellow"
            )
    return summarise(statuses, failures)


def _index_sources(
    home: Path | None,
    sources: Sequence[str],
    dataset: str | None,
    json: bool,
    received: str | None,
    feed: str | None,
) -> bool:
    from rainshed.feed_types import checked_feed
    from rainshed.feeds.repositories import Indexer, dataset_of, scan_sources
    from rainshed.names import checked_dataset
    from rainshed.times import received_time

    dataset, feed = dataset and checked_dataset(dataset), feed and checked_feed(feed)
    created, failures = received_time(received) if received else None, 0

    def report(problem: "Finding") -> None:
        nonlocal failures
        failures += problem.severity == "error"
        err.print(printable(problem), style="red" if problem.severity == "error" else "dim")

    with open_site(home, to_start=True) as (settings, database):
        surveys = list(scan_sources(database.connection(), settings, sources, report))
        files = [seen for survey in surveys for seen in survey.present]
        with one_shot_services(settings, database, len(files)) as (services, progress):
            reading = progress.add_task("Reading MB", total=sum(seen.size for seen in files) / 1e6)
            indexing = Indexer(database.connection(), report, feed=feed, created=created)
            indexing.on_bytes = lambda count: progress.advance(reading, count / 1e6)
            file_ids: set[int] = set()
            for survey in surveys:
                for group in indexing.take(survey, dataset or dataset_of(settings, survey.root)):
                    file_ids.update(group)
                    if group:
                        services.ensure_running()
            statuses = print_outcomes(services, progress, sorted(file_ids), json)
    for key in indexing.vanished:
        err.print(printable(f"{key} has vanished."), style="yellow")
    return summarise(statuses, failures)


def wait_and_summarise(settings: "Settings", database: "Database", file_ids: list[int]) -> None:
    """Wait for files that are in the queue, and print only a summary."""
    with one_shot_services(settings, database, len(file_ids)) as (services, progress):
        rows = services.outcomes(file_ids, lambda at_work: None)
        followed = progress.track(rows, len(file_ids), description="Ingesting")
        statuses = Counter(row["status"] for row in followed)
    summarise(statuses, 0)


@contextmanager
def one_shot_services(
    settings: "Settings", database: "Database", files: int
) -> Iterator[tuple["OneShotServices", Progress]]:
    """Provide running services and a progress display, and finish their work at the end."""
    from rainshed.deployments.services import OneShotServices

    services = OneShotServices(settings, database, files)
    label = TextColumn("{task.description:<18}")
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    progress = Progress(
        *columns,
        console=err,
        transient=True,
        redirect_stdout=out.is_terminal,
        disable=not err.is_terminal,
    )
    try:
        with progress:
            yield services, progress
            services.finish_pending_work()
    except KeyboardInterrupt:
        err.print("Stopping. Files that were copied are in the queue, for the next start.")
        raise
    finally:
        services.finish()


def print_outcomes(
    services: "OneShotServices", progress: Progress, file_ids: list[int], json: bool
) -> Counter[str]:
    """Print each file's outcome as it comes, and return the count of each status."""
    bar = progress.add_task("Ingesting", total=len(file_ids))

    def on_wait(at_work: bool) -> None:
        progress.update(bar, description="Ingesting" if at_work else "Starting Prefect")

    statuses = Counter[str]()
    for row in services.outcomes(file_ids, on_wait):
        statuses[row["status"]] += 1
        progress.update(bar, advance=1, total=max(len(file_ids), statuses.total()))
        if json:
            print_json(row)
            continue
        line = outcome_line(row)
        if warnings := sum(finding["severity"] == "warn" for finding in row["findings"]):
            line.append(f" ({counted(warnings, 'warning')})", "yellow")
        (err if out.is_terminal and err.is_terminal else out).print(line)
    return statuses


def summarise(statuses: Counter[str], failures: int) -> bool:
    """Print the counts of outcomes, and return whether nothing failed or still waits."""
    parts = [f"{statuses[status]:,} {status}" for status in Status if statuses[status]]
    parts += [f"{failures:,} not taken in"] if failures else []
    err.print(
        f"{counted(statuses.total() + failures, 'file')}: {', '.join(parts) or 'nothing to do'}."
    )
    if statuses[Status.QUARANTINED]:
        err.print("`rainshed why NAME` tells more, and `rainshed retry` sends them through again.")
    if statuses[Status.WAITING]:
        err.print(
            "Those waiting are safe in the queue, and are tried again whenever Rainshed runs."
        )
    return not (failures or statuses[Status.QUARANTINED] or statuses[Status.WAITING])
