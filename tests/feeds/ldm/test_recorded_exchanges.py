"""Each exchange recorded from LDM 6.15.0, with Rainshed as one side and then as the other."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import pytest

from rainshed.errors import AccessError
from rainshed.feed_types import feed_mask
from rainshed.feeds.ldm import client
from rainshed.feeds.ldm.messages import FOR_EVER, ProductClass, ProductInfo, ProductSpec, Timestamp
from rainshed.feeds.ldm.rpc import Channel
from tests.support import ldm_peers as wire
from tests.support.ldm_peers import Peer, Sample, Upstream, held, hold, recorded, running_ldm
from tests.support.live_site import eventually

# Who sends each record, as the recordings' README tells it. A small letter is a reply of
# notifyme's to a call that needs none.
ORDERS = {
    "feedme-primary": "CSSSSSC",
    "feedme-alternate": "CSSCSSCSCSSC",
    "reclass": "CSCSSSC",
    "denied-feed": "CS",
    "denied-host": "CS",
    "reconnect-sig": "CSSSC",
    "notifyme": "CSScScScSC",
    "hiya": "CSCCCS",
    "hiya-reclass": "CSCCS",
    "hiya-denied": "CS",
    "ldmping": "CS",
    "heartbeat": "CSSCSC",
}
HERE = r"^127\.0\.0\.1$"


def products_in(exchange, side):
    records = (record for record, _ in recorded(exchange, side))
    return [Sample.parse(each) for each in records if is_call(each, wire.HEREIS)]


def queue_of(exchange):
    """The four products of the server's queue. Each recording gave them new creation times."""
    records = (record for record, _ in recorded(exchange, "server"))
    described = (wire.HEREIS, wire.COMINGSOON, wire.NOTIFICATION)
    times = {
        s.signature: s.created for s in (Sample.parse(r) for r in records if is_call(r, *described))
    }
    products = products_in("feedme-primary", "server") + products_in("reconnect-sig", "server")
    return [each._replace(created=times.get(each.signature, each.created)) for each in products]


def is_call(record, *procedures):
    return record[4:8] == bytes(4) and (not procedures or wire.procedure_of(record) in procedures)


def without_what_varies(record, answered=b""):
    """Leave out a call's xid, the start time of a request, and the process id in an OK."""
    if is_call(record, wire.FEEDME):
        return record[4:40] + record[48:]
    if is_call(answered, wire.FEEDME, wire.NOTIFYME) and record[8:28] == bytes(20):
        return record[:28] + bytes(len(record) - 28)
    return record[4:] if is_call(record) else record


def play(peer, exchange, side):
    """Send one side's records, and require the other side's of Rainshed."""
    records = {name[0].upper(): iter(recorded(exchange, name)) for name in ("client", "server")}
    our_call = their_call = b""
    for letter in ORDERS[exchange]:
        record, as_sent = next(records[letter.upper()])
        if letter.upper() == side and is_call(record):
            peer.socket.sendall(as_sent)
            our_call = record
        elif letter.upper() == side:
            peer.send((their_call[:4] if any(record[:4]) else bytes(4)) + record[4:])
        elif letter.isupper():
            found = peer.read()
            assert without_what_varies(found, our_call) == without_what_varies(record, our_call)
            their_call = found if is_call(found) else their_call
    assert not any(map(list, records.values()))


@pytest.mark.parametrize(
    ("exchange", "conf", "count"),
    [
        ("feedme-primary", f"ALLOW ANY {HERE}", 3),
        ("feedme-alternate", f"ALLOW ANY {HERE}", 3),
        ("reclass", f"ALLOW WMO|EXP {HERE} .* ^made-up", 3),
        ("denied-feed", f"ALLOW EXP {HERE}", 3),
        ("denied-host", r"ALLOW ANY ^127\.0\.0\.2$", 3),
        ("reconnect-sig", f"ALLOW ANY {HERE}", 4),
        ("notifyme", f"ALLOW ANY {HERE}", 3),
        ("hiya", f'ACCEPT EXP ".*" {HERE}', 0),
        ("hiya-reclass", f'ACCEPT HDS "^small" {HERE}', 0),
        ("hiya-denied", f'ACCEPT EXP ".*" {HERE}', 0),
        ("ldmping", f"ALLOW ANY {HERE}", 0),
        ("heartbeat", f"ALLOW ANY {HERE}", 3),
    ],
)
def test_the_server_answers_as_ldm_did(site, exchange, conf, count):
    hold(site, *queue_of(exchange)[:count])
    with running_ldm(site, conf, interval_seconds=0.5) as port, Peer.connect(port) as peer:
        play(peer, exchange, "C")
        if "denied" in exchange:
            assert peer.read() is None
        assert_holds(site, products_in(exchange, "client"), after=count)


def assert_holds(site, samples, after=0):
    assert [
        (
            *(row["identifier"], row["data"], row["ldm_signature"], row["created"]),
            *(feed_mask(row["feed"]), row["sequence"], row["origin"]),
        )
        for row in held(site)[after:]
    ] == [
        (*each[:3], each.time, each.feed, each.sequence, f"{each.origin}_v_127.0.0.1")
        for each in samples
    ]


@pytest.mark.parametrize("exchange", ["feedme-primary", "reclass", "heartbeat"])
def test_a_request_asks_as_ldm_did(site, exchange):
    with (
        Upstream() as upstream,
        running_ldm(site, f"REQUEST {requested_in(exchange)} {upstream.address}"),
        upstream.accept() as peer,
    ):
        play(peer, exchange, "S")
        assert_holds(site, products_in(exchange, "server"))


def requested_in(exchange):
    request = recorded(exchange, "client")[0][0]
    feed = {wire.ANY: "ANY", 2**23: "NGRID", wire.EXP: "EXP"}[int.from_bytes(request[60:64])]
    return f'{feed} "{request[68 : 68 + int.from_bytes(request[64:68])].decode()}"'


def test_the_second_of_two_like_requests_asks_as_ldm_did(site):
    first, second, third, _ = queue_of("feedme-alternate")
    hold(site, second)
    with Upstream() as primary, Upstream() as alternate:
        conf = f'REQUEST ANY ".*" {primary.address}\nREQUEST ANY ".*" {alternate.address}'
        with running_ldm(site, conf), alternate.accept() as peer:
            play(peer, "feedme-alternate", "S")
            assert_holds(site, [first, third], after=1)


def test_a_request_resumes_after_a_restart_as_ldm_did(site):
    with Upstream() as upstream:
        for exchange in ("feedme-primary", "reconnect-sig"):
            conf = f'REQUEST ANY ".*" {upstream.address}'
            with upstream_until_stopped(site, conf, upstream) as peer:
                play(peer, exchange, "S")
    assert_holds(site, queue_of("feedme-primary"))


@contextmanager
def upstream_until_stopped(site, conf, upstream):
    """The site stops before the connection closes, so that it does not connect again."""
    with running_ldm(site, conf):
        yield (peer := upstream.accept())
    peer.__exit__()


@pytest.mark.parametrize("exchange", ["denied-feed", "denied-host"])
def test_a_denied_request_is_shown_with_its_remedy(site, exchange):
    with (
        Upstream() as upstream,
        running_ldm(site, f"REQUEST {requested_in(exchange)} {upstream.address}"),
        upstream.accept() as peer,
    ):
        play(peer, exchange, "S")
        notices = eventually(lambda: site.database.rows("SELECT * FROM notices"))
    assert "denies the request; ask its operator to ALLOW this host" in str(notices)


def offered_in(exchange):
    record = recorded(exchange, "client")[0][0]
    start = Timestamp(int.from_bytes(record[40:44]), int.from_bytes(record[44:48]))
    return ProductClass(start, FOR_EVER, (ProductSpec(int.from_bytes(record[60:64]), ".*"),))


def info_of(sample):
    return ProductInfo(
        Timestamp(*sample.created),
        *(sample.signature, sample.origin, sample.feed, sample.sequence, sample.identifier),
        len(sample.data),
    )


def against(exchange, session):
    """Run a client against the recorded server, and return what the client does."""
    with (
        ThreadPoolExecutor(1) as thread,
        Upstream() as server,
        Channel.connect("127.0.0.1", server.port, 60) as channel,
        server.accept() as peer,
    ):
        running = thread.submit(session, channel)
        play(peer, exchange, "S")
        peer.socket.shutdown(2)
        return running.result()


def test_ping_calls_as_ldmping_did():
    against("ldmping", client.ping)


def test_notifications_are_asked_for_as_notifyme_did():
    def session(channel):
        client.subscribe(channel, offered_in("notifyme"), None)
        announced = client.notifications(channel)
        first = list(islice(announced, 3))
        with pytest.raises(ConnectionError):
            next(announced)
        return first

    assert against("notifyme", session) == [*map(info_of, queue_of("notifyme")[:3])]


@pytest.mark.parametrize("exchange", ["hiya", "hiya-reclass"])
def test_products_are_pushed_as_ldmsend_did(exchange):
    samples = products_in(exchange, "client")
    unwanted = [Sample.of("big.txt", feed=samples[0].feed)] if exchange == "hiya-reclass" else []
    products = [(info_of(each), [each.data]) for each in samples + unwanted]
    refused = against(
        exchange, lambda channel: client.push(channel, offered_in(exchange), products)
    )
    assert refused == [*map(info_of, unwanted)]


def test_a_denied_push_gives_the_remedy():
    with pytest.raises(AccessError, match="ask its operator to ACCEPT"):
        against("hiya-denied", lambda channel: client.push(channel, offered_in("hiya-denied"), []))
