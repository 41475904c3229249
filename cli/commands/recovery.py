"""`rainshed backup`, `restore` and `reindex`: saving the catalogue, and recovering it."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rainshed.cli.commands.ingest import wait_and_summarise
from rainshed.cli.common import AsJson, Home, err, open_site, print_err, print_json, print_out
from rainshed.wording import counted

if TYPE_CHECKING:
    from rainshed.config.settings import Settings
    from rainshed.db.database import Database

Raw = Annotated[
    bool, typer.Option("--raw", help="Queue the raw copies that the catalogue does not know.")
]

app = typer.Typer()


@app.command()
def reindex(raw: Raw = False, json: AsJson = False, home: Home = None) -> None:
    """Rebuild the catalogue from the XML repository and the stores. Exits 1 after any loss."""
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
    size = decimal(file.stat().st_size)
    print_err(f"Backed up the catalogue, without arrays, to {file} ({size}).")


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
    """Replace the catalogue with a backup, then reindex what was stored since."""
    from rainshed.catalog.safeguards.copies import sync_safeguards
    from rainshed.maintenance import backups

    with open_site(home, to_start=True) as (settings, database):
        with err.status("Restoring the catalogue"):
            sync_safeguards(database.connection(), settings)
            backups.restore(database, file, replace=replace)
        print_err(f"{file} is restored.")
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
        print_json(loss._asdict()) if json else print_out(f"{loss.what}: {loss.why}.")

    with err.status("Reindexing") as status:

        def on_progress(what: str) -> None:
            done[what] += 1
            if done[what] % 20 == 1:
                status.update(f"Reindexing: {', '.join(f'{n:,} {k}' for k, n in done.items())}")

        context = ReindexContext(database.connection(), settings, on_loss, on_progress)
        run.reindex(context, after_restoring=after_restoring)
        unread = queue_unread(context) if raw else count_unread(context)
    counts = {noun: context.restored[noun] for noun in ("file", "run", "field")}
    if json:
        print_json({f"{noun}s": n for noun, n in counts.items()} | {"raw": unread, "queued": raw})
    files, runs, fields = (counted(n, noun) for noun, n in counts.items())
    print_err(f"{files}, {runs} and {fields} recovered; {counted(losses, 'fault')}.")
    if context.is_behind or context.restored.total():
        print_err("Reindexing cannot recover reports, tokens or stations. A backup has them.")
    if unread and raw:
        query = "SELECT file_id FROM jobs WHERE consumer = 'ingest' ORDER BY file_id"
        wait_and_summarise(settings, database, [row["file_id"] for row in database.rows(query)])
    elif unread:
        print_err(
            f"{counted(unread, 'raw file')} can be ingested again, to recover what is missing from "
            "the catalogue: `rainshed reindex --raw`."
        )
    raise typer.Exit(1 if losses else 0)
