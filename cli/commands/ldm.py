"""`rainshed ldm`: talking to an LDM by hand, as ldmping, notifyme and ldmsend do."""

import hashlib
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rainshed.cli.common import print_err, print_out
from rainshed.config.ldm import LdmSettings
from rainshed.errors import BadInputError, RainshedError, ServiceError
from rainshed.feed_types import checked_feed, feed_mask, feed_name

if TYPE_CHECKING:
    from rainshed.feeds.ldm.messages import ProductClass, ProductInfo
    from rainshed.feeds.ldm.rpc import Channel

app = typer.Typer()
ldm_app = typer.Typer(help="Talk to an LDM, or to a site with an ldmd.conf.", no_args_is_help=True)
app.add_typer(ldm_app, name="ldm")

Host = Annotated[str, typer.Argument(help="The server, as host or host:port.", metavar="HOST")]
Feed = Annotated[str, typer.Option(help="An LDM feed type.")]


@ldm_app.command()
def ping(host: Host) -> None:
    """Check that an LDM answers this host."""
    from rainshed.feeds.ldm import client

    started = time.monotonic()
    with _connected(host) as channel:
        client.ping(channel)
    print_out(f"{host} answers, in {1000 * (time.monotonic() - started):.0f} ms.")


@ldm_app.command()
def notify(
    host: Host,
    feed: Feed = "ANY",
    pattern: Annotated[str, typer.Option(help="Searched for in the identifier.")] = ".*",
    offset: Annotated[int, typer.Option(min=0, max=10**9, help="Seconds to start back.")] = 0,
) -> None:
    """List the products that an LDM would send this host, as it gets them. End with Ctrl-C."""
    from rainshed.feeds.ldm import client

    wanted = _product_class(feed, pattern, offset)
    with _connected(host) as channel:
        print_err(f"{host} allows {client.subscribe(channel, wanted, None)}.")
        channel.set_timeout(LdmSettings().silence_seconds)
        for info in client.notifications(channel):
            labels = f"{info.size:>11,}  {feed_name(info.feed):<10}  {info.identifier}"
            print_out(f"{info.created.time:%Y-%m-%d %H:%M:%S}  {labels}")


@ldm_app.command()
def send(
    host: Host,
    files: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, readable=True)],
    feed: Feed = "EXP",
) -> None:
    """Push files to an LDM that has an ACCEPT for this host. Their names are their identifiers."""
    from rainshed.feeds.ldm import client

    offered = _product_class(feed, ".*", 0)
    with _connected(host) as channel:
        refused = client.push(channel, offered, _products(files, offered.feed))
    for info in refused:
        print_err(f"{info.identifier}: {host} does not accept it. Ask its operator to.")
    print_out(f"Sent {len(files) - len(refused):,} of {len(files):,}.")
    raise typer.Exit(bool(refused))


@contextmanager
def _connected(host: str) -> Iterator["Channel"]:
    from rainshed.feeds.ldm.rpc import Channel
    from rainshed.rules.ldm.config import parse_address

    name, port = parse_address(host)
    try:
        with Channel.connect(name, port, LdmSettings().reply_seconds) as channel:
            yield channel
    except (RainshedError, OSError) as error:
        raise ServiceError(f"{host}: {error}.") from None


def _product_class(feed: str, pattern: str, offset: int) -> "ProductClass":
    from rainshed.feeds.ldm.messages import FOR_EVER, ProductClass, ProductSpec, Timestamp

    start = Timestamp.of(datetime.now(UTC) - timedelta(seconds=offset))
    return ProductClass(start, FOR_EVER, (ProductSpec(feed_mask(checked_feed(feed)), pattern),))


def _products(files: list[Path], feed: int) -> Iterator[tuple["ProductInfo", Iterator[bytes]]]:
    from rainshed.feeds.ldm.messages import LARGEST_PRODUCT, ProductInfo, Timestamp, blocks_to_send

    for number, file in enumerate(files):
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False))
            if (size := stream.tell()) > LARGEST_PRODUCT:
                raise BadInputError(f"{file} is over the limit of 2 GiB for a product; split it")
            stream.seek(0)
            labels = (socket.gethostname(), feed, number, file.name, size)
            info = ProductInfo(Timestamp.of(datetime.now(UTC)), digest.hexdigest(), *labels)
            yield info, blocks_to_send(stream, info)
