"""`rainshed tail` and `replay`: watching the log of products, and routing kept ones again."""

import sys
from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from rainshed.cli.common import (
    AsJson,
    Home,
    open_site,
    print_err,
    print_json,
    print_out,
    progress_bars,
)
from rainshed.errors import RequestError
from rainshed.wording import counted

if TYPE_CHECKING:
    from rainshed.routing.tables.kept import KeptProduct, LogSearch

app = typer.Typer()

Feed = Annotated[str, typer.Option(help="Only this LDM feed type.")]
Pattern = Annotated[str, typer.Option(help="Only identifiers in which this pattern is found.")]
Last = Annotated[str | None, typer.Option(help="What arrived in this time, such as 15min or 2h.")]
Start = Annotated[str | None, typer.Option("--from", help="What arrived from this time, in UTC.")]
End = Annotated[str | None, typer.Option("--to", help="What arrived up to this time.")]


@app.command()
def tail(
    feed: Feed = "ANY",
    pattern: Pattern = "",
    last: Last = None,
    start: Start = None,
    end: End = None,
    follow: Annotated[
        bool | None,
        typer.Option(help="Wait for more. Default: only if no time is given.", show_default=False),
    ] = None,
    data: Annotated[bool, typer.Option("--data", help="Write their bytes to stdout.")] = False,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """List products as they arrive, or those that arrived earlier. End with Ctrl-C."""
    from rainshed.feeds.relay.log import end_of_log
    from rainshed.store.roots import open_root
    from rainshed.streams import blocks_of

    search = _search(feed, pattern, last, start, end)
    if follow and end:
        raise RequestError("--follow waits for more, so it cannot end at --to. Remove one.")
    if data and (json or sys.stdout.isatty()):
        raise RequestError("--data writes bytes. Send them to a file or a pipe, without --json.")
    with open_site(home) as (settings, database):
        connection, raw, count = database.connection(), open_root(settings.roots["raw"]), 0
        is_following = not search.start if follow is None else follow
        if is_following:
            print_err("Waiting for products. End with Ctrl-C.", "dim")
        pages = (
            search.followed(connection)
            if is_following
            else search.pages(connection, end_of_log(connection))
        )
        for count, kept in enumerate((kept for page in pages for kept in page), 1):  # noqa: B007
            if json:
                print_json(_labels(kept))
            elif not data:
                print_out(_line(kept))
            elif kept.has_bytes and raw.exists(kept.arrived.product.raw_key):
                with raw.open(kept.arrived.product.raw_key) as stream:
                    sys.stdout.buffer.writelines(blocks_of(stream))
                sys.stdout.buffer.flush()
            else:
                print_err(f"{kept.arrived.product.identifier}: its raw copy has gone.", "yellow")
    print_err(f"{counted(count, 'product')}.")


@app.command()
def replay(
    feed: Feed = "ANY",
    pattern: Pattern = "",
    last: Last = None,
    start: Start = None,
    end: End = None,
    route: Annotated[
        str | None,
        typer.Option(help="Only this table or entry, such as pqact.conf:12. Default: all."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would run.")] = False,
    home: Home = None,
) -> None:
    """Send kept products through the routes again. Files are appended to, and commands run."""
    from rainshed.deployments.running_services import running_services
    from rainshed.routing import replaying
    from rainshed.routing.routes import Routes

    search, counts = _search(feed, pattern, last, start, end), Counter[str]()
    if not search.start:
        raise RequestError("Say how far back to go, as with --last 1h or --from 2024-03-15.")
    with open_site(home) as (settings, database), progress_bars() as bars:
        routes, bar = Routes.of(settings).checked(), bars.add_task("products", total=None)
        for kept, actions in replaying.replay(
            database.connection(), routes, search, route, dry_run=dry_run
        ):
            bars.advance(bar)
            counts.update({"product": 1, "action": len(actions)} if kept.has_bytes else {"gone": 1})
            if dry_run and kept.has_bytes:
                print_out(_line(kept))
                for each in actions:
                    print_out(f"  {each.entry or 'no routes'}: {each.action}")
    work = f"{counted(counts['action'], 'action')} on {counted(counts['product'], 'product')}"
    print_err(f"{'Would queue' if dry_run else 'Queued'} {work}.")
    if counts["gone"]:
        print_err(f"Left out {counted(counts['gone'], 'product')} with no raw copy.", "yellow")
    if counts["action"] and not dry_run and not running_services(settings.home):
        print_err("The site is not running. They wait in the queue for `rainshed up`.")


def _search(
    feed: str, pattern: str, last: str | None, start: str | None, end: str | None
) -> "LogSearch":
    from rainshed.feed_types import checked_feed
    from rainshed.routing.tables.kept import LogSearch
    from rainshed.rules.purge.durations import parse_duration
    from rainshed.rules.relay import FeedSelection
    from rainshed.times import parse_period, parse_time

    if last and start:
        raise RequestError("--last and --from both say where to start. Remove one.")
    if end and not (last or start):
        raise RequestError("--to needs a start. Add --from.")
    first = parse_time(start) if start else None
    if last:
        now = datetime.now(UTC)
        first = now - min(parse_duration("--last", last)[1], now - parse_time("1970"))
    until = parse_period(end)[1] if end else None
    if first and until and until < first:
        raise RequestError(f"--to {end} is before the start. Give a later time.")
    return LogSearch(FeedSelection(checked_feed(feed), pattern), first, until)


def _line(kept: "KeptProduct") -> str:
    product, received = kept.arrived.product, kept.arrived.received.astimezone(UTC)
    labels = f"{product.size:>11,}  {product.feed:<10}  {product.identifier}"
    return f"{received:%Y-%m-%d %H:%M:%S}  {labels}"


def _labels(kept: "KeptProduct") -> dict[str, object]:
    names = ("identifier", "feed", "size", "created", "origin", "sequence", "ldm_signature")
    labels = {name: getattr(kept.arrived.product, name) for name in names}
    return {"id": kept.file_id, "received": kept.arrived.received, "status": kept.status} | labels
