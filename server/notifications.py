"""The route that takes S3 event notifications. It records them, and `up` fetches the objects."""

import json
from collections import Counter
from typing import Annotated, Any

from fastapi import APIRouter, Body
from pydantic import BaseModel

from rainshed.errors import AccessError, BadInputError, LimitError
from rainshed.feeds import remote
from rainshed.feeds.brokers import tables
from rainshed.feeds.brokers.announcements import Announcement, InvalidMessage
from rainshed.feeds.brokers.editions import name_filter
from rainshed.feeds.s3_events.reading import read_events
from rainshed.feeds.s3_events.subscriber import key_of
from rainshed.server.context import Uploading

MOST_EVENTS = 1000

router = APIRouter(tags=["Notifications"])


class NotificationCounts(BaseModel):
    accepted: int = 0
    rejected: int = 0
    ignored: int = 0


@router.post("/api/notifications/s3", status_code=202)
def notify_of_objects(
    context: Uploading,
    event: Annotated[Any, Body(description="S3's event, a NEXRAD chunk's, or SNS's envelope.")],
) -> NotificationCounts:
    """Have the objects that an S3 event announces fetched, from a bucket that is subscribed to."""
    # SNS sends its JSON as text/plain.
    messages = read_events(event if isinstance(event, bytes) else json.dumps(event).encode())
    if len(messages) > MOST_EVENTS:
        raise LimitError(f"One call takes at most {MOST_EVENTS:,} events. Send fewer.")
    caller = context.caller
    entries = [
        (entry, remote.AllowedPlaces(entry.fetch_from), name_filter(entry))
        for entry in context.settings.subscribe
        if entry.protocol in ("s3", "sqs")
        if (caller.may_write(entry.dataset) if entry.dataset else caller.may_write_anything)
    ]
    counts = Counter[str]()
    with context.unfiltered_database.session() as connection, connection.transaction():
        for message in messages:
            if isinstance(message, InvalidMessage):
                raise BadInputError(f"Nothing of the notification was taken: {message.reason}.")
            if not isinstance(message, Announcement):
                counts[message.outcome] += 1
                continue
            url = message.urls[0]
            covering = [(entry, wants) for entry, allowed, wants in entries if url in allowed]
            if not covering:
                raise AccessError(
                    f"No subscription that this token may write to covers {url}, so nothing was "
                    "taken. Ask the operator."
                )
            taker = next((entry for entry, wants in covering if wants(key_of(message))), None)
            if taker:
                tables.add_awaited(connection, taker.name, url.split("/")[2], message.packed())
            else:
                tables.count_messages(connection, covering[0][0].name, {"rejected": 1})
            counts["accepted" if taker else "rejected"] += 1
    return NotificationCounts(**counts)
