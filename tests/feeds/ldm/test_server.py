import errno
import hashlib
import socket

import pytest
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.feeds.ldm import server
from tests.support import ldm_peers as wire
from tests.support.ldm_peers import Peer, Sample, Upstream, call, held, marked, running_ldm, words
from tests.support.live_site import eventually

OPEN = "ALLOW ANY ^127\nACCEPT EXP ^ok ^127"
EVERYTHING = wire.product_class((wire.ANY, ".*"))
SAMPLE = Sample.of("ok", b"12345678")
OFFER = marked(call(wire.COMINGSOON, SAMPLE.info() + words(8)))

BEFORE_HIYA = {
    "at most 16,384 can follow": words(2**31 - 1),
    "bytes too soon": marked(call(wire.FEEDME, EVERYTHING)),
    "33 patterns": marked(call(wire.NOTIFYME, wire.product_class(*[(1, "a")] * 33))),
    "a pattern has 256 bytes": marked(call(wire.NOTIFYME, wire.product_class((1, "a" * 256)))),
    "other than an RPC call": marked(words(1, 1, 0, 0, 0, 0)),
    "program 100000": marked(words(1, 0, 2, 100000, 2, 0, 0, 0, 0, 0)),
    "with no HIYA": marked(SAMPLE.hereis()),
    "has 1,195,725,856 more bytes": b"GET / HTTP/1.1\r\n\r\n",
}
AFTER_HIYA = {
    "12 more bytes, where at most 8": marked(SAMPLE.hereis() + b"more"),
    "4 bytes too soon": marked(SAMPLE.hereis()[:-4]),
    "an identifier has 256 bytes": marked(Sample.of("k" * 256).hereis()),
    "BLKDATA with no COMINGSOON": marked(call(wire.BLKDATA, bytes(24))),
    "offered, and then not sent": OFFER + marked(SAMPLE.hereis()),
    "longer than it was said": OFFER
    + marked(call(wire.BLKDATA, bytes.fromhex(SAMPLE.signature) + words(0, 12) + bytes(12))),
}


def test_a_bad_record_closes_only_its_connection_and_its_cause_is_logged(site, caplog):
    with running_ldm(site, OPEN) as port, Peer.connect(port) as neighbour:
        for cause, sent in (BEFORE_HIYA | AFTER_HIYA).items():
            with Peer.connect(port) as peer:
                if cause in AFTER_HIYA:
                    peer.ask(wire.HIYA, EVERYTHING)
                peer.socket.sendall(sent)
                while peer.read() is not None:
                    pass
            eventually(lambda: cause in caplog.text, 20)  # noqa: B023
        assert neighbour.ask(wire.NULLPROC) == b""
    assert "Traceback" not in caplog.text
    assert not held(site)
    assert not [path for path in (site.home / "raw").rglob("[!.]*") if path.is_file()]


def test_calls_that_cannot_be_served_get_the_protocols_answers(site):
    with running_ldm(site, OPEN) as port, Peer.connect(port) as peer:
        peer.send(call(wire.FEEDME, EVERYTHING, version=5), call(99))
        assert peer.read() == words(7, 1, 0, 0, 0, 2, 6, 6)
        assert peer.read() == words(7, 1, 0, 0, 0, 3)
        assert peer.ask(wire.FEEDME, wire.product_class((1, "(")) + words(0)) == words(2)
        assert peer.ask(14, words(1234)) == words(0)
        assert peer.read() is None


def test_only_what_is_accepted_is_kept_even_if_more_is_pushed(site):
    with running_ldm(site, OPEN) as port, Peer.connect(port) as peer:
        peer.ask(wire.HIYA, EVERYTHING)
        samples = Sample.of("not ok"), Sample.of("ok, wrong feed", feed=4), Sample.of("ok")
        peer.send(*(each.hereis() for each in samples))
        peer.ask(wire.NULLPROC)
        assert [row["identifier"] for row in held(site)] == ["ok"]


def test_clients_past_the_limit_are_turned_away(site, monkeypatch):
    with running_ldm(site, OPEN) as port, Peer.connect(port) as first:
        first.ask(wire.NULLPROC)
        monkeypatch.setattr(server, "MOST_CLIENTS", 1)
        with Peer.connect(port) as second:
            assert second.read() is None


def test_it_listens_only_if_a_host_is_allowed_or_accepted(site):
    with (
        Upstream() as upstream,
        running_ldm(site, f"REQUEST ANY .* {upstream.address}") as port,
        upstream.grant(),
    ):
        assert not wire.is_listening(port)


@pytest.mark.parametrize(
    ("number", "remedy"),
    [(errno.EACCES, "CAP_NET_BIND_SERVICE"), (errno.EADDRINUSE, "Stop the LDM that has it")],
)
def test_requests_work_although_the_port_cannot_be_had(site, monkeypatch, number, remedy):
    def refuse(*_, **__):
        raise OSError(number, "refused")

    port = wire.free_port()
    with Upstream() as upstream:
        monkeypatch.setattr(socket, "create_server", refuse)
        monkeypatch.setattr(wire, "free_port", lambda: port)
        conf = f"allow ANY ^127\nREQUEST ANY .* {upstream.address}"
        with running_ldm(site, conf), upstream.grant() as peer:
            peer.send(SAMPLE.hereis())
            peer.ask(wire.NULLPROC)
            assert remedy in str(eventually(lambda: site.database.rows("SELECT * FROM notices")))
    assert len(held(site)) == 1


def test_the_commands_ping_and_send(site, tmp_path):
    for name in ("ok.txt", "other.txt"):
        (tmp_path / name).write_text(name)
    with running_ldm(site, OPEN) as port:
        host = f"127.0.0.1:{port}"
        assert f"{host} answers" in CliRunner().invoke(app, ["ldm", "ping", host]).stdout
        files = [str(tmp_path / name) for name in ("ok.txt", "other.txt")]
        sent = CliRunner().invoke(app, ["ldm", "send", host, *files])
    assert (sent.exit_code, sent.stdout) == (1, "Sent 1 of 2.\n")
    assert [(row["data"], row["ldm_signature"]) for row in held(site)] == [
        (b"ok.txt", hashlib.md5(b"ok.txt").hexdigest())
    ]
