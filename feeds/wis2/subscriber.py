"""A subscription to WIS2 topics."""

import hashlib
import re
from collections.abc import Sequence

from paho.mqtt.client import MQTTMessage, topic_matches_sub

from rainshed.config.brokers import SubscribeSettings
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.feeds.brokers import edition_table
from rainshed.feeds.brokers.announcements import (
    Announcement,
    InvalidMessage,
    Message,
    SkippedMessage,
)
from rainshed.feeds.brokers.editions import EditionIntake, name_filter
from rainshed.feeds.brokers.tables import BrokerQueue, note_lost_queue, queue_of, save_queue
from rainshed.feeds.relay.link_table import site_name
from rainshed.feeds.wis2.connection import MqttConnection
from rainshed.feeds.wis2.reading import read_notification

_GONE = "the broker had not kept our session, nor any messages after this time"


class Wis2Subscriber:
    """An MQTT session, whose messages are acknowledged once they are recorded."""

    def __init__(self, settings: Settings, database: Database, entry: SubscribeSettings) -> None:
        self._database, self._is_wanted = database, name_filter(entry)
        self._topics = [re.sub(r"^\$share/[^/]+/", "", topic) for topic in entry.topics]
        self._intake = EditionIntake(settings, database, entry)
        # With the topics in its name, a session never holds a topic that was taken out.
        whose = f"{site_name(settings, database.connection())} {settings.home} {entry.name}"
        session = entry.queue or f"rainshed{hashlib.sha256(whose.encode()).hexdigest()[:15]}"
        self._connection = MqttConnection(settings, entry, session)
        try:
            self._subscribe(entry, session)
        except BaseException:
            self.close()
            raise

    def step(self) -> None:
        received = self._connection.received(0.05 if self._intake.is_busy else 0.25)
        self._take([self._read(each) for each in received])
        self._connection.acknowledge(received)

    def close(self) -> None:
        self._connection.close()
        self._intake.close()

    def _subscribe(self, entry: SubscribeSettings, session: str) -> None:
        connection = self._database.connection()
        before = queue_of(connection, entry.name)
        if before and before.heard and not self._connection.has_resumed:
            note_lost_queue(connection, entry.name, before.heard, _GONE)
        for topic in entry.topics:
            self._connection.subscribe(topic)
        save_queue(connection, entry.name, BrokerQueue(session))

    def _read(self, message: MQTTMessage) -> Message:
        # A session that `queue` names keeps the topics that have left the settings.
        if not any(topic_matches_sub(topic, message.topic) for topic in self._topics):
            return SkippedMessage("rejected")
        return read_notification(message.topic, bytes(message.payload))

    def _take(self, messages: Sequence[Message]) -> None:
        others: list[Message] = []
        deletions = []
        for message in messages:
            if not isinstance(message, Announcement):
                others.append(message)
            elif not self._is_wanted((edition := self._intake.edition_of(message)).data_id):
                others.append(SkippedMessage("rejected"))
            elif edition.action == "deletion":
                deletions.append(message)
            else:
                others.append(message)
        self._intake.take(others)
        for deletion in deletions:
            self._delete(deletion)

    def _delete(self, announcement: Announcement) -> None:
        connection, edition = self._database.connection(), self._intake.edition_of(announcement)
        if outcome := self._intake.skip_reason(announcement):
            self._intake.take([SkippedMessage(outcome)])
            return
        reason = (
            f"it deletes {edition.data_id}, which this subscription has not brought; "
            "nothing need be done, and that data will be left out if it comes"
        )
        if edition_table.is_known(connection, edition):
            self._intake.take([SkippedMessage("deleted")])
        else:
            self._intake.take([InvalidMessage(announcement.message, reason)])
        edition_table.note_edition(connection, edition, None)
