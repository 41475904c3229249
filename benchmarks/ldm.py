"""An LDM's feed: received, made durable and filed, and then fed to ten downstreams."""

import multiprocessing
import os
import random
import socket
import statistics
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks.harness.figures import Figure
from benchmarks.harness.idd.feeds import FULL_FEED, RATE
from benchmarks.harness.site import running_site, status
from benchmarks.harness.trial import Trial, require, tell
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.feed_types import ANY, feed_mask
from rainshed.feeds.ldm import client
from rainshed.feeds.ldm.messages import (
    FOR_EVER,
    PRIMARY,
    ProductClass,
    ProductInfo,
    ProductSpec,
    Timestamp,
)
from rainshed.feeds.ldm.rpc import FRAGMENT_BYTES, Channel, Procedure, words

FEED_SECONDS = 50
ROUNDS = 3
FEEDING_SECONDS = 30
DOWNSTREAMS = 10

# As real tables do, it appends the small products to shared files, and gives a large one its own.
_TABLE = (
    "ANY-SATELLITE-NIMAGE-FNEXRAD\t^([A-Z0-9]+) [0-9]*([0-9])$\tFILE\t\\1/\\2\n"
    "SATELLITE|NIMAGE|FNEXRAD\t^([A-Z0-9]+) ([0-9]+)$\tFILE\t-close\t\\1/\\2\n"
)
_NOISE = random.Random(0).randbytes(2**22)
_PATIENCE_SECONDS = 600


def measure(trial: Trial) -> Iterator[Figure]:
    count = trial.scaled(round(RATE * FEED_SECONDS), 50)
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        conf = f'EXEC "pqact"\nREQUEST ANY .* 127.0.0.1:{upstream.getsockname()[1]}\nALLOW ANY ^127'
        rules = {"ldmd.conf": conf, "pqact.conf": _TABLE}
        with (
            running_site(trial, toml=f"[ldm]\nport = {port}\n", rules=rules) as site,
            Database.of(Settings.load(site.home)) as database,
            _granted(upstream) as channel,
        ):
            processes = [
                psutil.Process(status(site.home)["pids"][name]) for name in ("ldm", "router")
            ]
            ours, theirs, sizes, memory = [], [], [], []
            for number in range(ROUNDS):
                tell(f"{count:,} products, round {number + 1}")
                products = _mixture(number * count, count)
                sizes.append(sum(each.size for each in products))
                theirs.append(_by_script(products, trial.folder(f"script-{number}")))
                os.sync()
                ours.append(_until_filed(channel, products, database))
                memory.append(sum(each.memory_info().rss for each in processes) / 1e6)
                filed = sum(f.stat().st_size for f in (site.home / "data").glob("*/*"))
                require(filed == sum(sizes), f"{filed:,} bytes were filed, of {sum(sizes):,}.")
            rates, what = [count / each for each in ours], "Received, made durable and filed"
            yield Figure(what, "products a second", rates, at_least=5 * RATE)
            megabytes = [size / 1e6 / seconds for size, seconds in zip(sizes, ours, strict=True)]
            yield Figure(what, "MB/s", megabytes, at_least=88)
            peer = "a script that only receives, writes once and syncs at the end"
            yield Figure(what, "products a second", rates, peer, [count / each for each in theirs])
            what = f"Memory of the LDM process and the router after round {ROUNDS}"
            yield Figure(what, "MB", memory[-1:], "after round 1", memory[:1], under=1.2)
            yield from _feeding(trial, channel, port, ROUNDS * count)


def _feeding(trial: Trial, channel: Channel, port: int, first: int) -> Iterator[Figure]:
    """The downstreams discard what they get, as if they were on other machines."""
    count = trial.scaled(round(RATE * FEEDING_SECONDS), 20)
    lags = []
    for downstreams in (1, DOWNSTREAMS):
        tell(f"A full feed to {downstreams}")
        products, first = _mixture(first, count), first + count
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            taking = process.submit(_take_in_threads, port, downstreams, count)
            time.sleep(3)
            started = time.perf_counter()
            for number, info in enumerate(products):
                time.sleep(max(0, started + number / RATE - time.perf_counter()))
                _send(channel, info)
            lags.append(taking.result(_PATIENCE_SECONDS))
            seconds = time.perf_counter() - started
    what = f"A full feed to each of {DOWNSTREAMS} downstreams"
    yield Figure(what, "products a second", [count / seconds], at_least=0.97 * RATE)
    yield Figure(f"{what}: from upstream to downstream", "ms", lags[1], "to one", lags[0])
    slowest = [[statistics.quantiles(each, n=100)[-1]] for each in lags]
    yield Figure(f"{what}: the 99th percentile of that", "ms", slowest[1], "to one", slowest[0])


def _mixture(first: int, count: int) -> list[ProductInfo]:
    """Products of each feed's mean size, in the full feed's proportions."""
    weights = [products for _, products in FULL_FEED.values()]
    feeds = random.Random(first).choices(list(FULL_FEED), weights, k=count)
    return [
        ProductInfo(
            *(FOR_EVER, f"{number + 1:032x}", "benchmark", feed_mask(feed), number),
            f"{feed} {number}",
            round(1e9 * FULL_FEED[feed][0] / FULL_FEED[feed][1]),
        )
        for number, feed in enumerate(feeds, first)
    ]


def _granted(upstream: socket.socket) -> Channel:
    channel = Channel(upstream.accept()[0], _PATIENCE_SECONDS)
    channel.reply(channel.next_call(), words(0, 1))
    return channel


def _send(channel: Channel, info: ProductInfo) -> None:
    content = info.sequence.to_bytes(8) + _NOISE[: info.size - 8]
    blocks = (content[at : at + FRAGMENT_BYTES] for at in range(0, info.size, FRAGMENT_BYTES))
    created = Timestamp.of(datetime.now(UTC))
    channel.send(Procedure.HEREIS, info._replace(created=created).encode(), blocks)


def _until_filed(channel: Channel, products: Sequence[ProductInfo], database: Database) -> float:
    unfinished = """
        SELECT FROM jobs UNION ALL SELECT FROM cursors
        WHERE reader = 'router' AND position < (SELECT max(id) FROM products) LIMIT 1
    """
    started = time.perf_counter()
    for info in products:
        _send(channel, info)
    channel.call(Procedure.NULLPROC)
    while database.rows(unfinished):
        require(time.perf_counter() < started + _PATIENCE_SECONDS, "The products were not filed.")
        time.sleep(0.1)
    return time.perf_counter() - started


def _by_script(products: Sequence[ProductInfo], folder: Path) -> float:
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process,
    ):
        writing = process.submit(_write_files, listener.getsockname()[1], len(products), folder)
        with Channel(listener.accept()[0], _PATIENCE_SECONDS) as channel:
            started = time.perf_counter()
            for info in products:
                _send(channel, info)
            writing.result()
            return time.perf_counter() - started


def _write_files(port: int, count: int, folder: Path) -> None:
    with Channel.connect("127.0.0.1", port, _PATIENCE_SECONDS) as channel:
        for _ in range(count):
            channel.next_call(may_carry_data=True)
            info = ProductInfo.read(channel)
            with (folder / info.identifier).open("wb") as file:
                file.writelines(channel.data(info.size))
    os.sync()


def _take_in_threads(port: int, downstreams: int, count: int) -> list[float]:
    with ThreadPoolExecutor(downstreams) as threads:
        taken = threads.map(_take, [port] * downstreams, [count] * downstreams)
        return [lag for lags in taken for lag in lags]


def _take(port: int, count: int) -> list[float]:
    """Return the milliseconds from each product's creation to its last byte."""
    wanted = ProductClass(Timestamp.of(datetime.now(UTC)), FOR_EVER, (ProductSpec(ANY, ".*"),))
    lags: dict[str, float] = {}
    with Channel.connect("127.0.0.1", port, _PATIENCE_SECONDS) as channel:
        client.subscribe(channel, wanted, PRIMARY)
        while len(lags) < count:
            call = channel.next_call(may_carry_data=True)
            if call.procedure == Procedure.NULLPROC:
                channel.reply(call)
                continue
            info = ProductInfo.read(channel)
            deque(channel.data(info.size), maxlen=0)
            require(info.signature not in lags, f"{info.identifier} was fed twice.")
            lags[info.signature] = 1000 * (datetime.now(UTC) - info.created.time).total_seconds()
    return list(lags.values())
