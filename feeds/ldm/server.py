"""The LDM server. It gives each connection a thread, and answers as ALLOW and ACCEPT say."""

import errno
import logging
import os
import selectors
import socket
import threading
import time
from functools import lru_cache

from rainshed.config.settings import Settings
from rainshed.db.database import OUTAGES, Database
from rainshed.db.products import PRODUCTS_CHANNEL
from rainshed.errors import BadInputError, RainshedError, RuleError, SettingsError
from rainshed.feed_types import feed_name
from rainshed.feeds.ldm.feeding import Feeder, News, Subscription
from rainshed.feeds.ldm.intake import Intake, UpstreamLdm
from rainshed.feeds.ldm.messages import PRIMARY, Code, ProductClass, ProductSpec
from rainshed.feeds.ldm.receiving import ProductReceiver
from rainshed.feeds.ldm.rpc import (
    VERSION,
    AcceptStatus,
    Call,
    Channel,
    PeerClosedError,
    Procedure,
    words,
)
from rainshed.feeds.reconnecting import Step
from rainshed.feeds.relay.link_table import Link
from rainshed.rules.ldm.access import HostAccess, access_of, confirmed_name
from rainshed.rules.ldm.config import LdmConfig

MOST_CLIENTS = 256

# An LDM may lose the bytes that arrive together with the answer to its FEEDME.
_TURNAROUND_SECONDS = 1

_log = logging.getLogger(__name__)


class LdmServer:
    """Listens at `[ldm] host` and `port`. `database` must be safe to share between threads."""

    def __init__(
        self, settings: Settings, config: LdmConfig, database: Database, intake: Intake
    ) -> None:
        self._settings, self._config = settings, config
        self._database, self._intake = database, intake
        self._news = News()
        self._clients: set[Channel] = set()
        self._listener: socket.socket | None = None
        self.name = f"The LDM server of {settings.host.name}"

    def begin(self, database: Database) -> Step:
        """Return the step for `run_with_reconnects`, which waits for a caller or a new product."""
        self._listener = listener = self._listener or _listen(self._settings)
        connection = database.connection()
        connection.execute(f"LISTEN {PRODUCTS_CHANNEL}")
        self._news.announce()
        selector = selectors.PollSelector()
        for source in (listener, connection):
            selector.register(source, selectors.EVENT_READ)

        def step() -> None:
            ready = [key.fileobj for key, _ in selector.select(1)]
            if list(connection.notifies(timeout=0)):
                self._news.announce()
            if listener in ready:
                self._accept(listener)

        return step

    def stop(self) -> None:
        self._news.end()
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
        for channel in self._clients.copy():
            channel.interrupt()

    def _accept(self, listener: socket.socket) -> None:
        connected, (address, *_) = listener.accept()
        channel = Channel(connected, 2 * self._settings.ldm.reply_seconds)
        if len(self._clients) < MOST_CLIENTS:
            self._clients.add(channel)
            threading.Thread(target=self._serve, args=[channel, address], daemon=True).start()
        else:
            _warn_once(f"{address} is turned away, since there are {MOST_CLIENTS} clients.")
            channel.close()

    def _serve(self, channel: Channel, address: str) -> None:
        try:
            with channel:
                access = access_of(self._config, address, confirmed_name(self._config, address))
                if access.allows or access.accepts:
                    while self._answer(channel, access):
                        pass
                else:
                    _warn_once(f"{access.name} is denied: no ALLOW or ACCEPT names it.")
                    channel.deny()
        except (PeerClosedError, ConnectionResetError, BrokenPipeError):
            _log.info("%s has closed its connection.", address)
        except Exception as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            is_foreseen = isinstance(error, (RainshedError, OSError, *OUTAGES))
            _log.warning(
                "Closed the connection of %s: %s.", address, cause, exc_info=not is_foreseen
            )
        finally:
            self._clients.discard(channel)

    def _answer(self, channel: Channel, access: HostAccess) -> bool:
        """Answer one call, or all of a session that it starts. Return False to close."""
        call = channel.next_call()
        if call.procedure == Procedure.NULLPROC:
            channel.reply(call)
        elif call.version != VERSION:
            channel.reply(call, words(VERSION, VERSION), AcceptStatus.PROG_MISMATCH)
        elif call.procedure in (Procedure.FEEDME, Procedure.NOTIFYME):
            return self._feed(channel, call, access)
        elif call.procedure == Procedure.HIYA:
            return self._receive(channel, call, access)
        elif call.procedure == Procedure.IS_ALIVE:
            # A downstream that asks has heard nothing for long, and had better reconnect.
            channel.reply(call, words(False))
            return False
        elif call.procedure in (Procedure.HEREIS, Procedure.COMINGSOON, Procedure.BLKDATA):
            raise BadInputError("it sent a product with no HIYA")
        else:
            channel.reply(call, status=AcceptStatus.PROC_UNAVAIL)
        return True

    def _feed(self, channel: Channel, call: Call, access: HostAccess) -> bool:
        asked, mode = ProductClass.read(channel), Procedure.NOTIFICATION
        if call.procedure == Procedure.FEEDME:
            mode = Procedure.HEREIS if channel.word() > PRIMARY // 2 else Procedure.COMINGSOON
        feeds = [spec.feed for spec in asked.specs]
        allowed = [ProductSpec(access.allowed(spec.feed), spec.pattern) for spec in asked.specs]
        granted = asked.with_specs([spec for spec in allowed if spec.feed])
        if not granted.specs:
            _warn_once(f"{access.name} is denied {asked}: no ALLOW covers it.")
            channel.deny(call.xid)
            return False
        try:
            wants, permission = granted.matcher(), access.permission(feeds)
        except RuleError:
            channel.reply(call, words(Code.BADPATTERN))
            return True
        if granted.specs != asked.specs:
            channel.reply(call, words(Code.RECLASS) + granted.encode())
            return True
        subscription = Subscription(
            access.name, asked, lambda *labels: wants(*labels) and permission.has(*labels), mode
        )
        feeder = Feeder(self._settings, self._database, channel, subscription)
        channel.reply(call, words(Code.OK, os.getpid()))
        _log.info("%s has asked for %s, with %s.", access.name, asked, mode.name)
        time.sleep(min(_TURNAROUND_SECONDS, self._settings.ldm.interval_seconds))
        channel.set_timeout(self._settings.ldm.silence_seconds)
        feeder.run(self._news)
        return False

    def _receive(self, channel: Channel, call: Call, access: HostAccess) -> bool:
        offered = ProductClass.read(channel)
        accepted = offered.with_specs(
            [ProductSpec(*each) for each in access.accepted(offered.feed)]
        )
        if not accepted.specs:
            _warn_once(f"{access.name} may not push {offered}: no ACCEPT covers it.")
            channel.deny(call.xid)
            return False
        self._intake.disk_space.require()
        reclass = words(Code.RECLASS) + accepted.encode()
        channel.reply(call, (words(Code.OK) if accepted == offered else reclass) + words(PRIMARY))
        link = Link(f"ldm+hiya://{access.name}", False, feed_name(accepted.feed), "")
        upstream = UpstreamLdm(link, access.name)
        receiver = ProductReceiver(channel, self._intake, self._database, upstream, accepted)
        while True:
            receiver.answer_call()


@lru_cache(maxsize=1024)
def _warn_once(message: str) -> None:
    """Log a refusal once, since the caller tries again every minute."""
    _log.warning("%s", message)


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.ldm.host, settings.ldm.port
    try:
        return socket.create_server((host, port), backlog=MOST_CLIENTS)
    except OSError as error:
        remedy = {
            errno.EACCES: "Give the service AmbientCapabilities=CAP_NET_BIND_SERVICE, or run "
            f"`sysctl net.ipv4.ip_unprivileged_port_start={port}` as root, or set ldm.port to one "
            "above 1023",
            errno.EADDRINUSE: "Stop the LDM that has it, or set another ldm.port",
        }.get(error.errno or 0, "Set ldm.host to an IPv4 address of this machine")
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise SettingsError(
            f"it cannot listen on {host}, port {port} ({cause}). {remedy}. REQUESTs still work."
        ) from None
