"""One MQTT 5 connection. It does not reconnect: any fault is raised, for `keep_up` to handle."""

import ssl
import threading
import time
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from rainshed.broker_settings import BrokerSettings
from rainshed.catalog.editions import REMEMBERED
from rainshed.errors import PassingError
from rainshed.settings import Settings

_MOST_UNACKNOWLEDGED = 200
_PATIENCE_SECONDS = 30


class Connection:
    """With a `session`, the broker keeps under that name what has not been acknowledged."""

    def __init__(self, settings: Settings, entry: BrokerSettings, session: str = "") -> None:
        self._messages = Queue[mqtt.MQTTMessage](_MOST_UNACKNOWLEDGED)
        self._answers = Queue[Any]()
        self._ended = threading.Event()
        client = self._client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            session,
            protocol=mqtt.MQTTv5,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.on_connect = lambda _, __, ___, code, ____: self._answers.put([code])
        client.on_subscribe = lambda _, __, ___, codes, ____: self._answers.put(codes)
        client.on_publish = lambda _, __, ___, code, ____: self._answers.put([code])
        client.on_disconnect = lambda *_: self._ended.set()
        client.on_message = self._receive
        if entry.user:
            client.username_pw_set(entry.user, entry.secret())
        if entry.is_secure:
            authority = entry.ca_file and settings.path(entry.ca_file)
            client.tls_set_context(ssl.create_default_context(cafile=authority))
        properties = Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum = _MOST_UNACKNOWLEDGED
        properties.SessionExpiryInterval = int(REMEMBERED.total_seconds()) if session else 0
        client.connect(entry.host, entry.port, clean_start=not session, properties=properties)
        client.loop_start()
        self._await("the connection")

    def subscribe(self, topic: str) -> None:
        self._client.subscribe(topic, qos=1)
        self._await(f"the subscription to {topic}")

    def publish(self, topic: str, bodies: list[bytes]) -> None:
        """Returns once the broker has accepted them all."""
        for body in bodies:
            self._client.publish(topic, body, qos=1)
        for _ in bodies:
            self._await(f"a message on {topic}")

    def received(self, wait: float) -> list[mqtt.MQTTMessage]:
        self.require_open()
        try:
            first = self._messages.get(timeout=wait)
        except Empty:
            return []
        return [first, *(self._messages.get() for _ in range(self._messages.qsize()))]

    def acknowledge(self, messages: list[mqtt.MQTTMessage]) -> None:
        for message in messages:
            self._client.ack(message.mid, message.qos)

    def require_open(self) -> None:
        if self._ended.is_set():
            raise PassingError("the broker closed the connection")

    def close(self) -> None:
        self._ended.set()
        self._client.disconnect()
        self._client.loop_stop()

    def _receive(self, _client: object, _data: object, message: mqtt.MQTTMessage) -> None:
        # Only what was published with QoS 0 can overfill the queue.
        while not self._ended.is_set():
            with suppress(Full):
                self._messages.put(message, timeout=0.1)
                return

    def _await(self, what: str) -> None:
        until = time.monotonic() + _PATIENCE_SECONDS
        while self._answers.empty() and not self._ended.is_set() and time.monotonic() < until:
            with suppress(Empty):
                self._answers.put(self._answers.get(timeout=0.1))
        codes = None if self._answers.empty() else self._answers.get()
        if codes is None or codes[0].is_failure:
            self.close()
            raise PassingError(
                f"the broker did not accept {what} ({codes[0] if codes else 'no answer'}); "
                "check the URL, the password and the user's rights"
            )
