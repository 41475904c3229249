"""TAF (FM 51), as periods."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rainshed.decoders.text.collective import Collective
from rainshed.decoders.text.conditions import Weather, combine_groups
from rainshed.decoders.text.groups import GroupKind, in_old_form, read_groups
from rainshed.decoders.text.metar import STATION
from rainshed.decoders.text.taf_changes import CHANGE, REMARK, TafSection, Validity, split_sections
from rainshed.reports import Forecast

_PREFIX = r"(?:(?:TAF|AMD|COR|RTD) )*"
# The old form may have no time of issue, and may name its type after the station.
_START = re.compile(
    rf"\b{_PREFIX}{STATION} {_PREFIX}\d{{6}}(?:Z| \w{{5}}(?:G\d\d)?(?:KT|MPS))"
    rf"|\bTAF {STATION} \d{{4}}/"
)
_TYPE_ALONE = re.compile(r"TAF(?: (?:AMD|COR|RTD|\d{6}Z))*")
_REPORT = re.compile(
    rf"(?P<prefix>{_PREFIX}(?P<station>{STATION}) {_PREFIX})(?:(?P<issued>\d{{6}})Z? )?"
    r"(?P<stray>(?!TEMPO|BECMG|INTER|PROB|FM)\S+ )??"
    r"(?P<validity>\d{4} ?/ ?\d{4}|\d{8}|\d{6})Z?(?P<groups>(?: .*)?)"
)
# The oldest form gives only the hours of its validity, which a wind follows.
_REPORT_WITHOUT_DAYS = re.compile(
    rf"(?P<prefix>{_PREFIX}(?P<station>{STATION}) {_PREFIX})(?:(?P<issued>(?:\d\d){{2,3}})Z )?"
    r"(?P<stray>)(?P<validity>\d{4})(?P<groups> \w{5}(?:G\d\d)?(?:KT|MPS|KMH)\b.*)"
)
_CANCELLED = re.compile(r" (?:CNL|CNCLD?|CANCELL?ED)\b")
_CLOSING_REMARK = re.compile(r" (?:AMD NOT SKED|AMD LTD|LAST NO AMDS)\b")
_CHANGE_IN_REMARKS = re.compile(r"(?:BECMG|TEMPO|PROB\d\d) \d{4}/\d{4}|FM\d{6}(?= \w{5,8}KT)")
# Temperatures, wind shear, icing and turbulence have no columns.
_OF_TAF_ALONE = re.compile(
    r" (?:T[XN]?M?\d\d/(?:\d\d){1,2}Z|WS\d{3}/\S+|WSCONDS|[56][\dX]\d{4})(?= |$)"
)


def read(collective: Collective) -> Iterator[Forecast]:
    """Yield the bulletin's forecasts, and count the groups that they leave out."""

    def parse(text: str) -> Forecast:
        if not (report := _REPORT_WITHOUT_DAYS.fullmatch(text) or _REPORT.fullmatch(text)):
            raise ValueError("it does not start with a station and a period")
        station = report["station"]
        issued = collective.time_of(report["issued"]) if report["issued"] else collective.time
        figures = re.sub(r"\D", "", report["validity"])
        if len(figures) == 4:
            start = collective.time_of(f"{figures[:2]}00")
            figures = f"{start:%d%H}{figures[2:]}"
        validity = Validity.parse(figures, issued)
        groups = _without_closing_remarks(f" {report['stray'] or ''}".rstrip() + report["groups"])
        periods = []
        if not _CANCELLED.search(groups):
            periods = _periods(
                split_sections(groups, validity), validity.is_old, station, collective
            )
        if late := _CHANGE_IN_REMARKS.findall(report["groups"].partition("RMK")[2]):
            collective.count_unread(station, late, "it follows RMK, so that period is left out")
        amendment = collective.heading and (collective.heading.indicator or "").startswith("AA")
        is_revised = amendment or re.search("AMD |COR ", report["prefix"])
        correction = max(collective.correction, int(bool(is_revised)))
        raw = text[report.start("station") :]
        return Forecast(
            "taf", station, issued, validity.start, validity.end, periods, raw, correction
        )

    texts = (text for text in collective.split(_START) if not _TYPE_ALONE.fullmatch(text))
    return collective.parsed(texts, parse)


def _without_closing_remarks(text: str) -> str:
    text = text.partition("RMK")[0]
    remark = _CLOSING_REMARK.search(text)
    return text[: remark.start()] if remark and not CHANGE.search(text, remark.end()) else text


def _periods(
    sections: list[TafSection], is_old: bool, station: str, collective: Collective
) -> list[dict[str, Any]]:
    """Make a period of each section whose change group can be read, and count what is left."""
    stated = [_stated(section.text, is_old) for section in sections]
    if len(sections) == 1 and stated[0].unread and not any(stated[0][:3]):
        raise ValueError("none of its groups is known")
    periods = []
    for at, (section, conditions) in enumerate(zip(sections, stated, strict=True)):
        if not section.change or section.is_day_inferred:
            cause = f"its change group at {section.group.split()[0][:40]} is malformed"
            result = "its day is inferred" if section.change else "that period is left out"
            collective.count_unread(station, [section.group], f"{cause}, so {result}")
        if not section.change:
            continue
        period: dict[str, Any] = {"change": section.change, "start": section.start}
        if section.change in ("BASE", "FM"):
            period["end"] = _end_of_prevailing(section, sections[at + 1 :], sections)
        else:
            period |= {"end": section.end, "probability": section.probability}
        period |= conditions.values | conditions.elements
        if conditions.unread:
            period["unparsed"] = " ".join(conditions.unread)
            collective.count_unread(station, conditions.unread)
        raw = f"{section.group}{section.text}".strip()
        periods.append(period | {"weather": conditions.weather, "raw": raw})
    return periods


def _end_of_prevailing(
    section: TafSection, following: list[TafSection], every: list[TafSection]
) -> datetime | None:
    """Return when prevailing conditions end: at the next FM, or None if that is unreadable."""
    next_from = next((s for s in following if s.change == "FM" or s.may_be_from), None)
    if next_from and not next_from.start:
        return None
    if next_from and next_from.start == section.start:
        return section.start
    starts = [s.start for s in every if s.start and (s.change == "FM" or s.may_be_from)]
    return min((s for s in starts if section.start and s > section.start), default=section.end)


def _stated(text: str, is_old: bool) -> Weather:
    if remark := REMARK.search(text):
        text = text[: remark.start()]
    groups = read_groups(_OF_TAF_ALONE.sub("", text))
    if is_old:
        groups = list(map(in_old_form, groups))
    # A TAF has no group like a METAR's temperature, so that is what is left of something else.
    return combine_groups(
        [
            group._replace(kind=GroupKind.UNREADABLE)
            if group.kind is GroupKind.TEMPERATURE
            else group
            for group in groups
            if group.kind is not GroupKind.PRESSURE
        ]
    )
