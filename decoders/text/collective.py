"""A bulletin's body as a series of reports, any of which may be unreadable."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from typing import TypeVar

from rainshed.findings import Finding
from rainshed.headings import Heading, resolve_day_time
from rainshed.wording import counted

# The longest real TAF is a third of this. The libraries' time grows faster than a report's length.
LONGEST_REPORT = 4000
_NAMED_IN_A_FINDING = 10

_EQUALS = re.compile("=")
_NOISE = re.compile(r"\\x[0-9a-f]{2}|[^!-~]+")
# A report that has a wind is not NIL, whichever of its other groups says so.
_NIL = re.compile(r"(?:(?!\w*\d(?:KT|MPS) )\S+ ){0,5}(?:NIL|FINO)(?: .{0,20})?")

Parsed = TypeVar("Parsed")


@dataclass
class Collective:
    """The body of a bulletin, which splits it into reports and collects their faults.

    `time` is the heading's. `unparsed` gathers each unreadable report, with the cause.
    """

    body: str
    heading: Heading | None
    time: datetime
    reports: int = 0
    unparsed: list[tuple[str, str]] = field(default_factory=list)
    _unread_count: int = 0
    _unread_examples: list[str] = field(default_factory=list)

    @property
    def correction(self) -> int:
        return self.heading.correction if self.heading else 0

    def time_of(self, figures: str) -> datetime:
        """Resolve a report's DDHHMM, or the HHMM of older forms. Raises ValueError."""
        if len(figures) == 6:
            return resolve_day_time(figures, self.time)
        if not self.heading:
            raise ValueError("it has no day, and no heading gives one")
        days = (self.time + timedelta(days=days) for days in (-1, 0, 1))
        times = (resolve_day_time(f"{day:%d}{figures}", day) for day in days)
        return min(times, key=lambda time: abs(time - self.time))

    def split(self, start: re.Pattern[str], end: re.Pattern[str] = _EQUALS) -> Iterator[str]:
        """Yield each report as one line. If its `end` is missing, the next `start` ends it."""
        for ended in end.split(self.body):
            text = " ".join(_NOISE.sub(" ", ended).upper().split())
            text = text.removesuffix("NNNN")  # It ends a message on a telegraph circuit.
            edges = [0, *(match.start() for match in start.finditer(text)), len(text)]
            yield from filter(None, (text[a:b].strip() for a, b in pairwise(edges)))

    def parsed(self, texts: Iterable[str], parse: Callable[[str], Parsed]) -> Iterator[Parsed]:
        """Parse each report but the NIL ones. If `parse` raises ValueError, note the cause."""
        for text in texts:
            if _NIL.fullmatch(text):
                continue
            self.reports += 1
            try:
                if len(text) > LONGEST_REPORT:
                    raise ValueError(f"it is over {LONGEST_REPORT:,} characters long")
                yield parse(text)
            except ValueError as error:
                self.unparsed.append((text, str(error)))

    def count_unread(self, station: str, groups: list[str], cause: str | None = None) -> None:
        """Note groups that were left out of a report which is otherwise stored."""
        self._unread_count += len(groups)
        for group in groups[: _NAMED_IN_A_FINDING - len(self._unread_examples)]:
            example = f"{group[:40]!r} of {station}"
            self._unread_examples.append(f"{example} ({cause})" if cause else example)

    def findings(self) -> Iterator[Finding]:
        """Yield a warning for the reports that cannot be parsed, and one for the bad groups."""
        if self.unparsed:
            named = (f"{text[:60]!r} ({why})" for text, why in self.unparsed[:_NAMED_IN_A_FINDING])
            message = (
                f"{len(self.unparsed)} of its {self.reports} reports cannot be parsed, and are "
                f"kept only in its text: {'; '.join(named)}"
            )
            yield Finding("warn", "report", message)
        if self._unread_count:
            message = (
                f"{counted(self._unread_count, 'group')} cannot be read, and the rest of each "
                f"report is stored: {'; '.join(self._unread_examples)}"
            )
            yield Finding("warn", "group", message)
