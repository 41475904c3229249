"""The options, the opening of a site and the printing that all commands share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from rainshed.wording import outcome_detail

if TYPE_CHECKING:
    from rainshed.config.settings import Settings
    from rainshed.db.database import Database

Home = Annotated[
    Path | None,
    typer.Option(
        help="The site's folder. Default: RAINSHED_HOME, else your data folder.", show_default=False
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# File names and attributes are shown as they are, never read as markup.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

STATUS_STYLES = {"stored": "green", "quarantined": "red", "waiting": "yellow"}


@contextmanager
def open_site(
    home: Path | None, *, to_start: bool = False
) -> Iterator[tuple["Settings", "Database"]]:
    """Open a home's settings and database.

    If the settings file has a fault, those of the last start are used, unless it is `to_start`.
    With `to_start`, the host must also share the site's roots.
    """
    from rainshed.config.settings import Settings
    from rainshed.db.database import Database
    from rainshed.db.hosts import database_for_host

    settings = Settings.load(home) if to_start else Settings.in_force(home)
    with database_for_host(settings) if to_start else Database.of(settings) as database:
        yield settings, database


def print_json(value: Any) -> None:
    from rainshed.db.database import as_json

    print(as_json(value), flush=True)


def printable(value: Any) -> str:
    """Format a value for a terminal, with any control characters escaped."""
    if isinstance(value, datetime):
        return (
            value.astimezone(UTC)
            .isoformat(" ", "seconds")
            .removesuffix("+00:00")
            .removesuffix(":00")
        )
    text = "" if value is None else str(value)
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def print_out(line: Any, style: str | None = None) -> None:
    """Print a line of a command's result on stdout."""
    out.print(printable(line), style=style)


def print_err(line: Any, style: str | None = None) -> None:
    """Print a message, a warning or an error on stderr."""
    err.print(printable(line), style=style)


def progress_bars() -> Progress:
    """Return a progress display that shows only in a terminal, and is erased at the end."""
    columns = ("{task.description:<18}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(
        *columns,
        console=err,
        transient=True,
        redirect_stdout=out.is_terminal,
        disable=not err.is_terminal,
    )


def outcome_line(file: dict[str, Any]) -> Text:
    """Describe a file's outcome, with its reports if `with_report_counts` has counted them."""
    status = (f"{file['status']:<12}", STATUS_STYLES.get(file["status"], "dim"))
    return Text.assemble(status, printable(f"{file['name']}: {outcome_detail(file)}"))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*(Column(h, overflow="fold") for h in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if out.is_terminal else 400).print(table)


def print_rows(
    rows: Sequence[dict[str, Any]],
    json: bool,
    if_none: str,
    cells: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> None:
    """Print rows as JSON, or as a table of each row's `cells` by heading, or else `if_none`."""
    if json:
        for row in rows:
            print_json(row)
    elif shown := [cells(row) for row in rows]:
        print_table(list(shown[0]), (list(row.values()) for row in shown))
    else:
        print_err(if_none)


def print_pairs(pairs: Iterable[tuple[str, Any]]) -> None:
    for label, value in pairs:
        if value not in (None, ""):
            out.print(Text.assemble((f"{label:<13}", "dim"), printable(value)))
