import errno
import io
import os
import time
from datetime import timedelta

import pytest

from rainshed.backoff import Backoff
from rainshed.db.products import enqueue
from rainshed.db.restrictions import HiddenDatasets
from rainshed.errors import PassingError
from rainshed.feeds.ldm.intake import Intake, UpstreamLdm
from rainshed.feeds.ldm.messages import ProductInfo, Timestamp
from rainshed.feeds.ldm.pipe_stream import header_of, read_products
from rainshed.feeds.ldm.receiving import ProductCounts
from rainshed.feeds.ldm.requesting import should_shift
from rainshed.feeds.relay import statistics
from rainshed.feeds.relay.link_table import Link, list_links, list_missed
from rainshed.feeds.relay.receiving import Receiver
from rainshed.feeds.relay.sending import Sender
from rainshed.product import Product
from rainshed.routing.actions.payload import payload
from rainshed.routing.tables.unrouted import arrived
from rainshed.rules.routing.actions import Option
from rainshed.store.roots import folder
from tests.support import ldm_peers as wire
from tests.support.ldm_peers import Sample, Upstream, call, held, running_ldm, words
from tests.support.live_site import eventually


@pytest.fixture
def upstream():
    with Upstream() as listening:
        yield listening


@pytest.fixture
def requesting(site, upstream):
    with running_ldm(site, f'REQUEST EXP "^[^x]" {upstream.address}'):
        yield


def deliver(peer, *samples):
    peer.send(*(each.hereis() for each in samples))
    peer.ask(wire.NULLPROC)


def identifiers(site):
    return [row["identifier"] for row in held(site)]


def raw_files(site):
    return [path for path in (site.home / "raw").rglob("[!.]*") if path.is_file()]


def test_repeats_are_told_by_signature_and_not_by_bytes(site, upstream, requesting):
    first = Sample.of("first", b"same", signature="11" * 16)
    same_bytes = Sample.of("same bytes", b"same", signature="22" * 16)
    same_signature = Sample.of("same signature", b"other", signature="11" * 16)
    next_day = same_signature._replace(identifier="next day", created=(wire.CREATED + 86400, 0))
    with upstream.grant() as peer:
        deliver(peer, first, same_bytes, same_signature, next_day, Sample.of("x, not asked for"))
    files = site.database.rows("SELECT name, status FROM files ORDER BY id")
    assert files == [
        {"name": name, "status": "waiting"} for name in ("first", "same bytes", "next day")
    ]
    assert len(raw_files(site)) == 3


def test_a_repeat_of_a_product_from_before_the_start_leaves_nothing(site, upstream, requesting):
    wire.hold(site, Sample.of("a"))
    with upstream.grant() as peer:
        deliver(peer, Sample.of("a"), Sample.of("b"))
    assert identifiers(site) == ["a", "b"]
    assert len(raw_files(site)) == 2


def test_it_resumes_after_the_last_complete_product_however_old(site, upstream, requesting):
    first, second = Sample.of("a"), Sample.of("b", os.urandom(3 * 2**20 + 1))
    with upstream.grant() as peer:
        peer.socket.sendall(wire.marked(first.hereis()) + wire.marked(second.hereis())[:-9])
    with upstream.grant() as peer:
        specs = (wire.EXP, "^[^x]"), (0, f"SIG={first.signature}")
        asked = wire.product_class(*specs, start=wire.CREATED - 86400)
        assert peer.request[40:] == asked + words(wire.ANY)
        deliver(peer, second)
    assert [row["data"] for row in held(site)] == [first.data, second.data]
    assert len(raw_files(site)) == 2


def test_a_narrowed_request_still_gives_its_signature(site, upstream, requesting):
    with upstream.grant() as peer:
        deliver(peer, first := Sample.of("a"))
    with upstream.accept() as peer:
        peer.answer(peer.read(), words(7) + wire.product_class((wire.EXP, "^a")))
        again = wire.product_class((wire.EXP, "^a"), (0, f"SIG={first.signature}"))
        assert peer.read()[40:-4] == again


@pytest.mark.parametrize(
    ("result", "remedy"),
    [(words(2), "cannot use the pattern"), (words(7) + bytes(20), "make the REQUESTs differ")],
)
def test_a_refusal_is_shown_in_status(site, upstream, requesting, result, remedy):
    with upstream.accept() as peer:
        peer.answer(peer.read(), result)
        assert remedy in str(eventually(lambda: site.database.rows("SELECT * FROM notices")))


def test_a_product_may_come_in_several_packets_or_be_empty(site, upstream, requesting):
    with upstream.grant() as peer:
        for sample, packets in (
            (Sample.of("a", b"0123456789"), [b"012", b"3456789"]),
            (Sample.of("empty", b""), [b""]),
        ):
            assert peer.ask(wire.COMINGSOON, sample.info() + words(len(sample.data))) == words(0)
            for number, packet in enumerate(packets):
                head = bytes.fromhex(sample.signature) + words(number, len(packet))
                peer.send(call(wire.BLKDATA, head + wire.padded(packet)))
        keep_alive = call(wire.HEREIS, bytes(44))
        peer.send(keep_alive)
        peer.ask(wire.NULLPROC)
    assert [row["data"] for row in held(site)] == [b"0123456789", b""]


def test_a_product_over_the_limit_is_listed_as_missed_and_passed(site, upstream, requesting):
    huge = Sample.of("huge")
    with upstream.grant() as peer:
        peer.send(call(wire.HEREIS, huge.info()[:-4] + words(2**31)))
        assert peer.read() is None
    with upstream.grant() as peer:
        assert f"SIG={huge.signature}".encode() in peer.request
    (missed,) = list_missed(site.database)
    assert (missed["identifier"], missed["size"]) == ("huge", 2**31)
    assert "2 GiB" in missed["reason"]


def test_a_silent_upstream_is_asked_again(site, upstream):
    with (
        running_ldm(site, f"REQUEST ANY .* {upstream.address}", interval_seconds=0.03),
        upstream.grant() as silent,
    ):
        assert silent.read() is None
        with upstream.accept() as peer:
            assert wire.procedure_of(peer.read()) == wire.FEEDME


def test_the_link_is_in_the_relays_tables_and_statistics(site, upstream, requesting):
    with upstream.grant() as peer:
        deliver(peer, Sample.of("a", b"12345", origin="first.example_v_second.example"))
    (link,) = list_links(site.database)
    assert (link["peer"], link["is_outward"], link["feed"]) == ("127.0.0.1", False, "EXP")
    statistics.count_arrivals(site.connection, "here")
    (counted,) = statistics.bins_since(site.database, "here", None)
    assert (counted["origin"], counted["bytes"]) == ("first.example_v_127.0.0.1", 5)


@pytest.mark.parametrize(
    ("is_primary", "new", "repeats", "upstreams", "shifts"),
    [
        *[(True, 5, 5, 2, True), (True, 6, 5, 2, False), (True, 3, 5, 3, False)],
        *[(False, 5, 5, 2, True), (False, 4, 5, 2, False), (False, 3, 6, 3, True)],
        (True, 0, 5, 1, False),
    ],
)
def test_ldms_rule_for_shifting(is_primary, new, repeats, upstreams, shifts):
    assert should_shift(is_primary, ProductCounts(new, repeats), upstreams) is shifts


@pytest.mark.slow
def test_the_quicker_upstream_becomes_the_primary(site, upstream):
    with Upstream() as quicker:
        conf = f"REQUEST ANY .* {upstream.address}\nREQUEST ANY .* {quicker.address}"
        with (
            running_ldm(site, conf, interval_seconds=0.5),
            upstream.grant() as primary,
            quicker.grant() as alternate,
        ):
            assert (primary.request[-4:], alternate.request[-4:]) == (words(wire.ANY), words(0))
            for peer in (primary, alternate):
                peer.ask(wire.NULLPROC)
            time.sleep(1)
            sample = Sample.of("a")
            assert alternate.ask(wire.COMINGSOON, sample.info() + words(len(sample.data))) == words(
                0
            )
            packet = bytes.fromhex(sample.signature) + words(0, len(sample.data))
            alternate.send(call(wire.BLKDATA, packet + wire.padded(sample.data)))
            with quicker.grant() as shifted:
                primary.send(sample.hereis())
                with upstream.grant() as other:
                    resumed = wire.string(f"SIG={sample.signature}")
                    assert shifted.request.endswith(resumed + words(wire.ANY))
                    assert other.request.endswith(resumed + words(0))
    assert identifiers(site) == ["a"]


def test_a_commit_that_is_repeated_keeps_the_raw_copies(site, monkeypatch):
    """Postgres may commit and then be lost before it says so."""
    info = ProductInfo(Timestamp(wire.CREATED, 0), "ab" * 16, "origin", wire.EXP, 0, "a", 4)
    commit = Intake._commit
    monkeypatch.setattr(Intake, "_commit", lambda *given: (commit(*given), commit(*given)))
    with Intake(site.settings, site.database) as intake:
        intake.add(UpstreamLdm(Link("ldm://a", False, "ANY", ""), "a"), info, [b"data"])
    assert [row["data"] for row in held(site)] == [b"data"]


def test_nothing_is_queued_after_a_sync_has_failed(site, monkeypatch):
    failures = [OSError(errno.EIO, "Input/output error")]

    def flush(paths):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(folder, "flush", flush)
    info = ProductInfo(Timestamp(wire.CREATED, 0), "ab" * 16, "origin", wire.EXP, 0, "a", 4)
    with (
        pytest.raises(PassingError, match="durable"),
        Intake(site.settings, site.database) as intake,
    ):
        intake.add(UpstreamLdm(Link("ldm://a", False, "ANY", ""), "a"), info, [b"data"])
    assert not held(site)


def test_an_upstream_that_grants_and_closes_is_asked_ever_more_slowly(site, upstream, monkeypatch):
    failures = []
    monkeypatch.setattr(Backoff, "after", lambda _, count: failures.append(count) or 0.01)
    with running_ldm(site, f"REQUEST ANY .* {upstream.address}"):
        for _ in range(4):
            with upstream.grant():
                pass
    assert failures[:3] == [1, 2, 3]


def test_a_creation_time_in_the_future_does_not_move_the_start(site, upstream, requesting):
    with upstream.grant() as peer:
        deliver(peer, Sample.of("a", created=(2**31 - 1, 0)))
    with upstream.grant() as peer:
        start = Timestamp(int.from_bytes(peer.request[40:44]), 0).time
    assert start < site.database.rows("SELECT now()")[0]["now"] - timedelta(hours=23)


def test_the_signature_is_kept_through_a_pipe_and_a_relay(site, new_site):
    info = Product("a", "a", "origin", Sample.of("a").time, 4, "", "")
    stream = io.BytesIO(header_of(info, 4, b"\x5a" * 16) + b"data")
    enqueue(site.connection, list(read_products(stream, site.raw)))
    link = Link("there", True, "ANY", "")
    sender = Sender(
        site.database, site.raw, "here", link, lambda *_: True, timedelta(1), HiddenDatasets
    )
    with new_site() as other:
        receiver = Receiver(other.settings, other.database, "there", link)
        receiver.take(sender.parcel(receiver.resume_point()).blocks)
        product = arrived(other.connection, 1).product
        assert b"".join(payload(product, other.raw, [Option.METADATA]))[4:20] == b"\x5a" * 16
