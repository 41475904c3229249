"""An MQTT 5 connection. It raises on any failure, and `run_with_reconnects` opens a new one."""

import ssl
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from rainshed.config.brokers import BrokerSettings
from rainshed.config.settings import Settings
from rainshed.errors import PassingError, SettingsError
from rainshed.feeds.brokers.edition_table import REMEMBERED

_MOST_UNACKNOWLEDGED = 200
_TIMEOUT_SECONDS = 30


class MqttConnection:
    """A connection to a broker, which keeps unacknowledged messages if a `session` is named."""

    def __init__(self, settings: Settings, entry: BrokerSettings, session: str = "") -> None:
        self._messages = Queue[mqtt.MQTTMessage]()
        self._answers = Queue[Any]()
        self._ended = threading.Event()
        self._is_being_read = False
        self.has_resumed = False
        client = self._client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            session,
            protocol=mqtt.MQTTv5,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.on_connect = self._connected
        client.on_subscribe = lambda _, __, ___, codes, ____: self._answers.put(codes)
        client.on_publish = lambda _, __, ___, code, ____: self._answers.put([code])
        client.on_disconnect = self._disconnected
        client.on_message = self._receive
        if entry.user:
            client.username_pw_set(entry.user, entry.secret())
        if entry.is_secure:
            client.tls_set_context(_tls_context(entry.ca_file and settings.path(entry.ca_file)))
        properties = Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum = _MOST_UNACKNOWLEDGED
        properties.SessionExpiryInterval = int(REMEMBERED.total_seconds()) if session else 0
        try:
            client.connect(entry.host, entry.port, clean_start=not session, properties=properties)
        except ssl.SSLCertVerificationError as error:
            raise PassingError(
                f"the broker's certificate is not trusted ({error.verify_message}); use the name "
                "that it was issued for, and give a private authority in ca_file"
            ) from None
        except OSError as error:
            raise PassingError(
                f"the broker cannot be reached ({error.strerror or error}); check the URL"
            ) from None
        client.loop_start()
        self._await("the connection")

    def subscribe(self, topic: str) -> None:
        try:
            self._client.subscribe(topic, qos=1)
        except ValueError:
            raise SettingsError(
                f"{topic} is no topic filter; + stands for a whole level, and # only at the end"
            ) from None
        self._await(f"the subscription to {topic}")

    def publish(self, topic: str, bodies: list[bytes]) -> None:
        """Publish messages, and return once the broker has accepted them all."""
        for body in bodies:
            self._client.publish(topic, body, qos=1)
        for _ in bodies:
            self._await(f"a message on {topic}")

    def received(self, wait: float) -> list[mqtt.MQTTMessage]:
        self.require_open()
        self._is_being_read = True
        try:
            first = self._messages.get(timeout=wait)
        except Empty:
            return []
        more = min(self._messages.qsize(), _MOST_UNACKNOWLEDGED)
        return [first, *(self._messages.get() for _ in range(more))]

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

    def _connected(self, _client: object, _data: object, flags: Any, code: Any, _: object) -> None:
        self.has_resumed = flags.session_present
        self._answers.put([code])

    def _disconnected(self, *_: object) -> None:
        self._ended.set()
        self._answers.put(None)

    def _receive(self, _client: object, _data: object, message: mqtt.MQTTMessage) -> None:
        self._messages.put(message)
        # QoS 0 has no limit of its own. Until reading starts, the answer to a subscription may
        # be behind any number of messages, so none is held back.
        while self._is_being_read and self._messages.qsize() > _MOST_UNACKNOWLEDGED:
            if self._ended.wait(0.02):
                return

    def _await(self, what: str) -> None:
        codes = None
        with suppress(Empty):
            codes = self._answers.get(timeout=_TIMEOUT_SECONDS)
        if codes is None or codes[0].is_failure:
            self.close()
            raise PassingError(
                f"the broker did not accept {what} ({codes[0] if codes else 'no answer'}); "
                "check the URL, the password and the user's rights"
            )


def _tls_context(authority: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise SettingsError(
            f"{authority} cannot be used ({error.strerror}); give a PEM file in ca_file"
        ) from None
