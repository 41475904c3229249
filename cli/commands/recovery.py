"""`rainshed record`, `reindex`, `backup` and `restore`: XML records, and recovery."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rainshed.cli.common import AsJson, Home, err, open_site, out, print_json, printable
from rainshed.errors import NotFoundError
from rainshed.wording import counted

if TYPE_CHECKING:
    from rainshed.config.settings import Settings
    from rainshed.db.database import Database

Raw = Annotated[
    bool, typer.Option("--raw", help="Queue the raw copies that the catalogue does not know.")
]

app = typer.Typer()


@app.command()
def record(
    name: Annotated[str, typer.Argument(help="A dataset, or a file's name or id.")],
    xmd: Annotated[bool, typer.Option("--xmd", help="The .xmd form, in place of MM2.")] = False,
    home: Home = None,
) -> None:
    """Print the XML record of a dataset or a file, in METAMOD's MM2 form."""
    from rainshed.catalog.query.sql_index import SqlIndex
    from rainshed.catalog.records.building import dataset_record, file_record
    from rainshed.cli.commands.search import lookup_files

    name = name.strip()
    with open_site(home) as (settings, database):
        try:
            found = dataset_record(database.connection(), settings, name)
        except NotFoundError:
            if not (files := lookup_files(SqlIndex(database, settings.roots), name, 1000)):
                raise NotFoundError(
                    f"No dataset or file is called {name!r}. `rainshed search` lists them."
                ) from None
            file = max(files, key=lambda row: (bool(row["current_items"]), row["id"]))
            found = file_record(database.connection(), settings, file["id"], settings.roots)
    sys.stdout.buffer.write(found.xmd() if xmd else found.mm2())


@app.command()
def reindex(raw: Raw = False, json: AsJson = False, home: Home = None) -> None:
    """Rebuild the catalogue from the XML repository and the stores. Exits 1 if any is lost."""
    with open_site(home, to_start=True) as (settings, database):
        _reindex(settings, database, raw, json)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The file to write.")], home: Home = None
) -> None:
    """Write the catalogue to a file. The site may be running."""
    from rich.filesize import decimal

    from rainshed.maintenance.backups import back_up

    with open_site(home) as (_, database), err.status("Backing up the catalogue"):
        back_up(database, file)
    err.print(
        printable(f"{file} holds the catalogue ({decimal(file.stat().st_size)}), and no arrays.")
    )


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `rainshed backup` wrote.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Even if the catalogue has files.")
    ] = False,
    raw: Raw = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Put a backup in the catalogue's place, then reindex what was stored since."""
    from rainshed.catalog.safeguards.copies import sync_safeguards
    from rainshed.maintenance import backups

    with open_site(home, to_start=True) as (settings, database):
        with err.status("Restoring the catalogue"):
            sync_safeguards(database.connection(), settings)
            backups.restore(database, file, replace=replace)
        err.print(printable(f"{file} is restored."))
        _reindex(settings, database, raw, json, after_restoring=True)


def _reindex(
    settings: "Settings", database: "Database", raw: bool, json: bool, after_restoring: bool = False
) -> None:
    from rainshed.maintenance.reindex import run
    from rainshed.maintenance.reindex.context import Loss, ReindexContext
    from rainshed.maintenance.reindex.raw import count_unread, queue_unread

    done, losses = Counter[str](), 0

    def on_loss(loss: Loss) -> None:
        nonlocal losses
        losses += 1
        print_json(loss._asdict()) if json else out.print(printable(f"{loss.what}: {loss.why}."))

    with err.status("Reindexing") as status:

        def on_progress(what: str) -> None:
            done[what] += 1
            if done[what] % 20 == 1:
                status.update(f"Reindexing: {', '.join(f'{n:,} {k}' for k, n in done.items())}")

        work = ReindexContext(database.connection(), settings, on_loss, on_progress)
        run.reindex(work, after_restoring=after_restoring)
        unread = queue_unread(work) if raw else count_unread(work)
    counts = {noun: work.restored[noun] for noun in ("file", "run", "field")}
    if json:
        print_json({f"{noun}s": n for noun, n in counts.items()} | {"raw": unread, "queued": raw})
    files, runs, fields = (counted(n, noun) for noun, n in counts.items())
    err.print(f"{files}, {runs} and {fields} brought back; {counted(losses, 'fault')}.")
    if work.is_behind or work.restored.total():
        err.print("Reports, tokens and stations are only as in the last backup restored.")
    if unread and raw:
        _ingest_queued(settings, database)
    elif unread:
        err.print(
            f"{counted(unread, 'raw file')} that the catalogue lacks can be ingested again, which "
            "brings back their reports: `rainshed reindex --raw`."
        )
    raise typer.Exit(1 if losses else 0)


def _ingest_queued(settings: "Settings", database: "Database") -> None:
    from rainshed.cli.commands.ingest import wait_and_summarise

    query = "SELECT file_id FROM jobs WHERE consumer = 'ingest' ORDER BY file_id"
    wait_and_summarise(settings, database, [row["file_id"] for row in database.rows(query)])
