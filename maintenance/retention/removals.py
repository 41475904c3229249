"""The record of each thing that a scour or a purge dealt with, and their totals."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from rich.filesize import decimal

from rainshed.wording import counted

_MOST_FAULTS = 20


class Fate(StrEnum):
    """What happened to something that a rule marked. In a dry run, DELETED means "would be"."""

    DELETED = "deleted"
    HELD = "held"
    LOGGED = "only logged"
    FAILED = "failed"


class Removal(NamedTuple):
    """One file or version that a scour or a purge dealt with.

    `what` is a path or a version, and `of` its folder or its group. `rule` starts with file:line.

    For a failure, `what` says what went wrong and what to do.
    """

    of: str
    what: str
    rule: str
    items: int = 1
    size: int = 0
    fate: Fate = Fate.DELETED
    # What `items` counts.
    unit: str = "file"


_listener: ContextVar[Callable[[Removal], None]] = ContextVar("listener", default=lambda _: None)


@contextmanager
def on_each_removal(listener: Callable[[Removal], None]) -> Iterator[None]:
    """Call `listener` with each removal that is tallied within the block.

    It is a context variable because a flow's parameters cannot hold a function.
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@dataclass
class Tally:
    """The counts and bytes of a sweep by group, rule, fate and unit, and its first faults."""

    sums: dict[tuple[str, str, Fate, str], list[int]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def add(self, removal: Removal) -> None:
        totals = self.sums.setdefault(
            (removal.of, removal.rule, removal.fate, removal.unit), [0, 0]
        )
        totals[0] += removal.items
        totals[1] += removal.size
        if removal.fate is Fate.FAILED and len(self.faults) < _MOST_FAULTS:
            self.faults.append(removal.what)

    def add_all(self, removals: Iterable[Removal]) -> "Tally":
        listener = _listener.get()
        for removal in removals:
            self.add(removal)
            listener(removal)
        return self

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [
            {"of": of, "rule": rule, "fate": fate.value, "items": n, "unit": unit, "bytes": size}
            for (of, rule, fate, unit), (n, size) in self.sums.items()
        ]

    def summary(self, dry_run: bool) -> str:
        """Return a sentence that counts what was deleted, each kind by its own name."""
        deleted, size = Counter[str](), 0
        for row in self.rows:
            if row["fate"] == Fate.DELETED:
                deleted[row["unit"]] += row["items"]
                size += row["bytes"]
        amounts = ", ".join(counted(count, unit) for unit, count in deleted.items())
        amounts = f"{amounts} ({decimal(size)})" if amounts else "nothing"
        return f"{'Would delete' if dry_run else 'Deleted'} {amounts}."
