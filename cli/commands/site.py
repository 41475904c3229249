"""`rainshed up`, `serve`, `status` and `prefect-password`: running the site and reporting on it."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from rainshed.cli.common import (
    AsJson,
    Home,
    err,
    open_site,
    out,
    outcome_line,
    print_json,
    print_pairs,
    printable,
)
from rainshed.errors import SettingsError
from rainshed.wording import counted

if TYPE_CHECKING:
    from rainshed.config.settings import Settings

_DATASETS_SHOWN = 20


def up(home: Home = None) -> None:
    """Run Postgres, Prefect, the workers, the watcher and the server, until Ctrl-C or SIGTERM."""
    from rainshed.catalog.query.sql_index import SqlIndex
    from rainshed.catalog.tables.declarations import read_declarations
    from rainshed.deployments.services import liveness, long_running_services

    with (
        suppress(KeyboardInterrupt),
        open_site(home, to_start=True) as (settings, database),
        long_running_services(settings, database) as supervisor,
    ):
        read_declarations(settings.dataset)  # So that a fault is named before anything starts.
        err.print(f"Starting in {settings.home}. The log is {supervisor.log_file}.")
        index = SqlIndex(database, settings.roots)
        cursor = index.last_event()
        while True:
            supervisor.ensure_running()
            if not supervisor.has_been_ready and liveness(settings, database)["ready"]:
                supervisor.has_been_ready = True
                _print_ready(settings, supervisor.prefect_api, supervisor.server_url)
            if events := index.events(cursor, wait=0.25):
                cursor = events[-1]["id"]
                out.print(Text("\n").join(map(_event_line, events)))


def serve(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Not server.port.")] = None,
    home: Home = None,
) -> None:
    """Run only the HTTP server: one more behind a load balancer, or one beside no workers."""
    from rainshed.deployments.ports import Port
    from rainshed.server.serving import serve_site

    with suppress(KeyboardInterrupt), open_site(home, to_start=True) as (settings, database):
        database.connection()  # So that a fault shows before the port is opened.
        server = settings.server
        opened = Port(server.host, server.port if port is None else port, or_any=False)
        out.print(f"The pages and the API are at {opened.url(server.scheme)}")
        serve_site(settings, database, opened.take(), threading.Event())


def prefect_password(home: Home = None) -> None:
    """Print the password of the site's Prefect server, for its UI and for your own flows."""
    from rainshed.config.settings import Settings
    from rainshed.deployments import prefect_password as stored

    settings = Settings.in_force(home)
    if settings.prefect.url:
        raise SettingsError(
            f"This site uses the Prefect server at {settings.prefect.url}. Ask its operator for "
            "the password, or run this command on the site that runs it."
        )
    print(stored.prefect_password(settings.home))


def status(json: AsJson = False, home: Home = None) -> None:
    """Show whether the site is running, the space it uses, and what is waiting or wrong."""
    from rainshed.deployments.services import site_status

    with open_site(home) as (settings, database):
        state = site_status(settings, database)
    if json:
        print_json(state)
        return
    idle = "running, but not all of it is ready" if state["pids"] else "not running (`rainshed up`)"
    prefect, oldest = state["urls"]["prefect"], state["oldest_waiting_seconds"]
    server, given_up = state["urls"]["server"], state["failed_actions"]
    print_pairs(
        [
            ("site", "ready" if state["ready"] else idle),
            ("intake", "paused, for lack of space" if state["paused"] else None),
            ("home", state["home"]),
            ("prefect", prefect and prefect + ("" if state["prefect"] else " (no answer)")),
            ("server", server and server + ("" if state["server"] else " (no answer)")),
            ("workers", state["workers"]),
            (
                "backlog",
                f"{state['backlog']:,}" + (f", the oldest {oldest:.0f} s" if oldest else ""),
            ),
            ("collecting", f"{state['collecting']:,}" if state["collecting"] else None),
            ("given up", counted(given_up, "action") + " (`rainshed retry`)" if given_up else None),
            *((name, f"{count:,}") for name, count in state["files"].items() if name != "waiting"),
            ("not decoded", state["not_decoded"]),
            *_space_lines(state),
            *(
                ("messages", f"{name}: " + ", ".join(f"{n:,} {what}" for what, n in counts.items()))
                for name, counts in state["messages"].items()
            ),
            *(("silent", line) for line in state["silent"]),
            *(("problem", problem) for problem in state["problems"]),
        ]
    )


def _space_lines(state: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from rainshed.store.space import format_size

    use = state["use"]
    largest = sorted(use["datasets"].items(), key=lambda each: -each[1])
    for name, size in largest[:_DATASETS_SHOWN]:
        yield "dataset", f"{name}: {format_size(size)}"
    if rest := [size for _, size in largest[_DATASETS_SHOWN:]]:
        yield "dataset", f"{len(rest):,} more, which --json lists: {format_size(sum(rest))}"
    tables = (f"{name}: {format_size(size)}" for name, size in use["reports"].items() if size)
    yield "reports", ", ".join(tables)
    yield "raw", format_size(use["raw"])
    for disk in state["disks"]:
        free = f"{format_size(disk['free'])} free of {format_size(disk['total'])}"
        yield "disk", f"{disk['mount']}: {free} ({', '.join(disk['holds'])})"


def _event_line(event: dict[str, Any]) -> Text:
    from rainshed.db.events import RUN_EVENT

    stamp = time.strftime("%H:%M:%S ", event["occurred"].utctimetuple())
    if message := event["payload"].get("message"):
        status = f"{event['name'].rpartition('.')[2]:<12}"
        return Text.assemble((stamp, "dim"), (status, "red"), printable(message))
    line = _run_line if event["name"].startswith(RUN_EVENT) else outcome_line
    return Text.assemble((stamp, "dim"), line(event["payload"]))


def _run_line(run: dict[str, Any]) -> Text:
    detail = counted(run["expected"], "expected field")
    if run["lacking"]:
        detail = f"lacks {run['lacking']:,} of {detail}"
    return Text.assemble(
        (f"{run['status']:<12}", "red" if run["lacking"] else "green"),
        printable(f"{run['dataset']} {printable(datetime.fromisoformat(run['time']))}: {detail}"),
    )


def _print_ready(settings: "Settings", prefect_api: str, server: str | None) -> None:
    from rainshed.rules.routing.ingesting import what_is_ingested
    from rainshed.rules.routing.loading import read_table, table_files

    out.print(f"Ready. The Prefect UI is at {prefect_api.removesuffix('/api')}", style="green")
    if not settings.prefect.url:
        out.print("`rainshed prefect-password` prints its password.")
    out.print(f"The pages and the API are at {server}", style="green")
    for folder in settings.watched:
        out.print(f"Watching {printable(folder.path)}")
    out.print(what_is_ingested(read_table(table_files(settings))))
