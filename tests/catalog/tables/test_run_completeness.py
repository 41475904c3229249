import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from rainshed.catalog import Catalog
from rainshed.catalog.requests import parse_request
from rainshed.catalog.tables import files
from rainshed.catalog.tables.declarations import read_declarations
from rainshed.catalog.tables.expected_fields import Checklist
from rainshed.catalog.tables.run_completeness import announce_late, recount_runs
from rainshed.cli.main import app
from rainshed.config.settings import Settings
from rainshed.errors import NotFoundError, RequestError, SettingsError
from rainshed.maintenance.health import status_report
from rainshed.tasks.batch import claim, open_batch
from rainshed.tasks.decode import decode
from rainshed.tasks.fetch import fetch
from rainshed.tasks.housekeeping import do_housekeeping
from rainshed.tasks.record import record
from rainshed.tasks.store import store
from rainshed.tasks.validate import validate
from tests.support.docs import blocks
from tests.support.grib_samples import message
from tests.support.run_samples import expect

NEW_YEAR = datetime(2024, 1, 1, tzinfo=UTC)
TWO_STEPS = 'steps = [0, 6]\nparams = "t"\n'


def told(site):
    return [(run.status, run.time) for run in site.catalog.subscribe_runs(after=0, timeout=0)]


def statuses(site):
    return list(site.catalog.runs()["status"])


def test_a_run_is_announced_once_when_its_last_field_is_stored(site):
    expect(
        site,
        'steps = "0/to/6/by/6"\nparams = ["T", 131]\nlevels = "500/850"\n'
        '[[dataset.expect]]\nparams = "2t"\n[[dataset.expect]]\nparams = "tp"\nsteps = 6\n',
    )
    aloft = itertools.product((0, 6), (500, 850), "tu")
    first, *rest = [message(*key, value=280 if key[2] == "t" else 5) for key in aloft]
    site.ingest(b"".join([*rest, message(0, None, "2t"), message(12)]))
    site.ingest(message(), dataset="other")
    runs = site.catalog.runs()
    assert list(runs["status"]) == ["arriving", "undeclared"]
    assert list(runs.loc[0, ["fields", "expected", "lacking"]]) == [9, 11, 3]
    lacking = ["step=0,param=t,levelist=500", "step=6,param=2t", "step=6,param=tp"]
    assert site.catalog.missing("gfs", "2024-01-01") == lacking
    printed = CliRunner().invoke(app, ["runs", "g*", "--json", "--home", str(site.home)]).stdout
    assert json.loads(printed)["missing"] == lacking
    assert lacking[0] in CliRunner().invoke(app, ["runs", "--home", str(site.home)]).stdout

    site.ingest(message(6, None, "2t") + message("0-6", None, "tp", value=1))
    (site.home / "rules/validation.toml").write_text(
        '[[expect]]\ndataset = "*"\nvariables = "t"\nrange = [200, 300]\naction = "quarantine"'
    )
    assert site.ingest(message(value=400))["status"] == "quarantined"
    assert told(site) == []
    site.ingest(first)
    site.ingest(first)
    site.ingest(message(value=270))
    assert told(site) == [("complete", NEW_YEAR)]
    with Catalog(site.database_url) as by_url:
        assert by_url.missing("gfs", NEW_YEAR) == []
        assert list(by_url.runs("gfs", time="2024-01")["status"]) == ["complete"]
        assert by_url.runs(time="2023").empty
    assert len(list(site.catalog.subscribe(after=0, timeout=0))) == 6
    with pytest.raises(NotFoundError, match="Nothing is expected"):
        site.catalog.missing("other", NEW_YEAR)
    with pytest.raises(RequestError, match="subscribe_runs"):
        site.catalog.subscribe(status="complete")


@pytest.mark.slow
def test_of_two_workers_that_record_the_last_files_at_once_one_announces(site):
    expect(site, TWO_STEPS)
    hours, together, in_turn = range(4), threading.Barrier(2, timeout=60), threading.Lock()

    def work(file_ids):
        with site.another_worker() as worker:
            for file_id in file_ids:
                with open_batch(worker, claim(worker, [file_id])) as batch:
                    with in_turn:
                        stored = store(validate(decode(fetch(batch))))
                    together.wait()
                    record(stored)

    shares = [[site.queue(message(step, time=100 * hour)) for hour in hours] for step in (0, 6)]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(work, shares))
    assert told(site) == [("complete", NEW_YEAR + timedelta(hours=hour)) for hour in hours]


def test_a_failure_while_recording_neither_loses_nor_doubles_the_announcement(site, monkeypatch):
    expect(site, TWO_STEPS)
    file_id = site.queue(message(0) + message(6))
    with monkeypatch.context() as patch:
        patch.setattr(files, "append_events", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            site.work()
    assert (told(site), statuses(site)) == ([], ["arriving"])
    site.retry(file_id)
    site.retry(file_id)
    assert told(site) == [("complete", NEW_YEAR)]


@pytest.mark.slow
def test_late_runs_and_cycles_that_never_came_are_announced_once(site):
    # The next cycle is hours away, so none becomes late during the test.
    first = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=42)
    cycles = [first + timedelta(hours=12 * n) for n in range(4)]
    hours = sorted({cycle.hour for cycle in cycles})
    expect(site, f"{TWO_STEPS}cycles = {hours}\nlate_after_minutes = 1\n")
    do_housekeeping(site)
    assert told(site) == []

    # As if it had been declared shortly before the first.
    site.connection.execute(
        "UPDATE declarations SET since = %(t)s, watched = %(t)s", {"t": first - timedelta(hours=3)}
    )
    of_first = {"date": int(f"{first:%Y%m%d}"), "time": first.hour * 100}
    site.ingest(message(0, **of_first))
    site.ingest(message(0))
    assert statuses(site) == ["arriving"] + ["late"] * len(cycles)
    do_housekeeping(site)
    do_housekeeping(site)
    assert told(site) == [("late", cycle) for cycle in cycles]
    partial, absent, *_ = site.catalog.subscribe_runs(status="late", after=0, timeout=0)
    assert (partial.missing, absent.missing) == (["step=6,param=t"], ["step=0/6,param=t"])

    def is_a_problem():
        problems = status_report.counts(site.database)["problems"]
        return any(f"gfs {first:%Y-%m-%d %H:%M} is late" in problem for problem in problems)

    assert is_a_problem()
    site.ingest(message(6, **of_first))
    assert told(site)[len(cycles) :] == [("complete", first)]
    assert not is_a_problem()


def test_stored_runs_are_judged_by_each_new_declaration(site):
    site.ingest(message(0) + message(6) + message(0, time=1200))
    expect(site, f"{TWO_STEPS}late_after_minutes = 1\n")
    announce_late(site.connection)
    assert (statuses(site), told(site)) == (["complete", "incomplete"], [])
    expect(site, "steps = 0\n")
    assert told(site) == [("complete", NEW_YEAR + timedelta(hours=12))]
    expect(site, "")
    assert statuses(site) == ["undeclared"] * 2


@pytest.mark.slow
def test_a_wiped_run_is_no_longer_complete_and_is_not_late(site):
    expect(site, f"{TWO_STEPS}cycles = 0\nlate_after_minutes = 1\n")
    site.ingest(message(0) + message(6))

    def wipe(step):
        site.connection.execute("DELETE FROM fields WHERE key ->> 'step' = %s", [step])
        recount_runs(site.connection, "gfs", [NEW_YEAR])
        announce_late(site.connection)

    wipe("6")
    assert statuses(site) == ["incomplete"]
    assert site.catalog.missing("gfs", NEW_YEAR) == ["step=6,param=t"]
    wipe("0")
    assert (statuses(site), len(told(site))) == ([], 1)
    site.ingest(message(0, value=270) + message(6, value=270))
    assert told(site) == [("complete", NEW_YEAR)] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('steps = "0/to"', "'to' is not a step"),
        ('params = "t,u"', "cannot be among its params"),
        ('members = "all"', "which members"),
        ("levels = true", "give a list"),
        ("steps = 0\ncycles = [0]", "needs late_after_minutes"),
        ("steps = 0\ncycles = [25]\nlate_after_minutes = 5", "cycles ="),
        ("late_after_minutes = 5", "needs steps"),
        ("[[dataset.expect]]", "is empty"),
        ('params = "t/u"\n[[dataset.expect]]\nparams = "U"', "two blocks expect param=u"),
        ('steps = "0/to/9999"\nmembers = "0/to/9999"', "at most"),
        ('[[dataset]]\nname = "gfs"', "two sections"),
    ],
)
def test_a_faulty_declaration_is_named(tmp_path, text, cause):
    (tmp_path / "rainshed.toml").write_text(f'[[dataset]]\nname = "gfs"\n{text}')
    with pytest.raises(SettingsError, match=cause):
        read_declarations(Settings.load(tmp_path).dataset)


def test_the_example_declaration_expects_what_the_page_says(tmp_path):
    (tmp_path / "rainshed.toml").write_text(*blocks("runs.md", "toml"))
    assert read_declarations(Settings.load(tmp_path).dataset)["gfs"].expected == 9 * 3 * 2 + 9 + 8


AXES = {"step": ["0", "6", "12", "18", "24"], "number": ["4", "3", "2", "1"], "param": ["t", "u"]}
EVERY_FIELD = list(itertools.product(*AXES.values()))


@given(st.sets(st.sampled_from(EVERY_FIELD)))
def test_the_missing_requests_name_each_lacking_field_once(lacking):
    checklist = Checklist([list(AXES.items())])
    met = checklist.full_bitmap()
    for field in set(EVERY_FIELD) - lacking:
        checklist.mark_present(met, dict(zip(AXES, field, strict=True)))
    named = []
    for text in checklist.missing(met):
        request = parse_request(dict(part.split("=") for part in text.split(",")))
        named += itertools.product(*request.values.values())
    assert (sorted(named), checklist.count_missing(met)) == (sorted(lacking), len(lacking))
