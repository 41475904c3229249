"""What dates a product travels with it, through relays and brokers."""

import hashlib
import json
from dataclasses import replace
from datetime import UTC, datetime
from uuid import uuid4

from rainshed.db.products import enqueue
from rainshed.feeds.brokers.announcements import Announcement
from rainshed.feeds.brokers.dates import read_dates
from rainshed.feeds.brokers.following import OutgoingProduct
from rainshed.feeds.relay.parcels import ManifestEntry
from rainshed.feeds.sarracenia import messages
from rainshed.feeds.wis2.publisher import notification
from rainshed.feeds.wis2.reading import read_notification
from rainshed.months import DateEvidence
from rainshed.store.raw import write_raw
from tests.support.relaying import drain, request
from tests.support.wmo_samples import framed

METAR = framed("SAXX31 KWBC 051200", "METAR KAAA 051155Z 21008KT 9999 SCT040 18/12 Q1017=")
MARCH, JUNE = (datetime(2024, month, 5, 12, tzinfo=UTC) for month in (3, 6))
TOPIC = "origin/a/wis2/xx-test/data/core/weather"


def test_a_downstream_dates_as_its_upstream_does_and_takes_the_correction(new):
    upstream, downstream = new("up"), new("down")
    link = request(downstream, upstream)

    def relayed(**dates):
        product = write_raw(upstream.site.raw, [METAR], "sa.txt", "test", **dates)
        enqueue(upstream.site.connection, [product], handed_in=True)
        drain(link)
        downstream.site.route()
        (row,) = downstream.site.work()
        return row["attributes"]["month"], list(
            downstream.site.catalog.observations()["time"].dt.month
        )

    assert relayed(modified=JUNE) == ("assumed from its modification time", [6])
    assert relayed(created=MARCH, created_from="stated") == ("from --received", [3])


def test_a_label_without_dates_is_taken_for_an_arrival():
    label = {"position": 1, "mark": MARCH, "created": MARCH, "size": 0, "checksum": "0" * 64}
    label |= {"identifier": "x", "name": "x", "feed": "EXP", "origin": "", "folder": ""}
    label |= {"sequence": 0, "filters": [], "source": "up", "dataset": None}
    assert ManifestEntry(**label).created_from == "arrival"


def test_a_brokers_message_carries_the_dates_but_no_local_path():
    product = write_raw(
        None, [METAR], "sa.txt", "test", modified=JUNE, filed_under="/home/a/2024/03/05"
    )
    product = replace(product, raw_key="01/sa.txt")
    outgoing = OutgoingProduct(
        1, product, "https://a.example", hashlib.sha512(METAR).digest(), None, {}
    )
    facts = dict.fromkeys(("start_time", "end_time", "west", "south", "east", "north", "is_update"))
    facts |= {"pubtime": 17 * 10**17, "data_id": "a/b", "kind": "bulletin", "message_id": uuid4()}
    by_amqp, by_mqtt = (
        messages.encode_message(outgoing, "v03", "us")[1],
        notification(outgoing, facts, None),
    )
    for told in (messages.read(by_amqp, {}, bool), read_notification(TOPIC, by_mqtt)):
        assert b"home" not in told.message
        assert read_dates(Announcement.unpacked(told.packed()).dates) == {
            "created": product.created,
            "created_from": "arrival",
            "modified": JUNE,
            "filed_under": "2024/03/05",
        }


def test_old_data_in_a_new_notification_goes_by_its_own_time():
    properties = {"data_id": "a/b", "pubtime": "2025-07-06T00:00Z", "datetime": "2024-03-05T12:00Z"}
    dates = read_dates(
        read_notification(TOPIC, json.dumps({"properties": properties}).encode()).dates
    )
    clues = DateEvidence("b", dates["created"], dates["created_from"], None, dates["filed_under"])
    assert clues.known("051200").time == MARCH
