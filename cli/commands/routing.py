"""`rainshed route` and `check`: trying a routing table and checking the rules, with no services."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from rainshed.cli.common import AsJson, Home, out, print_err, print_json, print_out
from rainshed.cli.remarks import print_remarks
from rainshed.errors import SettingsError

if TYPE_CHECKING:
    from rainshed.product import Product
    from rainshed.routing.routes import Routes

app = typer.Typer()


@app.command()
def route(
    table: Annotated[
        Path | None, typer.Argument(help="A pqact.conf, .xml or .toml. Default: the site's table.")
    ] = None,
    dir: Annotated[Path | None, typer.Option(help="Where relative paths start.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would run.")] = False,
    id: Annotated[str | None, typer.Option(help="Show what would run for this identifier.")] = None,
    feed: Annotated[str, typer.Option(help="The feed type that goes with --id.")] = "ANY",
    created: Annotated[str | None, typer.Option(help="Its creation time, in UTC.")] = None,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Try a routing table on an identifier, or run it on LDM's `PIPE -metadata` from stdin."""
    from rainshed.config.settings import RoutingSettings, Settings
    from rainshed.feed_types import checked_feed
    from rainshed.feeds.ldm.pipe_stream import read_products
    from rainshed.product import Product
    from rainshed.routing.routes import Routes
    from rainshed.routing.standalone import StandaloneRouter, marking_repeats
    from rainshed.rules.route_files import limits_in
    from rainshed.store.roots.folder import FolderRoot
    from rainshed.times import parse_time

    if table:
        routes = Routes.read([table], Path(), table.absolute().parent)
        limits = limits_in(table) if not routes.table.faults else RoutingSettings()
    else:
        routes, limits = Routes.of(settings := Settings.load(home)), settings.routing
    routes = routes.checked().at((dir or routes.folder).absolute())
    for remark in routes.table.remarks:
        print_err(remark, "yellow")
    if id is not None:
        time = parse_time(created) if created else datetime.now(UTC)
        product = Product(id, id, "", time, 0, "", "", checked_feed(feed))
        _show(routes, product, False, json, explains_default=True)
        return
    if sys.stdin.isatty():
        raise SettingsError("Pipe a stream of LDM's `PIPE -metadata` in, or give --id.")
    with TemporaryDirectory(prefix="rainshed-route-") as scratch:
        raw = FolderRoot(Path(scratch))
        products = read_products(sys.stdin.buffer, raw)
        if dry_run:
            for product, is_repeat in marking_repeats(products, limits.repeat_seconds):
                _show(routes, product, is_repeat, json)
                raw.delete(product.raw_key)
                raw.forget_unsynced()
            return
        standalone = StandaloneRouter(routes, raw, limits, lambda f: print_err(f, "red"))
        standalone.run(products)
    if json:
        print_json(standalone.counts)
    counts = ", ".join(f"{count:,} {what}" for what, count in standalone.counts.items())
    print_err(f"{counts or 'The stream was empty'}.")
    raise typer.Exit(1 if standalone.counts["actions failed"] else 0)


@app.command()
def check(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Tables, or sr3's subscribe/*.conf. Default: all of the site's rules."),
    ] = None,
    json: AsJson = False,
    home: Home = None,
) -> None:
    """Name the file and line of each error and warning in the rules. Exits 1 if there is any."""
    from rainshed.config.settings import Settings
    from rainshed.routing.routes import Routes
    from rainshed.rules.routing.ingesting import what_is_ingested
    from rainshed.rules.sarracenia.checking import remarks_on_config
    from rainshed.rules.sarracenia.files import SUBSCRIBE
    from rainshed.tasks.standalone.check import check_site

    if files:
        tables = [file for file in files if file.absolute().parent.name != SUBSCRIBE]
        table = (routes := Routes.read(tables, Path.cwd(), files[0].absolute().parent)).table
        configs = [file.absolute() for file in files if file not in tables]
        remarks = table.remarks + routes.missing_programs()
        remarks += [each for file in configs for each in remarks_on_config(file)]
    else:
        remarks, table = check_site(Settings.load(home))
    print_remarks(remarks, json)
    if not any(remark.severity == "error" for remark in remarks):
        print_err(f"The rules load. {what_is_ingested(table)}")
    raise typer.Exit(1 if any(remark.severity != "note" for remark in remarks) else 0)


def _show(
    routes: "Routes",
    product: "Product",
    is_repeat: bool,
    json: bool,
    explains_default: bool = False,
) -> None:
    from dataclasses import asdict

    from rainshed.db.products import LoggedProduct
    from rainshed.rules.routing.ingesting import default_ways_in, describe_default

    fired = [] if is_repeat else routes.fired(LoggedProduct(0, product, datetime.now(UTC)))
    planned = [each.action for each in fired]
    if json:
        defaults = [] if is_repeat else default_ways_in(routes.table, planned)
        actions = [{"entry": each.entry} | asdict(each.action) for each in fired]
        about = {"identifier": product.identifier, "feed": product.feed, "is_repeat": is_repeat}
        print_json(about | {"actions": actions, "ingested_by_default_from": defaults})
        return
    print_out(f"{product.identifier} ({product.feed})")
    for each in fired:
        print_out(f"  {each.entry or 'no routes'}: {each.action}")
    if not fired:
        out.print("  a repeat, rejected" if is_repeat else "  no entry matches", style="dim")
    if explains_default and all(action.kind != "ingest" for action in planned):
        default = describe_default(routes.table, planned)
        print_out(f"  no entry ingests it, so it is {default}", "dim")
