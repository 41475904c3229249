"""Fetching the objects that events announce: those of an SQS queue, and those posted to us."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from rainshed.broker_settings import SubscribeSettings
from rainshed.catalog.database import Database
from rainshed.errors import PassingError
from rainshed.feeds.brokers.announcements import Announcement, Message, Passed
from rainshed.feeds.brokers.editions import EditionIntake, chooser
from rainshed.feeds.s3_events.reading import read_events
from rainshed.settings import Settings

_MOST_HELD = 1000


class Subscriber:
    def __init__(self, settings: Settings, database: Database, entry: SubscribeSettings) -> None:
        self._database, self._entry, self._is_wanted = database, entry, chooser(entry)
        self._intake = EditionIntake(settings, database, entry)
        # By message: its latest receipt, and what it announced.
        self._held: dict[str, tuple[str, list[bytes]]] = {}
        self._sqs, self._queue = _queue_of(entry) if entry.protocol == "sqs" else (None, "")

    def step(self) -> None:
        messages: list[Message] = []
        for received in self._receive():
            told = [self._chosen(each) for each in read_events(received["Body"].encode())]
            if received["MessageId"] not in self._held:
                messages += told
            earlier = self._held.get(received["MessageId"], ("", []))[1]
            packed = [each.packed() for each in told if isinstance(each, Announcement)]
            self._held[received["MessageId"]] = received["ReceiptHandle"], earlier or packed
        self._intake.take(messages)
        if self._held:
            self._delete_finished()

    def close(self) -> None:
        self._intake.close()

    def _chosen(self, message: Message) -> Message:
        if isinstance(message, Announcement) and not self._is_wanted(key_of(message)):
            return Passed("rejected")
        return message

    def _receive(self) -> list[Any]:
        if not self._sqs or len(self._held) >= _MOST_HELD:
            time.sleep(0.1)
            return []
        with _errors():
            answer = self._sqs.receive_message(
                QueueUrl=self._queue, MaxNumberOfMessages=10, WaitTimeSeconds=1
            )
        return list(answer.get("Messages", ()))

    def _delete_finished(self) -> None:
        rows = self._database.rows(
            "SELECT announcement FROM awaited WHERE subscription = %s AND announcement = ANY(%s)",
            [self._entry.name, [each for _, packed in self._held.values() for each in packed]],
        )
        awaited = {bytes(row["announcement"]) for row in rows}
        done = [id for id, (_, packed) in self._held.items() if awaited.isdisjoint(packed)]
        for start in range(0, len(done), 10):
            receipts = (self._held.pop(id)[0] for id in done[start : start + 10])
            entries = [{"Id": str(n), "ReceiptHandle": each} for n, each in enumerate(receipts)]
            with _errors():  # One that is not deleted comes again, as a repeat.
                self._sqs.delete_message_batch(QueueUrl=self._queue, Entries=entries)


def key_of(announcement: Announcement) -> str:
    return announcement.urls[0].split("/", 3)[3]


def _queue_of(entry: SubscribeSettings) -> tuple[Any, str]:
    import botocore.session

    session, parts = botocore.session.get_session(), urlsplit(entry.url)
    named = re.match(r"sqs\.([a-z0-9-]+)\.amazonaws\.", entry.host)
    with _errors():
        region = named[1] if named else session.get_config_variable("region") or "us-east-1"
        if parts.scheme == "sqs":
            client = session.create_client("sqs", region)
            return client, client.get_queue_url(QueueName=parts.netloc)["QueueUrl"]
        endpoint = f"{parts.scheme}://{parts.netloc}"
        return session.create_client("sqs", region, endpoint_url=endpoint), entry.url


@contextmanager
def _errors() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise PassingError(f"SQS failed ({error}); check the queue and the AWS settings") from None
