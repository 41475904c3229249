import hashlib
import os
from datetime import UTC, datetime, timedelta

import pytest

from rainshed.db.products import enqueue
from rainshed.feeds.relay.link_table import list_links, list_missed
from rainshed.maintenance.retention.scour.tables import Copy, reasons_to_keep
from rainshed.store.raw import write_raw
from tests.support import ldm_peers as wire
from tests.support.grib_samples import message
from tests.support.ldm_peers import Peer, Sample, held, hold, running_ldm, words
from tests.support.live_site import eventually

OPEN = "ALLOW ANY ^127\nACCEPT ANY .* ^127"


@pytest.fixture
def port(site):
    with running_ldm(site, OPEN, interval_seconds=0.5) as listening:
        yield listening


def position_of(site, peer):
    rows = site.database.rows("SELECT position FROM links WHERE is_outward AND peer = %s", [peer])
    return rows[0]["position"]


def test_products_are_passed_on_as_they_arrive_with_their_signatures(site, port):
    samples = [Sample.of("a", signature="5a" * 16), Sample.of("big", os.urandom(2**20 + 3))]
    with Peer.connect(port) as downstream, Peer.connect(port) as pusher:
        downstream.feedme()
        pusher.ask(wire.HIYA, wire.product_class((wire.ANY, ".*")))
        pusher.send(*(each.hereis() for each in samples))
        origin = "origin.example_v_127.0.0.1"
        assert downstream.products(2) == [each._replace(origin=origin) for each in samples]


def test_a_product_of_this_site_is_fed_as_new_and_not_taken_back(site, port):
    old = datetime(2001, 1, 1, tzinfo=UTC)
    product = write_raw(site.raw, [b"ours"], "ours.txt", "/home/private/ours.txt", old)
    enqueue(site.connection, [product])
    (row,) = held(site)
    with Peer.connect(port) as downstream, Peer.connect(port) as pusher:
        (fed,) = downstream.feedme(start=int(row["received"].timestamp()) - 60).products(1)
        assert (fed.signature, fed.time) == (
            hashlib.sha256(b"ours").hexdigest()[:32],
            row["received"],
        )
        assert "private" not in fed.origin
        pusher.ask(wire.HIYA, wire.product_class((wire.ANY, ".*")))
        assert pusher.ask(wire.COMINGSOON, fed.info() + words(4)) == words(3)


def test_it_starts_at_the_start_time_if_the_signature_is_unknown(site, port):
    hold(site, *(Sample.of(str(n), created=(wire.CREATED + n, 0)) for n in range(4)))
    with Peer.connect(port) as peer:
        peer.feedme((wire.EXP, "."), (0, "SIG=" + "0f" * 16), start=wire.CREATED + 2)
        assert [each.identifier for each in peer.products(2)] == ["2", "3"]


def test_a_signature_that_came_twice_skips_nothing(site, port):
    first, again = Sample.of("a"), Sample.of("a", created=(wire.CREATED + 7200, 0))
    hold(site, first, Sample.of("between"), again)
    with Peer.connect(port) as peer:
        peer.feedme((wire.EXP, "."), (0, f"SIG={first.signature}"))
        assert [each.identifier for each in peer.products(2)] == ["between", "a"]


def test_a_downstream_that_does_not_ask_far_enough_back_is_shown_to_have_a_gap(site, port):
    first, skipped, last = (Sample.of(str(n), created=(wire.CREATED + n, 0)) for n in range(3))
    hold(site, first)
    with Peer.connect(port) as peer:
        peer.feedme((wire.EXP, ".")).products(1)
        eventually(lambda: position_of(site, "127.0.0.1") == 1)
    hold(site, skipped, last)
    with Peer.connect(port) as peer:
        peer.feedme((wire.EXP, "."), (0, f"SIG={first.signature}"), start=wire.CREATED + 2)
        assert peer.products(1) == [last]
    assert [row["created"] for row in list_missed(site.database)] == [first.time]


def test_scour_waits_for_a_downstreams_own_feed_types_until_it_has_long_been_away(site, port):
    with Peer.connect(port) as peer:
        peer.feedme((wire.EXP, "."))
    hold(site, Sample.of("asked for"), Sample.of("another feed", feed=4))
    site.route(), site.work()
    copies, now = [Copy("", number, None, True) for number in (1, 2)], Sample.of("").time

    def reasons():
        return reasons_to_keep(site.connection, copies, site.settings.retention, now)

    assert reasons() == {1: "127.0.0.1 has yet to take it"}
    site.connection.execute("UPDATE links SET seen = %s", [now - timedelta(hours=25)])
    assert reasons() == {}


def test_a_stalled_downstream_holds_up_nobody_and_keeps_its_place(site, port):
    with Peer.connect(port, "127.0.0.2") as stalled, Peer.connect(port) as quick:
        stalled.feedme(), quick.feedme()
        samples = [Sample.of(str(n), os.urandom(4 * 2**20)) for n in range(4)]
        hold(site, *samples)
        assert quick.products(4) == samples
        eventually(lambda: position_of(site, "127.0.0.1") == 4)
        # Scour keeps whatever lies after a link's position.
        assert position_of(site, "127.0.0.2") == 0
        assert stalled.products(4) == samples
        eventually(lambda: position_of(site, "127.0.0.2") == 4)


def test_what_was_scoured_is_missed_only_by_a_downstream_that_was_there_before(site, port):
    with Peer.connect(port, "127.0.0.2") as peer:
        peer.feedme()
    hold(site, Sample.of("gone"), Sample.of("cut short"), Sample.of("kept"))
    gone, cut, _ = held(site)
    site.connection.execute("UPDATE products SET scoured = now() WHERE id = %s", [gone["id"]])
    (site.home / "raw" / cut["raw_key"]).write_bytes(b"cut")
    for source in ("127.0.0.1", "127.0.0.2"):
        with Peer.connect(port, source) as peer:
            assert [each.identifier for each in peer.feedme().products(1)] == ["kept"]
            eventually(lambda: position_of(site, source) == 3)  # noqa: B023
    missed = {(row["peer"], row["identifier"]) for row in list_missed(site.database)}
    assert missed == {("127.0.0.2", "gone"), ("127.0.0.2", "cut short")}


@pytest.mark.parametrize("procedure", [wire.FEEDME, wire.NOTIFYME])
def test_restricted_data_is_neither_fed_nor_announced(new_site, procedure):
    with new_site('[[dataset]]\nname = "secret"\nrestricted = true') as site:
        site.ingest(message(level=500), "secret.grib2", "secret")
        site.ingest(b"\x00\x01 cannot be decoded", "unknown.bin")
        site.queue(message(level=850), "undecided.grib2")
        with running_ldm(site, OPEN, interval_seconds=0.2) as port, Peer.connect(port) as peer:
            mode = words(wire.ANY) if procedure == wire.FEEDME else b""
            assert peer.ask(procedure, wire.product_class((wire.ANY, ".*")) + mode)[:4] == words(0)
            assert peer.products(0) == []
            site.work()
            assert [each.identifier for each in peer.products(1)] == ["undecided.grib2"]


def test_a_downstream_that_only_watches_is_no_link(site, port):
    hold(site, Sample.of("a"))
    with Peer.connect(port) as peer:
        peer.ask(wire.NOTIFYME, wire.product_class((wire.ANY, ".*")))
        assert len(peer.products(1)) == 1
    assert not list_links(site.database)


@pytest.mark.slow
def test_one_site_feeds_another_page_after_page(site, new_site, port):
    samples = [Sample.of(str(n)) for n in range(2100)]
    hold(site, *samples)
    conf = f"REQUEST ANY .* 127.0.0.1:{port}"
    with new_site() as other, running_ldm(other, conf, backlog_minutes=10**8):
        eventually(lambda: len(other.database.rows("SELECT FROM products")) == len(samples))
        assert [(row["ldm_signature"], row["data"]) for row in held(other)] == [
            (each.signature, each.data) for each in samples
        ]
