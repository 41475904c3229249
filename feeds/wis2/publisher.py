"""Announcing products as WIS2 notification messages, once the catalogue has described them."""

import base64
import gzip
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote
from uuid import NAMESPACE_URL, uuid5

from rainshed.config.brokers import PublishSettings
from rainshed.config.settings import Settings
from rainshed.db.database import Database, Row
from rainshed.feeds.brokers import dates, edition_table
from rainshed.feeds.brokers.following import LogFollower, OutgoingProduct, base_url_of
from rainshed.feeds.wis2.connection import MqttConnection

MOST_BYTES = 8192
MOST_INLINE_BYTES = 4096

_FEATURE: Row = {"conformsTo": ["http://wis.wmo.int/spec/wnm/1/conf/core"], "type": "Feature"}


class Wis2Publisher:
    """A publisher of new products, updates and deletions on one MQTT topic."""

    def __init__(self, settings: Settings, database: Database, entry: PublishSettings) -> None:
        asked = entry.inline if "inline" in entry.model_fields_set else MOST_INLINE_BYTES
        self._entry = entry.model_copy(update={"inline": min(asked, MOST_INLINE_BYTES)})
        self._database, self._base_url = database, base_url_of(settings, entry)
        self._follower = LogFollower(settings, database, self._entry, awaits_ingest=True)
        self._connection = MqttConnection(settings, entry)

    def step(self) -> None:
        self._connection.require_open()
        self._follower.step(self._announce)
        self._pass_on_deletions()

    def close(self) -> None:
        self._connection.close()

    def _announce(self, products: Sequence[OutgoingProduct]) -> None:
        connection, entry, bodies = self._database.connection(), self._entry, []
        topic = entry.topic or ""
        for each in products:
            query = """
                SELECT files.* FROM files JOIN products ON products.id = product_id
                WHERE product_id = %s AND (held > 0 OR NOT is_withdrawn) ORDER BY files.id LIMIT 1
            """
            if not (file := connection.execute(query, [each.id]).fetchone()):
                continue
            product = each.product
            # Names recur, as a model's do each day, and a data_id must not.
            own = f"{product.created:%Y%m%d}/{product.checksum[:12]}/{product.file_name}"
            data_id = f"{topic.split('/a/', 1)[-1]}/{own}"
            notice = edition_table.notice_of(connection, entry.name, each.id, data_id)
            bodies.append(notification(each, file | notice, entry.metadata_id))
        self._connection.publish(topic, bodies)

    def _pass_on_deletions(self) -> None:
        connection, entry = self._database.connection(), self._entry
        if due := edition_table.retractions_due(connection, entry.name):
            bodies = [_deletion(row, f"{self._base_url}/{quote(row['raw_key'])}") for row in due]
            self._connection.publish(entry.topic or "", bodies)
            edition_table.note_retracted(connection, entry.name, due)


def notification(outgoing: OutgoingProduct, facts: Row, metadata_id: str | None) -> bytes:
    """Return the message for a product. `facts` has its file's row and its row in `notified`."""
    start, end = facts["start_time"], facts["end_time"]
    properties: dict[str, Any] = {
        "pubtime": _pubtime(facts["pubtime"]),
        "data_id": facts["data_id"],
        "integrity": {"method": "sha512", "value": base64.b64encode(outgoing.digest).decode()},
    }
    if start and end and start != end:
        properties |= {"start_datetime": _time(start), "end_datetime": _time(end)}
    else:
        properties["datetime"] = start and _time(start)
    if metadata_id:
        properties["metadata_id"] = metadata_id
    if facts["kind"] == "bulletin":
        properties[dates.FIELD] = dates.written_dates(outgoing.product, with_folder=True)
    kind = facts["kind"] if facts["kind"] in ("grib", "bufr") else "octet-stream"
    link = {"href": outgoing.url, "rel": "update" if facts["is_update"] else "canonical"}
    message = _FEATURE | {
        "id": str(facts["message_id"]),
        "geometry": _geometry(*(facts[edge] for edge in ("west", "south", "east", "north"))),
        "properties": properties,
        "links": [link | {"type": f"application/{kind}", "length": outgoing.product.size}],
    }
    if data := outgoing.content:
        for encoding, packed in (("base64", data), ("gzip", gzip.compress(data, mtime=0))):
            value = base64.b64encode(packed).decode()
            content = {"encoding": encoding, "size": len(data), "value": value}
            body = _encoded(message | {"properties": properties | {"content": content}})
            if len(value) <= MOST_INLINE_BYTES and len(body) <= MOST_BYTES:
                return body
    return _encoded(message)


def _deletion(facts: Row, url: str) -> bytes:
    pubtime = _pubtime(facts["pubtime"])
    message = {
        "id": str(uuid5(NAMESPACE_URL, f"{url} {pubtime}")),
        "geometry": None,
        "properties": {"pubtime": pubtime, "data_id": facts["data_id"], "datetime": None},
        "links": [{"href": url, "rel": "deletion"}],
    }
    return _encoded(_FEATURE | message)


def _pubtime(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{rest:09}Z"


def _encoded(message: Row) -> bytes:
    return json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode()


def _time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _geometry(west: float | None, south: float, east: float, north: float) -> Row | None:
    if west is None:
        return None
    if (west, south) == (east, north):
        return {"type": "Point", "coordinates": [west, south]}
    if west > east:  # One polygon cannot cross the date line.
        west, east = -180, 180
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {"type": "Polygon", "coordinates": [ring]}
