"""The options, the opening of a site and the printing that all commands share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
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


def outcome_line(row: dict[str, Any]) -> Text:
    status = (f"{row['status']:<12}", STATUS_STYLES.get(row["status"], "dim"))
    return Text.assemble(status, printable(f"{row['name']}: {outcome_detail(row)}"))


def box_of(row: dict[str, Any]) -> str:
    edges = [row[edge] for edge in ("west", "south", "east", "north")]
    return "" if edges[0] is None else ",".join(f"{round(edge, 1):g}" for edge in edges)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*(Column(h, overflow="fold") for h in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if out.is_terminal else 400).print(table)


def print_pairs(pairs: Iterable[tuple[str, Any]]) -> None:
    for label, value in pairs:
        if value not in (None, ""):
            out.print(Text.assemble((f"{label:<13}", "dim"), printable(value)))
