"""Fetching the objects that events announce: those of an SQS queue, and those posted to us."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from rainshed.config.brokers import SubscribeSettings
from rainshed.config.settings import Settings
from rainshed.db.database import Database
from rainshed.errors import PassingError
from rainshed.feeds.brokers.announcements import Announcement, Message, SkippedMessage
from rainshed.feeds.brokers.editions import EditionIntake, name_filter
from rainshed.feeds.s3_events.reading import read_events

# SQS gives and deletes ten at a call.
_BATCH = 10
_MOST_AT_A_STEP = 100


class S3EventSubscriber:
    """A subscription to S3 events. With no queue, it only fetches what the server recorded."""

    def __init__(self, settings: Settings, database: Database, entry: SubscribeSettings) -> None:
        self._is_wanted = name_filter(entry)
        self._intake = EditionIntake(settings, database, entry)
        self._sqs: Any
        self._sqs, self._queue = _queue_of(entry) if entry.protocol == "sqs" else (None, "")

    def step(self) -> None:
        received = self._receive()
        messages = (message for each in received for message in read_events(each["Body"].encode()))
        self._intake.take([*map(self._chosen, messages)])
        for start in range(0, len(received), _BATCH):
            entries = [
                {"Id": str(number), "ReceiptHandle": each["ReceiptHandle"]}
                for number, each in enumerate(received[start : start + _BATCH])
            ]
            with _errors():  # One that is not deleted comes again, as a repeat.
                self._sqs.delete_message_batch(QueueUrl=self._queue, Entries=entries)

    def close(self) -> None:
        self._intake.close()

    def _chosen(self, message: Message) -> Message:
        if isinstance(message, Announcement) and not self._is_wanted(key_of(message)):
            return SkippedMessage("rejected")
        return message

    def _receive(self) -> list[Any]:
        received: list[Any] = []
        if not self._sqs:
            time.sleep(0.1)
        while self._sqs and len(received) < _MOST_AT_A_STEP:
            wait = 0 if received else 1
            with _errors():
                batch = self._sqs.receive_message(
                    QueueUrl=self._queue, MaxNumberOfMessages=_BATCH, WaitTimeSeconds=wait
                ).get("Messages", [])
            received += batch
            if len(batch) < _BATCH:
                break
        return received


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
