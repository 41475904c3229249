"""S3 events, with moto's queues and buckets on loopback."""

import json
import secrets
from contextlib import closing

import boto3
import pytest
from moto.server import ThreadedMotoServer

from rainshed.errors import PassingError
from rainshed.feeds.brokers.announcements import InvalidMessage, SkippedMessage
from rainshed.feeds.brokers.tables import download_problems
from rainshed.feeds.s3_events.reading import read_events
from rainshed.feeds.s3_events.subscriber import S3EventSubscriber
from rainshed.server.notifications import MOST_EVENTS
from tests.support.live_site import eventually
from tests.support.s3_server import CREDENTIALS
from tests.support.served_site import Served

ROUTE = "/api/notifications/s3"


class Aws:
    """A bucket, and a queue of the same name."""

    def __init__(self, session, endpoint):
        self.s3, self.sqs = (session.client(each, endpoint_url=endpoint) for each in ("s3", "sqs"))
        self.name = f"events-{secrets.token_hex(4)}"
        self.s3.create_bucket(Bucket=self.name)
        self.queue = self.sqs.create_queue(QueueName=self.name)["QueueUrl"]

    def toml(self, more=""):
        return f'[[subscribe]]\nurl = "sqs://{self.name}"\nfetch_from = "s3://{self.name}"\n{more}'

    def put(self, *keys):
        for key in keys:
            self.s3.put_object(Bucket=self.name, Key=key, Body=key.encode(), ACL="public-read")

    def send(self, *bodies):
        for body in bodies:
            self.sqs.send_message(QueueUrl=self.queue, MessageBody=json.dumps(body))

    def attributes(self):
        answer = self.sqs.get_queue_attributes(QueueUrl=self.queue, AttributeNames=["All"])
        return answer["Attributes"]

    def undeleted(self):
        told = self.attributes()
        return sum(int(told[f"ApproximateNumberOfMessages{each}"]) for each in ("", "NotVisible"))


@pytest.fixture(scope="module")
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    session = boto3.Session(*CREDENTIALS.values(), region_name="us-east-1")
    yield session, f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def aws(moto, monkeypatch):
    for name, value in {**CREDENTIALS, "AWS_ENDPOINT_URL": moto[1]}.items():
        monkeypatch.setenv(name, value)
    return Aws(*moto)


def event(bucket, *keys, name="ObjectCreated:Put", sequencer="01"):
    places = (
        {"bucket": {"name": bucket}, "object": {"key": k, "sequencer": sequencer}} for k in keys
    )
    return {"Records": [{"eventName": name, "s3": place} for place in places]}


def enveloped(told):
    return {"Type": "Notification", "Message": json.dumps(told)}


def subscribed(site, number=0):
    return closing(S3EventSubscriber(site.settings, site.database, site.settings.subscribe[number]))


def settled(site, messages, number=0):
    def counts():
        client.step()
        site.connection.execute("UPDATE awaited SET due = now()")
        rows = site.database.rows("SELECT outcome, sum(messages) FROM message_counts GROUP BY 1")
        found = {row["outcome"]: row["sum"] for row in rows}
        return sum(found.values()) >= messages and found

    with subscribed(site, number) as client:
        return eventually(counts)


def test_each_wrapping_gives_the_same_object():
    plain = event("open", "run/a+b%3D%C3%A9")
    for told in (plain, enveloped(plain), {"Records": [{"Sns": enveloped(plain)}]}):
        (read,) = read_events(json.dumps(told).encode("utf-8-sig"))
        assert (read.urls, read.folder, read.name) == (("s3://open/run/a b=é",), "run", "a b=é")


@pytest.mark.parametrize(
    "told",
    [
        None,
        [],
        {},
        {"Records": 1},
        {"Message": "text"},
        event("a/b", "k"),
        event("a", ""),
        event("a", 1),
    ],
)
def test_what_is_no_event_is_unusable(told):
    assert [type(each) for each in read_events(json.dumps(told).encode())] == [InvalidMessage]


def test_a_bad_record_spares_its_neighbours():
    records = [{}, *event("a", "folder/", "file")["Records"]]
    bad, folder, file = read_events(json.dumps({"Records": records}).encode())
    assert (type(bad), folder, file.name) == (InvalidMessage, SkippedMessage("ignored"), "file")


def test_the_events_that_a_bucket_itself_sends(new_site, aws):
    told = {"QueueArn": aws.attributes()["QueueArn"], "Events": ["s3:ObjectCreated:*"]}
    aws.s3.put_bucket_notification_configuration(
        Bucket=aws.name, NotificationConfiguration={"QueueConfigurations": [told]}
    )
    names = [f"{number} a+b=é" for number in range(12)]
    aws.put(*(f"run/{name}" for name in names), "run/a.idx")
    with new_site(aws.toml('reject = "idx$"\nanonymous = true\ndataset = "ours"')) as site:
        assert settled(site, 14) == {"taken": 12, "rejected": 1, "ignored": 1}
        files = site.catalog.files()
    assert (sorted(files["name"]), set(files["dataset"])) == (sorted(names), {"ours"})
    assert aws.undeleted() == 0


@pytest.mark.slow
def test_repeats_are_counted_and_what_cannot_be_had_is_quarantined(new_site, aws):
    aws.put("good")
    aws.send(*[enveloped(event(aws.name, "good"))] * 2, "nonsense")
    aws.send(event(aws.name, "absent"), event("other", "foreign"))
    aws.send(event(aws.name, "good", name="ObjectRemoved:Delete"))
    with new_site(aws.toml()) as site:
        assert settled(site, 5) == {"taken": 1, "repeated": 1, "ignored": 1, "quarantined": 2}
        (problem,) = download_problems(site.database)
        reasons = site.catalog.files().set_index("name")["reason"]
    assert "no such bucket or object" in reasons["absent"]
    assert problem.endswith(f'fetch_from = ["s3://{aws.name}", "s3://other"]')
    assert "not an S3 event" in reasons["message"]


@pytest.mark.slow
def test_a_message_leaves_the_queue_only_once_it_would_outlast_a_crash(new_site, aws, monkeypatch):
    def fail(*_):
        raise OSError("the disk is full")

    aws.sqs.set_queue_attributes(QueueUrl=aws.queue, Attributes={"VisibilityTimeout": "0"})
    aws.send(event(aws.name, "late"))
    with new_site(aws.toml()) as site:
        with subscribed(site) as client, monkeypatch.context() as patch:
            patch.setattr("rainshed.feeds.brokers.tables.add_awaited", fail)
            with pytest.raises(OSError, match="disk"):
                client.step()
        assert aws.undeleted() == 1
        with subscribed(site) as client:
            client.step()
        assert aws.undeleted() == 0
        aws.put("late")
        assert settled(site, 1) == {"taken": 1}


def test_chunks_of_two_radars_keep_their_radar(new_site, aws):
    keys = [f"{radar}/88/20240305-200000-001-S" for radar in ("KFTG", "KTLX")]
    aws.put(*keys)
    aws.send(*(enveloped({"S3Bucket": aws.name, "Key": key}) for key in keys))
    with new_site(aws.toml().replace(f"sqs://{aws.name}", aws.queue)) as site:
        settled(site, 2)
        assert sorted(site.catalog.files()["identifier"]) == keys


def test_a_queue_that_is_not_there_is_named(site, aws):
    missing = site.restarted(aws.toml().replace("sqs://", "sqs://no-"))
    with missing, pytest.raises(PassingError, match="check the queue"):
        subscribed(missing)


@pytest.mark.slow
def test_over_http_a_call_is_taken_whole_or_refused_whole(new_site, aws):
    aws.put("a/1", "b/2", "b/3")
    toml = "".join(
        f'[[subscribe]]\nurl = "s3://{aws.name}/{name}"\ndataset = "{name}"\nreject = "3$"\n'
        for name in "ab"
    )
    with new_site(toml) as site, Served(site) as served:

        def post(told, headers):
            return served.http.post(ROUTE, json=told, headers=headers)

        upload, both = served.bearer("upload"), event(aws.name, "a/1", "b/2", "b/3")
        for told, headers, status in (
            (both, {}, 401),
            (both, served.bearer("read"), 403),
            (both, served.bearer("upload", "a"), 403),
            (event(aws.name, "a/1", "c/4"), upload, 403),
            ({"Records": [*both["Records"], {}]}, upload, 422),
            (event(aws.name, *["a/1"] * (MOST_EVENTS + 1)), upload, 413),
        ):
            assert post(told, headers).status_code == status
        assert not site.database.rows("SELECT id FROM awaited")
        assert post(both, upload).json() == {"accepted": 2, "rejected": 1, "ignored": 0}
        text = json.dumps(enveloped(event(aws.name, "a/1")))
        assert served.http.post(ROUTE, content=text, headers=upload).status_code == 202
        settled(site, 3)
        assert settled(site, 4, 1) == {"taken": 2, "repeated": 1, "rejected": 1}
        assert site.catalog.files()[["name", "dataset"]].values.tolist() == [["1", "a"], ["2", "b"]]
