"""Which rules a group of data gets, and which of its versions they delete."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Self

from rainshed.findings import SourceLocation
from rainshed.rules.purge.durations import duration_text
from rainshed.rules.routing.patterns import Pattern
from rainshed.wording import counted

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Condition:
    """A rule's condition on one key. Without a pattern, `text` is literal and ignores case.

    `glob` is the name with `*` that the pattern was made from, if it was.
    """

    key: str
    text: str
    pattern: Pattern | None = field(default=None, compare=False)
    takes_aliases: bool = True
    glob: str | None = field(default=None, compare=False)

    @classmethod
    def fullmatch(cls, key: str, pattern: Pattern, takes_aliases: bool = True) -> Self:
        """Make a condition whose pattern must match the entire value."""
        anchored = Pattern(pattern.text, rf"\A(?:{pattern.source.decode()})\z")
        return cls(key, f"/{pattern.text}/", anchored, takes_aliases)

    @property
    def spellings(self) -> list[str]:
        """The names that were typed, with `*` for any characters.

        A regex gives those of its alternatives that are plain names. Other text may have been
        meant as a list or a regex, as in "gfs, nam", so it also gives each of its parts.
        """
        typed = self.glob or (self.pattern.text if self.pattern else self.text)
        parts = [part.strip("^$() ") for part in re.split("[|,;/]", re.sub(r"\.[*+]", "*", typed))]
        if self.pattern and not self.glob:
            parts = [part for part in parts if re.fullmatch(r"[\w *-]+", part)]
        else:
            parts.insert(0, typed)
        return [part for part in dict.fromkeys(parts) if part.strip("*")]

    def is_met_by(self, names: Sequence[str]) -> bool:
        """Tell whether a value matches. `names` are our own name for it, then its aliases."""
        names = names if self.takes_aliases else names[:1]
        if self.pattern:
            return any(self.pattern.groups(name) is not None for name in names)
        return self.text.casefold() in map(str.casefold, names)


@dataclass(frozen=True)
class PurgeRule:
    """One purge rule: which groups of data it applies to, and what it keeps of each.

    A rule with no conditions is a default. Rules with the same conditions form one list.
    """

    place: SourceLocation
    conditions: tuple[Condition, ...] = ()
    versions: int | None = None
    period: timedelta | None = None
    period_from_newest: bool = False
    delta: timedelta | None = None
    round: timedelta | None = None
    round_is_added: bool = False
    wait: timedelta | None = None
    log_only: bool = False

    def __str__(self) -> str:
        return f"{self.place.brief} ({', '.join(self._terms()) or 'does nothing'})"

    @property
    def keeps_all(self) -> bool:
        return self.versions is not None and self.versions < 0

    @property
    def does_nothing(self) -> bool:
        return self.versions is None and self.period is None and self.delta is None

    @property
    def is_by_age_alone(self) -> bool:
        """Whether it judges each time without regard to the others."""
        is_counted = self.versions is not None or self.delta is not None
        return self.period is not None and not (is_counted or self.period_from_newest)

    def cutoff(self, base: datetime) -> datetime:
        """Return the time before which data is older than the period, counted back from `base`."""
        if self.period is None or self.period >= base - _EARLIEST:
            return _EARLIEST
        return base - self.period

    def marks(
        self, newest_first: Sequence[datetime], now: datetime, last_insertion: datetime | None
    ) -> dict[datetime, bool]:
        """Map each time to True (keep) or False (purge). Times left undecided are omitted."""
        if self.does_nothing or not newest_first:
            return {}
        cutoff = self.cutoff(newest_first[0] if self.period_from_newest else now)
        limit = self.versions
        if limit is not None and self.wait and last_insertion and now - last_insertion < self.wait:
            limit += 1
        if self.delta is None:
            return {
                time: time >= cutoff and (limit is None or number < limit)
                for number, time in enumerate(newest_first)
            }
        marks: dict[datetime, bool] = {}
        slots: set[timedelta] = set()
        for time in newest_first:
            slot = self._rounded(time - _EPOCH)
            if slot % self.delta:
                marks[time] = False
            elif limit is None:
                marks[time] = time >= cutoff
            elif len(slots) < limit:
                marks[time] = self.round is not None or time >= cutoff
                slots |= {slot} if marks[time] else set()
            elif self.round is not None:
                marks[time] = False
        return marks

    def _rounded(self, since_epoch: timedelta) -> timedelta:
        if self.round is None:
            return since_epoch
        if self.round_is_added:
            return since_epoch + self.round
        return (since_epoch + self.round / 2) // self.round * self.round

    def _terms(self) -> Iterable[str]:
        if self.versions is not None:
            yield "keeps all" if self.keeps_all else counted(self.versions, "version")
        if self.period is not None:
            yield duration_text(self.period) + " from the newest" * self.period_from_newest
        if self.delta:
            yield f"every {duration_text(self.delta)}"
            if self.round:
                how = "plus" if self.round_is_added else "to the nearest"
                yield f"{how} {duration_text(self.round)}"
        if self.log_only:
            yield "log only"


class RuleSet:
    """The rules of one kind. Its data is grouped by `keys`."""

    def __init__(
        self,
        keys: Iterable[str],
        rules: Iterable[PurgeRule],
        names_of: Callable[[str, str], Sequence[str]] = lambda key, value: [value],
    ) -> None:
        self.keys = tuple(dict.fromkeys(keys))
        self._rules = tuple(rules)
        self._lists = _by_conditions(self._rules)
        self.names_of = names_of

    def rules(self) -> Sequence[PurgeRule]:
        return self._rules

    def rules_for(self, values: Mapping[str, str]) -> Sequence[PurgeRule]:
        """Return the rules for a group: the matching list with the most literal values.

        If several lists tie, all are returned. If none matches, the defaults are.
        """
        names = {key: self.names_of(key, values.get(key) or "") for key in self.keys}
        by_literals: dict[int, list[PurgeRule]] = defaultdict(list)
        for conditions, rules in self._lists.items():
            if conditions and all(each.is_met_by(names[each.key]) for each in conditions):
                by_literals[sum(each.pattern is None for each in conditions)] += rules
        return by_literals[max(by_literals)] if by_literals else self._lists.get((), [])

    def horizon(self, now: datetime) -> datetime | None:
        """Return the time from which no rule deletes anything, or None if there is none."""
        bounds = [horizon(rules, now) for rules in self._lists.values()]
        return None if None in bounds else max(filter(None, bounds), default=_EARLIEST)


def horizon(rules: Sequence[PurgeRule], now: datetime) -> datetime | None:
    """Return the time from which these rules delete nothing, or None if there is none."""
    if any(rule.keeps_all for rule in rules):
        return _EARLIEST
    if not all(rule.is_by_age_alone or rule.does_nothing for rule in rules):
        return None
    by_age = [rule for rule in rules if rule.is_by_age_alone]
    deciding = [rule for rule in by_age if not rule.log_only] or by_age
    return min((rule.cutoff(now) for rule in deciding), default=_EARLIEST)


def times_to_delete(
    rules: Sequence[PurgeRule],
    times: Iterable[datetime],
    now: datetime,
    last_insertion: datetime | None,
) -> dict[datetime, PurgeRule]:
    """Return the times to delete, newest first, each with a rule that marked it.

    Where that rule is `log_only`, the time is only to be reported. The future is left alone.
    """
    if not rules or any(rule.keeps_all for rule in rules):
        return {}
    past = sorted({time for time in times if time <= now}, reverse=True)
    # Lists that tie must agree.
    verdicts = [
        _deleted_by_list(each, past, now, last_insertion) for each in _by_conditions(rules).values()
    ]
    return {
        time: max((verdict[time] for verdict in verdicts), key=lambda rule: rule.log_only)
        for time in past
        if all(time in verdict for verdict in verdicts)
    }


def _deleted_by_list(
    rules: Sequence[PurgeRule],
    past: Sequence[datetime],
    now: datetime,
    last_insertion: datetime | None,
) -> dict[datetime, PurgeRule]:
    """Return what one list of rules deletes, with what its `log_only` rules would delete."""
    marked = [(rule, rule.marks(past, now, last_insertion)) for rule in rules]
    enforced = [(rule, marks) for rule, marks in marked if not rule.log_only]
    return _unprotected(marked) | _unprotected(enforced)


def _unprotected(
    marked: Sequence[tuple[PurgeRule, dict[datetime, bool]]],
) -> dict[datetime, PurgeRule]:
    """Return the times that some rule marks and none keeps, each with the first such rule."""
    kept = {time for _, marks in marked for time, keep in marks.items() if keep}
    return {time: rule for rule, marks in reversed(marked) for time in marks if time not in kept}


def _by_conditions(rules: Iterable[PurgeRule]) -> dict[tuple[Condition, ...], list[PurgeRule]]:
    lists: dict[tuple[Condition, ...], list[PurgeRule]] = {}
    for rule in rules:
        lists.setdefault(rule.conditions, []).append(rule)
    return lists
