import base64
import gzip
import hashlib
import json
import random
import uuid
from contextlib import closing

import pytest
import xarray as xr

from rainshed.catalog.safeguards.holds import Hold, place_hold, release_hold
from rainshed.config.brokers import PublishSettings, SubscribeSettings
from rainshed.config.settings import Settings
from rainshed.errors import PassingError, SettingsError
from rainshed.feeds.relay.link_table import link_problems, list_missed
from rainshed.feeds.wis2.publisher import Wis2Publisher
from rainshed.feeds.wis2.reading import read_notification
from rainshed.feeds.wis2.subscriber import Wis2Subscriber
from rainshed.maintenance.retention.withdrawing import withdraw_due
from rainshed.rules.sarracenia.checking import remarks_on_brokers
from tests.support import grib_samples, wmo_samples
from tests.support.corpus import shared
from tests.support.live_site import eventually
from tests.support.mosquitto import PASSWORD, USER, Mosquitto

pytestmark = pytest.mark.slow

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
    entry = SubscribeSettings(**{"url": url, "topics": TOPIC} | more)
    return closing(Wis2Subscriber(site.settings, site.database, entry))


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
    publisher = Wis2Publisher(site.settings, site.database, entry)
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


def metar(degrees, station="KDEN"):
    report = f"METAR {station} 011153Z 18005KT 10SM CLR {degrees}/01 A3001="
    return wmo_samples.bare("SAUS70 KWBC 011200", report)


def counts(site):
    rows = site.database.rows("SELECT outcome, messages FROM message_counts")
    return {row["outcome"]: row["messages"] for row in rows}


def test_whatever_the_order_and_the_repeats_the_last_edition_stands(site, broker):
    dice, messages, expected = random.Random(0), [], {}
    for number in range(12):
        station, updates, is_deleted = f"KAA{number:X}", number % 3, number % 4 == 3
        editions = [told(station, metar(10, station))]
        editions += [told(station, metar(11 + n, station), 1 + n, "update") for n in range(updates)]
        editions += [told(station, b"", 9, "deletion")] * is_deleted
        messages += [each | {"id": str(uuid.uuid4())} for each in editions for _ in "ab"]
        expected |= {} if is_deleted else {station: 283.15 + updates}
    dice.shuffle(messages)
    with subscriber(site, broker.url) as client:
        for end in (20, 40, len(messages)):
            broker.send(TOPIC, *messages[end - 1 - (end - 1) % 20 : end])
            settle(site, client, end)
    reports = site.catalog.observations()[["station", "air_temperature"]].values
    assert len(reports) == len(expected)
    assert dict(reports) == pytest.approx(expected)


def test_links_are_checked_and_followed_only_where_allowed(site, broker, web, tmp_path):
    def linked(name, href, degrees):
        message = told(name, metar(degrees), href=href)
        message["properties"]["content"] = {"encoding": "utf-8", "value": "damaged"}
        return message

    (tmp_path / "private").write_bytes(metar(12))
    web.answers["/in/good"] = web.answers["/in/other"] = [(200, metar(10), {})]
    web.answers["/out"] = [(200, metar(13), {})]
    place = f"http://{web.address}"
    with subscriber(site, broker.url, fetch_from=f"{place}/in") as client:
        broker.send(
            TOPIC,
            linked("good", f"{place}/in/good", 10),
            linked("other", f"{place}/in/other", 11),
            linked("private", (tmp_path / "private").as_uri(), 12),
            linked("out", f"{place}/out", 13),
            b"\xff",
        )
        eventually(lambda: client.step() or hurry(site) or sum(counts(site).values()) == 5)
    files = site.catalog.files().set_index("name")
    assert counts(site) == {"taken": 1, "quarantined": 4}
    assert files["checksum"]["good"] == hashlib.sha256(metar(10)).hexdigest()
    assert "other: its sha512 checksum is not" in files["reason"]["other"]
    assert all("outside the places" in files["reason"][name] for name in ("private", "out"))


def hurry(site):
    site.connection.execute("UPDATE awaited SET due = now()")


def test_a_named_session_brings_its_backlog_less_a_topic_that_was_taken_out(site, broker):
    with subscriber(site, broker.url, queue="ours", topics=[TOPIC, "old/#"]):
        pass
    broker.send("old/synop", told("old", metar(9)))
    broker.send(TOPIC, *[told("a", metar(10))] * 450)
    with subscriber(site, broker.url, queue="ours", topics=[TOPIC, "new/#"]) as client:
        eventually(lambda: client.step() or sum(counts(site).values()) == 451)
    assert counts(site) == {"taken": 1, "repeated": 449, "rejected": 1}


def test_messages_ahead_of_the_brokers_answer_do_not_block_it(site, broker):
    with broker.client() as sender:
        for number in range(250):
            sender.publish(f"kept/{number}", json.dumps(told("a", b"data")), retain=True)
        sender.publish("last", qos=1).wait_for_publish(10)
    with subscriber(site, broker.url, topics=["kept/#", TOPIC]) as client:
        eventually(lambda: client.step() or sum(counts(site).values()) == 250)
    assert counts(site) == {"taken": 1, "repeated": 249}


def test_a_session_that_the_broker_has_lost_is_reported(site, broker):
    def missed():
        with subscriber(site, broker.url):
            return [row["reason"] for row in list_missed(site.database)]

    assert missed() == missed() == []
    broker.stop()
    (broker.folder / "mosquitto.db").unlink()
    broker.start()
    assert ["not kept our session" in reason for reason in missed()] == [True]
    assert "we missed an unknown number" in link_problems(site.database)[0]


def test_namesakes_are_kept_apart_and_a_bad_update_destroys_nothing(site, broker):
    def ice(day, value, *edition):
        data = xr.Dataset({"ice": ("x", [value, 1.0])}).to_netcdf(engine="scipy")
        return told(f"{day}/ice.nc", bytes(data), *edition)

    def held():
        stored = site.catalog.files(status="stored")
        return {f.name: float(site.catalog.open(file=f.id)["ice"][0]) for f in stored.itertuples()}

    with subscriber(site, broker.url) as client:
        broker.send(TOPIC, ice("01", 0.25), ice("02", 0.5))
        settle(site, client, 2)
        broker.send(TOPIC, told("01/ice.nc", b"junk", 1, "update"), ice("02", 0.75, 1, "update"))
        settle(site, client, 4)
        assert held() == {"ice.nc": 0.25, "02_ice.nc": 0.75}
        broker.send(TOPIC, told("01/ice.nc", b"", 2, "deletion"))
        settle(site, client, 5)
        assert held() == {"02_ice.nc": 0.75}


@pytest.mark.parametrize(
    ("toml", "remark"),
    [
        ('[[subscribe]]\nurl = "s3://a"\n' * 2, "Two subscriptions are to s3://a"),
        ('[[subscribe]]\nurl = "s3://a"\naccept = "*.nc ("', "pattern"),
        ('[[subscribe]]\nurl = "mqtt://127.0.0.1"\ntopics = "#"', "Give fetch_from"),
        ('[[publish]]\nurl = "mqtt://127.0.0.1"\ntopic = "a"', "needs an address"),
        (
            '[server]\nurl = "http://a"\n[[publish]]\nurl = "mqtt://127.0.0.1"\ntopic = "a"',
            "no token to fetch with",
        ),
    ],
)
def test_check_tells_of_what_would_not_work(tmp_path, toml, remark):
    (tmp_path / "rainshed.toml").write_text(toml)
    assert [remark in str(each) for each in remarks_on_brokers(Settings.load(tmp_path))] == [True]


def test_a_fault_of_the_settings_names_its_remedy(site, broker, tmp_path):
    secure = f"mqtts://{USER}:{PASSWORD}@127.0.0.1:{broker.tls_port}"
    for url, more, remedy in (
        (secure, {}, "not trusted .* ca_file"),
        (secure, {"ca_file": tmp_path / "absent.pem"}, "absent.pem cannot be used"),
        (broker.url.replace("mqtt", "mqtts"), {}, "check the URL"),
        (broker.url, {"topics": "cache/#/synop"}, "only at the end"),
    ):
        with pytest.raises((PassingError, SettingsError), match=remedy):
            subscriber(site, url, **more)


def test_what_came_over_wis2_is_passed_on_and_then_its_deletion_once(site, broker):
    topic = "cache/a/wis2/xx-test/data/core/weather/onward"
    entry = PublishSettings(url=broker.url, topic=topic, base_url="http://127.0.0.1/raw")
    sent = [told("a/m", metar(10)), told("a/m", b"", 3, "deletion"), told("a/n", metar(11))]
    with subscriber(site, broker.url) as client, broker.listening(topic) as heard:
        for count, message in enumerate(sent, 1):
            broker.send(TOPIC, message)
            settle(site, client, count)
            with closing(Wis2Publisher(site.settings, site.database, entry)) as publisher:
                publisher.step()
        passed = [json.loads(heard.get(timeout=10).payload) for _ in sent]

    def gist(message):
        properties = message["properties"]
        return properties["data_id"], properties["pubtime"], message["links"][0]["rel"]

    assert [*map(gist, passed)] == [*map(gist, sent)]
    assert passed[1]["links"][0]["href"] == passed[0]["links"][0]["href"]
    assert len({uuid.UUID(each["id"]) for each in passed}) == 3
