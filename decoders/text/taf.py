"""TAF (FM 51), as periods."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rainshed.decoders.text.collective import Collective
from rainshed.decoders.text.metar import conditions
from rainshed.headings import resolve
from rainshed.reports import Forecast

# A period's day lies after the issue, by 30 hours at the most and a margin.
_DAYS_AHEAD = 10

_PREFIX = r"(?:(?:TAF|AMD|COR|RTD) )*"
_STATION = r"(?!AMD |COR |RTD )[A-Z][A-Z0-9]{3}"
_START = re.compile(rf"\b{_PREFIX}{_STATION} (?:AMD |COR )?\d{{6}}Z|\bTAF {_STATION} \d{{4}}/")
_TYPE_ALONE = re.compile(r"TAF(?: (?:AMD|COR|RTD|\d{6}Z))*")
_REPORT = re.compile(
    rf"(?P<prefix>{_PREFIX}(?P<station>{_STATION}) (?:AMD |COR )?)(?:(?P<issued>\d{{6}})Z? )?"
    r"(?P<start>\d{4})/(?P<end>\d{4})(?P<groups>(?: .*)?)"
)
_CHANGE = re.compile(
    r" (?:FM ?(?P<from>\d{6})|(?:PROB(?P<percent>\d\d))? ?(?P<word>BECMG|TEMPO|INTER)?"
    r"(?<=\d|G|O|R)(?(word) ?| )(?P<start>\d{4})/(?P<end>\d{4}))(?= |$)"
)
_REMARKS = re.compile(r" (?:RMK|AMD NOT SKED|AMD LTD|LAST NO AMDS)\b")
# What is left of a change group that is mistyped.
_BROKEN_CHANGE = re.compile(r" (?:FM ?\d|(?:BECMG|TEMP[O0]|INTER|PROB\d\d)\b|\d{4}/\d{4}\b)\S*")
_CHANGE_WORD = re.compile(r" (?:FM\d|(?:BECMG|TEMP[O0]|INTER|PROB\d\d)\b)\S*")
# Military remarks, which may follow any period.
_ASIDE = re.compile(r" (?:AMD|COR|WND|AUTOMATED|LIMITED|LAST|NE?XT|FN\d{5})\b.*")
# Temperatures, wind shear, icing and turbulence would be misread as groups of a METAR.
_OF_TAF_ALONE = re.compile(r" (?:T[XN]?M?\d\d/\d{4}Z|WS\d{3}/\S+|[56]\d{5}|QNH\d{4}INS)(?= |$)")


def read(collective: Collective) -> Iterator[Forecast]:
    def parse(text: str) -> Forecast:
        if not (report := _REPORT.fullmatch(text)):
            raise ValueError("it does not start with a station and a period")
        issued = resolve(report["issued"], collective.time) if report["issued"] else collective.time
        start, end = (resolve(report[edge], issued, _DAYS_AHEAD) for edge in ("start", "end"))
        if end < start:
            raise ValueError("it ends before it starts")
        groups = _REMARKS.split(report["groups"])[0]
        periods = [] if "CNL" in groups else _periods(groups, report["station"], start, end)
        amendment = collective.heading and (collective.heading.indicator or "").startswith("AA")
        is_revised = amendment or re.search("AMD |COR ", report["prefix"])
        correction = max(collective.correction, int(bool(is_revised)))
        raw = text[report.start("station") :]
        return Forecast("taf", report["station"], issued, start, end, periods, raw, correction)

    texts = (text for text in collective.split(_START) if not _TYPE_ALONE.fullmatch(text))
    return collective.parsed(texts, parse)


def _periods(groups: str, station: str, start: datetime, end: datetime) -> list[dict[str, Any]]:
    """The prevailing conditions last until the next FM. Other periods state their own ends."""
    changes = list(_CHANGE.finditer(groups))
    edges = [change.start() for change in changes] + [len(groups)]
    prevailing = {"change": "BASE", "start": start, "end": end}
    periods = [prevailing | _described(groups[: edges[0]], station, start)]
    prevailing = periods[0]
    for change, stop in zip(changes, edges[1:], strict=True):
        begins = resolve(change["from"] or change["start"], start, _DAYS_AHEAD)
        period = {"change": "FM", "start": begins, "end": end}
        period |= _described(groups[change.end() : stop], station, begins)
        period["raw"] = groups[change.start() : stop].strip()
        if change["from"]:
            prevailing["end"], prevailing = begins, period
        else:
            period["change"] = change["word"] or "PROB"
            period["end"] = resolve(change["end"], start, _DAYS_AHEAD)
            period["probability"] = int(change["percent"]) / 100 if change["percent"] else None
        periods.append(period)
    return periods


def _described(groups: str, station: str, time: datetime) -> dict[str, Any]:
    stated = _OF_TAF_ALONE.sub("", _ASIDE.sub("", groups))
    # A remark may hold a period of its own, but not the word that starts a change.
    if broken := _BROKEN_CHANGE.search(stated) or _CHANGE_WORD.search(groups):
        raise ValueError(f"its change group at {broken[0].strip()} is malformed")
    values, weather, elements = conditions(stated, station, time)
    return values | elements | {"weather": weather, "raw": groups.strip()}
