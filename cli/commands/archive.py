"""`rainshed archive` and `runs`: storing a running model's fields, and listing its runs."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from rainshed.cli.common import (
    AsJson,
    Home,
    open_site,
    out,
    outcome_line,
    print_err,
    print_json,
    print_rows,
)
from rainshed.errors import BadInputError
from rainshed.wording import counted

app = typer.Typer()

_PAUSE_SECONDS = 1
_FLUSH_BYTES = 2**28
_MISSING_SHOWN = 3


@app.command()
def archive(
    files: Annotated[list[str], typer.Argument(help="GRIB files; - is standard input.")],
    dataset: Annotated[str | None, typer.Option(help="The dataset to put them in.")] = None,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Store a running model's fields, and wait until they can be read. Exits 1 if any was not."""
    from rainshed.tasks import Archiver

    faults = []

    def report(fault: str) -> None:
        faults.append(fault)
        print_err(fault, "red")

    with Archiver(home, dataset=dataset) as archiver:

        def flush() -> None:
            try:
                if row := archiver.flush():
                    print_json(row) if json else out.print(outcome_line(row))
            except BadInputError as error:
                report(str(error))

        for file in files:
            name = "standard input" if file == "-" else file
            try:
                for piece in _pieces(file):
                    try:
                        if piece is not None:
                            archiver.archive(piece)
                    except BadInputError as error:
                        report(f"{name}: {error}")
                    if piece is None or archiver.unflushed_bytes >= _FLUSH_BYTES:
                        flush()
            except BadInputError as error:
                report(f"{name}: {error}.")
            except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
                report(f"{error.filename}: {error.strerror}.")
        flush()
        if archiver.superseded:
            superseded = counted(archiver.superseded, "field")
            print_err(f"A later field with the same key replaced {superseded}.")
    raise typer.Exit(1 if faults else 0)


@app.command()
def runs(
    dataset: Annotated[str | None, typer.Argument(help="Its name; * matches anything.")] = None,
    time: Annotated[
        str | None, typer.Option(help="A reference time, a day, a month, or START/END.")
    ] = None,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """List model runs: whether each is complete or late, and which fields are missing."""
    from rainshed.catalog.query.joined.index import index_of
    from rainshed.catalog.requests import parse_search

    search = parse_search(dataset=dataset, time=time)
    with open_site(home) as (settings, database):
        rows = index_of(settings, database).runs(search)
    print_rows(rows, json, "No model run matches. `rainshed search` lists the datasets.", _cells)


def _cells(run: dict[str, Any]) -> dict[str, Any]:
    columns = ("dataset", "time", "status", "fields", "expected", "lacking")
    further = len(run["missing"]) - _MISSING_SHOWN
    more = [f"{further:,} more in --json"] if further > 0 else []
    missing = "; ".join(run["missing"][:_MISSING_SHOWN] + more)
    return {column: run[column] for column in columns} | {"missing": missing}


def _pieces(file: str) -> Iterator[bytes | Path | None]:
    """Yield a file's path, or a stream's pieces as they come. None asks for a flush."""
    from rainshed.decoders.grib.streams import split_stream

    if file == "-":
        yield from split_stream(sys.stdin.fileno(), _PAUSE_SECONDS)
    elif Path(file).is_file():
        yield Path(file)
    else:  # A named pipe.
        with Path(file).open("rb") as stream:
            yield from split_stream(stream.fileno(), _PAUSE_SECONDS)
