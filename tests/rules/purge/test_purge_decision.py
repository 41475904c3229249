from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainshed.findings import SourceLocation
from rainshed.rules.purge.model import PurgeRule, RuleSet, times_to_delete
from tests.support.purge_samples import load, rule_set

NOW = datetime(2025, 3, 15, 12, 40, tzinfo=UTC)


def at(text):
    day, _, clock = text.rpartition("/")
    return datetime.fromisoformat(f"2025-03-{day or 15}T{clock}Z")


N2 = "<versionsToKeep>2</versionsToKeep>"
WAITING = [f"{N2}<modTimeToWait>00-00:15:00</modTimeToWait>"]
EXAMPLES = [
    ([f"{N2}<period>01-00:00:00</period>"], "12:00 14/12:00 14/00:00", None, "12:00"),
    (WAITING, "12:00 06:00 00:00 14/18:00", "12:30", "12:00 06:00 00:00"),
    (WAITING, "12:00 06:00 00:00 14/18:00", "12:25", "12:00 06:00"),
    (["<period>~00-06:00:00</period>"], "14/12:00 14/06:00 14/05:59", None, "14/12:00 14/06:00"),
    (
        [f"{N2}<delta>=00-03:00:00</delta><round>00-01:00:00</round>"],
        "12:10 11:30 11:29 09:20 08:55 06:00",
        None,
        "12:10 11:30 09:20",
    ),
    (
        [N2, f"{N2}<delta>=01-00:00:00</delta><round>+00-12:00:00</round>"],
        "12:00 06:00 00:00 14/12:00 13/12:00",
        None,
        "12:00 06:00 14/12:00",
    ),
    (
        ["<versionsToKeep>1</versionsToKeep><delta>=00-06:00:00</delta>"],
        "12:00 09:00 06:00 00:00",
        None,
        "12:00 06:00 00:00",
    ),
]


@pytest.mark.parametrize(("bodies", "times", "inserted", "kept"), EXAMPLES)
def test_the_worked_examples(tmp_path, bodies, times, inserted, kept):
    text = rule_set(*(f"<defaultRule>{body}</defaultRule>" for body in bodies))
    rules = load(tmp_path, grid=text).sets["grid"].rules_for({})
    gone = times_to_delete(rules, map(at, times.split()), NOW, inserted and at(inserted))
    assert [time for time in times.split() if at(time) not in gone] == kept.split()


def plain_marks(rule, times, inserted):
    """The table of marks, row by row, in whole seconds."""
    keep, purge = set(), set()
    n = rule.versions
    if n is not None and rule.wait and inserted and NOW - inserted < rule.wait:
        n += 1
    base = times[0] if times and rule.period_from_newest else NOW
    recorded = set()
    for index, t in enumerate(times):
        old = rule.period is not None and t < base - rule.period
        if rule.delta is None:
            if n is not None:
                (purge if index >= n or old else keep).add(t)
            elif rule.period is not None:
                (purge if old else keep).add(t)
            continue
        r = int(t.timestamp())
        if rule.round:
            step = int(rule.round.total_seconds())
            below = r - r % step
            nearest = below if r - below < below + step - r else below + step
            r = r + step if rule.round_is_added else nearest
        if r % int(rule.delta.total_seconds()):
            purge.add(t)
        elif n is None:
            (purge if old else keep).add(t)
        elif rule.round:
            if len(recorded) < n:
                recorded.add(r)
                keep.add(t)
            else:
                purge.add(t)
        elif len(keep) < n:
            (purge if old else keep).add(t)
    return keep, purge


def plainly_deleted(rules, times, inserted):
    if any(rule.versions is not None and rule.versions < 0 for rule in rules):
        return set()
    past = sorted({t for t in times if t <= NOW}, reverse=True)
    marks = [plain_marks(rule, past, inserted) for rule in rules if not rule.log_only]
    return {t for t in past if any(t in p for _, p in marks) and not any(t in k for k, _ in marks)}


def lengths(*minutes):
    return st.none() | st.sampled_from([timedelta(minutes=each) for each in minutes])


PLACE = st.just(SourceLocation(Path("rules.xml"), 1))
ANY_RULE = st.builds(
    PurgeRule,
    PLACE,
    versions=st.none() | st.sampled_from([-1, 0, 1, 1, 2, 2, 3, 5]),
    period=lengths(0, 40, 160, 600),
    period_from_newest=st.booleans(),
    delta=lengths(30, 60, 180),
    round=lengths(20, 60, 120),
    round_is_added=st.booleans(),
    wait=lengths(10, 60),
    log_only=st.sampled_from([False, False, True]),
)
BY_AGE = st.builds(PurgeRule, PLACE, period=lengths(0, 40, 160, 600), log_only=st.booleans())
TIME = st.integers(-12, 90).map(lambda steps: NOW - timedelta(minutes=10 * steps))
TIMES = st.lists(TIME, min_size=4, max_size=30)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(ANY_RULE, max_size=3), TIMES, st.none() | TIME)
def test_the_decision_is_that_of_a_plain_restatement(rules, times, inserted):
    gone = times_to_delete(rules, times, NOW, inserted)
    deleted = {time for time, rule in gone.items() if not rule.log_only}
    assert deleted == plainly_deleted(rules, times, inserted)
    past = sorted({t for t in times if t <= NOW}, reverse=True)
    assert all(time in plain_marks(rule, past, inserted)[1] for time, rule in gone.items())


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(BY_AGE | ANY_RULE, max_size=2) | st.lists(BY_AGE, max_size=3), TIMES)
def test_the_times_before_the_horizon_are_enough(rules, times):
    horizon = RuleSet([], rules).horizon(NOW)
    early = [time for time in times if horizon is None or time < horizon]
    assert times_to_delete(rules, early, NOW, None) == times_to_delete(rules, times, NOW, None)


def test_the_future_pushes_nothing_out_and_a_vast_period_keeps_all():
    place, times = SourceLocation(Path("r")), [at("12:00"), at("06:00"), at("30/00:00")]
    for rule in (
        PurgeRule(place, versions=2),
        PurgeRule(place, period=timedelta(hours=6), period_from_newest=True),
        PurgeRule(place, period=timedelta(days=999_999)),
    ):
        assert times_to_delete([rule], times, NOW, None) == {}
    logged = PurgeRule(place, versions=1, log_only=True)
    assert times_to_delete([logged], times, NOW, None) == {at("06:00"): logged}
