"""A copied sr3 file's intake, given its messages with no broker."""

import json
from contextlib import closing

import pytest

from rainshed.feeds.brokers import other_hosts
from rainshed.feeds.brokers.tables import download_problems, message_counts
from rainshed.feeds.sarracenia.messages import read
from rainshed.feeds.sarracenia.subscriber import Sr3Intake
from rainshed.rules.sarracenia.subscriptions import config_of, subscriptions
from tests.support.live_site import eventually


def intake_of(site, lines=""):
    (site.home / "rules/subscribe").mkdir(exist_ok=True)
    (site.home / "rules/subscribe/a.conf").write_text(f"broker amqp://127.0.0.1\n{lines}")
    (entry,) = subscriptions(site.settings)
    return closing(Sr3Intake(site.settings, site.database, entry, config_of(site.settings, entry)))


def message(web, path, **more):
    told = {"baseUrl": f"http://{web.address}", "relPath": path} | more
    return read(json.dumps(told).encode(), {}, lambda url: True)


def inline(web, path, text, **more):
    return message(web, path, content={"encoding": "utf-8", "value": text}, **more)


def await_counts(site, intake, **expected):
    def are_there():
        intake.take([])
        return list(message_counts(site.database).values()) == [expected]

    eventually(are_there, 20)


def test_they_wait_until_the_setting_that_status_names_is_added(site, web):
    def follow_the_advice():
        (problem,) = download_problems(site.database)
        assert 'a [[subscribe]] with config = "subscribe/a.conf"' in problem
        setting = problem.partition("rainshed.toml: ")[2]
        file.write_text(f'{before}\n[[subscribe]]\nconfig = "subscribe/a.conf"\n{setting}\n')

    before = (file := site.home / "rainshed.toml").read_text()
    moved = web.address.replace("127.0.0.1", "localhost")
    web.answers = {"/a": [(200, b"a", {})], "/c": [(200, b"c", {})]}
    web.answers["/b"] = [(302, b"", {"Location": f"http://{moved}/c"})]
    with intake_of(site) as intake:
        intake.take([message(web, "a"), message(web, "b"), inline(web, "near", "near")])
        await_counts(site, intake, awaited=2, taken=1)
    follow_the_advice()
    with intake_of(site) as intake:
        await_counts(site, intake, awaited=1, taken=2)
        eventually(lambda: intake.take([]) or moved in str(download_problems(site.database)), 20)
        follow_the_advice()
        await_counts(site, intake, taken=3)
    assert download_problems(site.database) == []
    assert sorted(site.catalog.files()["name"]) == ["a", "b", "near"]


def test_too_many_or_too_old_go_to_the_quarantine(site, web, monkeypatch):
    monkeypatch.setattr(other_hosts, "MOST_MESSAGES", 2)
    with intake_of(site) as intake:
        intake.take([message(web, name) for name in "abc"])
        await_counts(site, intake, awaited=2, quarantined=1)
        site.connection.execute("UPDATE awaited SET due = now()")
        again = "SELECT FROM awaited WHERE tries = 2"
        eventually(lambda: intake.take([]) or len(site.database.rows(again)) == 2, 20)
        site.connection.execute("UPDATE awaited SET due = now(), since = now() - interval '8 days'")
        await_counts(site, intake, quarantined=3)
    assert all("outside the places" in reason for reason in site.catalog.files()["reason"])


@pytest.mark.parametrize(
    ("lines", "counts"),
    [
        ("nodupe_ttl 600", {"taken": 3, "repeated": 1, "quarantined": 1}),
        ("nodupe_basis name\nacceptSizeWrong", {"taken": 3, "repeated": 2}),
        ("nodupe_basis data\nacceptSizeWrong True", {"taken": 2, "repeated": 3}),
    ],
)
def test_what_sr3_would_take_is_taken(site, web, lines, counts):
    same = [inline(web, path, "same") for path in ("a/x", "a/x", "b/x", "b/y")]
    grown = inline(web, "grown", "longer", size=1, baseUrl="file:/absent")
    with intake_of(site, lines) as intake:
        intake.take([*same, grown])
        eventually(
            lambda: (
                intake.take([])
                or not site.connection.execute("UPDATE awaited SET due = now()").rowcount
            ),
            20,
        )
        await_counts(site, intake, **counts)
