"""Who made a report, where and when."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from rainshed.decoders.bufr.handle import BufrHandle, Value
from rainshed.decoders.bufr.subsets import Subset

# The data categories of BUFR table A.
LAND, SEA, SOUNDING, AIRCRAFT, OCEAN = 0, 1, 2, 4, 31

_CALL_SIGN = "shipOrMobileLandStationIdentifier"
_BUOY_NUMBERS = ("marineObservingPlatformIdentifier", "buoyOrPlatformIdentifier")
_NAMES = ("stationOrSiteName", "longStationName", "shortStationName")
_IDENTIFIERS = (
    "icaoLocationIndicator",
    "shortIcaoLocationIndicator",
    _CALL_SIGN,
    *_BUOY_NUMBERS,
    "stationaryBuoyPlatformIdentifierEGCManBuoys",
    "aircraftFlightNumber",
    "aircraftRegistrationNumberOrOtherIdentification",
    "aircraftTailNumber",
    "wigosLocalIdentifierCharacter",
    *_NAMES,
)
_TIME_PARTS = ("year", "month", "day", "hour", "minute", "second")
_LAST_KNOWN_POSITION = 26

Elements = dict[str, Any]


def kind_of(category: int, elements: Elements) -> str:
    """Return the kind of report, such as `synop` or `buoy`, from its data category."""
    is_mobile = _CALL_SIGN in elements
    is_buoy = any(name in elements for name in (*_BUOY_NUMBERS, "dataBuoyType"))
    if category == LAND and not is_mobile:
        return "synop"
    if category in (SEA, OCEAN) and is_buoy and not is_mobile:
        return "buoy"
    return {SEA: "ship", SOUNDING: "sounding", AIRCRAFT: "aircraft"}.get(category, "other")


def station_of(elements: Elements) -> str | None:
    """Return the WMO number, or else the first other identifier that the report has."""
    block, number = _first(elements, "blockNumber"), _first(elements, "stationNumber")
    if isinstance(block, int) and isinstance(number, int) and block < 100 and number < 1000:
        return f"{block:02}{number:03}"
    return _first_text(elements, _IDENTIFIERS)


def name_of(elements: Elements) -> str | None:
    return _first_text(elements, _NAMES)


def position_of(elements: Elements) -> tuple[float | None, float | None]:
    """Return latitude and longitude, or None for both if either is missing or impossible."""
    latitude, longitude = _first(elements, "latitude"), _first(elements, "longitude")
    if not (isinstance(latitude, int | float) and isinstance(longitude, int | float)):
        return None, None
    if not (-90 <= latitude <= 90 and -180 <= longitude <= 360):
        return None, None
    return float(latitude), float(round(longitude - 360, 8) if longitude > 180 else longitude)


def own_time(subset: Subset) -> datetime | None:
    """Return the subset's first time. That of a buoy's last fix counts only if none follows."""
    parts: dict[str, Value] = {}
    significance = time_of_fix = None
    for name, value in zip(subset.names, subset.values, strict=True):
        if name in _TIME_PARTS and name not in parts:
            parts[name] = value
        elif len(parts) >= _TIME_PARTS.index("minute") and "->" not in name:
            if significance != _LAST_KNOWN_POSITION or time_of_fix:
                break
            time_of_fix, parts = _time(parts), {name: value} if name in _TIME_PARTS else {}
        if name == "timeSignificance":
            significance = value
    return _time(parts) or time_of_fix


def typical_time(handle: BufrHandle, received: datetime) -> datetime | None:
    """Return the time in section 1."""
    parts: dict[str, Value] = {
        part: handle.integer(f"typical{part.title()}") for part in _TIME_PARTS[1:-1]
    }
    if handle.integer("edition") == 4:
        parts["year"] = handle.integer("typicalYear")
        parts["second"] = handle.integer("typicalSecond")
    else:
        latest = received.year + 1
        parts["year"] = latest - (latest - handle.integer("typicalYearOfCentury")) % 100
    return _time(parts)


def _time(parts: dict[str, Value]) -> datetime | None:
    year, month, day, hour = (parts.get(part) for part in _TIME_PARTS[:4])
    if year is None or month is None or day is None or hour is None:
        return None
    minute, second = int(parts.get("minute") or 0), float(parts.get("second") or 0)
    if int(year) >= 1000 and (int(hour), minute) <= (24, 0) and minute < 60:
        with suppress(ValueError, OverflowError):
            midnight = datetime(int(year), int(month), int(day), tzinfo=UTC)
            seconds = second if 0 <= second < 61 else 0
            return midnight + timedelta(hours=int(hour), minutes=minute, seconds=seconds)
    return None


def _first(elements: Elements, name: str) -> Value:
    found = elements.get(name)
    value: Value = found[0] if isinstance(found, list) else found
    return value


def _first_text(elements: Elements, names: Iterable[str]) -> str | None:
    for name in names:
        if (value := _first(elements, name)) is not None:
            return value if isinstance(value, str) else f"{value:05}"
    return None
