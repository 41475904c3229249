"""METAMOD's `ftp_events`: lines of `dataset wait_minutes days_to_keep hour [hour ...]`."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from rainshed.errors import RuleError
from rainshed.findings import Finding, SourceLocation
from rainshed.names import checked_dataset
from rainshed.rules.files import (
    collecting_faults,
    errors_in,
    read_rule_file,
)
from rainshed.wording import counted

FTP_EVENTS = "ftp_events"
_FORM = "Write: dataset wait_minutes days_to_keep hour [hour ...]"
_DAY_MINUTES = 1440
_MOST_DAYS = 365_000


@dataclass
class FtpDataset:
    """What the lines of `ftp_events` say about one dataset.

    `waits` maps each hour to the minutes to wait. `days` is the days to keep, with 0 for ever, and
    `place` is the line that gave them.
    """

    place: SourceLocation
    days: float = 0
    waits: dict[int, float] = field(default_factory=dict)

    @property
    def keeping(self) -> str:
        """The line and its days to keep, as a purge reports them."""
        return f"{self.place.brief} ({self.days:g} day{'s' * (self.days != 1)})"

    def wait_at(self, now: datetime, zone: str) -> timedelta | None:
        """Return how long files must be quiet at this time, or None outside the listed hours.

        An hour that daylight saving skips counts as the next one.
        """
        hour = now.astimezone(ZoneInfo(zone)).hour
        before = (now - timedelta(hours=1)).astimezone(ZoneInfo(zone)).hour
        skipped = [(hour - back) % 24 for back in range(1, (hour - before) % 24)]
        waits = [self.waits[each] for each in (hour, *skipped) if each in self.waits]
        return timedelta(minutes=waits[0]) if waits else None


@dataclass
class FtpEvents:
    """The parsed file. A dataset that has a faulty line is left out altogether."""

    datasets: dict[str, FtpDataset] = field(default_factory=dict)
    remarks: list[Finding] = field(default_factory=list)
    exists: bool = False

    @property
    def faults(self) -> list[Finding]:
        return errors_in(self.remarks)

    def dataset_of(self, name: str) -> str | None:
        """Return the longest listed dataset that a file's name starts with."""
        fitting = (dataset for dataset in self.datasets if name.startswith(f"{dataset}_"))
        return max(fitting, key=len, default=None)

    def summary(self, zone: str) -> Iterator[Finding]:
        """Yield a note for each dataset that says when it is taken and how long it is kept."""
        for name, listed in self.datasets.items():
            times = ", ".join(f"{h:02} after {w:g} min" for h, w in sorted(listed.waits.items()))
            if len(waits := set(listed.waits.values())) == 1:
                hours = " ".join(f"{hour:02}" for hour in sorted(listed.waits))
                times = f"{hours} after {waits.pop():g} min"
            kept = f"{listed.days:g} days" if listed.days else "for ever"
            message = f"{name}_* is taken in the hours {times} of quiet ({zone}), and kept {kept}."
            yield listed.place.note(message)


def load_ftp_events(rules: Path) -> FtpEvents:
    events, file = FtpEvents(), rules / FTP_EVENTS
    text = None
    with collecting_faults(SourceLocation(file), events.remarks):
        text = read_rule_file(file)
    events.exists = text is not None or bool(events.remarks)
    faulty = set()
    for number, line in enumerate((text or "").split("\n"), 1):
        if words := line.partition("#")[0].split():
            place, before = SourceLocation(file, number), len(events.remarks)
            with collecting_faults(place, events.remarks):
                _add(events, words, place)
            if errors_in(events.remarks[before:]):
                faulty.add(words[0])
    events.datasets = {name: each for name, each in events.datasets.items() if name not in faulty}
    if events.exists and not (events.datasets or events.faults):
        message = f"It lists no dataset, so every file will go to quarantine. {_FORM}."
        events.remarks.append(SourceLocation(file).warning(message))
    return events


def _add(events: FtpEvents, words: list[str], place: SourceLocation) -> None:
    def remark(message: str) -> None:
        events.remarks.append(place.warning(message))

    if len(words) < 4:
        remark(f"It has {counted(len(words), 'field')}, and so is ignored. {_FORM}.")
        return
    name = checked_dataset(words[0])
    wait = _number(words[1], "wait_minutes", _MOST_DAYS)
    days = _number(words[2], "days_to_keep", _MOST_DAYS)
    if wrong := [word for word in words[3:] if not re.fullmatch(r"0*[0-9]{1,4}", word)]:
        raise RuleError(f"{wrong[0][:40]!r} is no hour. List each, from 0 to 23, between blanks.")
    hours = [int(word.lstrip("0") or 0) for word in words[3:]]
    if late := [hour for hour in hours if hour > 23]:
        remark(f"The hour {late[0]} never comes. Hours go from 0 to 23.")
    if wait >= _DAY_MINUTES:
        message = f"Unlike METAMOD, which would never fire, this waits the full {wait:g} minutes."
        events.remarks.append(place.note(message))
    listed = events.datasets.setdefault(name, FtpDataset(place, days))
    if listed.days != days:
        remark(
            f"Its days_to_keep is not the {listed.days:g} of line {listed.place.line}. "
            "Unlike METAMOD, which takes the last, this takes the longest. Make them the same."
        )
    if (days or math.inf) > (listed.days or math.inf):
        listed.place, listed.days = place, days
    listed.waits |= {hour: wait for hour in hours if hour <= 23}


def _number(word: str, what: str, most: int) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]{1,2})?", word) or float(word) > most:
        raise RuleError(f"{what} is {word[:40]!r}, and must be from 0 to {most}. {_FORM}.")
    return float(word)
