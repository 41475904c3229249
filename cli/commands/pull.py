"""`rainshed pull`: fetching from a bucket or a server, and waiting until the data is stored."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal

from rainshed.cli.commands.ingest import one_shot_services, print_outcomes, summarise
from rainshed.cli.common import (
    AsJson,
    Home,
    open_site,
    print_err,
    print_json,
    print_out,
    print_rows,
)
from rainshed.errors import SettingsError
from rainshed.wording import counted

if TYPE_CHECKING:
    from rainshed.config.pulls import PullSettings
    from rainshed.config.settings import Settings
    from rainshed.db.database import Database
    from rainshed.feeds.pulls.downloading import PullResult
    from rainshed.feeds.pulls.manual import ManualPull

app = typer.Typer()

Many = list[str] | None


@app.command(context_settings={"ignore_unknown_options": True})
def pull(
    source: Annotated[
        Many,
        typer.Argument(
            help="A preset, a configured pull or a folder's URL; then a preset's own options, "
            "such as --site KTLX. With none, they are listed."
        ),
    ] = None,
    param: Annotated[Many, typer.Option("--param", "--params", help="As in t,u,v,2t.")] = None,
    levels: Annotated[Many, typer.Option("--levels", "--level", help="In hPa: 500,850.")] = None,
    steps: Annotated[
        Many,
        typer.Option("--steps", "--step", help="Hours: 0/to/48/by/6, or all. Default: the first."),
    ] = None,
    members: Annotated[Many, typer.Option(help="Of an ensemble: 1/to/10.")] = None,
    cycles: Annotated[Many, typer.Option(help="Only the runs of these hours: 0,12.")] = None,
    bbox: Annotated[
        str | None, typer.Option("--bbox", "--box", help="Crop to west,south,east,north.")
    ] = None,
    first: Annotated[
        str | None, typer.Option("--from", help="Backfill from this time, in UTC.")
    ] = None,
    last: Annotated[str | None, typer.Option("--to", help="And to this. Default: now.")] = None,
    mirror: Annotated[Many, typer.Option(help="A URL in place of the preset's mirrors.")] = None,
    path: Annotated[str | None, typer.Option(help="Files below the URL: %Y/%m/*.nc.")] = None,
    pattern: Annotated[str | None, typer.Option(help="A regular expression for names.")] = None,
    dataset: Annotated[str | None, typer.Option(help="The dataset to put them in.")] = None,
    wait: Annotated[
        float | None, typer.Option(min=0, max=10**5, help="Minutes to wait for missing files.")
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Also what was pulled before.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what it would fetch.")
    ] = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Fetch the latest model run, satellite or radar data, or a folder. Exits 1 if any fails."""
    from rainshed.config.settings import Settings

    if not source:
        _list_sources(Settings.load(home), json)
        return
    from rainshed.feeds.pulls.manual import ManualPull
    from rainshed.feeds.pulls.plans import PullPlan

    given = {"param": param, "levels": levels, "steps": steps, "members": members, "bbox": bbox}
    given |= {"cycles": cycles, "mirrors": mirror, "path": path, "pattern": pattern}
    settings = Settings.load(home)
    plan = PullPlan(settings, _entry(settings, source, given | {"dataset": dataset}))
    span, patience = _span(first, last), None if wait is None else timedelta(minutes=wait)
    if plan.has_runs and not plan.entry.steps:
        print_err(f"Only step {plan.first_step} is pulled. --steps names others.")
    with open_site(home, to_start=True) as (settings, database):
        job = ManualPull(settings, database.connection(), plan, span, patience, again, print_err)
        is_complete = _preview(job, json) if dry_run else _pull_and_ingest(job, database, json)
    raise typer.Exit(0 if is_complete else 1)


def _list_sources(settings: "Settings", json: bool) -> None:
    from rainshed.rules.pulls.presets import load_presets

    rows: list[dict[str, Any]] = [
        {"name": name, "about": preset.about, "options": preset.options}
        for name, preset in load_presets(settings.rules).items()
    ]
    rows += [{"name": e.called, "about": "in rainshed.toml", "options": {}} for e in settings.pull]
    print_rows(rows, json, "There are no presets.", _source_cells)


def _source_cells(source: dict[str, Any]) -> dict[str, Any]:
    options = (f"--{name} {default or name.upper()}" for name, default in source["options"].items())
    return source | {"options": " ".join(options)}


def _entry(settings: "Settings", words: Sequence[str], given: dict[str, Any]) -> "PullSettings":
    """Return the settings of the pull that the arguments ask for.

    A configured pull is preferred to a preset of the same name, and the options override it.
    """
    from pydantic import ValidationError

    from rainshed.config.pulls import PullSettings
    from rainshed.config.toml import describe_errors

    source, options = words[0], _options(words[1:])
    given = {key: value for key, value in given.items() if value}
    base: dict[str, Any] = {"preset": source}
    if known := next((each for each in settings.pull if each.called == source), None):
        base = known.model_dump(exclude_unset=True)
        if "mirrors" in given:
            base.pop("url", None)
    elif "/" in source:
        base = {"name": "url", "url": source}
    try:
        options = base.get("options", {}) | options
        return PullSettings.model_validate(base | given | {"options": options})
    except ValidationError as error:
        raise SettingsError(describe_errors(error, PullSettings.model_fields)) from None


def _options(words: Sequence[str]) -> dict[str, str]:
    options: dict[str, str] = {}
    rest = iter(words)
    for word in rest:
        name, _, value = word.removeprefix("--").partition("=")
        if not value and not (word.startswith("--") and (value := next(rest, ""))):
            raise SettingsError(
                f"{word!r} is not understood. Put commas between values, as in --param t,u,v, and "
                "see `rainshed pull --help`."
            )
        options[name.lower()] = ",".join(filter(None, [options.get(name.lower()), value]))
    return options


def _span(first: str | None, last: str | None) -> tuple[datetime, datetime] | None:
    from rainshed.times import parse_period

    def ends(text: str) -> list[datetime]:
        spelt = re.sub(r"^(\d{8})(\d\d|\d{4})$", r"\1T\2", text.strip())
        return [end.astimezone(UTC) for end in parse_period(spelt)]

    if not first:
        if last:
            raise SettingsError("--to needs --from.")
        return None
    span = ends(first)[0], ends(last)[1] if last else datetime.now(UTC)
    if span[0] > span[1]:
        raise SettingsError(f"--from is after {'--to' if last else 'now'}. Times are UTC.")
    return span


def _preview(job: "ManualPull", json: bool) -> bool:
    results = []
    for result in job.results(dry_run=True):
        results.append(result)
        _print_result(result, json)
    wanted = [result.size or 0 for result in results if result.status == "wanted"]
    print_err(f"{counted(len(wanted), 'file')} would be fetched: {decimal(sum(wanted))}.")
    return _report_unmatched(job, results)


def _pull_and_ingest(job: "ManualPull", database: "Database", json: bool) -> bool:
    from rainshed.db.site_state import has_fresh_work

    results: list[PullResult] = []
    total = size = 0
    workers = job.settings.workers.count
    with one_shot_services(job.settings, database, workers) as (services, progress):
        bar = progress.add_task("Fetching", total=None)

        def on_count(count: int) -> None:
            nonlocal total
            progress.update(bar, total=(total := total + count))

        job.on_count = on_count
        for result in job.results():
            results.append(result)
            size += result.size or 0
            progress.update(bar, advance=1, description=f"Fetching {decimal(size)}")
            if result.file_id:
                services.ensure_running()
            elif json or result.status == "lacking":
                _print_result(result, json)
        if has_fresh_work(database):
            services.ensure_running()  # For what an earlier pull queued before it was stopped.
        file_ids = [result.file_id for result in results if result.file_id]
        statuses = print_outcomes(database, services, progress, file_ids, json)
    counts = Counter(result.status for result in results)
    if counts["known"]:
        print_err(f"Pulled before: {counted(counts['known'], 'file')}. --again fetches them again.")
    is_stored = summarise(statuses, counts["lacking"]) if statuses or counts["lacking"] else True
    if counts["lacking"]:
        print_err("The same command fetches only the missing files.")
    return _report_unmatched(job, results) and is_stored


def _report_unmatched(job: "ManualPull", results: Sequence["PullResult"]) -> bool:
    """Print what matched nothing, and return whether all that was asked for was found."""
    from rainshed.feeds.pulls.reporting import unmatched_lines

    never, partly = unmatched_lines(results)
    never += [f"No file was found for {options}." for options in job.unmatched_variants()]
    if not results:
        never = ["No file matches. Check the path, the options and the times."]
    for line in (*partly, *never):
        print_err(line, "red" if line in never else "yellow")
    return not never and not any(result.status == "lacking" for result in results)


def _print_result(result: "PullResult", json: bool) -> None:
    from rainshed.feeds.pulls.mirrors import url_at
    from rainshed.feeds.remote import without_secrets

    path = result.file.path
    status = "unmatched" if result.status == "taken" else result.status
    origin = without_secrets(url_at(result.mirror, path)) if result.mirror else None
    if json:
        row = {"name": path.rpartition("/")[2], "path": path, "origin": origin, "status": status}
        print_json(row | {"reason": result.reason, "size": result.size})
        return
    details = filter(None, [result.size and decimal(result.size), result.reason])
    label = "missing" if status == "lacking" else status
    line = ": ".join([f"{label:<12}{origin or path}", *map(str, details)])
    print_out(line, "red" if status == "lacking" else None)
