"""Below the floor of free space, what would write waits, and nothing is given up."""

from rainshed.catalog import health
from rainshed.tasks.routing import dispatcher
from tests.feeds.test_full_disk import free  # noqa: F401
from tests.live_site import eventually

TABLE = """
[routing]
attempts = 1
[filters.f]
use = 'own_filters:shout'
[[route]]
pattern = '^rain'
action = 'file'
path = 'filed'
[[route]]
pattern = '^rain'
action = 'filter'
filter = 'f'
[[route]]
made_by = 'f'
action = 'file'
path = 'made'
"""
MODULE = """
from rainshed.filters import Output
def shout(product):
    return Output("loud", product.read().upper())
"""


def test_writes_and_filters_wait_and_so_does_a_command_that_follows(
    routed,
    site,
    free,  # noqa: F811
    monkeypatch,
):
    monkeypatch.setattr(dispatcher, "_CHORE_SECONDS", 0)
    (site.home / "rules/own_filters.py").write_text(MODULE)
    pqact = "ANY\t^snow\tFILE\tsnow\nANY\t^snow\tEXEC\tcp snow copied\nANY\t^snow\tFILE\t/dev/null"
    routed.configure(TABLE, pqact)
    routed.insert("rain")
    routed.insert("snow")
    free(0.5)
    with routed.running():
        eventually(lambda: not health.has_fresh_work(site.database), 20)
        problems = routed.status()["problems"]
        assert ["it waits for room" in each for each in problems] == [True] * 4
        assert (list(routed.data.glob("*")), len(site.raw.keys(""))) == ([], 2)
        free(2)
        routed.await_no_backlog()
    written = {path.name: path.read_text() for path in routed.data.iterdir()}
    assert written == {"filed": "rain\n", "made": "RAIN\n", "snow": "snow\n", "copied": "snow\n"}
    assert routed.status()["failed_actions"] == 0
