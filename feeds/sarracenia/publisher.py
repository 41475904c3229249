"""Announcing this site's products to a Sarracenia broker."""

import time
from collections.abc import Sequence

import amqp

from rainshed.config.brokers import PublishSettings
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.errors import ServiceError
from rainshed.feeds.brokers.following import LogFollower, OutgoingProduct
from rainshed.feeds.sarracenia.connection import TIMEOUT_SECONDS, AmqpConnection, broker_errors
from rainshed.feeds.sarracenia.messages import encode_message

_PERSISTENT = 2


class SarraceniaPublisher:
    """A publisher to an AMQP exchange, which waits until the broker confirms each message."""

    def __init__(self, settings: Settings, database: Database, entry: PublishSettings) -> None:
        # First, so that its place is kept from now even if the broker is down.
        self._follower = LogFollower(settings, database, entry)
        self._broker = AmqpConnection(settings, entry)
        self.close = self._broker.close
        self._exchange = entry.exchange or f"xs_{self._broker.user}"
        self._prefix = entry.topic_prefix.strip(" .")
        self._sent = 0
        self._unconfirmed: set[int] = set()
        try:
            with broker_errors():
                self._prepare()
        except BaseException:
            self.close()
            raise

    def step(self) -> None:
        with broker_errors():
            self._broker.listen()
            self._follower.step(self._announce, keep_alive=self._broker.listen)

    def _prepare(self) -> None:
        channel = self._broker.channel
        try:
            channel.exchange_declare(self._exchange, "topic", passive=True)
        except amqp.NotFound:
            channel.exchange_declare(self._exchange, "topic", durable=True, auto_delete=False)
        except amqp.AccessRefused:
            pass  # A source may be allowed to write to it, and no more.
        channel.confirm_select()
        channel.events["basic_ack"].add(self._confirmed)
        channel.events["basic_nack"].add(self._refused)

    def _announce(self, products: Sequence[OutgoingProduct]) -> None:
        for outgoing in products:
            topic, body = encode_message(outgoing, self._prefix, self._broker.user)
            message = amqp.Message(body, content_type="application/json", delivery_mode=_PERSISTENT)
            self._sent += 1
            self._unconfirmed.add(self._sent)
            self._broker.channel.basic_publish(message, self._exchange, topic)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self._unconfirmed:
            if not self._broker.listen(1) and time.monotonic() > deadline:
                raise ServiceError("the broker confirms nothing. Check its disk and its memory.")

    def _confirmed(self, tag: int, is_for_all_before: bool) -> None:
        if is_for_all_before:
            self._unconfirmed = {each for each in self._unconfirmed if each > tag}
        self._unconfirmed.discard(tag)

    def _refused(self, *_: object) -> None:
        raise ServiceError("the broker refused a message. Check whether a queue of its is full.")
