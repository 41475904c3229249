"""Matching identifiers against a table, and inserting and filing a feed's products."""

import random
import re
import subprocess
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from string import ascii_uppercase

from benchmarks.bulletins import FEED_RATE
from benchmarks.harness import feed
from benchmarks.harness.figures import Figure
from benchmarks.harness.site import RAINSHED, running_site
from benchmarks.harness.trial import SHARED, Trial, require, tell
from rainshed.db.database import Database
from rainshed.db.site_state import has_fresh_work
from rainshed.feeds.ldm.pipe_stream import header_of
from rainshed.product import Product
from rainshed.rules.route_files import read_table
from rainshed.rules.routing.pqact import parse_pqact
from rainshed.rules.routing.table import ELSE

ENTRIES, IDENTIFIERS, PRODUCTS, ROUNDS = 500, 100_000, 20_000, 3
NOW = datetime.now(UTC)
TABLE = (
    "ANY\t^each (....).. (....) \tFILE\t-overwrite -close each/\\1/\\2_(seq)\n"
    "ANY\t^hourly (....).. \tFILE\thourly/\\1/%Y%m%d%H\n"
)


def measure(trial: Trial) -> Iterator[Figure]:
    yield _matching(trial)
    yield from _filing(trial)


def _matching(trial: Trial) -> Figure:
    tell("Matching")
    dice = random.Random(0)
    real = read_table(sorted((SHARED / "conformance/configs/pqact").iterdir())).entries
    patterns = [entry.pattern.text for entry in real if entry.pattern.text != ELSE]
    require(patterns, "The real tables are missing. They belong in ../shared.")
    while len(patterns) < ENTRIES:
        patterns.append(
            dice.choice(
                [
                    f"^{_letters(dice, 2)}US[0-9]. (K...) ([0-3][0-9])([0-2][0-9])",
                    f"/p({_letters(dice, 3)}|{_letters(dice, 3)})(...)",
                    f"^[YZ].{_letters(dice, 1)}... KWB{_letters(dice, 1)} .*!grib2/ncep/([^/]*)/",
                ]
            )
        )
    table = parse_pqact("".join(f"ANY\t{pattern}\tNOOP\n" for pattern in patterns), Path("table"))
    products = [_product(_identifier(dice)) for _ in range(trial.scaled(IDENTIFIERS))]
    compiled = list(enumerate((re.compile(pattern).search for pattern in patterns), 1))
    ours, theirs = [], []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        found = [[entry.place.line for entry in table.matching(each)] for each in products]
        halfway = time.perf_counter()
        expected = [[n for n, search in compiled if search(each.identifier)] for each in products]
        ours.append(len(products) / (halfway - started))
        theirs.append(len(products) / (time.perf_counter() - halfway))
        require(found == expected, "The two do not find the same entries.")
    note = f"{sum(map(len, found)):,} matches"
    what = f"{len(products):,} identifiers against {ENTRIES} entries"
    return Figure(what, "a second", ours, "a loop over `re`", theirs, at_least=5, note=note)


def _filing(trial: Trial) -> Iterator[Figure]:
    count = trial.scaled(PRODUCTS)
    with running_site(trial) as site, Database(site.home / "postgres") as database:
        (site.home / "rules/pqact.conf").write_text(TABLE)
        serial = iter(range(10**9))
        for way, what in (("each", "a file each"), ("hourly", "appended to hourly files")):
            ours, bare, sent = [], [], list[bytes]()
            for turn in range(ROUNDS):
                tell(f"{count:,} products, {what}")
                numbers = [next(serial) for _ in range(count)]
                contents = [feed.mixed(number, NOW).content + b"%d" % number for number in numbers]
                stream = b"".join(map(_piped, [way] * count, numbers, contents))
                started = time.perf_counter()
                command = [RAINSHED, "insert", "--ldm", "--home", site.home]
                subprocess.run(command, input=stream, check=True, capture_output=True)
                while has_fresh_work(database):
                    time.sleep(0.1)
                ours.append(count / (time.perf_counter() - started))
                bare.append(_write_and_rename(trial.folder(f"bare-{way}-{turn}"), contents))
                sent += contents
            files = [file for file in (site.home / "data" / way).rglob("*") if file.is_file()]
            filed = b"".join(file.read_bytes() for file in files)
            require(
                sorted(filed.split(b"\x01")) == sorted(b"".join(sent).split(b"\x01")),
                "What was filed is not what was sent.",
            )
            what = f"{count:,} products inserted and {what}, durably"
            peer = "a university's feed"
            yield Figure(what, "a second", ours, peer, [FEED_RATE], at_least=10)
            yield Figure("The same", "a second", ours, "write and rename, no fsync", bare)


def _write_and_rename(folder: Path, contents: list[bytes]) -> float:
    started = time.perf_counter()
    for number, content in enumerate(contents):
        (draft := folder / ".draft").write_bytes(content)
        draft.rename(folder / str(number))
    return len(contents) / (time.perf_counter() - started)


def _piped(way: str, number: int, content: bytes) -> bytes:
    heading = content.split(b"\r\r\n")[2].decode()
    return header_of(_product(f"{way} {heading}", number), len(content), bytes(16)) + content


def _product(identifier: str, sequence: int = 0) -> Product:
    return Product(identifier, identifier, "benchmark", NOW, 0, "", "", "IDS|DDPLUS", sequence)


def _identifier(dice: random.Random) -> str:
    """Text, radar, NOAAPort's grids and CONDUIT's, in equal parts."""
    stamp, site = f"{dice.randint(1, 28):02}{dice.randint(0, 23):02}00", _letters(dice, 3)
    grib = f"!grib2/ncep/GFS/#255/202403151200F{dice.randint(0, 384):03}/TMPK/850 hPa PRES"
    return dice.choice(
        [
            f"{_letters(dice, 2)}US{dice.randint(10, 99)} K{site} {stamp} /p{_letters(dice, 6)}",
            f"SDUS5{dice.randint(1, 6)} K{site} {stamp} /pN0B{site} !nids/",
            f"Y{_letters(dice, 3)}{dice.randint(10, 99)} KWB{_letters(dice, 1)} {stamp} {grib}",
            f"data/nccf/com/gfs/prod/gfs.20240315/12/gfs.t12z.pgrb2.0p25.f006 {grib}! {stamp}",
        ]
    )


def _letters(dice: random.Random, count: int) -> str:
    return "".join(dice.choices(ascii_uppercase, k=count))
