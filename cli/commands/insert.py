"""`rainshed insert`: adding products to the log, as LDM's pqinsert does."""

import fcntl
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rainshed.cli.common import AsJson, Home, err, print_err, print_json, print_out
from rainshed.errors import BadInputError, SettingsError
from rainshed.wording import counted

if TYPE_CHECKING:
    from rainshed.feeds import Inserter

app = typer.Typer()

_PIPE_BYTES = 2**20
_LAST_SECONDS = 3


@app.command()
def insert(
    files: Annotated[list[Path] | None, typer.Argument(help="Files; - is standard input.")] = None,
    feed: Annotated[str | None, typer.Option(help="The feed type, such as IDS|DDPLUS.")] = None,
    id: Annotated[str | None, typer.Option(help="Default: the WMO heading, or the name.")] = None,
    created: Annotated[str | None, typer.Option(help="The creation time, in UTC.")] = None,
    sequence: Annotated[int | None, typer.Option(help="The sequence number.")] = None,
    origin: Annotated[str | None, typer.Option(help="Default: this host's name.")] = None,
    dataset: Annotated[str | None, typer.Option(help="The dataset, if it is ingested.")] = None,
    ldm: Annotated[
        bool, typer.Option("--ldm", help="Read the stream of LDM's `PIPE -metadata` instead.")
    ] = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Queue products for the routing table, without waiting for their outcomes."""
    if ldm and any(x is not None for x in (files, feed, id, created, sequence, origin, dataset)):
        raise SettingsError("With --ldm, the stream describes each product. Give it alone.")
    if not ldm and not files:
        raise SettingsError("Name a file, - for standard input, or --ldm.")
    if ldm:
        # First, so that pqact can go on writing while we import.
        with suppress(OSError, AttributeError):
            fcntl.fcntl(sys.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        _delay_termination()

    from rainshed.deployments.running_services import running_services
    from rainshed.feeds import Inserter
    from rainshed.store.space import DiskFullError
    from rainshed.times import parse_time

    time, failed = parse_time(created) if created else None, False
    with Inserter(home) as inserter:
        if ldm:
            _insert_stream(inserter, json)
        for file in files or ():
            try:
                inserted = inserter.insert(
                    sys.stdin.buffer if str(file) == "-" else file,
                    identifier=id,
                    feed=feed,
                    origin=origin,
                    created=time,
                    sequence=sequence,
                    dataset=dataset,
                )
            except DiskFullError as error:
                raise DiskFullError(f"{file} was not inserted, nor any after it. {error}") from None
            except (OSError, BadInputError) as error:
                cause = f"{error.strerror}." if isinstance(error, OSError) else error
                print_err(f"{file} was not inserted: {cause}", "red")
                failed = True
                continue
            what = "repeat" if inserted.is_repeat else "queued"
            line = f"{what:<12}{inserted.identifier} ({inserted.feed}), id {inserted.id}"
            print_json(inserted._asdict()) if json else print_out(line)
        if not running_services(inserter.settings.home) and inserter.settings.is_routing_host:
            print_err("The site is not running. Products wait in the queue for `rainshed up`.")
    raise typer.Exit(1 if failed else 0)


def _insert_stream(inserter: "Inserter", json: bool) -> None:
    from rainshed.feeds.ldm.pipe_stream import read_products

    total = 0

    def show_progress(count: int) -> None:
        nonlocal total
        total += count
        if err.is_terminal:
            err.print(counted(total, "product"), end="\r")

    counts = inserter.insert_all(read_products(sys.stdin.buffer, inserter.raw), show_progress)
    if json:
        print_json({"queued": counts[False], "repeats": counts[True]})
    print_err(f"{counted(counts[False], 'product')} queued, {counted(counts[True], 'repeat')}.")


def _delay_termination() -> None:
    """Keep reading for a few seconds after SIGTERM or SIGINT.

    LDM signals its children as it stops, while its last products are still in the pipe.
    """
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda *_: signal.alarm(_LAST_SECONDS))
