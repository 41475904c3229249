"""The log of events, which keeps those that are written together in one row."""

from datetime import UTC, datetime, timedelta

from rainshed.db import database
from rainshed.db.database import Database
from rainshed.db.events import PAGE, append_events, events_after
from rainshed.maintenance.retention.history import prune_events
from rainshed.maintenance.retention.sweeps import SweepOptions, purge


def append(connection, numbers):
    with connection.transaction():
        append_events(connection, [(f"e{number}", {"number": number}) for number in numbers])


def test_a_reader_resumes_from_any_event(site):
    total = 2 * PAGE + 5
    for numbers in (range(1), range(1, total - 3), range(total - 3, total)):
        append(site.connection, numbers)
    events = []
    while page := events_after(site.connection, events[-1]["id"] if events else 0):
        events += page
    assert [(e["name"], e["payload"]) for e in events] == [
        (f"e{number}", {"number": number}) for number in range(total)
    ]
    assert len({event["uuid"] for event in events}) == total
    for place in (0, 1, PAGE - 1, PAGE, PAGE + 1, total - 2, total - 1):
        assert events_after(site.connection, events[place]["id"]) == events[place + 1 :][:PAGE]
    assert site.catalog._index.last_event() == events[-1]["id"]
    later = datetime.now(UTC) + timedelta(days=1)
    for dry_run in (True, False):
        assert prune_events(site.connection, later, dry_run=dry_run) == total - 3
    assert events_after(site.connection, 0) == events[-3:]


def test_old_events_are_deleted_on_a_site_with_no_rules(site):
    for number in range(3):
        append(site.connection, [number])
    site.connection.execute(
        "UPDATE event_pages SET occurred = now() - interval '31 days' WHERE events ->> 0 ~ 'e0'"
    )
    list(purge(site.connection, site.settings, SweepOptions()))
    assert [event["name"] for event in events_after(site.connection, 0)] == ["e1", "e2"]


def test_events_from_before_the_pages_are_unchanged(new_database, monkeypatch):
    url, scripts = new_database(), database.migrations()
    earlier = next(n for n, script in enumerate(scripts) if "TO event_pages" in script)
    with monkeypatch.context() as patch:
        patch.setattr(database, "migrations", lambda: scripts[:earlier])
        with Database(url) as old:
            before = old.rows(
                "INSERT INTO events (name, payload) VALUES ('a', '{\"b\": 1.5}'), ('c', '{}')"
                " RETURNING *"
            )
    with Database(url) as new:
        append(new.connection(), range(2))
        events = events_after(new.connection(), 0)
    assert events[:2] == before
    assert [event["id"] for event in events] == [1, 2, 3, 4]
