import errno
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from rainshed.catalog.safeguards.holds import Hold, place_hold, release_hold
from rainshed.db.products import enqueue
from rainshed.db.queue import requeue
from rainshed.feeds.folders.folder import WatchedFolder
from rainshed.maintenance.retention.removals import Fate
from rainshed.maintenance.retention.scour import scour, tables
from rainshed.store.raw import write_raw
from rainshed.store.space import DiskSpace

DAY = timedelta(days=1)


def started(site, conf, days_on=0, dry_run=False):
    (site.home / "rules/scour.conf").write_text(conf)
    return scour(site.connection, site.settings, datetime.now(UTC) + days_on * DAY, dry_run=dry_run)


def fates(*arguments, **options):
    return sorted(removal.fate for removal in started(*arguments, **options))


def make(top, days_old):
    for name, days in days_old.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text("12345")
        os.utime(top / name, (time.time() - days * 86400,) * 2)


def left(top):
    return sorted(str(path.relative_to(top)) for path in top.rglob("*"))


def refused(site):
    """A quarantined file's id. Its bytes are never decoded, which would take long."""
    file_id = site.queue(b"junk", "junk")
    site.quarantine.write({f"{file_id}-junk": b"junk"})
    query = "UPDATE files SET status = 'quarantined', quarantine_key = %s WHERE id = %s"
    site.connection.execute(query, [f"{file_id}-junk", file_id])
    site.connection.execute("DELETE FROM jobs")
    return file_id


def copies(site):
    """Whether the raw and the quarantined copy are listed, and whether they are there."""
    row = site.connection.execute(
        "SELECT * FROM products JOIN files ON products.id = product_id"
    ).fetchone()
    there = site.raw.exists(row["raw_key"]), site.quarantine.exists(f"{row['id']}-junk")
    return (row["scoured"] is None, row["quarantine_key"] is not None), there


BOTH, KEPT, GONE = "raw 1\nquarantine 1", ((True, True),) * 2, ((False, False),) * 2


def test_old_files_go_with_the_folders_they_leave_empty(site):
    data, odd = site.settings.data, os.fsdecode(b"\xff.gif")
    make(data, {"a/b/c/old.gif": 3, f"a/{odd}": 3, "a/new.gif": 1, "a/x.txt": 3, "a/keep/y.gif": 9})
    make(data, {"all/.hidden": 3})
    (data / "a/empty").mkdir()
    (site.home / "rules/scour_excludes.conf").write_text("a/keep/\n")
    conf, before = "a 2 *.gif\nall 1\nmissing 1\na 2-12 old*\na 1O", left(data)
    foreseen = list(started(site, conf, dry_run=True))
    assert left(data) == before
    fault, *removals = done = list(started(site, conf))
    assert done == foreseen
    assert (fault.fate, fault.rule) == (Fate.FAILED, "scour.conf:5")
    assert sorted((r.of, r.rule.split()[0], r.size) for r in removals) == [
        *[(f"{data}/a", "scour.conf:1", 5)] * 2,
        (f"{data}/all", "scour.conf:2", 5),
    ]
    assert left(data) == ["a", "a/empty", "a/keep", "a/keep/y.gif", "a/new.gif", "a/x.txt", "all"]


def test_links_are_not_followed_even_if_they_appear_meanwhile(site, tmp_path):
    top = site.settings.data / "a"
    make(tmp_path, {"file": 9})
    make(top, {"one/file": 9, "two/file": 9})
    make(site.settings.data, {"b/file": 9})
    (top / "to-file").symlink_to(tmp_path / "file")
    (top / "to-folder").symlink_to(tmp_path)
    removals = started(site, "a 0\nb 0")
    next(removals)
    for folder in (top / "one", top / "two", top.with_name("b")):
        folder.rename(site.home / folder.name)
        folder.symlink_to(tmp_path)
    assert [removal.fate for removal in removals] == [Fate.FAILED]
    assert left(tmp_path) == ["file"]
    assert (top / "to-file").is_symlink()


def test_keep_last_counts_from_the_newest_file(site):
    make(site.settings.data, {"a/last": 10, "a/before": 10.5, "a/old": 12, "a/future": -5})
    with (site.home / "rainshed.toml").open("a") as toml:
        toml.write("[[scour]]\nkeep_last = true\n")
    assert fates(site, "a 1") == [Fate.DELETED]
    assert fates(site, "a 0") == [Fate.DELETED]
    assert left(site.settings.data / "a") == ["future", "last"]


def test_a_file_that_cannot_be_deleted_stays_listed_and_stops_no_other(site, monkeypatch):
    def unlink(name, real=os.unlink, **where):
        if "junk" in str(name):
            raise PermissionError(errno.EACCES, "Permission denied")
        real(name, **where)

    refused(site)
    make(site.settings.data, {"a/junk": 3, "a/other": 3})
    monkeypatch.setattr(os, "unlink", unlink)
    assert fates(site, f"{BOTH}\na 1", 2) == [Fate.DELETED, *[Fate.FAILED] * 3]
    assert copies(site) == KEPT


def test_a_root_that_left_the_configuration_is_refused(site):
    make(site.settings.data, {"a/lane/chunk": 9})
    site.connection.execute("INSERT INTO roots VALUES ('data/a/lane', '/moved/data/a/lane')")
    assert fates(site, "a 1") == [Fate.FAILED]
    assert left(site.settings.data / "a") == ["lane", "lane/chunk"]


def test_only_what_was_taken_leaves_a_watched_folder(new_site, tmp_path):
    with new_site(f"[[watch]]\npath = '{tmp_path}/w'\nquiet_seconds = 0") as site:
        make(tmp_path, {"w/a/taken": 3, "w/changed": 3})
        folder = WatchedFolder(
            site.settings.watched[1], site.connection, site.raw, DiskSpace(site.settings)
        )
        folder.take_ready(lambda: None)
        make(tmp_path, {"w/changed": 4, "w/untaken": 3})
        assert fates(site, f"{tmp_path} 1") == [Fate.DELETED, Fate.HELD, Fate.HELD]
    assert left(tmp_path / "w") == ["a", "changed", "untaken"]


def test_the_catalogue_knows_that_copies_have_gone(site):
    refused(site)
    assert fates(site, BOTH, 2, dry_run=True) == [Fate.DELETED] * 2
    assert copies(site) == KEPT
    assert fates(site, BOTH, 2) == [Fate.DELETED] * 2
    assert copies(site) == GONE
    assert left(site.home / "raw"), "A writer may be about to use this hour's folder."


@pytest.mark.parametrize(
    ("waiting", "days_held"),
    [
        ("INSERT INTO jobs (consumer, product_id, lane) VALUES ('action', 1, 'a')", None),
        ("UPDATE cursors SET position = 0 WHERE reader = 'router'", None),
        ("INSERT INTO deliveries (product_id, entry, action, fault) VALUES (1, '', '{}', '!')", 30),
        ("INSERT INTO links VALUES ('to campus', true, 'campus', 'ANY', '', 0)", 1),
    ],
)
def test_waiting_work_keeps_copies(site, waiting, days_held):
    refused(site)
    site.connection.execute(waiting)
    assert fates(site, "raw -01\nquarantine -01", (days_held or 999) - 0.1) == [Fate.HELD] * 2
    assert copies(site) == KEPT
    if days_held:
        assert fates(site, BOTH, days_held + 0.1) == [Fate.DELETED] * 2


def test_a_rule_above_the_raw_store_takes_the_same_care(new_site, tmp_path):
    with new_site(f"[storage]\nraw = '{tmp_path}/raw'") as site:
        site.queue(b"waiting")
        unqueued = write_raw(site.raw, [b"no row yet"], "new", "test")
        make(tmp_path, {"raw/20200101/00/orphan": 9, "other": 9})
        assert fates(site, f"{tmp_path} 1", 2) == [Fate.DELETED] * 2 + [Fate.HELD] * 2
        assert site.raw.exists(unqueued.raw_key)
        assert not site.raw.exists("20200101")


def test_holds_keep_copies_and_other_files(site):
    refused(site)
    make(site.settings.data, {"a/during": 1, "a/before": 3})
    now = datetime.now(UTC)
    place_hold(site.connection, Hold("storm", None, now - 2 * DAY, now + DAY, {}))
    place_hold(site.connection, Hold("model", None, None, None, {"dataset": ["gfs"]}))
    assert fates(site, f"{BOTH}\na 1", 2) == [Fate.DELETED, *[Fate.HELD] * 3]
    release_hold(site.connection, "storm")
    assert fates(site, f"{BOTH}\na 1", 2) == [Fate.DELETED] * 3


@pytest.mark.parametrize("is_retried", [False, True])
def test_a_killed_scour_is_finished_by_the_next(site, monkeypatch, is_retried):
    def die(*_, **__):
        raise KeyboardInterrupt

    file_id = refused(site)
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", die)
        for rule in BOTH.split("\n"):
            with pytest.raises(KeyboardInterrupt):
                fates(site, rule, 2)
    assert copies(site) == ((False, False), (True, True))
    requeue(site.connection, [file_id] * is_retried)
    assert fates(site, BOTH, 2) == [Fate.HELD if is_retried else Fate.DELETED] * 2
    assert copies(site) == (((True, False), (True, True)) if is_retried else GONE)


@pytest.mark.parametrize("root", ["raw", "quarantine"])
def test_a_retry_at_the_last_moment_keeps_its_copy(site, monkeypatch, root):
    def after_a_retry(*arguments, real=tables.marked_deleted):
        with site.database.connect() as other:
            requeue(other, [file_id])
        return real(*arguments)

    file_id = refused(site)
    monkeypatch.setattr(tables, "marked_deleted", after_a_retry)
    assert fates(site, f"{root} 1", 2) == [Fate.HELD]
    assert copies(site) == KEPT


def test_a_retry_that_has_yet_to_commit_keeps_its_copy(site):
    file_id = refused(site)
    with site.database.connect() as other, other.transaction():
        requeue(other, [file_id])
        assert fates(site, "raw 1", 2) == [Fate.HELD]
    assert copies(site) == KEPT


@pytest.mark.slow
def test_a_bucket_is_scoured_page_by_page(new_site, bucket, buckets):
    toml = f"[storage]\nraw = '{bucket}/raw'\nquarantine = '{bucket}/quarantine'"
    with new_site(toml) as site:
        refused(site)
        assert fates(site, BOTH) == []
        (excludes := site.home / "rules/scour_excludes.conf").write_text("raw/2024315")
        assert fates(site, "raw 1", 2) == [Fate.FAILED]
        excludes.unlink()
        assert fates(site, BOTH, 2) == [Fate.DELETED] * 2
        assert copies(site) == GONE
        products = [write_raw(site.raw, [b"%d" % n], "small", "test") for n in range(1005)]
        site.raw.sync()
        enqueue(site.connection, products)
        query = "UPDATE cursors SET position = (SELECT max(id) - 1 FROM products)"
        site.connection.execute(query)
        buckets.pipe(f"{bucket}/theirs", b"not ours")
        assert fates(site, f"{bucket} 1", 2) == [Fate.DELETED] * 1004 + [Fate.HELD]
        assert site.raw.keys("") == [products[-1].raw_key]
        assert buckets.exists(f"{bucket}/theirs")


def test_a_bucket_that_is_down_stops_no_other_rule(new_site, bucket):
    with new_site(f"[storage]\nraw = '{bucket}-absent/raw'") as site:
        make(site.settings.data, {"a/old": 3})
        assert [r.fate for r in started(site, "raw 1\na 1")] == [Fate.FAILED, Fate.DELETED]


def test_it_starts_without_the_slow_libraries():
    code = "import sys, rainshed.maintenance.retention.scour;"
    code += "print({'prefect', 'xarray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"
