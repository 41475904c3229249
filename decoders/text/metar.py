"""METAR and SPECI (FM 15 and 16)."""

import re
import warnings
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from metar.Metar import Metar

from rainshed.decoders.text.collective import Collective
from rainshed.headings import resolve
from rainshed.reports import Observation

KNOT = 1852 / 3600
_INCH = 0.0254

_START = re.compile(
    r"\b(?:(?:METAR|SPECI) )?(?:COR )?[A-Z][A-Z0-9]{3} \d{6}"
    r"(?:Z|(?: AUTO| COR)? \w{5}(?:G\d\d)?(?:KT|MPS))"
)
_TYPE_ALONE = re.compile(r"(?:METAR|SPECI)(?: COR)?(?: \d{4,6}Z?)?")
_REPORT = re.compile(
    r"(?:(?P<type>METAR|SPECI) )?(?P<cor>COR )?(?P<station>[A-Z][A-Z0-9]{3}) "
    r"(?P<time>\d{6})Z?(?P<groups>(?: .*)?)"
)
_CORRECTED = re.compile(r"(?: AUTO)? (?:CORR?|CC([A-Z]))\b")
# The library would read a missing visibility as 10 km, an estimated wind as no wind and, where
# there is no wind, a visibility of 0300 as one of 300 m/s.
_WINDLESS = re.compile(r"^(?: (?:AUTO|CORR?|CC[A-Z]|RTD))*(?= \d{4}\b)")
_MISSING_GROUP = re.compile(r" [/M]+(?= |$)")
_ESTIMATED = re.compile(r" E(?=\d{5}(?:G\d\d)?KT)")
# The most of the sky that each word allows.
_OKTAS = {"CLR": 0, "NCD": 0, "FEW": 2, "SCT": 4, "BKN": 7, "OVC": 8, "VV": 8}

_Handler = Callable[[Metar, dict[str, str]], object]


def _first_only(handler: _Handler) -> _Handler:
    attribute = {"_handleWind": "wind_speed", "_handlePressure": "press"}.get(handler.__name__)
    if not attribute:
        return handler
    return lambda report, group: getattr(report, attribute) or handler(report, group)


class _Report(Metar):
    """The library would let any later number, as in a trend or a remark, replace a wind or QNH."""

    handlers = tuple(
        (pattern, _first_only(handler), repeatable)
        for pattern, handler, repeatable in Metar.handlers  # type: ignore[attr-defined]
    )


def read(collective: Collective) -> Iterator[Observation]:
    is_special = collective.body.lstrip().startswith("SPECI") or bool(
        collective.heading and collective.heading.designator.startswith("SP")
    )

    def parse(text: str) -> Observation:
        if not (report := _REPORT.fullmatch(text)):
            raise ValueError("it does not start with a station and a time")
        time = resolve(report["time"], collective.time)
        values, weather, elements = conditions(report["groups"], report["station"], time)
        corrected = _CORRECTED.match(report["groups"])
        own = ord(corrected[1]) - ord("A") + 1 if corrected and corrected[1] else bool(corrected)
        return Observation(
            "metar",
            report["station"],
            time,
            (report["type"] or ("SPECI" if is_special else "METAR")).lower(),
            "text",
            values,
            weather=weather,
            raw=text[report.start("cor" if report["cor"] else "station") :],
            correction=max(collective.correction, int(own), int(bool(report["cor"]))),
            elements=elements,
        )

    texts = (text for text in collective.split(_START) if not _TYPE_ALONE.fullmatch(text))
    return collective.parsed(texts, parse)


def conditions(
    groups: str, station: str, time: datetime
) -> tuple[dict[str, float], str | None, dict[str, Any]]:
    """The values, the weather and all else in the groups that METAR and TAF share.

    Raises ValueError if there are groups and none can be read.
    """
    groups = _ESTIMATED.sub(" ", _MISSING_GROUP.sub("", groups))
    groups = _WINDLESS.sub(r"\g<0> /////KT", groups)
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        report = _Report(f"{station} {time:%d%H%M}Z{groups}", time.month, time.year, strict=False)
    oktas = [_OKTAS[cover] for cover, _, _ in report.sky if cover in _OKTAS]
    values: dict[str, Any] = {
        "air_temperature": _in(report.temp, "K"),
        "dew_point_temperature": _in(report.dewpt, "K"),
        "wind_from_direction": report.wind_dir and report.wind_dir.value(),
        "wind_speed": _speed(report.wind_speed),
        "wind_speed_of_gust": _speed(report.wind_gust),
        "air_pressure_at_mean_sea_level": _sea_level_pressure(report),
        "altimeter_setting": _in(report.press, "HPA", 100),
        "visibility_in_air": _in(report.vis, "M"),
        "cloud_area_fraction": max(oktas) / 8 if oktas else None,
        "precipitation_amount": _in(report.precip_1hr, "IN", 1000 * _INCH),
        "precipitation_period": report.precip_1hr and 3600,
        "surface_snow_thickness": _in(report.snowdepth, "IN", _INCH),
    }
    known = {name: round(value, 6) for name, value in values.items() if value is not None}
    weather = " ".join("".join(filter(None, group)) for group in report.weather).strip("/ ")
    if complaints and not (known or weather):
        raise ValueError("none of its groups is known")
    bases = [(cover, _in(base, "FT", 12 * _INCH), kind) for cover, base, kind in report.sky]
    ceilings = [base for cover, base, _ in bases if _OKTAS.get(cover, 0) > 4 and base is not None]
    elements = {
        "clouds": [{"cover": cover, "base": base, "type": kind} for cover, base, kind in bases],
        "ceiling": min(ceilings, default=None),
        "unparsed": " ".join(report._unparsed_groups),
    }
    return known, weather or None, {k: v for k, v in elements.items() if v or v == 0}


def _sea_level_pressure(report: Metar) -> float | None:
    """`SLP562` leaves out its hundreds. They are those that bring it nearest the altimeter's."""
    stated, altimeter = (_in(each, "HPA", 100) for each in (report.press_sea_level, report.press))
    # Two that are further apart than this cannot both be right, so neither corrects the other.
    if stated and altimeter and abs(altimeter - stated) < 15_000:
        return stated + round(altimeter - stated, -4)
    return stated


def _in(quantity: Any, units: str, factor: float = 1) -> float | None:
    return None if quantity is None else round(float(quantity.value(units)) * factor, 6)


def _speed(speed: Any) -> float | None:
    """By way of knots if it is in knots, as the library's own factor is rounded."""
    return _in(speed, "KT", KNOT) if speed and speed._units == "KT" else _in(speed, "MPS")
