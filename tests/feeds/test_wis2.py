import base64
import gzip
import hashlib
import json
import uuid
from contextlib import closing

import pytest
from moto.server import ThreadedMotoServer

from rainshed.broker_settings import PublishSettings, SubscribeSettings
from rainshed.catalog.holds import Hold, place_hold, release_hold
from rainshed.catalog.withdrawing import withdraw_due
from rainshed.errors import PassingError
from rainshed.feeds.s3_events import subscriber as s3_events
from rainshed.feeds.wis2.publisher import Publisher
from rainshed.feeds.wis2.reading import read_notification
from rainshed.feeds.wis2.subscriber import Subscriber
from tests import grib_samples, wmo_samples
from tests.corpus import shared
from tests.live_site import eventually
from tests.mosquitto import PASSWORD, USER, Mosquitto
from tests.served_site import Served

TOPIC = "cache/a/wis2/xx-test/data/core/weather/synop"


def told(data_id, data, minute=0, rel="canonical", method="sha512", href="file:///nowhere"):
    digest = hashlib.new(method.replace("-", "_"), data).hexdigest()
    content = {"encoding": "gzip", "value": base64.b64encode(gzip.compress(data)).decode()}
    properties = {"data_id": data_id, "pubtime": f"2024-01-01T12:{minute:02}:00.123456789Z"}
    properties |= {"integrity": {"method": method, "value": digest}, "content": content}
    return {
        "id": str(uuid.uuid4()),
        "properties": properties,
        "links": [{"rel": rel, "href": href}],
    }


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as running:
        yield running


def subscriber(site, url, **more):
    entry = SubscribeSettings(url=url, topics=TOPIC, **more)
    return closing(Subscriber(site.settings, site.database, entry))


def settle(site, client, messages):
    query = "SELECT coalesce(sum(messages), 0) AS n FROM message_counts"
    eventually(lambda: client.step() or site.database.rows(query)[0]["n"] >= messages)
    site.route()
    site.work()
    site.connection.execute("UPDATE withdrawals SET due = now()")
    withdraw_due(site.connection, site.store)
    return [row["status"] for row in site.database.rows("SELECT status FROM files ORDER BY id")]


def test_the_samples():
    def read(name):
        return read_notification(TOPIC, shared(f"conformance/messages/{name}.json").read_bytes())

    gateway = read("wis2-gts-gateway")
    assert (gateway.size, gateway.name[:12], len(gateway.digest)) == (465, "A_SZIO01AMMC", 64)
    for name in ("wis2-point-inline", "wis2-invalid-no-content-size"):
        assert "not a sha512 checksum" in read(name).reason
    assert "not a WIS2 notification" in read("sarracenia-v03-file").reason


@pytest.mark.parametrize("method", ["md5", "sha256", "sha384", "sha3-256", "sha3-384", "sha3-512"])
def test_each_method_and_encoding(method):
    message = told("a/b", b"data", method=method)
    for content in (
        {},
        {"encoding": "utf-8", "value": "data"},
        {"encoding": "base64", "value": "ZGF0YQ=="},
    ):
        message["properties"]["content"] |= content
        read = read_notification(TOPIC, json.dumps(message).encode())
        assert hashlib.new(read.method, read.content).digest() == read.digest
    assert read.notes["dataset"] == "xx-test.weather.synop"


def test_updates_and_deletions_in_any_order(site, broker):
    first, second, late = (
        wmo_samples.bare("SAUS70 KWBC 011200", f"METAR KDEN 011153Z 18005KT 10SM CLR {t}/01 A3001=")
        for t in (10, 11, 12)
    )
    with subscriber(site, broker.url) as client:
        broker.send(
            TOPIC, told("a/m", first), told("a/m", first), told("a/g", grib_samples.message())
        )
        assert settle(site, client, 3) == ["stored", "stored"]
        broker.send(TOPIC, told("a/m", second, 2, "update"), told("a/m", late, 1, "update"))
        assert settle(site, client, 5)[:3].count("replaced") == 1
        assert list(site.catalog.observations()["air_temperature"]) == [pytest.approx(284.15)]
        place_hold(site.connection, Hold("case", None, None, None, {}))
        broker.send(TOPIC, *(told(each, b"", 3, "deletion") for each in ("a/m", "a/g", "unknown")))
        assert sorted(settle(site, client, 8)) == ["quarantined", "replaced", "stored", "stored"]
        release_hold(site.connection, "case")
        assert settle(site, client, 8).count("withdrawn") == 2
    assert site.catalog.observations().empty
    assert site.catalog.fields().empty
    assert "deleted a/g" in site.catalog.files(name="g")["reason"].item()


def test_a_crash_a_restart_and_a_second_cache_over_tls(site, broker, tmp_path):
    url = f"mqtts://{USER}:{PASSWORD}@127.0.0.1:{broker.tls_port}"
    more = {"ca_file": broker.certificate, "fetch_from": str(tmp_path)}
    (tmp_path / "good").write_bytes(data := grib_samples.message())
    caches = [told("a/g", data, href=(tmp_path / each).as_uri()) for each in ("gone", "good")]
    for each in caches:
        del each["properties"]["content"]
    with subscriber(site, url, **more) as client:
        broker.send(TOPIC, *caches)
        eventually(lambda: client._connection.received(0.1))  # And never acknowledged.
    broker.stop()
    broker.start()
    with subscriber(site, url, **more) as client:
        assert settle(site, client, 2) == ["stored"]
    with pytest.raises(PassingError, match="password"):
        subscriber(site, url.replace(PASSWORD, "wrong"), **more)


def test_publishing_a_file_and_its_replacement(site, broker):
    topic = "origin/a/wis2/xx-test/data/core/weather/prediction"
    entry = PublishSettings(url=broker.url, topic=topic, base_url="http://127.0.0.1/raw")
    versions = [grib_samples.message(value=value) for value in (280.0, 281.0)]
    publisher = Publisher(site.settings, site.database, entry)
    with broker.listening(topic) as heard, closing(publisher):
        for data in versions:
            site.ingest(data)
        publisher.step()
        first, second = (json.loads(heard.get(timeout=10).payload) for _ in versions)
    assert [each["links"][0]["rel"] for each in (first, second)] == ["canonical", "update"]
    properties = second["properties"]
    assert properties["data_id"] == first["properties"]["data_id"]
    assert base64.b64decode(properties["content"]["value"]) == versions[1]
    assert (
        base64.b64decode(properties["integrity"]["value"]) == hashlib.sha512(versions[1]).digest()
    )
    assert (properties["datetime"], second["geometry"]["type"]) == (
        "2024-01-01T00:00:00Z",
        "Polygon",
    )


def test_s3_events_from_a_queue_and_over_http(new_site, monkeypatch, request):
    import boto3

    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    request.addfinalizer(moto.stop)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{moto.get_host_and_port()[1]}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "only-for-tests")
    s3, sqs = boto3.client("s3"), boto3.client("sqs")
    s3.create_bucket(Bucket="open")
    for step, key in enumerate(["run/a b=1", "chunk"]):
        s3.put_object(Bucket="open", Key=key, Body=grib_samples.message(step), ACL="public-read")
    queue = sqs.create_queue(QueueName="events")["QueueUrl"]
    records = [
        {"eventName": "ObjectCreated:Put", "s3": {"bucket": {"name": "open"}, "object": facts}}
        for facts in ({"key": "run/a+b%3D1", "sequencer": "01"}, {"key": "a.idx"})
    ]
    envelope = {"Type": "Notification", "Message": json.dumps({"Records": records})}
    for body in (envelope, envelope, {"Event": "s3:TestEvent"}):
        sqs.send_message(QueueUrl=queue, MessageBody=json.dumps(body))
    toml = (
        '[[subscribe]]\nurl="sqs://events"\nfetch_from="s3://open"\nreject="idx$"\nanonymous=true'
    )
    with new_site(toml) as site, Served(site) as served:
        headers = {"Authorization": f"Bearer {served.token('upload')}"}
        for bucket, status in (("open", 202), ("other", 403)):
            body = json.dumps({"S3Bucket": bucket, "Key": "chunk"})
            answer = served.http.post("/api/notifications/s3", content=body, headers=headers)
            assert answer.status_code == status
        client = s3_events.Subscriber(site.settings, site.database, *site.settings.subscribe)
        with closing(client):
            assert settle(site, client, 6) == ["stored", "stored"]
        assert set(site.catalog.files()["name"]) == {"a b=1", "chunk"}
    left = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]
    assert (
        left["ApproximateNumberOfMessagesNotVisible"] == left["ApproximateNumberOfMessages"] == "0"
    )
