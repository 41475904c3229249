"""Parsing a WIS2 notification leniently: it needs only a data_id, and a link or content."""

import base64
import hashlib
import json
import re
import time
import zlib
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from rainshed.errors import BadInputError, RequestError
from rainshed.feeds.brokers import dates
from rainshed.feeds.brokers.announcements import Announcement, InvalidMessage
from rainshed.feeds.brokers.editions import name_and_folder
from rainshed.names import slug, storable
from rainshed.times import parse_time

MOST_BYTES = 2**20
_LONGEST_DATA_ID_BYTES = 1000
_LONGEST_USUAL_DELAY = timedelta(days=20)
_METHODS = {name: name for name in ("md5", "sha256", "sha384", "sha512")}
_METHODS |= {f"sha3{bits}": f"sha3_{bits}" for bits in (256, 384, 512)}
# The first of these that a link's relation ends in decides.
_ACTIONS = {"deletion": "deletion", "deleted": "deletion", "update": "update", "canonical": "new"}
_DISCIPLINES = "weather|climate|hydrology|atmospheric-composition|cryosphere|ocean|space-weather"
_TOPIC = re.compile(rf"[^/]+/a/wis2/([^/]+)(?:/data/[^/]+(/(?:{_DISCIPLINES})(?:/.*)?$))?")


def read_notification(topic: str, body: bytes) -> Announcement | InvalidMessage:
    try:
        if len(body) > MOST_BYTES:
            raise BadInputError(f"it is over the limit of {MOST_BYTES:,} bytes")
        return _read(topic, body, json.loads(body))
    except (BadInputError, RequestError) as error:
        cause = str(error).rstrip(".")[:300]
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        cause = "it is not a WIS2 notification in JSON, with a data_id and valid links"
    return InvalidMessage(body, storable(f"{cause}; tell the publisher on {topic[:200]}"))


def dataset_of(topic: str) -> str | None:
    """Return a topic's dataset: its centre and its levels from the discipline on.

    Those are the same from any cache.
    """
    found = _TOPIC.match(topic)
    return slug(f"{found[1]}{found[2] or ''}".strip("/").replace("/", ".")) if found else None


def _read(topic: str, body: bytes, message: Any) -> Announcement:
    properties = message["properties"]
    data_id = storable(properties["data_id"].strip())
    if not 0 < len(data_id.encode()) <= _LONGEST_DATA_ID_BYTES:
        raise BadInputError(f"its data_id must have 1 to {_LONGEST_DATA_ID_BYTES:,} bytes")
    links = message.get("links") or []
    relations = [str(link.get("rel")).lower().rpartition("/")[2].strip() for link in links]
    action = next((_ACTIONS[each] for each in _ACTIONS if each in relations), "new")
    chosen = [link for link, rel in zip(links, relations, strict=True) if rel in _ACTIONS]
    chosen = [link for link in chosen or links[:1] if isinstance(link.get("href"), str)]
    pubtime = _nanoseconds(properties.get("pubtime"))
    method, digest = _integrity({} if action == "deletion" else properties.get("integrity") or {})
    lengths = [link.get("length") for link in chosen]
    message_id = storable(str(message.get("id") or ""))[:200] or None
    published = datetime.fromtimestamp(pubtime / 10**9, UTC)
    return Announcement(
        body,
        *name_and_folder(data_id),
        urls=tuple(dict.fromkeys(link["href"].strip() for link in chosen[:4])),
        content=_content(properties.get("content"), method, digest),
        size=next((each for each in lengths if type(each) is int and each > 0), None),
        method=method,
        digest=digest,
        time=published,
        dates=properties.get(dates.FIELD) or _dates_of_old_data(properties, published),
        notes={
            "edition": [data_id, pubtime, action, message_id],
            "dataset": dataset_of(topic),
            "is_named_apart": True,
        },
    )


def _dates_of_old_data(properties: Any, published: datetime) -> dict[str, str] | None:
    """Return dates for data published long after its own time, which `pubtime` would misdate."""
    try:
        start = parse_time(properties.get("datetime") or properties.get("start_datetime"))
        end = parse_time(properties.get("datetime") or properties.get("end_datetime"))
    except (RequestError, OverflowError):
        return None
    if published - end < _LONGEST_USUAL_DELAY:
        return None
    period = f"{start:%Y-%m-%d} to {end:%Y-%m-%d}"
    return {"created": published.isoformat(), "created_from": "arrival", "filed_under": period}


def _nanoseconds(pubtime: object) -> int:
    if not pubtime:
        return time.time_ns()
    moment = parse_time(pubtime)
    if not 1970 <= moment.year <= 2200:
        raise BadInputError(f"its pubtime is in the year {moment.year}")
    fraction = re.search(r"\.(\d{1,9})", str(pubtime))
    seconds = int(moment.replace(microsecond=0).timestamp())
    return seconds * 10**9 + (int(fraction[1].ljust(9, "0")) if fraction else 0)


def _integrity(integrity: Any) -> tuple[str | None, bytes | None]:
    name = re.sub(r"[-_ ]", "", str(integrity.get("method") or "").lower())
    if name in ("", "arbitrary", "random"):
        return None, None
    if not (method := _METHODS.get(name)):
        raise BadInputError(f"its integrity method, {name[:40]}, is unknown")
    size, value = hashlib.new(method, usedforsecurity=False).digest_size, integrity["value"].strip()
    for decode in (bytes.fromhex, lambda text: base64.urlsafe_b64decode(text + "==")):
        with suppress(ValueError):
            if len(digest := decode(value)) == size:
                return method, digest
    raise BadInputError(f"its integrity value is not a {name} checksum in base64 or hex")


def _content(content: Any, method: str | None, digest: bytes | None) -> bytes | None:
    """Return the inline content, or None if it cannot be decoded and must be downloaded."""
    with suppress(ValueError, TypeError, KeyError, AttributeError, zlib.error):
        encoding, value = content.get("encoding", "utf-8").lower(), content["value"]
        if encoding == "gzip":
            packed = base64.b64decode(value)
            if method and hashlib.new(method, packed, usedforsecurity=False).digest() == digest:
                return packed
            inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
            data = inflater.decompress(packed, MOST_BYTES)
            return data if inflater.eof else None
        if encoding in ("base64", "utf-8", "utf8"):
            data = base64.b64decode(value) if encoding == "base64" else value.encode()
            is_sized = content.get("size") in (None, len(data), len(value))
            return data if data and (method or is_sized) else None
    return None
