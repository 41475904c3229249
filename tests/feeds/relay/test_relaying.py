"""Sites that relay to each other through real servers, a step at a time."""

import json
import os
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.config.brokers import PublishSettings
from rainshed.config.relay import ReportSettings
from rainshed.db.database import Database
from rainshed.db.products import enqueue
from rainshed.errors import AccessError, PassingError
from rainshed.feeds.brokers.following import LogFollower
from rainshed.feeds.relay.link_table import Link, list_missed
from rainshed.feeds.relay.links import PushClient, RequestClient, StatisticsReporter
from rainshed.feeds.relay.parcels import SMALL_BYTES
from rainshed.feeds.relay.receiving import Receiver
from rainshed.maintenance.health import status_report
from rainshed.store.raw import write_raw
from tests.support.grib_samples import message
from tests.support.netcdf_files import sea_ice
from tests.support.relaying import NOON, drain, identifiers, insert, link, request
from tests.support.served_site import Served
from tests.support.wmo_samples import framed

pytestmark = pytest.mark.slow

KEPT = ["identifier", "feed", "origin", "created", "checksum", "name", "sequence", "size"]
LARGE = random.Random(0).randbytes(3 * SMALL_BYTES)


def command(served, *arguments, exit_code=0):
    result = CliRunner().invoke(app, [*arguments, "--home", str(served.site.home)])
    assert result.exit_code == exit_code, (result.output, result.exception)
    return result.stdout


def test_products_keep_their_labels_over_two_hops_and_a_pure_relay_decodes_nothing(new):
    source, relay, leaf = new("source"), new("relay", '[[route]]\naction = "noop"'), new("leaf")
    insert(source, "model", content=message(), feed="NGRID", origin="wcoss", dataset="mine")
    insert(source, "big", content=LARGE, created=NOON, sequence=7)
    insert(source, "SAUS70 KWBC 151200", content=framed("SAUS70 KWBC 151200", "NIL="))
    source.site.queue(b"", "empty & odd\n/name")
    drain(request(relay, source), request(leaf, relay))
    sent, got = (each.site.catalog.files() for each in (source, leaf))
    assert got[KEPT].equals(sent[KEPT])
    assert [Path(p).read_bytes() for p in got["raw"]] == [Path(p).read_bytes() for p in sent["raw"]]
    for each in (relay, leaf):
        each.site.route()
    assert not relay.site.work()
    leaf.site.work([int(got["id"][0])])
    assert leaf.site.catalog.retrieve(dataset="mine")["t"].min() == 280


def test_a_waiting_downstream_is_sent_what_it_asked_for_as_it_arrives(new):
    source, leaf = new("source"), new("leaf")
    taking = request(leaf, source, feed="ids|ddplus", pattern="^S[AP]")
    taking.step()

    def arrive():
        insert(source, "FTUS", "XSA")
        insert(source, "SA grid", feed="NGRID")
        insert(source, "SPUS")

    threading.Timer(0.2, arrive).start()
    assert taking.step(wait=60).new == 1
    assert identifiers(leaf) == ["SPUS"]


def test_the_allow_table_limits_a_token_and_only_a_relay_token_takes(new):
    allow = '[[allow]]\ntoken = "Partner-*"\nfeed = "IDS"\npattern = "^S"\nunless = "^SX"\n'
    source, leaf = new("source", allow), new("leaf")
    insert(source, "SA", "SX", "FT")
    insert(source, "SY", feed="NGRID")
    drain(request(leaf, source, token="partner-1"))
    assert identifiers(leaf) == ["SA"]
    with pytest.raises(AccessError, match="nothing of NGRID"):
        request(leaf, source, token="partner-2", feed="NGRID").step(0)
    for headers, status in (({}, 401), (source.bearer("read"), 403), (source.bearer("relay"), 200)):
        assert source.http.get("/relay/products?site=x", headers=headers).status_code == status
    assert source.http.get("/api/files", headers=source.bearer("relay")).status_code == 403


def test_a_restricted_dataset_is_not_relayed_even_before_it_is_decoded(new):
    source, leaf = new("source", '[[dataset]]\nname = "gfs"\nrestricted = true'), new("leaf")
    taking = request(leaf, source)
    insert(source, "secret", content=message())
    insert(source, "SAUS", content=framed("SAUS70 KWBC 151200", "NIL="), created=NOON)
    drain(taking)
    assert identifiers(leaf) == []
    source.site.route()
    source.site.work()
    drain(taking)
    assert identifiers(leaf) == ["SAUS"]


def test_a_mistyped_allow_entry_holds_the_link_back_and_loses_nothing(new):
    source, leaf = new("source", '[[allow]]\ntoken = "campsu"\nfeed = "IDS"'), new("leaf")
    insert(source, "SA")
    taking = request(leaf, source, token="campus")
    with pytest.raises(AccessError, match=r"allow\.1 .* matches no token"):
        taking.step(0)
    source.token("relay", name="campsu")
    drain(taking)
    assert identifiers(leaf) == ["SA"]


def test_a_new_restriction_applies_to_running_links_and_to_the_statistics(new):
    hub, source, leaf = new("hub", '[[accept]]\ntoken = "*"'), new("source"), new("leaf")
    site = source.site
    taking, pushing = request(leaf, source), PushClient(site.settings, site.database, link(hub))
    to = ReportSettings(url=hub.url, token=hub.token("relay"))
    reporter = StatisticsReporter(site.settings, site.database, to)
    broker = PublishSettings(url="amqp://127.0.0.1:9", base_url="http://127.0.0.1:9")
    follower, announced = LogFollower(site.settings, site.database, broker), []
    with (site.home / "rainshed.toml").open("a") as settings:
        settings.write('\n[[dataset]]\nname = "GFS"\nrestricted = true\n')
    for step in (0, 6):
        insert(source, f"secret-{step}", content=message(step))
    insert(source, "open", content=sea_ice(1))
    reporter.step()
    site.route()
    site.work()
    drain(taking)
    pushing.step(0)
    reporter.step()
    follower.step(announced.extend, 0)
    assert identifiers(leaf) == identifiers(hub) == ["open"]
    assert [each.product.identifier for each in announced] == ["open"]
    reported = hub.site.database.rows("SELECT sum(products) FROM bins WHERE site = 'source'")
    assert reported == [{"sum": 1}]

    def counted(**options):
        page = source.http.get("/stats", **options).text
        return sum(map(int, re.findall(r'<small title="[^"]*">(\d+)', page)))

    assert (counted(), counted(headers=source.bearer("admin"))) == (1, 3)


def test_a_push_needs_an_accept_entry_and_both_sides_know_what_was_refused(new):
    hub = new("hub", '[[accept]]\ntoken = "ship"\nfeed = "IDS"\npattern = "^SM"')
    ship = new("ship")
    insert(ship, "SM1", "XX", "SM2")
    insert(ship, "SM big", content=LARGE)
    with pytest.raises(AccessError, match="may push nothing"):
        PushClient(ship.site.settings, ship.site.database, link(hub)).step(0)
    offered = link(hub, token="ship")
    for _ in range(3):  # Each as after a crash.
        PushClient(ship.site.settings, ship.site.database, offered).step(0)
    assert identifiers(hub) == ["SM1", "SM2", "SM big"]
    for each in (hub, ship):
        assert [row["identifier"] for row in list_missed(each.site.database)] == ["XX"]


def test_diamonds_and_loops_deliver_once_however_late(new):
    forgetful = "[routing]\nrepeat_seconds = 0"
    sites = source, left, right, leaf = [new(name, forgetful) for name in "abcd"]
    ways = [(left, source), (right, source), (leaf, left), (leaf, right), (source, leaf)]
    requests = [request(*way) for way in ways]
    names = [f"P{number}" for number in range(30)]
    insert(source, *names)
    insert(left, "big", content=LARGE)
    with ThreadPoolExecutor() as threads, Database.of(leaf.site.settings) as session:
        rivals = [request(leaf, left), RequestClient(leaf.site.settings, session, link(source))]
        drain(request(left, source))
        list(threads.map(drain, rivals))
    drain(*requests)
    assert [sorted(identifiers(each)) for each in sites] == [sorted([*names, "big"])] * 4
    assert sum(file.is_file() for file in (leaf.site.home / "raw").rglob("*")) == 31


def test_a_writer_that_commits_late_is_not_passed_over(new):
    source, leaf = new("source"), new("leaf")
    taking, site = request(leaf, source), source.site
    quick = threading.Thread(target=insert, args=[source, "quick"])
    with site.database.connect() as slow, slow.transaction():
        enqueue(slow, [write_raw(site.raw, [b"slow"], "slow", "test")])
        quick.start()
        time.sleep(0.3)
        drain(taking)
    quick.join()
    drain(taking)
    assert identifiers(leaf) == ["slow", "quick"]


@pytest.mark.parametrize("seed", range(2))
def test_wherever_parcels_are_cut_each_product_comes_once_and_a_large_one_resumes(new, seed):
    source, leaf, dice = new("source"), new("leaf"), random.Random(seed)
    insert(source, "one", "two")
    insert(source, "big", content=LARGE)
    insert(source, "three")
    headers, carried, cuts = source.bearer("relay"), 0, 0
    while len(identifiers(leaf)) < 4:
        site = leaf.site
        receiver = Receiver(site.settings, site.database, "leaf", Link("x", False, "ANY", ""))
        resume_point = receiver.resume_point().model_dump(mode="json", exclude_none=True)
        parcel = source.http.get("/relay/products", params=resume_point, headers=headers).content
        length = dice.choice([len(parcel) - 1, len(parcel) // 3, SMALL_BYTES // 2])
        carried += len(parcel[:length])
        try:
            receiver.take([parcel[:length]])
        except PassingError:
            cuts += 1
    assert identifiers(leaf) == ["one", "two", "big", "three"]
    assert Path(leaf.site.catalog.files(name="big")["raw"].item()).read_bytes() == LARGE
    assert cuts > 1
    assert carried < 1.02 * len(LARGE)
    assert not [file for file in (leaf.site.home / "run").rglob("*") if file.is_file()]


def test_both_sides_report_what_was_scoured_and_another_upstream_makes_it_good(new):
    source, other, leaf = new("source"), new("other"), new("leaf")
    insert(source, "scoured", "deleted", "kept", "damaged")
    insert(source, "big", content=LARGE)
    drain(request(other, source))
    raw = dict(source.site.catalog.files()[["identifier", "raw"]].values)
    source.site.connection.execute("UPDATE products SET scoured = now() WHERE id = 1")
    for name in ("scoured", "deleted", "big"):
        Path(raw[name]).unlink()
    Path(raw["damaged"]).write_bytes(b"DAMAGED")
    drain(request(leaf, source))
    assert identifiers(leaf) == ["kept"]

    def missed(served):
        rows = map(json.loads, command(served, "missed", "--json").splitlines())
        return sorted((row["peer"], row["identifier"]) for row in rows)

    assert missed(source) == [("leaf", name) for name in ("big", "deleted", "scoured")]
    assert missed(leaf) == [("source", n) for n in ("big", "damaged", "deleted", "scoured")]
    assert "we missed 4" in status_report.counts(leaf.site.database)["problems"][0]
    drain(request(leaf, other))
    assert (len(identifiers(leaf)), missed(leaf)) == (5, [])


def test_a_log_that_was_trimmed_or_replaced_is_noticed(new):
    source, leaf = new("source"), new("leaf")
    taking, forget = request(leaf, source), source.site.connection.execute
    insert(source, "a")
    drain(taking)
    insert(source, "b", "c")
    forget("DELETE FROM files WHERE id < 3; DELETE FROM products WHERE id < 3")
    drain(taking)
    for each in (source, leaf):
        assert ["forgotten" in row["reason"] for row in list_missed(each.site.database)] == [True]
    forget("DELETE FROM files; DELETE FROM products; ALTER TABLE products ALTER id RESTART")
    insert(source, "d", "e", "f", "g")
    drain(taking)
    assert identifiers(leaf) == list("acdefg")


def test_a_new_link_starts_at_its_backlog_and_a_backfill_brings_the_past(new, monkeypatch):
    source, leaf = new("source"), new("leaf")
    for day in (14, 15, 16):
        insert(source, f"SA{day}", f"FT{day}", created=NOON.replace(day=day))
    source.site.connection.execute("UPDATE products SET received = received - interval '2 hours'")
    insert(source, "now")
    drain(request(leaf, source))
    assert identifiers(leaf) == ["now"]
    monkeypatch.setitem(os.environ, "RAINSHED_TOKEN", source.token("relay"))
    asked = ("backfill", source.url, "--from", "2024-03-15", "--to", "2024-03-16", "--json")
    assert json.loads(command(leaf, *asked, "--pattern", "^SA"))["new"] == 2
    assert json.loads(command(leaf, *asked)) == {"new": 2, "known": 2, "missed": 0}
    assert identifiers(leaf) == ["now", "SA15", "SA16", "FT15", "FT16"]


def test_the_collector_shows_each_sites_share_of_the_source(new):
    source, relay, leaf = new("source"), new("relay"), new("leaf")
    created = datetime.now(UTC) - timedelta(seconds=90)
    insert(source, "S1", "S2", "S3", origin="gts.example", created=created)
    insert(source, "G1", feed="NGRID", origin="/a/path", created=created)
    into_relay, into_leaf = request(relay, source), request(leaf, relay, feed="IDS")
    drain(into_relay, into_leaf)
    insert(source, "S4", "S1", origin="gts.example", created=created)
    drain(into_relay)
    for each in (relay, leaf):
        to = ReportSettings(url=source.url, token=source.token("relay"))
        reporter = StatisticsReporter(each.site.settings, each.site.database, to)
        reporter.step()
        reporter.step()
    told = json.loads(command(source, "stats", "--json"))
    shares = {row["site"]: (row["products"], row["bytes"], row["percent"]) for row in told["hours"]}
    assert shares == {"source": (5, 10, 100), "relay": (5, 10, 100), "leaf": (3, 6, 75)}
    assert all(90 <= row[f"{n}_latency"] < 390 for row in told["hours"] for n in ("mean", "most"))
    assert {row["origin"] for row in told["bins"]} == {"gts.example", "source"}
    text = command(source, "stats")
    assert "relay -> leaf: IDS" in text
    assert "75%" in text
    assert "relay (ANY) is 0 products behind" in text
    assert "No product" in command(source, "stats", "--time", "2020")
    assert "75%" in source.http.get("/stats").text
    impostor = replace_name(leaf, "relay")
    with pytest.raises(AccessError, match="Another site is called relay"):
        StatisticsReporter(impostor, leaf.site.database, to).step()


def replace_name(served, name):
    settings = served.site.settings
    return settings.model_copy(update={"relay": settings.relay.model_copy(update={"name": name})})


def test_a_server_that_stops_first_answers_those_who_wait(new_site):
    with new_site() as upstream, new_site() as downstream, ThreadPoolExecutor(1) as thread:
        with Served(upstream) as served:
            taking = RequestClient(downstream.settings, downstream.database, link(served))
            taking.step(wait=0)
            upstream.connection.execute("UPDATE links SET seen = '2000-01-01'")
            waiting = thread.submit(taking.step)
            while not upstream.database.rows("SELECT FROM links WHERE seen > '2001-01-01'"):
                time.sleep(0.01)
        assert waiting.result().manifest.entries == []
