import base64
import hashlib
import io
import json
import os
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest
from PIL import Image
from typer.testing import CliRunner

from rainshed.cli.main import app
from rainshed.config.brokers import PublishSettings, SubscribeSettings
from rainshed.deployments.brokers import stay_connected
from rainshed.errors import ServiceError
from rainshed.feeds.brokers import tables
from rainshed.feeds.relay.link_table import list_missed
from rainshed.feeds.sarracenia.publisher import SarraceniaPublisher
from rainshed.feeds.sarracenia.subscriber import SarraceniaSubscriber
from rainshed.maintenance.health.status_report import outstanding
from rainshed.rules.sarracenia.subscriptions import subscriptions
from tests.support import rabbitmq
from tests.support import sr3 as peer
from tests.support.corpus import lacking, shared
from tests.support.live_site import eventually
from tests.support.rabbitmq import EXCHANGE, PASSWORD, USER
from tests.support.routed_site import Routed
from tests.support.served_site import Served

pytestmark = pytest.mark.slow

SAMPLES = ("SAUS70_KWBC_050300___00001", "FTUS80_KWBC_050300___00002")


@pytest.fixture(scope="module")
def broker(tmp_path_factory, request):
    if not rabbitmq.IS_INSTALLED:
        lacking("RabbitMQ, or openssl,")
    with rabbitmq.RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as starting:
        request.getfixturevalue("new_site")
        yield starting.ready()


@pytest.fixture
def sr3(broker, tmp_path):
    if not peer.is_installed():
        lacking("sr3, of the package metpx-sr3,")
    with peer.Sr3(tmp_path, broker) as running:
        yield running


def told(path, data, base="http://127.0.0.1:9/", inline=True, **more):
    identity = {"method": "md5", "value": base64.b64encode(hashlib.md5(data).digest()).decode()}
    message = {"pubTime": "20240101T120000", "baseUrl": base, "relPath": path}
    message |= {"size": len(data), "identity": identity}
    message |= {"content": {"encoding": "utf-8", "value": data.decode()}} if inline else {}
    return json.dumps(message | more)


def subscriber(site, url, **more):
    return closing(
        SarraceniaSubscriber(site.settings, site.database, SubscribeSettings(url=url, **more))
    )


def counts(site):
    return next(iter(tables.message_counts(site.database).values()), {})


def settle(site, client, messages):
    deadline = time.monotonic() + 60
    while sum(n for outcome, n in counts(site).items() if outcome != "awaited") < messages:
        assert time.monotonic() < deadline, (counts(site), outstanding(site.database))
        site.connection.execute("UPDATE awaited SET due = now()")
        client.step()
    return counts(site)


def held(site):
    """The bytes of what is neither quarantined nor a repeat, by path."""
    rows = site.database.rows(
        "SELECT folder, products.name, raw_key FROM products JOIN files ON product_id = products.id"
        " WHERE status NOT IN ('quarantined', 'duplicate')"
    )
    paths = {f"{r['folder']}/{r['name']}": site.home / "raw" / r["raw_key"] for r in rows}
    assert len(paths) == len(rows)
    return {path: file.read_bytes() for path, file in paths.items()}


def files_in(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def write(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def test_one_config_takes_the_same_files_here_as_in_sr3(new_site, sr3):
    wanted = {f"v3/obs/{n}": shared(f"conformance/messages/{n}").read_bytes() for n in SAMPLES}
    wanted |= {"v3/obs/deep/é #1%.bin": os.urandom(3 * 2**20), "v3/obs/keep.tmp": b"first match"}
    wanted |= {"inline/obs/text": "20 °C\n".encode(), "inline/obs/bytes": bytes(range(256))}
    wanted |= {"v2/obs/old": b"of v02"}
    unwanted = {"v3/obs/part.tmp": b"rejected", "v3/radar/scan": b"of another subtopic"}
    write(sr3.www, wanted | unwanted)
    sr3.start(
        "subscribe/both",
        f"broker {sr3.broker_url}\nexchange xpublic\nsubtopic *.obs.#\n"
        f"topicPrefix v02.post\nsubtopic v2.#\nmirror True\ndirectory {sr3.folder}/out\n"
        "accept .*/keep\nreject .*\\.tmp$\naccept .*/obs/\nacceptUnmatched False\n",
    )
    toml = f'[[subscribe]]\nconfig = "{sr3.configs}/subscribe/both.conf"\nfetch_from = "{sr3.url}"'
    with (
        new_site(toml) as site,
        closing(
            SarraceniaSubscriber(site.settings, site.database, *subscriptions(site.settings))
        ) as client,
    ):
        sr3.await_log("subscribe/both", "with v02.post.v2.#")
        ways = {"v3": "", "inline": "inline True\nidentity md5\n"}
        ways["v2"] = "post_topicPrefix v02.post\npost_format v02\n"
        posts = [sr3.post(way, [sr3.www / way], lines) for way, lines in ways.items()]
        assert [post.wait() for post in posts] == [0, 0, 0]
        shutil.rmtree(sr3.www / "inline")
        eventually(lambda: client.step() or len(held(site)) >= len(wanted), 60)
        assert held(site) == wanted
        assert not {"quarantined", "awaited"} & set(counts(site))
        status = CliRunner().invoke(app, ["status", "--json", "--home", str(site.home)])
        (outcomes,) = json.loads(status.stdout)["messages"].values()
        assert outcomes["taken"] == len(wanted)
        eventually(lambda: files_in(sr3.folder / "out") == wanted, 60)
        site.route()
        assert {row["name"] for row in site.work() if row["status"] == "stored"} >= set(SAMPLES)


def test_sr3_takes_products_and_the_outputs_of_filters(new_site, broker, sr3):
    Image.effect_noise((200, 200), 60).save(gif := io.BytesIO(), "GIF")
    files = {"radar/a #1.gif": gif.getvalue(), "text/note": b"small"}
    write(sr3.www, files)
    toml = '[[route]]\nname = "gif$"\naction = "filter"\nfilter = "to_png"\n'
    toml += '[[route]]\naction = "noop"\ningest = false\n'
    with new_site(toml) as site, Served(site) as served, broker.channel() as channel:
        base = f"{served.url}/stores/raw"
        entry = PublishSettings(url=broker.url, base_url=base, inline=100)
        publisher = SarraceniaPublisher(site.settings, site.database, entry)
        sr3.start(
            "subscribe/ours",
            f"broker {sr3.broker_url}\nsubtopic radar\nsubtopic text\nsubtopic last\n"
            f"mirror True\ndirectory {sr3.folder}/out\n",
        )
        channel.queue_bind(copies := channel.queue_declare(exclusive=True).queue, "xs_tester", "#")
        with subscriber(site, broker.url, topics="source", fetch_from=sr3.url) as client:
            for path, data in files.items():
                broker.send("v03.source", told(path, data, sr3.url, False, flow="kept"))
            settle(site, client, 2)
        Routed(site, None).drain()
        sr3.await_log("subscribe/ours", "with v03.last")  # It logs a binding before making it.
        with closing(publisher):
            publisher.step()
        expected = held(site)
        assert set(expected) == {*files, "radar/a #1.png"}
        eventually(lambda: files_in(sr3.folder / "out") == expected, 60)
        for _ in expected:
            message = channel.basic_get(copies, no_ack=True)
            said = json.loads(message.body)
            data = expected[path := said["relPath"]]
            assert base64.b64decode(said["identity"]["value"]) == hashlib.sha512(data).digest()
            assert (said["size"], "content" in said) == (len(data), path == "text/note")
            assert (message.delivery_mode, "flow" in said) == (2, path in files)
    png = Image.open(io.BytesIO(expected["radar/a #1.png"]))
    assert (png.format, png.tobytes()) == ("PNG", Image.open(gif).tobytes())
    assert "[ERROR]" not in sr3.await_log("subscribe/ours", "downloaded ok")


def test_bad_messages_are_kept_and_named_and_their_neighbours_go_on(site, broker, tmp_path):
    write(tmp_path, {"root/good": b"good", "root/other": b"other", "private": b"private"})
    (tmp_path / "root/link").symlink_to(tmp_path / "private")
    root, unlisted = f"file:{tmp_path}/root", socket.create_server(("127.0.0.1", 0))
    elsewhere = f"http://127.0.0.1:{unlisted.getsockname()[1]}/"
    bad = {
        "message": ("{", "not a usable Sarracenia message"),
        "other": (told("other", b"OTHER", root, False), "checksum is not the one announced"),
        "gone": (told("gone", b"gone", root, False), "no such file"),
        "private": (told("../private", b"private", root, False), "outside the places"),
        "link": (told("link", b"private", root, False), "outside the places"),
        "a\\x00b": (told("a\0b", b"odd", root, False), "outside the places"),
    }
    damaged = {"encoding": "utf-8", "value": "evil"}
    with unlisted, subscriber(site, broker.url, topics="bad", fetch_from=root[5:]) as client:
        broker.send("v03.bad", *(body for body, _ in bad.values()))
        broker.send("v03.bad", told("far", b"far", elsewhere, False))
        broker.send("v03.bad", told("good", b"good", root, content=damaged))
        broker.send("v03.bad", told("good", b"", root, fileOp={"remove": ""}))
        assert settle(site, client, 8) == {
            "quarantined": 6,
            "taken": 1,
            "without data": 1,
            "awaited": 1,
        }
        assert not select.select([unlisted], [], [], 0)[0]
    assert held(site) == {"/good": b"good"}
    for row in site.database.rows("SELECT * FROM files WHERE status = 'quarantined'"):
        body, cause = bad.pop(row["name"])
        assert cause in row["reason"]
        assert (site.home / "quarantine" / row["quarantine_key"]).read_text() == body
    assert not bad


def test_what_was_not_made_durable_comes_again(site, broker):
    site.connection.execute("ALTER TABLE products ADD CONSTRAINT broken CHECK (false)")
    with subscriber(site, broker.url, topics="durable") as client:
        broker.send("v03.durable", told("a/b", b"data"))
        with pytest.raises(psycopg.errors.CheckViolation):
            settle(site, client, 1)
    site.connection.execute("ALTER TABLE products DROP CONSTRAINT broken")
    with subscriber(site, broker.url, topics="durable") as client:
        assert settle(site, client, 1) == {"taken": 1}
        client.step()  # A broker may overlook an acknowledgement just before a close.
    assert held(site) == {"a/b": b"data"}
    eventually(lambda: broker.queue(client.queue).consumer_count == 0)
    assert broker.queue(client.queue).message_count == 0


def test_a_failing_download_outlasts_a_restart_and_uses_sr3s_credentials(site, broker):
    class Guarded(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'u:p').decode()}"
            self.send_response(200 if is_known else 503)
            self.end_headers()
            self.wfile.write(b"data")

    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Guarded)) as port:
        more = {"topics": "late", "fetch_from": f"http://127.0.0.1:{port}"}
        with subscriber(site, broker.url, **more) as client:
            broker.send("v03.late", told("a/b", b"data", more["fetch_from"], False))
            problems = eventually(lambda: client.step() or outstanding(site.database)["problems"])
            assert "503" in problems[0]
        write(site.settings.rules, {"credentials.conf": b"http://u:p@127.0.0.1:%d/" % port})
        with subscriber(site, broker.url, **more) as client:
            assert settle(site, client, 1) == {"taken": 1}


def test_a_removed_subtopic_is_unbound_and_a_lost_queue_is_reported(site, broker):
    with subscriber(site, broker.url, queue="q_kept", topics=["one", "two"], expire_minutes=5):
        pass
    with broker.channel() as channel:  # The broker refuses this if the arguments differ.
        channel.queue_declare("q_kept", False, True, False, False, arguments={"x-expires": 300000})
    with subscriber(site, broker.url, queue="q_kept", topics="two") as client:
        for topic in ("one", "two"):
            broker.send(f"v03.{topic}", told(f"a/{topic}", topic.encode()))
        settle(site, client, 1)
        assert (held(site), list_missed(site.database)) == ({"a/two": b"two"}, [])
        with broker.channel() as channel:
            channel.queue_delete("q_kept")
        with pytest.raises(ServiceError):
            settle(site, client, 2)
    with subscriber(site, broker.url, queue="q_kept", topics="two"):
        assert ["expired" in each["reason"] for each in list_missed(site.database)] == [True]


def test_tls_and_what_the_broker_refuses(site, broker):
    url = f"amqps://{USER}:{PASSWORD}@127.0.0.1:{broker.tls_port}"
    with subscriber(site, url, topics="tls", ca_file=broker.certificate) as client:
        broker.send("v03.tls", told("a/b", b"data" * 10**5))
        assert settle(site, client, 1) == {"taken": 1}
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
        subscriber(site, url)
    for wrong, more, remedy in (
        (broker.url.replace(PASSWORD, "wrong"), {}, "the password"),
        (broker.url, {"exchange": "absent"}, "name of the exchange"),
        (f"{broker.url}absent", {}, "virtual host"),
    ):
        with pytest.raises(ServiceError, match=remedy):
            subscriber(site, wrong, **more)


def test_what_the_broker_does_not_confirm_is_announced_again(site, broker):
    entry = PublishSettings(url=broker.url, exchange="xs_full", base_url="http://127.0.0.1:9")
    full = {"x-max-length": 0, "x-overflow": "reject-publish"}
    with broker.channel() as channel:
        with closing(SarraceniaPublisher(site.settings, site.database, entry)) as publisher:
            channel.queue_declare("q_full", exclusive=True, arguments=full)
            channel.queue_bind("q_full", "xs_full", "#")
            site.queue(b"data", "b")
            with pytest.raises(ServiceError, match="refused a message"):
                publisher.step()
        channel.queue_delete("q_full")
        channel.queue_bind(copies := channel.queue_declare(exclusive=True).queue, "xs_full", "#")
        with closing(SarraceniaPublisher(site.settings, site.database, entry)) as publisher:
            publisher.step()
        assert json.loads(channel.basic_get(copies).body)["relPath"] == "b"


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def test_nothing_is_lost_to_a_cut_line_or_a_kill(new_site, site, broker):
    is_cut = threading.Event()

    class Passing(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", broker.port)) as far, suppress(OSError):
                other = {far: self.request, self.request: far}
                while not is_cut.is_set():
                    for end in select.select(list(other), [], [], 0.02)[0]:
                        if not (data := end.recv(2**12)):
                            return
                        other[end].sendall(data)

    def start():
        command = [sys.executable, "-m", "rainshed.deployments.launch", "brokers"]
        environment = os.environ | {"RAINSHED_HOME": str(leaf.home)}
        return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE)

    def send(first, last):
        for number in range(first, last):
            sent[f"/{number}"] = b"product %d" % number
            site.queue(sent[f"/{number}"], str(number))

    def are_down():
        return [bool(outstanding(each.database)["problems"]) for each in (site, leaf)]

    line, sent = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Passing), {}
    line.daemon_threads, line.block_on_close, stopping = True, False, threading.Event()
    with serving(line) as port, new_site() as leaf:
        url = broker.url.replace(str(broker.port), str(port))
        config = f"broker {url}\nexchange {EXCHANGE}\ntopicPrefix cut\nqueueName q_cut\n"
        write(leaf.settings.rules, {"subscribe/cut.conf": config.encode()})
        entry = PublishSettings(
            url=url, exchange=EXCHANGE, topic_prefix="cut", base_url="file:/", inline=99
        )
        publishing = threading.Thread(target=stay_connected, args=[site.settings, entry, stopping])
        publishing.start()
        try:
            with start() as process:
                eventually(lambda: (queue := broker.queue("q_cut")) and queue.consumer_count)
                send(0, 20)
                is_cut.set()
                send(20, 40)
                eventually(lambda: are_down() == [True, True])
                is_cut.clear()
                eventually(lambda: are_down() == [False, False])
                send(40, 60)
                process.kill()
            send(60, 80)
            with start():
                eventually(lambda: len(held(leaf)) == len(sent))
        finally:
            stopping.set()
            publishing.join()
        assert held(leaf) == sent
