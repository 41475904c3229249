"""LDM's peers for tests: a second statement of the wire format, and a site's own service."""

import hashlib
import socket
import struct
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from rainshed.config.settings import Settings
from rainshed.db.products import enqueue
from rainshed.feed_types import feed_name
from rainshed.feeds.ldm.service import run_ldm
from rainshed.store.raw import write_raw
from tests.support.corpus import shared
from tests.support.live_site import eventually

NULLPROC, HEREIS, FEEDME, HIYA, NOTIFICATION, NOTIFYME, COMINGSOON, BLKDATA = (
    0,
    1,
    4,
    5,
    8,
    9,
    12,
    13,
)
EXP, ANY = 2**30, 2**32 - 1
CREATED = 1_700_000_000


def words(*numbers):
    return struct.pack(f">{len(numbers)}I", *numbers)


def padded(content):
    return content + bytes(-len(content) % 4)


def string(text):
    return words(len(text.encode())) + padded(text.encode())


def call(procedure, arguments=b"", version=6):
    return words(7, 0, 2, 300029, version, procedure, 0, 0, 0, 0) + arguments


def marked(record):
    return words(2**31 + len(record)) + record


def product_class(*specs, start=0):
    encoded = b"".join(words(feed) + string(pattern) for feed, pattern in specs)
    return words(start, 0, 2**31 - 1, 999_999, len(specs)) + encoded


def procedure_of(record):
    return int.from_bytes(record[20:24])


class Sample(NamedTuple):
    identifier: str
    data: bytes
    signature: str
    created: tuple = (CREATED, 0)
    feed: int = EXP
    sequence: int = 0
    origin: str = "origin.example"

    @classmethod
    def of(cls, identifier, data=None, **labels):
        data = f"This is {identifier}.\n".encode() if data is None else data
        return cls(identifier, data, **{"signature": hashlib.md5(data).hexdigest()} | labels)

    @classmethod
    def parse(cls, record):
        """Read a HEREIS, or with no data a COMINGSOON or a NOTIFICATION."""
        seconds, micros, signature, length = struct.unpack_from(">2I16sI", record, 40)
        origin, at = record[68 : 68 + length].decode(), 68 + length + -length % 4
        feed, sequence, length = struct.unpack_from(">3I", record, at)
        identifier, at = record[at + 12 : at + 12 + length].decode(), at + 12 + length + -length % 4
        size = int.from_bytes(record[at : at + 4]) * (procedure_of(record) == HEREIS)
        data = record[at + 4 : at + 4 + size]
        return cls(identifier, data, signature.hex(), (seconds, micros), feed, sequence, origin)

    def info(self):
        labels = string(self.origin) + words(self.feed, self.sequence) + string(self.identifier)
        return words(*self.created) + bytes.fromhex(self.signature) + labels + words(len(self.data))

    def hereis(self):
        return call(HEREIS, self.info() + padded(self.data))

    @property
    def time(self):
        return datetime.fromtimestamp(self.created[0], UTC).replace(microsecond=self.created[1])


def read_record(read):
    """Return the next record, or None at the end."""
    record, is_last = b"", False
    while not is_last:
        if len(mark := read(4)) < 4:
            return None
        is_last, size = divmod(int.from_bytes(mark), 2**31)
        if len(fragment := read(size)) < size:
            return None
        record += fragment
    return record


def recorded(exchange, side):
    """Return the records that one side sent in a recorded exchange, each with its bytes as sent."""
    with shared(f"conformance/ldm-wire/{exchange}.{side}.bin").open("rb") as stream:
        content, found, start = stream.read(), [], stream.seek(0)
        while (record := read_record(stream.read)) is not None:
            found.append((record, content[start : (start := stream.tell())]))
    return found


class Peer:
    """One end of a connection, which a test drives record by record."""

    def __init__(self, connected):
        connected.settimeout(60)
        self.socket, self._stream = connected, connected.makefile("rb")

    @classmethod
    def connect(cls, port, source="127.0.0.1"):
        return cls(socket.create_connection(("127.0.0.1", port), source_address=(source, 0)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self.socket.close()

    def send(self, *records):
        self.socket.sendall(b"".join(map(marked, records)))

    def read(self):
        try:
            return read_record(self._stream.read)
        except ConnectionResetError:
            return None

    def answer(self, record, result=b""):
        self.send(record[:4] + words(1, 0, 0, 0, 0) + result)

    def ask(self, procedure, arguments=b""):
        """Make a call, and return its result."""
        self.send(call(procedure, arguments))
        reply = self.read()
        assert reply[:24] == words(7, 1, 0, 0, 0, 0)
        return reply[24:]

    def feedme(self, *specs, start=0):
        asked = product_class(*specs or [(ANY, ".*")], start=start)
        assert self.ask(FEEDME, asked + words(ANY))[:4] == words(0)
        return self

    def products(self, count):
        """Take so many products, and answer the NULLPROC that follows the last."""
        taken = []
        while True:
            record = self.read()
            if procedure_of(record) != NULLPROC:
                taken.append(Sample.parse(record))
                continue
            self.answer(record)
            if len(taken) >= count:
                return taken


class Upstream:
    """A port at which a test plays an upstream LDM."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(60)
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.close()

    def accept(self):
        return Peer(self._listener.accept()[0])

    def grant(self):
        """Accept the next FEEDME, which the returned peer has as `request`."""
        peer = self.accept()
        peer.request = peer.read()
        peer.answer(peer.request, words(0, 1234))
        return peer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running_ldm(site, conf, **ldm):
    """Run an ldmd.conf for a BareSite, in this process, and yield the port of its server."""
    (site.home / "rules/ldmd.conf").write_text(conf)
    settings, stopping = Settings.load(site.home), threading.Event()
    ldm = settings.ldm.model_copy(update={"port": free_port()} | ldm)
    thread = threading.Thread(
        target=run_ldm, args=[settings.model_copy(update={"ldm": ldm}), stopping], daemon=True
    )
    thread.start()
    try:
        if "ALLOW" in conf or "ACCEPT" in conf:
            eventually(lambda: is_listening(ldm.port), 60)
        yield ldm.port
    finally:
        stopping.set()
        thread.join()


def hold(site, *samples):
    """Put products in a site's log, as if they had come from an LDM as soon as they were made."""
    products = [
        write_raw(
            site.raw,
            [each.data],
            each.identifier,
            each.origin,
            each.time,
            identifier=each.identifier,
            feed=feed_name(each.feed),
            sequence=each.sequence,
            ldm_signature=each.signature,
        )
        for each in samples
    ]
    with site.connection.transaction():
        ids = [each.product_id for each in enqueue(site.connection, products)]
        site.connection.execute("UPDATE products SET received = created WHERE id = ANY(%s)", [ids])


def held(site):
    """Return the products in a site's log, with their bytes."""
    rows = site.database.rows("SELECT * FROM products ORDER BY id")
    contents = site.raw.read(row["raw_key"] for row in rows)
    return [row | {"data": contents.get(row["raw_key"])} for row in rows]
