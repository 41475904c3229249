"""A list of stations, as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rainshed.errors import RuleError
from rainshed.names import station_id, storable

LARGEST_LIST_BYTES = 100 * 2**20
_ROWS_ABOVE_THE_HEADER = 30
_FOOT = 0.3048

# By each column's title, in lower case with only its letters.
_TITLES = {
    "id": re.compile(
        r"(station|stn|site|icao|wmo|synop|wigos|metar|callsign|ident)(station)?"
        r"(id|identifier|code|number|no|index)?|id|identifier|stid"
    ),
    "latitude": re.compile(r"lat(itude)?(deg|degrees|dd|n|degn|degreesnorth)?"),
    "longitude": re.compile(r"(lon|long|lng|longitude)(deg|degrees|dd|e|dege|degreeseast)?"),
    "altitude": re.compile(
        r"(station)?(alt|altitude|elev|elevation|height)(m|metres|meters|ft|feet)?"
    ),
    "name": re.compile(r"(station|site)?name"),
}
_NUMBER = r"\d+(?:[.,]\d*)?(?:[eE][-+]\d\d?)?"
_ANGLE = re.compile(
    rf"""(?P<before>[-+NSEW]?)\s*(?P<degrees>{_NUMBER})
    (?:[°\s:-]+(?P<minutes>{_NUMBER})(?:['\u2032\s:-]+(?P<seconds>{_NUMBER}))?)?
    [°'"\u2032\u2033\s]*(?P<after>[NSEW]?)""",
    re.VERBOSE,
)
_ABSENT = ("", "-", "--", "NA", "N/A", "#N/A", "NULL", "NAN", "NONE")


class Station(NamedTuple):
    id: str
    latitude: float
    longitude: float
    altitude: float | None
    name: str | None


def read_stations(path: Path) -> tuple[list[Station], list[str]]:
    """The stations under each of their identifiers, and what is wrong with the other rows."""
    stations: dict[str, tuple[int, Station]] = {}
    faults = []
    titles, columns, rows = _table(path)
    for line, cells in rows:
        try:
            for station in _stations(cells, titles, columns):
                first_line, first = stations.setdefault(station.id, (line, station))
                if first[:3] != station[:3]:
                    raise ValueError(f"{station.id} has another position on line {first_line}")
        except ValueError as error:
            faults.append(f"{path}, line {line}: {error}. Correct it and import again.")
    return [station for _, station in stations.values()], faults


def _table(path: Path) -> tuple[list[str], dict[str, list[int]], Iterator[tuple[int, list[str]]]]:
    """The titles, the columns of each role, and the rows. The header tells the separator."""
    if path.stat().st_size > LARGEST_LIST_BYTES:
        raise RuleError(f"{path} is over the limit of {LARGEST_LIST_BYTES >> 20} MiB. Split it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise RuleError(f'{path} is not in UTF-8. Save it as "CSV UTF-8".') from None
    for separator in ",;\t|":
        rows = _rows(path, text, separator)
        for _, (_, cells) in zip(range(_ROWS_ABOVE_THE_HEADER), rows, strict=False):
            titles = [re.sub("[^a-z]", "", cell.lower()) for cell in cells]
            columns = {
                role: [index for index, title in enumerate(titles) if pattern.fullmatch(title)]
                for role, pattern in _TITLES.items()
            }
            if columns["id"] and columns["latitude"] and columns["longitude"]:
                # Beside a column of codes, one called "station" holds the names.
                if "station" in titles and len(columns["id"]) > 1 and not columns["name"]:
                    columns["name"] = [titles.index("station")]
                    columns["id"].remove(titles.index("station"))
                return titles, columns, (row for row in rows if row[1] != cells)
    raise RuleError(f"{path} has no header. It needs the columns station, latitude and longitude.")


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and not cells[0].startswith("#"):
                yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise RuleError(f"{path}, line {reader.line_num}: {error}. Close its quotes.") from None


def _stations(
    cells: Sequence[str], titles: Sequence[str], columns: dict[str, list[int]]
) -> list[Station]:
    if any(cells[len(titles) :]):
        raise ValueError("it has more cells than the header; put quotes round any with a comma")
    given = {
        role: [cells[i] for i in indexes if i < len(cells) and cells[i].upper() not in _ABSENT]
        for role, indexes in columns.items()
    }
    if lacking := [role for role in ("id", "latitude", "longitude") if not given[role]]:
        raise ValueError(f"it has no {lacking[0]}")
    latitude = _degrees(given["latitude"][0], "NS", 90)
    longitude = _degrees(given["longitude"][0], "EW", 360)
    longitude = round(longitude - 360 * (longitude > 180) + 360 * (longitude < -180), 9)
    altitude = None
    if given["altitude"]:
        in_feet = titles[columns["altitude"][0]].endswith(("ft", "feet"))
        altitude = _height(given["altitude"][0]) * (_FOOT if in_feet else 1)
    name = storable(given["name"][0]) if given["name"] else None
    return [Station(_identifier(text), latitude, longitude, altitude, name) for text in given["id"]]


def _identifier(text: str) -> str:
    identifier = re.sub(r"[.,]0+$", "", text.strip("'=\""))
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", identifier, re.ASCII):
        raise ValueError(f"{text!r} is not a station's identifier")
    return station_id(identifier)


def _degrees(text: str, hemispheres: str, most: float) -> float:
    """Decimal degrees with a point or a comma, or degrees, minutes and seconds."""
    angle = _ANGLE.fullmatch(text.upper().replace("\u2212", "-"))
    sign = angle and angle["before"] + angle["after"]
    if angle and sign in ("", "+", "-", *hemispheres):
        parts = [
            float((angle[part] or "0").replace(",", "."))
            for part in ("degrees", "minutes", "seconds")
        ]
        degrees = parts[0] + parts[1] / 60 + parts[2] / 3600
        if degrees <= most and max(parts[1:]) < 60:
            return -degrees if sign in ("-", hemispheres[1]) else degrees
    raise ValueError(f"{text!r} is not a {'latitude' if most == 90 else 'longitude'} in degrees")


def _height(text: str) -> float:
    number = re.sub(r"[\s']|m$", "", text).replace("\u2212", "-")
    if re.fullmatch(r"-?[1-9]\d?[.,]\d{3}", number):
        raise ValueError(f"the altitude {text!r} can be read two ways; give it without separators")
    if not re.fullmatch(rf"[-+]?{_NUMBER}", number):
        raise ValueError(f"{text!r} is not an altitude")
    return float(number.replace(",", "."))
