"""Which datasets and feeds have gone silent, each judged by its own habits."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from rainshed.catalog.activity import catalogue_time, last_ids_at, latest_files
from rainshed.catalog.database import Database
from rainshed.dataset_settings import DatasetSettings
from rainshed.wording import lasting

# Habits are sampled at these ages, from a minute to 60 days, so the number of files is no matter.
_AGES = [timedelta(minutes=1.12**power) for power in range(101)]
# The usual gap is the one that this share of the time is spent in, or in shorter ones. A median
# of gaps would be that between the files of one model run.
_SHARE = 0.8
_GAPS_TO_SILENCE = 2
_SHORTEST_SILENCE = timedelta(minutes=10)
# Less than this is one delivery, not a habit.
_SHORTEST_HABIT, _FEWEST_GAPS = timedelta(hours=2), 3


@dataclass(frozen=True)
class Pulse:
    """`quiet` runs from `last`, or from the catalogue's making. No `limit` means no habit yet."""

    kind: Literal["dataset", "feed"]
    name: str
    last: datetime | None
    quiet: timedelta
    usual_gap: timedelta | None
    limit: timedelta | None

    @property
    def is_silent(self) -> bool:
        return self.limit is not None and self.quiet > self.limit

    def __str__(self) -> str:
        usual = f"; its usual gap is {lasting(self.usual_gap)}" if self.usual_gap else ""
        return f"the {self.kind} {self.name} has had no file for {lasting(self.quiet)}{usual}"


class _Gap(NamedTuple):
    """From one arrival to the next. `weight` is the time that it stands for."""

    start: datetime
    end: datetime
    weight: timedelta


def pulses(database: Database, datasets: Iterable[DatasetSettings]) -> list[Pulse]:
    """Of each dataset and feed with a file in the last 60 days or a limit; the silent first."""
    now = catalogue_time(database)
    limits = {
        dataset.name: timedelta(minutes=dataset.silent_after_minutes)
        for dataset in datasets
        if dataset.silent_after_minutes is not None
    }
    marks = last_ids_at(database, [now - age for age in _AGES])
    found = [*_of_datasets(database, now, marks, limits), *_of_feeds(database, now, marks[-1])]
    return sorted(found, key=lambda each: (not each.is_silent, not each.limit, each.kind, each.name))


def _of_datasets(
    database: Database, now: datetime, marks: list[int], limits: Mapping[str, timedelta]
) -> Iterable[Pulse]:
    distinct = sorted(set(marks))
    rows = database.rows(
        f"""
        WITH names AS MATERIALIZED (
            -- One that has only ever shared files with another has just the time of its change.
            SELECT name, coalesce({_arrival(str(2**63 - 1), is_after=False)}, updated) AS last
            FROM (SELECT name FROM datasets UNION SELECT unnest(%(limited)s::text[])) AS names
            LEFT JOIN datasets USING (name)
        )
        SELECT name, last, (SELECT min(applied) FROM migrations) AS founded,
            ARRAY(SELECT ARRAY[{_arrival("mark", is_after=False)},
                               {_arrival("mark", is_after=True)}]
                  FROM unnest(%(marks)s::bigint[]) AS mark) AS around
        FROM names WHERE last > %(oldest)s OR name = ANY(%(limited)s)
        """,
        {"limited": list(limits), "marks": distinct, "oldest": now - _AGES[-1]},
    )
    widths = [older - age for age, older in pairwise(_AGES)]
    for row in rows:
        around = dict(zip(distinct, row["around"], strict=True))
        sampled = zip((around[mark] for mark in marks), widths, strict=False)
        usual = _usual_gap([_Gap(ends[0], ends[1], width) for ends, width in sampled if all(ends)])
        quiet = now - (row["last"] or row["founded"])
        limit = limits.get(row["name"], _limit(usual))
        # A limit of nought says that it is never silent.
        yield Pulse("dataset", row["name"], row["last"], quiet, usual, limit or None)


def _arrival(file_id: str, *, is_after: bool) -> str:
    """SQL for when a dataset's last file up to this id came, or its first after it.

    Were the dataset asked for by equality, the planner might walk all files in order of id.
    """
    beyond, within, order = (">", "<=", "ASC") if is_after else ("<=", ">=", "DESC")
    return f"""(SELECT received FROM products WHERE id = (
        SELECT product_id FROM files
        WHERE (dataset, id) {beyond} (names.name, {file_id}) AND dataset {within} names.name
        ORDER BY dataset {order}, id {order} LIMIT 1))"""


def _of_feeds(database: Database, now: datetime, after: int) -> Iterable[Pulse]:
    """No index has feeds, so they are known only by the latest files."""
    times = defaultdict(list)
    for row in database.rows(
        f"SELECT feed, max(received) AS time FROM ({latest_files('feed, received')}) AS recent"
        " GROUP BY feed, date_bin('2 minutes', received, 'epoch') ORDER BY time",
        {"after": after},
    ):
        times[row["feed"]].append(row["time"])
    for feed, heard in times.items():
        usual = _usual_gap([_Gap(start, end, end - start) for start, end in pairwise(heard)])
        yield Pulse("feed", feed, heard[-1], now - heard[-1], usual, _limit(usual))


def _usual_gap(gaps: list[_Gap]) -> timedelta | None:
    if len({gap.start for gap in gaps}) < _FEWEST_GAPS:
        return None
    if max(gap.end for gap in gaps) - min(gap.start for gap in gaps) < _SHORTEST_HABIT:
        return None
    gaps = sorted(gaps, key=lambda gap: gap.end - gap.start)
    spent = list(accumulate(gap.weight for gap in gaps))
    usual = next(gap for gap, time in zip(gaps, spent, strict=True) if time >= spent[-1] * _SHARE)
    return usual.end - usual.start


def _limit(usual_gap: timedelta | None) -> timedelta | None:
    return None if usual_gap is None else max(usual_gap * _GAPS_TO_SILENCE, _SHORTEST_SILENCE)
