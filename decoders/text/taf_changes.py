"""Where each period of a TAF begins, and when it is valid.

Since November 2008 times have their day: `0512/0521`, `FM051430`. Before, a TAF's validity was
`051221`, and its changes had only hours: `TEMPO 1418`, `FM1430`.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from rainshed.decoders.text.groups import GROUP_ORDER, GroupKind, read_group, resembles
from rainshed.headings import resolve_day_time

# A period's day lies after the issue, by 30 hours at the most and a margin.
_DAYS_AHEAD = 10
_DAY = timedelta(days=1)
# GRADU and RAPID are the forerunners of BECMG.
_KEYWORDS = {"BECMG": "BECMG", "GRADU": "BECMG", "RAPID": "BECMG"}
_KEYWORDS |= {"TEMPO": "TEMPO", "INTER": "INTER"}
_KEYWORD = "|".join(_KEYWORDS)

# A keyword always begins a change group, even with no space before it or no times after it.
# An FM of turbulence is an Australian remark.
CHANGE = re.compile(
    r"FM ?(?P<from>\d+)Z?(?!\S)(?! (?:MOD|SEV)\S* TURB)"
    rf"|(?:PROB ?(?P<percent>\d\d)(?: ?(?P<likely>{_KEYWORD}))?|(?P<keyword>{_KEYWORD}))"
    r"(?: ?(?P<times>\d{4} ?/ ?\d{4}|\d{4})Z?(?!\S))?"
)
_DATED_PERIOD = re.compile(r"\d{4}/\d{4}")
_LIKE_A_PERIOD = re.compile(r"\S*\d{4}/\d{4}|\d{3,5}/\d{3,5}")
_HOURS = re.compile(r"(?:[01]\d|2[0-4]){2}")
# FMW005 and FE5005 are more likely to be a mistyped FEW005.
_LIKE_FM = re.compile(
    r"(?:\S?FM(?!W\d{3}$)\S*|(?:F\S?|\S?M|MF)\d{6}|F\SM\d{6}|[0-3]\d[0-2]\d[0-5]\d)Z?"
)
_LIKE_OLD_FM = re.compile(r"(?:F[^E]?|F\SM|\S?M|MF)\d{4}|FE[0-2]\d[03]0")
# Remarks, mostly military ones, which may follow any period.
REMARK = re.compile(
    r"(?<!\S)(?:AMD|COR|WND|AUTOMATED|LIMITED|LAST|NE?XT|FN\d{5}|FS\d{5}|T(?: M?\d\d){2}"
    r"|(?:FM ?\d+ )?(?:MOD|SEV)\S* TURB)(?!\S)"
)


class Validity(NamedTuple):
    """The period of a TAF. `is_old` says that it has the form from before 2008."""

    start: datetime
    end: datetime
    is_old: bool

    @classmethod
    def parse(cls, figures: str, issued: datetime) -> "Validity":
        """Read DDHHDDHH, or the DDHHHH of the old form."""
        start = resolve_day_time(figures[:4], issued, _DAYS_AHEAD)
        if len(figures) == 6:
            return cls(start, _next_time(figures[4:], start + timedelta(minutes=1)), True)
        end = resolve_day_time(figures[4:], start, _DAYS_AHEAD)
        if end < start:
            raise ValueError("it ends before it starts")
        return cls(start, end, False)

    def moment(self, figures: str) -> datetime:
        """Return the time of an FM. Raises ValueError unless it is within the validity."""
        if len(figures) == 6:
            time = resolve_day_time(figures, self.start, _DAYS_AHEAD)
        elif (self.is_old and len(figures) in (2, 4)) or self._can_only_be_hours(figures):
            time = _next_time(figures, self.start)
        else:
            raise ValueError(f"{figures} is not a day and a time")
        if not self.start <= time <= self.end:
            raise ValueError(f"{figures} is outside the forecast")
        return time

    def period(self, figures: str) -> tuple[datetime, datetime]:
        """Return a change's start and end. Raises ValueError unless they meet the validity."""
        if "/" in figures:
            start, end = (
                resolve_day_time(e.strip(), self.start, _DAYS_AHEAD) for e in figures.split("/")
            )
        elif (self.is_old and figures) or (
            self._can_only_be_hours(figures)
            and read_group(figures).kind is not GroupKind.VISIBILITY
        ):
            start = _next_time(figures[:2], self.start)
            end = _next_time(figures[2:], start + timedelta(minutes=1))
            # An amended TAF may keep a change that began before it.
            if end - _DAY - self.start > max(self.end - start, timedelta()):
                start, end = start - _DAY, end - _DAY
        else:
            raise ValueError("the change has no period")
        if end < start or end < self.start or start > self.end:
            raise ValueError(f"{figures} is outside the forecast")
        return start, end

    def _can_only_be_hours(self, figures: str) -> bool:
        """Tell whether four figures in a TAF of the new form are an old change group's time.

        They may also be a day and an hour, or an hour that comes twice in a long forecast.
        """
        days = (f"{day:%d}" for day in (self.start, self.start + _DAY, self.end))
        if len(figures) != 4 or figures[:2] in days:
            return False
        return _next_time(figures[:2], self.start) + _DAY >= self.end


def _next_time(figures: str, earliest: datetime) -> datetime:
    """Return the first time with this HH[MM] that is not before `earliest`."""
    hour, minute = int(figures[:2]), int(figures[2:] or 0)
    if minute >= 60 or (hour, minute) > (24, 0):
        raise ValueError(f"{figures} is not a time")
    time = earliest.replace(hour=hour % 24, minute=minute)
    return time if time >= earliest else time + _DAY


class TafSection(NamedTuple):
    """A change group and the text that it governs.

    `change` is None if the change group is malformed. Then `start` is set only for an FM whose
    time can still be told.
    """

    group: str
    text: str
    change: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    probability: float | None = None
    may_be_from: bool = False
    is_day_inferred: bool = False


def split_sections(text: str, validity: Validity) -> list[TafSection]:
    """Split what follows a TAF's validity at each change group, whether readable or not."""
    changes = list(CHANGE.finditer(text))
    edges = [change.start() for change in changes] + [len(text)]
    base = TafSection("", text[: edges[0]], "BASE", validity.start, validity.end)
    sections = _split_further(base, validity)
    for change, stop in zip(changes, edges[1:], strict=True):
        section = _section(change, text[change.end() : stop], validity)
        if section.change and not validity.is_old and len(change["from"] or change["times"]) == 4:
            section = section._replace(is_day_inferred=True)
        previous = sections[-1]
        # Without its mistyped PROB30, a TEMPO would pass for more likely than it is.
        if change["keyword"] and not previous.text.strip() and _is_like_prob(previous.group):
            section = TafSection(f"{sections.pop().group} {section.group}", section.text)
        sections += _split_further(section, validity)
    return sections


def _section(change: re.Match[str], text: str, validity: Validity) -> TafSection:
    try:
        if change["from"]:
            return TafSection(change[0], text, "FM", validity.moment(change["from"]), validity.end)
        start, end = validity.period(change["times"] or "")
    except ValueError:
        if change["from"] or change["times"]:
            return _malformed(change[0], text, validity, bool(change["from"]))
        times, _, rest = text.strip().partition(" ")
        if read_group(times).kind is GroupKind.UNREADABLE:
            return TafSection(f"{change[0]} {times}".strip(), f" {rest}")
        return TafSection(change[0], text)
    word = _KEYWORDS.get(change["keyword"] or change["likely"], "PROB")
    probability = int(change["percent"]) / 100 if change["percent"] else None
    return TafSection(change[0], text, word, start, end, probability)


def _malformed(group: str, text: str, validity: Validity, may_be_from: bool) -> TafSection:
    """Return the section of a malformed change group.

    A mistyped FM still ends the conditions before it, at the earliest time that it can mean.
    """
    times = []
    if may_be_from and (figures := re.search(r"\d{4,}(?![\dGKM])", group)):
        digits = figures[0]
        with suppress(ValueError):
            times.append(validity.moment(digits if len(digits) == 6 else f"{digits[:4]}00"))
        with suppress(ValueError):
            times.append(validity._replace(is_old=True).moment(digits))
    return TafSection(group, text, start=min(times, default=None), may_be_from=may_be_from)


def _split_further(section: TafSection, validity: Validity) -> list[TafSection]:
    """Split a section at each change group whose keyword is mistyped or left out."""
    sections = []
    words = section.text.split()
    while found := _unmarked_change(words, validity):
        first, last, may_be_from = found
        sections.append(section._replace(text=" ".join(["", *words[:first]])))
        group, words = " ".join(words[first:last]), words[last:]
        text = " ".join(["", *words])
        section = _continuation(section, group, text, validity) or _malformed(
            group, text, validity, may_be_from
        )
    return [*sections, section]


def _continuation(
    previous: TafSection, group: str, text: str, validity: Validity
) -> TafSection | None:
    """Read a further period under the same PROB or TEMPO, as some offices write them."""
    if previous.change in (None, "BASE", "FM") or not _DATED_PERIOD.fullmatch(group):
        return None
    with suppress(ValueError):
        start, end = validity.period(group)
        if previous.end and start >= previous.end:
            return previous._replace(group=group, text=text, start=start, end=end)
    return None


def _unmarked_change(words: list[str], validity: Validity) -> tuple[int, int, bool] | None:
    """Find the first such change group: its first word, its end, and whether it may be an FM."""
    kinds = [read_group(word).kind for word in words]
    if validity.is_old:  # M0400 is a visibility only in a METAR.
        kinds = [
            GroupKind.UNREADABLE if _LIKE_OLD_FM.fullmatch(word) else kind
            for word, kind in zip(words, kinds, strict=True)
        ]
    if GroupKind.UNREADABLE not in kinds and kinds.count(GroupKind.WIND) < 2:
        return None
    remark = REMARK.search(text := " ".join(words))
    remark_at = len(text[: remark.start()].split()) if remark else len(words)
    for at, word in enumerate(words):
        # Remarks have times and unknown words of their own, but no forecast follows those.
        is_stated = at < remark_at or any(kind in GROUP_ORDER for kind in kinds[at + 1 : at + 2])
        if kinds[at] is GroupKind.UNREADABLE:
            following = words[at + 1] if at + 1 < len(words) else ""
            has_times = bool(_LIKE_A_PERIOD.fullmatch(following) or _HOURS.fullmatch(following))
            if _is_like_a_keyword(word):
                return at, at + 1 + has_times, False
            if is_stated and _is_like_fm(word, validity) and "TURB" not in words[at : at + 3]:
                return at, at + 1, True
            if is_stated and _LIKE_A_PERIOD.fullmatch(word):
                has_keyword = 0 < at <= remark_at and kinds[at - 1] is GroupKind.UNREADABLE
                return at - has_keyword, at + 1, False
            if validity.is_old and at < remark_at and _is_hours_after_cloud(words, kinds, at):
                return at, at + 1 + has_times, False
    if (restart := _restarts(kinds[:remark_at])) is not None:
        return restart, restart + 1, True
    return None


def _restarts(kinds: list[GroupKind]) -> int | None:
    """Find where the order of groups begins anew with a wind, as it does after an FM."""
    for at in range(1, len(kinds) - 1):
        if kinds[at] is not GroupKind.WIND or not any(kind in GROUP_ORDER for kind in kinds[:at]):
            continue
        if kinds[at - 1] is GroupKind.UNREADABLE and (
            GroupKind.WIND in kinds[:at] or kinds[at + 1] is GroupKind.VISIBILITY
        ):
            return at - 1
        if kinds[at + 1] is GroupKind.VISIBILITY and {GroupKind.WIND, GroupKind.VISIBILITY} <= set(
            kinds[:at]
        ):
            return at
    return None


def _is_hours_after_cloud(words: list[str], kinds: list[GroupKind], at: int) -> bool:
    """Tell an old-form period of four figures from a bad visibility, by its place."""
    has_hours = any(_HOURS.fullmatch(word) for word in words[at : at + 2])
    return has_hours and (GroupKind.CLOUD in kinds[:at] or GroupKind.VISIBILITY in kinds[:at])


def _is_like_a_keyword(word: str) -> bool:
    return _is_like_prob(word) or any(resembles(word, keyword) for keyword in _KEYWORDS)


def _is_like_prob(word: str) -> bool:
    return word.startswith("PROB") or resembles(word, "PROB30") or resembles(word, "PROB40")


def _is_like_fm(word: str, validity: Validity) -> bool:
    return bool(_LIKE_FM.fullmatch(word) or (validity.is_old and _LIKE_OLD_FM.fullmatch(word)))
