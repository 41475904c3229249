"""The fault harness's LDM links: two upstreams and a downstream, each behind a proxy that fails."""

import itertools
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

from tests.support import ldm_peers as wire
from tests.support.ldm_peers import Peer, Sample, call, padded, procedure_of, words
from tests.support.wmo_samples import notice

FEED, FEED_NAME = 2**23, "NGRID"
INTERVAL_SECONDS = 0.5
_SECONDS_APART = 0.15
# The products' numbers start here, to keep clear of the harness's others.
_FIRST = 10**6
_BROKEN = (OSError, AssertionError, TypeError)


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def serve(handle):
    """Call `handle` in a new thread for each connection to the port that is returned."""
    listener = socket.create_server(("127.0.0.1", 0))

    def accept():
        while True:
            in_background(handle, listener.accept()[0])

    in_background(accept)
    return listener.getsockname()[1]


class Proxy:
    """Forwards connections to a port. It can cut them in the middle of a record, or stall them."""

    def __init__(self, target):
        self._target, self._cuts, self._flowing = target, 0, threading.Event()
        self._flowing.set()
        self.port = serve(self._forward)

    def cut(self):
        self._cuts += 1

    def stall(self, seconds):
        self._flowing.clear()
        time.sleep(seconds)
        self._flowing.set()

    def _forward(self, near):
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as far:
            in_background(self._copy, near, far)
            self._copy(far, near)

    def _copy(self, source, sink):
        cuts = self._cuts
        with suppress(OSError):
            while (block := source.recv(2**16)) and self._flowing.wait() and cuts == self._cuts:
                sink.sendall(block)
            sink.sendall(block[: len(block) // 2])
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class LdmLinks:
    """Both upstreams have the same `queue`. The downstream counts each signature in `received`."""

    def __init__(self):
        self.queue, self.received, self.stopping = [], Counter(), threading.Event()
        self.port = wire.free_port()
        self.proxies = [Proxy(port) for port in (serve(self._feed), serve(self._feed), self.port)]
        self.conf = "".join(
            f"REQUEST {FEED_NAME} .* 127.0.0.1:{proxy.port}\n" for proxy in self.proxies[:2]
        )
        self.conf += "ALLOW ANY ^127\\.0\\.0\\.1$\n"

    def start(self):
        in_background(self._insert)
        in_background(self._request)

    @property
    def inserted(self):
        """The number of each product, by its name."""
        return {each.identifier: each.sequence for each in self.queue}

    def _insert(self):
        for number in itertools.count(_FIRST):
            if self.stopping.wait(_SECONDS_APART):
                return
            labels = {"feed": FEED, "sequence": number, "created": (int(time.time()), 0)}
            identifier = f"NOUS41 KWBC 011200 /p{number}"
            self.queue.append(Sample.of(identifier, notice(f"This is {number}."), **labels))

    def _feed(self, connected):
        with Peer(connected) as peer, suppress(*_BROKEN):
            peer.answer(request := peer.read(), words(0, 1))
            had = [f"SIG={each.signature}".encode() in request for each in self.queue]
            position = had.index(True) + 1 if any(had) else 0
            while True:
                for sample in self.queue[position:]:
                    self._send(peer, sample, is_primary=request[-4:] == words(wire.ANY))
                    position += 1
                peer.ask(wire.NULLPROC)
                time.sleep(_SECONDS_APART)

    def _send(self, peer, sample, is_primary):
        size = words(len(sample.data))
        if is_primary:
            peer.send(sample.hereis())
        elif peer.ask(wire.COMINGSOON, sample.info() + size) == words(0):
            head = bytes.fromhex(sample.signature) + words(0) + size
            peer.send(call(wire.BLKDATA, head + padded(sample.data)))

    def _request(self):
        resume = []
        while True:
            with suppress(*_BROKEN), Peer.connect(self.proxies[2].port) as peer:
                peer.feedme((FEED, ".*"), *resume)
                while True:
                    if procedure_of(record := peer.read()) == wire.NULLPROC:
                        peer.answer(record)
                        continue
                    sample = Sample.parse(record)
                    self.received[sample.signature, sample.data] += 1
                    resume = [(0, f"SIG={sample.signature}")]
            time.sleep(_SECONDS_APART)
