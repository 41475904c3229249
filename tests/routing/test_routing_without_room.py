"""Below the floor of free space, what would write waits, and nothing is given up."""

import shutil
import tempfile
from pathlib import Path

import pytest

from rainshed.db import site_state
from rainshed.store import space
from tests.support.disks import GIB, free_space  # noqa: F401
from tests.support.live_site import eventually

TABLE = """
[routing]
attempts = 1
[filters.f]
use = 'full_disk_filters:shout'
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
    routed, site, free, monkeypatch
):
    (site.home / "rules/full_disk_filters.py").write_text(MODULE)
    pqact = "ANY\t^snow\tFILE\tsnow\nANY\t^snow\tEXEC\tcp snow copied\nANY\t^snow\tFILE\t/dev/null"
    routed.configure(TABLE, pqact)
    routed.insert("rain")
    routed.insert("snow")
    free(0.5)
    with routed.running():
        eventually(lambda: not site_state.has_fresh_work(site.database), 20)
        problems = routed.status()["problems"]
        assert ["it waits for room" in each for each in problems] == [True] * 4
        assert (list(routed.data.glob("*")), len(site.raw.keys(""))) == ([], 2)
        free(2)
        routed.await_no_backlog()
    written = {path.name: path.read_text() for path in routed.data.iterdir()}
    assert written == {"filed": "rain\n", "made": "RAIN\n", "snow": "snow\n", "copied": "snow\n"}
    assert routed.status()["failed_actions"] == 0


@pytest.fixture
def site(new_site):
    """A site that is not in /dev/shm, which stands for the other disk."""
    with tempfile.TemporaryDirectory() as home, new_site(home=Path(home)) as site:
        yield site


@pytest.fixture
def other_disk(monkeypatch):
    """A folder on another file system, and a list that holds the size and free space it reports."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        usage = [100 * GIB, 0, 0]
        roomy = (100 * GIB, 0, 50 * GIB)
        monkeypatch.setattr(space, "_TRUSTED_SECONDS", 0)
        monkeypatch.setattr(
            shutil, "disk_usage", lambda path: usage if path.is_relative_to("/dev/shm") else roomy
        )
        yield Path(folder), usage


@pytest.mark.slow
@pytest.mark.parametrize(
    ("total", "too_little", "enough"),
    [(100 * GIB, GIB + 4, GIB + 5), (1000, 50, 200)],
    ids=["the write would cross the floor", "a disk smaller than the floor"],
)
def test_a_write_goes_by_the_disk_of_its_file(routed, other_disk, total, too_little, enough):
    folder, usage = other_disk
    usage[:] = total, 0, too_little
    # The entry's own folder is on another disk than the file.
    routed.configure(pqact="ANY\t^(shm.*)\tFILE\t/dev/\\1\nANY\t.\tFILE\there")
    file_id = routed.insert(f"shm/{folder.name}/rain", b"rain\n")
    with routed.running():
        routed.await_action(file_id, entry="pqact.conf:2", state="done")
        assert "waits for room" in routed.await_action(file_id, state="waiting", tries=1)["fault"]
        assert not list(folder.iterdir())
        usage[2] = enough
        routed.await_no_backlog()
    assert (folder / "rain").read_text() == "rain\n"


@pytest.mark.slow
def test_commands_and_filters_wait_for_the_disks_that_they_work_on(
    routed, site, other_disk, monkeypatch
):
    folder, usage = other_disk
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    (site.home / "rules/full_disk_filters.py").write_text(MODULE)
    toml = TABLE.replace("[routing]", f"[routing]\nfolder = '{folder}'").replace(
        "'filed'", "'/dev/null'"
    )
    routed.configure(toml, "ANY\t^rain\tPIPE\t-close dd status=none of=piped")
    routed.insert("rain")
    with routed.running():
        eventually(lambda: len(routed.status()["problems"]) == 2, 20)
        assert all("waits for room" in each for each in routed.status()["problems"])
        usage[2] = 2 * GIB
        routed.await_no_backlog()
    assert [(folder / name).read_text() for name in ("piped", "made")] == ["rain\n", "RAIN\n"]
