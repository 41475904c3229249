"""Taking what a Sarracenia broker announces."""

import hashlib
import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import amqp

from rainshed.config.brokers import SubscribeSettings
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.feeds import remote
from rainshed.feeds.brokers.announcements import Announcement, Message
from rainshed.feeds.brokers.intake import MessageIntake
from rainshed.feeds.brokers.tables import BrokerQueue, note_lost_queue, queue_of, save_queue
from rainshed.feeds.sarracenia.connection import AmqpConnection, broker_errors
from rainshed.feeds.sarracenia.messages import read
from rainshed.product import Product
from rainshed.rules.sarracenia.config import Sr3Config
from rainshed.rules.sarracenia.credentials import Credentials
from rainshed.rules.sarracenia.subscriptions import config_of, subscription_plan

_LARGEST_GROUP = 200
_MOST_BYTES = 32 * 2**20
_LONGEST_EXPIRY_MILLISECONDS = 10 * 365 * 86400 * 1000
_GONE = "our queue at the broker had expired or been deleted, with any messages after this time"


class Sr3Intake(MessageIntake):
    """An intake that follows the options and credentials of an sr3 configuration."""

    def __init__(
        self, settings: Settings, database: Database, entry: SubscribeSettings, config: Sr3Config
    ) -> None:
        super().__init__(settings, database, entry)
        self._config, self._credentials = config, Credentials(config.file)

    def take(self, messages: Sequence[Message]) -> None:
        if self._config.accepts_wrong_size:  # Then the checksum would be wrong as well.
            messages = [
                replace(each, size=None, method=None, digest=None)
                if isinstance(each, Announcement)
                else each
                for each in messages
            ]
        super().take(messages)

    def with_signature(self, product: Product) -> Product:
        """Add the path to the signature, as sr3 does, unless nodupe_basis says otherwise."""
        basis = self._config.texts.get("nodupebasis", "path").lower()
        if not self._entry.config or basis.startswith("data"):
            return product
        where = product.name if basis.startswith("name") else product.path
        digest = hashlib.sha256(repr((product.signature, where)).encode())
        return replace(product, signature=digest.hexdigest()[:32])

    def login_for(self, announcement: Announcement) -> remote.Login:
        if known := self._credentials.of(announcement.urls[0]):
            return remote.Login(known.user, known.password, known.key_file)
        return super().login_for(announcement)


class SarraceniaSubscriber:
    """A subscription to an AMQP queue, whose messages are acknowledged once they are recorded."""

    def __init__(self, settings: Settings, database: Database, entry: SubscribeSettings) -> None:
        config = config_of(settings, entry)
        self._plan = subscription_plan(entry, config)
        self._received: list[amqp.Message] = []
        self._size = 0
        with ExitStack() as opened, broker_errors():
            self._intake = Sr3Intake(settings, database, entry, config)
            opened.callback(self._intake.close)
            self._broker = AmqpConnection(settings, entry)
            opened.callback(self._broker.close)
            self.queue = self._prepare_queue(database, entry)
            self._broker.channel.basic_qos(0, 2 * _LARGEST_GROUP, False)
            self._broker.channel.basic_consume(self.queue, callback=self._receive)
            self.close = opened.pop_all().close

    def step(self) -> None:
        with broker_errors():
            wait = 0.02 if self._intake.is_busy else 0.25
            while self._has_room() and self._broker.listen(0 if self._received else wait):
                pass
            group, self._received, self._size = self._received, [], 0
            accepts = self._plan.accepts
            self._intake.take([read(_body(each), each.headers or {}, accepts) for each in group])
            if group:
                self._broker.channel.basic_ack(group[-1].delivery_tag, multiple=True)

    def _has_room(self) -> bool:
        return len(self._received) < _LARGEST_GROUP and self._size < _MOST_BYTES

    def _receive(self, message: amqp.Message) -> None:
        self._received.append(message)
        self._size += len(message.body)

    def _prepare_queue(self, database: Database, entry: SubscribeSettings) -> str:
        channel, connection = self._broker.channel, database.connection()
        if not (queue := queue_of(connection, entry.name)):
            # Sarracenia's brokers let a user declare only queues whose names start so.
            queue = BrokerQueue(
                entry.queue or f"q_{self._broker.user}.rainshed.{secrets.token_hex(8)}"
            )
            save_queue(connection, entry.name, queue)
        try:
            # One that sr3 made has other arguments, and could not be declared again.
            channel.queue_declare(queue.name, passive=True)
        except amqp.NotFound:
            if queue.bindings and queue.heard:
                note_lost_queue(connection, entry.name, queue.heard, _GONE)
            expiry = min(round(self._plan.expire_seconds * 1000), _LONGEST_EXPIRY_MILLISECONDS)
            arguments = {"x-expires": expiry} if expiry else {}
            channel.queue_declare(queue.name, durable=True, auto_delete=False, arguments=arguments)
        for exchange, key in self._plan.bindings:
            channel.queue_bind(queue.name, exchange, key)
        for exchange, key in set(queue.bindings) - set(self._plan.bindings):
            channel.queue_unbind(queue.name, exchange, key)
        save_queue(connection, entry.name, BrokerQueue(queue.name, self._plan.bindings))
        return queue.name


def _body(message: amqp.Message) -> bytes:
    return message.body.encode() if isinstance(message.body, str) else bytes(message.body)
