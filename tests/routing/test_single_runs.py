"""A pqact.conf's EXEC and `PIPE -close` run once, for as long as they take."""

import psutil
import pytest

from rainshed.config.settings import RoutingSettings, Settings
from rainshed.db import database
from rainshed.db.database import Database
from rainshed.db.queue import Lease
from rainshed.routing import dispatcher, service
from rainshed.routing.retrying import retry_actions
from rainshed.routing.tables import action_queues
from tests.support.live_site import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(dispatcher, "LONG_RUN_SECONDS", 0.1)
    monkeypatch.setattr(service, "_GRACE_SECONDS", 0)


def lines(routed, name):
    path = routed.data / name
    return path.read_text().split() if path.exists() else []


def test_a_failure_is_shown_holds_up_nothing_and_waits_for_a_retry(routed, site):
    mail = routed.script("mail", 'echo "$2" >> "$1"; echo bounced >&2; test "$2" = two')
    entries = ["EXEC\t{} plain", "EXEC\t-wait {} waited", "PIPE\t-close {} piped"]
    routed.configure(pqact="".join(f"ANY\t(.+)\t{each.format(mail)} \\1\n" for each in entries))
    first, _ = routed.insert("one"), routed.insert("two")
    routed.drain()
    logs = ("plain", "waited", "piped")
    assert [sorted(lines(routed, log)) for log in logs] == [["one", "two"]] * 3
    assert {(a["state"], a["tries"]) for a in routed.actions(first)} == {("failed", 1)}
    assert ["status 1: bounced" in each for each in routed.status()["problems"]] == [True] * 3
    assert retry_actions(site.connection, site.routes.refreshed(), None) == 3
    routed.drain()
    assert [sorted(lines(routed, log)) for log in logs] == [["one", "one", "two"]] * 3


def test_one_that_could_not_start_runs_when_it_can(routed, site):
    routed.configure(pqact=f"ANY\t.\tPIPE\t-close {site.home}/later")
    file_id = routed.insert("one")
    with routed.running():
        assert "cannot be started" in routed.await_action(file_id, tries=1)["fault"]
        routed.script("later", "cat >> got")
        routed.await_action(file_id, state="done")
    assert lines(routed, "got") == ["one"]


def test_the_default_time_limit_is_only_for_routes(routed, monkeypatch):
    load = Settings.load

    def with_a_short_default(home):
        short = RoutingSettings.model_construct({"attempts"}, time_limit_seconds=0.1, attempts=1)
        return load(home).model_copy(update={"routing": short})

    monkeypatch.setattr(Settings, "load", with_a_short_default)
    slow = routed.script("slow", "sleep 0.7; wc -c >> sizes")
    route = "[[route]]\naction = 'exec'\ncommand = ['sleep', '5']"
    routed.configure(route, f"ANY\t.\tPIPE\t-close {slow}\nANY\t.\tEXEC\tsleep 0.7")
    file_id = routed.insert("one", b"x" * 300_000)
    routed.drain()
    states = {a["entry"].partition(":")[0] + " " + a["state"] for a in routed.actions(file_id)}
    assert states == {"rainshed.toml failed", "pqact.conf done"}
    assert lines(routed, "sizes") == ["300000"]


def test_endless_commands_starve_nothing_and_end_with_the_site(routed, site, hasty):
    hang = routed.script("hang", "echo $$ >> pids; exec sleep 600")
    picky = routed.script("picky", f'read word; test "$word" = fine || exec {hang}')
    routed.configure(
        "[routing]\nmost_commands = 2\n[[route]]\npattern = 'fine'\naction = 'exec'\n"
        "command = ['true']",
        f"ANY\t^hang\tEXEC\t{hang}\n" * 2
        + f"ANY\t^hang 0\tPIPE\t-close {picky}\nANY\tfine\tPIPE\t-close {picky}\n"
        + "ANY\tfine\tEXEC\ttrue",
    )
    stuck = [routed.insert(f"hang {number}") for number in range(5)]
    with routed.running():
        eventually(lambda: len(lines(routed, "pids")) == 3, 30)
        fine = routed.insert("fine")
        eventually(lambda: [a["state"] for a in routed.actions(fine)] == ["done"] * 3, 30)
        site.connection.execute("UPDATE jobs SET mark = mark - 3600")
        assert ["for 60 minutes" in each for each in routed.status()["problems"]] == [True] * 3
    assert [psutil.pid_exists(int(pid)) for pid in lines(routed, "pids")] == [False] * 3
    assert ["site stopped" in a["fault"] for a in routed.actions(stuck[0])] == [True] * 3
    assert [a["state"] for a in routed.actions(stuck[1])] == ["waiting"] * 2


def test_one_that_a_crash_interrupted_is_reported_and_not_run_again(routed, site):
    routed.configure(pqact="ANY\t(.+)\tEXEC\t-wait touch \\1")
    first, _ = routed.insert("one"), routed.insert("two")
    site.route()
    with site.database.connect() as doomed:
        (head,) = action_queues.due_heads(doomed, [])
        action_queues.claim_queues(doomed, Lease(doomed).holder, {head["id"]: 1})
        action_queues.set_marks(doomed, {head["id"]: 1})
    routed.drain()
    assert [file.name for file in routed.data.iterdir()] == ["two"]
    assert "may not have finished" in routed.actions(first)[0]["fault"]


def test_one_outlives_the_loss_of_the_database(routed, site, hasty):
    slow = routed.script("slow", "echo ran >> log; until test -e go; do sleep 0.05; done")
    routed.configure(pqact=f"ANY\t.\tEXEC\t{slow}")
    file_id = routed.insert("one")
    with routed.running():
        eventually(lambda: lines(routed, "log"), 30)
        holder = site.database.rows("SELECT holder FROM jobs")
        site.connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = current_database() AND application_name LIKE 'rainshed routes%'"
        )
        taken = "SELECT holder FROM jobs WHERE holder IS NOT NULL"
        eventually(lambda: site.database.rows(taken) not in ([], holder), 30)
        (routed.data / "go").touch()
        routed.await_action(file_id, state="done")
    assert lines(routed, "log") == ["ran"]


def test_commands_that_the_release_queued_are_read_and_marked(new_database, monkeypatch):
    url, scripts = new_database(), database.migrations()
    before = next(n for n, text in enumerate(scripts) if "ADD way_in" in text)
    with monkeypatch.context() as patch, Database(url) as old:
        patch.setattr(database, "migrations", lambda: scripts[:before])
        old.connection().execute(
            """
            INSERT INTO products (identifier, name, feed, origin, created, size, checksum, raw_key)
            VALUES ('a', 'a', 'EXP', '', now(), 1, '', '');
            INSERT INTO jobs (consumer, product_id, lane, entry, action)
            SELECT 'action', 1, 'x', entry, action::jsonb FROM (VALUES
                ('pqact.conf:1', '{"kind": "exec", "words": ["a"], "options": [], "series": ""}'),
                ('pqact.radar:2', '{"kind": "pipe", "words": ["a"], "options": ["close"]}'),
                ('pqact.conf:3', '{"kind": "pipe", "words": ["a"], "options": []}'),
                ('rainshed.toml:4', '{"kind": "exec", "words": ["a"], "options": []}')
            ) AS queued (entry, action)
            """
        )
    with Database(url) as new:
        rows = new.rows("SELECT action FROM jobs ORDER BY id")
    assert [action_queues.parse_action(row["action"]).once for row in rows] == [
        True,
        True,
        False,
        False,
    ]


def test_one_entrys_endless_commands_take_no_slot_from_another(routed, hasty):
    hang = routed.script("hang", 'echo "$1" >> started; test "$1" = b2 || exec sleep 600')
    routed.configure(
        "[routing]\nmost_commands = 4", "".join(f"ANY\t^({e}.)\tEXEC\t{hang} \\1\n" for e in "ab")
    )
    for name in ("a1", "a2", "a3", "b1"):
        routed.insert(name)
    behind = routed.insert("b2")
    with routed.running():
        routed.await_action(behind, state="done")
        assert sorted(lines(routed, "started")) == ["a1", "a2", "b1", "b2"]
