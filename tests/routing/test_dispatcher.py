"""Files and commands, through the queue, with real processes."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from rainshed.db.queue import Lease
from rainshed.feeds import Inserter
from rainshed.routing.retrying import retry_actions
from rainshed.routing.tables import action_queues
from tests.support.live_site import eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("action", "routers"), [("FILE\t\\1", 2), ("PIPE\tdd status=none of=\\1", 1)]
)
def test_the_order_of_arrival_is_kept_with_several_at_work(routed, site, action, routers):
    routed.configure(pqact=f"ANY\t^(.)\t{action}")

    def send(seed):
        dice = random.Random(seed)
        with Inserter(site.home) as inserter:
            for number in range(60):
                name = f"{dice.choice('abc')} {seed} {number}"
                inserter.insert(f"{name}\n".encode(), identifier=name)

    with ExitStack() as stack, ThreadPoolExecutor(3) as senders:
        for _ in range(routers):
            stack.enter_context(routed.running())
        list(senders.map(send, range(3)))
        routed.await_no_backlog()
    arrived = list(site.catalog.files()["name"])
    assert len(arrived) == 180
    for letter in "abc":
        expected = [name for name in arrived if name[0] == letter]
        assert (routed.data / letter).read_text().splitlines() == expected


@pytest.mark.parametrize("got_as_far_as", ["", "o", "one\n", "one\ntw", "one\ntwo\n"])
def test_an_append_cut_short_by_a_crash_is_finished_not_doubled(routed, site, got_as_far_as):
    routed.configure(pqact="ANY\t.\tFILE\tlog")
    routed.insert("one"), routed.insert("two")
    site.route()
    with site.database.connect() as doomed:
        (head,) = action_queues.due_heads(doomed, [])
        action_queues.claim_queues(doomed, Lease(doomed).holder, {head["id"]: 9})
        action_queues.set_marks(doomed, {head["id"]: len("before\n")})
    routed.data.mkdir()
    (routed.data / "log").write_text(f"before\n{got_as_far_as}")
    routed.insert("three")
    routed.drain()
    assert (routed.data / "log").read_text() == "before\none\ntwo\nthree\n"


def test_a_failing_write_shows_holds_its_place_and_delays_no_other(routed):
    routed.configure(pqact="ANY\t.\tFILE\tblocked/log\nANY\t.\tFILE\tfine")
    routed.data.mkdir()
    (routed.data / "blocked").write_text("a file where a folder should be")
    first, second = routed.insert("one"), routed.insert("two")
    with routed.running():
        routed.await_action(second, entry="pqact.conf:2", state="done")
        waiting = routed.await_action(first, entry="pqact.conf:1", state="waiting", tries=1)
        assert "Not a directory" in waiting["fault"]
        assert "its turn behind" in routed.await_action(second, entry="pqact.conf:1")["fault"]
        assert "one waits for another try at pqact.conf:1" in routed.status()["problems"][0]
        (routed.data / "blocked").unlink()
        routed.await_no_backlog()
    assert (routed.data / "blocked/log").read_text() == "one\ntwo\n"


@pytest.mark.parametrize("action", ["PIPE\t", "PIPE\t-close ", "EXEC\t"])
def test_a_stalled_command_delays_no_other_and_is_stopped_with_its_children(routed, action):
    stall = routed.script("stall", "sleep 600 & echo $! >> pids; wait")
    routed.configure(
        "[routing]\ntime_limit_seconds = 3\nattempts = 1",
        f"ANY\tone\t{action}{stall}\nANY\t(.+)\tEXEC\ttouch \\1",
    )
    first, second = routed.insert("one"), routed.insert("two")
    with routed.running():
        routed.await_action(second, state="done")
        assert routed.await_action(first, entry="pqact.conf:1")["state"] == "running"
        assert "3 s, and was stopped" in routed.await_action(first, state="failed")["fault"]
    (pid,) = map(int, (routed.data / "pids").read_text().split())
    eventually(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", 10)


def test_a_command_that_keeps_failing_is_given_up_until_a_retry(routed, site):
    picky = routed.script("picky", "test -e ready || { echo not ready >&2; exit 3; }; cat >> got")
    route = f"[[route]]\naction = 'pipe'\ncommand = ['{picky}']\noptions = ['close']"
    routed.configure(f"[routing]\nattempts = 2\n{route}")
    file_id = routed.insert("one")
    routed.drain()
    (failed,) = routed.actions(file_id)
    assert (failed["state"], failed["tries"]) == ("failed", 2)
    assert failed["fault"].endswith("ended with status 3: not ready")
    assert routed.status()["failed_actions"] == 1
    (routed.data / "ready").touch()
    assert retry_actions(site.connection, site.routes.refreshed(), None) == 1
    routed.drain()
    assert (routed.data / "got").read_text() == "one\n"
    assert routed.status()["problems"] == []


def test_what_a_dying_pipe_had_not_read_is_sent_again(routed):
    # Each time it is started, it reads exactly one product and dies.
    once = routed.script("once", "dd status=none bs=1 count=4 >> got; exit 1")
    routed.configure(pqact=f"ANY\t.\tPIPE\t{once}")
    for name in ("one", "two", "six"):
        routed.insert(name)
    routed.drain()
    assert (routed.data / "got").read_text() == "one\ntwo\nsix\n"


def test_a_missing_program_is_waited_for_and_never_given_up(routed, site):
    routed.configure("[routing]\nattempts = 1", f"ANY\t.\tPIPE\t{site.home}/later")
    file_id = routed.insert("one")
    with routed.running():
        assert "cannot be started" in routed.await_action(file_id, tries=1)["fault"]
        routed.script("later", "cat > got")
        routed.await_no_backlog()
    assert (routed.data / "got").read_text() == "one\n"


def test_no_more_commands_run_than_the_cap(routed):
    busy = routed.script("busy", "echo 1 >> log; sleep 0.3; echo -1 >> log")
    routed.configure("[routing]\nmost_commands = 3", f"ANY\t.\tEXEC\t{busy}\n" * 5)
    routed.insert("one"), routed.insert("two")
    routed.drain()
    steps = list(map(int, (routed.data / "log").read_text().split()))
    assert len(steps) == 20
    assert max(sum(steps[:end]) for end in range(20)) == 3


def test_pipes_past_the_cap_are_closed_the_longest_idle_first(routed):
    slow = routed.script("keep", 'cat > "$1.part"; mv "$1.part" "$1"')
    routed.configure("[routing]\nmost_pipes = 2", f"ANY\t(.+)\tPIPE\t{slow} \\1")
    with routed.running():
        for name in "abc":
            routed.await_action(routed.insert(name), state="done")
        assert sorted(file.name for file in routed.data.iterdir()) == ["a", "b.part", "c.part"]


@pytest.mark.parametrize("action", ["EXEC\t", "PIPE\t-close "])
def test_a_command_finds_the_file_that_an_earlier_entry_wrote(routed, action):
    routed.configure(
        "[routing]\nattempts = 1",
        f"ANY\t(.+)\tFILE\t-close \\1\nANY\t(.+)\t{action}cp \\1 \\1.copy",
    )
    ids = [routed.insert(f"p{number}", b"%d" % number * 200_000) for number in range(20)]
    routed.drain()
    assert {action["state"] for file_id in ids for action in routed.actions(file_id)} == {"done"}
    assert (routed.data / "p19.copy").read_bytes() == b"19" * 200_000


def test_a_refusal_and_a_lost_raw_copy_are_recorded_and_spare_their_neighbours(routed, site):
    routed.configure(pqact="ANY\t^([^ ]+)\tFILE\td/\\1")
    escaping, lost, _ = (routed.insert(name) for name in ("../x", "a lost", "a kept"))
    Path(site.catalog.files(file=lost)["raw"].item()).unlink()
    routed.drain()
    assert "would leave" in routed.actions(escaping)[0]["fault"]
    assert "raw copy has gone" in routed.actions(lost)[0]["fault"]
    assert [file.read_text() for file in routed.data.rglob("*") if file.is_file()] == ["a kept\n"]


def test_a_retry_sends_what_was_held_up_the_way_of_the_corrected_entry(routed, site):
    note = routed.script("note", 'echo "$1" >> log')
    routed.configure(pqact=f"ANY\t.\tFILE\tkept\nANY\t(.+)\tEXEC\t-wait {note}.typo \\1")
    first, _ = routed.insert("one"), routed.insert("two")
    with routed.running():
        routed.await_action(first, state="waiting", tries=1)
    routed.configure(pqact=f"#\nANY\t.\tFILE\tkept\nANY\t(.+)\tEXEC\t-wait {note} \\1")
    assert retry_actions(site.connection, site.routes.refreshed(), None) == 2
    routed.drain()
    assert (routed.data / "log").read_text() == (routed.data / "kept").read_text() == "one\ntwo\n"


def test_waiting_commands_keep_their_order_when_their_entry_moves(routed, site):
    slow = routed.script("slow", 'sleep 0.1; echo "$1" >> log')
    for comments, names in (("", "abc"), ("#\n", "de")):
        routed.configure(pqact=f"{comments}ANY\t(.+)\tEXEC\t-wait {slow} \\1")
        for name in names:
            routed.insert(name)
        site.route()
    routed.drain()
    assert (routed.data / "log").read_text().split() == list("abcde")
