"""`rainshed scour`, `purge` and `hold`: deleting by the rules, and keeping data from them."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from rainshed.cli.common import (
    AsJson,
    Home,
    err,
    open_site,
    out,
    print_json,
    print_table,
    printable,
)
from rainshed.errors import BusyError, RequestError
from rainshed.removals import Fate, Removal
from rainshed.wording import counted, listed

if TYPE_CHECKING:
    from rainshed.maintenance.retention.sweeps import SweepOptions

DryRun = Annotated[bool, typer.Option("--dry-run", help="List what would go, and by which rule.")]
Now = Annotated[str | None, typer.Option(help="Count ages from this time, in UTC.")]

app = typer.Typer()


@app.command()
def scour(
    dry_run: DryRun = False, now: Now = None, json: AsJson = False, home: Home = None
) -> None:
    """Delete old raw, quarantined and filed files, as the rules say. Exits 1 if any failed."""
    _sweep("scour", _order(dry_run, now, []), json, home)


@app.command()
def purge(
    kinds: Annotated[
        list[str] | None, typer.Argument(help="Only these kinds of data, such as grid.")
    ] = None,
    dry_run: DryRun = False,
    now: Now = None,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Delete old versions of stored data, as the rules say. Exits 1 if any kind failed."""
    _sweep("purge", _order(dry_run, now, kinds or []), json, home)


@app.command()
def hold(
    request: Annotated[
        list[str] | None, typer.Argument(help="Such as dataset=hrrr, or dataset=gfs,date=20240521.")
    ] = None,
    time: Annotated[str | None, typer.Option(help="A day, or start/end, in UTC.")] = None,
    name: Annotated[str | None, typer.Option(help="What to call the hold.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why it is needed.")] = None,
    release: Annotated[str | None, typer.Option(help="End the hold with this name.")] = None,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Keep a time range, or a request, from scour and purge. With no arguments, list the holds."""
    from rainshed.catalog.query.sql_fields import with_latest_resolved
    from rainshed.catalog.requests import parse_search, request_from
    from rainshed.catalog.safeguards import holds
    from rainshed.catalog.safeguards.copies import sync_safeguards
    from rainshed.maintenance.retention.misspelt import datasets_misspelt_as
    from rainshed.names import storable, unused_name

    if bool(request or time) == bool(release) and (release or name or reason):
        raise RequestError("Give a request or --time to place a hold, or --release NAME alone.")
    with open_site(home) as (settings, database):
        connection = database.connection()
        sync_safeguards(connection, settings)
        if release:
            holds.release_hold(connection, release)
        elif request or time:
            wanted = with_latest_resolved(
                connection, request_from(" ".join(request or ()), {})
            ).values
            if not all(wanted.values()):
                raise RequestError("No run is the latest of that request, so nothing was held.")
            datasets = [row["name"] for row in connection.execute("SELECT name FROM datasets")]
            if alike := datasets_misspelt_as(wanted.get("dataset", ()), datasets):
                wanted = {**wanted, "dataset": [*wanted["dataset"], *alike]}
            span = parse_search(time=time)
            name = name or unused_name(
                "hold", [each.name for each in holds.current_holds(connection)]
            )
            new = holds.Hold(
                storable(name), reason and storable(reason), span.start, span.end, wanted
            )
            holds.place_hold(connection, new)
            err.print(printable(f"Held, until `rainshed hold --release {name}`."))
            for doubt in holds.hold_warnings(connection, new):
                err.print(printable(doubt), style="yellow")
            if alike:
                err.print(printable(f"So that no typo loses data, it holds {listed(alike)} too."))
        for fault in sync_safeguards(connection, settings):
            err.print(printable(fault), style="yellow")
        current = holds.current_holds(connection)
    if json:
        for each in current:
            print_json(asdict(each))
    elif not current:
        err.print("Nothing is held.")
    else:
        print_table(
            ("name", "from", "to", "request", "reason"),
            (
                (h.name, h.start_time, h.end_time, _format_request(h.request), h.reason)
                for h in current
            ),
        )


def _format_request(request: dict[str, list[str]]) -> str:
    return ",".join(f"{keyword}={'/'.join(labels)}" for keyword, labels in request.items())


def _order(dry_run: bool, now: str | None, kinds: list[str]) -> "SweepOptions":
    from rainshed.maintenance.retention.sweeps import SweepOptions
    from rainshed.times import parse_time

    return SweepOptions(dry_run, parse_time(now) if now else None, kinds=kinds)


def _sweep(name: str, order: "SweepOptions", json: bool, home: Path | None) -> None:
    from rainshed.maintenance.retention.summary import Tally, on_each_removal

    tally, count = Tally(), 0
    with err.status(f"Starting the {name}") as progress:

        def show(removal: Removal) -> None:
            nonlocal count
            tally.add(removal)
            if (count := count + 1) % 100 == 1:
                progress.update(tally.summary(order.dry_run))
            if json:
                print_json(removal._asdict() | {"dry_run": order.dry_run})
            elif removal.fate is Fate.FAILED:
                err.print(printable(f"{removal.of}: {removal.what}"), style="red")
            elif order.dry_run:
                fate = "would go" if removal.fate is Fate.DELETED else removal.fate
                out.print(
                    printable(f"{fate:<12}{removal.what} ({decimal(removal.size)}): {removal.rule}")
                )

        with on_each_removal(show):
            try:
                _run(name, order, home)
            except BusyError as error:
                err.print(str(error))
                return
    for row in [] if json or order.dry_run else tally.rows:
        amount = f"{counted(row['items'], 'item')}, {decimal(row['bytes'])}"
        out.print(printable(f"{row['fate']:<12}{row['of']} ({amount}): {row['rule']}"))
    err.print(tally.summary(order.dry_run))
    raise typer.Exit(1 if tally.faults else 0)


def _run(name: str, order: "SweepOptions", home: Path | None) -> None:
    """Run scour or purge as a flow run if the site's Prefect answers, and otherwise directly."""
    from rainshed.catalog.records.writing import write_records
    from rainshed.catalog.safeguards.copies import sync_safeguards
    from rainshed.deployments.environment import enter_service_environment
    from rainshed.deployments.running_services import prefect_answers, running_services
    from rainshed.maintenance.retention import sweeps
    from rainshed.maintenance.retention.summary import Tally

    with open_site(home, to_start=True) as (settings, database):
        connection, services = database.connection(), running_services(settings.home)
        sync_safeguards(connection, settings)
        sweep = sweeps.scour if name == "scour" else sweeps.purge
        removals = sweep(connection, settings, order)
        if services and not order.dry_run and prefect_answers(services.prefect_api):
            sweeps.require_free(connection, name)
            # Prefect reads its settings as it is imported.
            enter_service_environment(settings, services.prefect_api)
            os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
            from rainshed.deployments.retention import run_by_hand

            if run_by_hand(connection, settings, name, order):
                return
        Tally().add_all(removals)
        if not order.dry_run:
            write_records(connection, settings)
