"""Lightning strokes from ground networks, as points: NLDN's binary records, USPLN and UALF."""

import re
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from rainshed.decoders.contract import KEPT, FormatSummary, Item, Source
from rainshed.errors import BadInputError
from rainshed.findings import Finding

if TYPE_CHECKING:
    import xarray as xr

MAX_BYTES = 64 * 2**20

Stroke = dict[str, float]

_GIVES = "[points](lightning.md)"
_AGAIN = "send the file again"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ATTRIBUTES: dict[str, dict[str, str]] = {
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
    "peak_current": {"long_name": "peak current, signed by polarity", "units": "kA"},
    "signal_strength": {"long_name": "signal strength, signed by polarity", "units": "1"},
    "multiplicity": {"long_name": "strokes in the flash, or 0 for a stroke", "units": "1"},
    "in_cloud": {"long_name": "1 for a cloud discharge, 0 for one to the ground", "units": "1"},
    "sensors": {"long_name": "sensors that located it", "units": "1"},
    "major_axis": {"long_name": "major axis of the error ellipse", "units": "km"},
    "minor_axis": {"long_name": "minor axis of the error ellipse", "units": "km"},
    "semi_major_axis": {"long_name": "semi-major axis of the error ellipse", "units": "km"},
    "semi_minor_axis": {"long_name": "semi-minor axis of the error ellipse", "units": "km"},
    "ellipse_angle": {"long_name": "orientation of the error ellipse", "units": "degree"},
    "chi_square": {"long_name": "chi-square of the location", "units": "1"},
    "ellipse_size": {"long_name": "semi-major axis of the error ellipse, as sent"},
    "ellipse_eccentricity": {"long_name": "eccentricity of the error ellipse, as sent"},
}

# A header is a whole number of records: NLDN, that number, and text.
_NLDN_HEADER = re.compile(rb"NLDN\0\0\0([\1-\x0a])")
_NLDN_RECORD = struct.Struct(">I3i2xh2xBx4B")
_NLDN_BYTES = (
    "multiplicity",
    "ellipse_size",
    "ellipse_eccentricity",
    "ellipse_angle",
    "chi_square",
)

_USPLN_HEADER = re.compile(
    rb"(?:(US|NA)PLN-LIGHTNING|LIGHTNING-(US|NA)PLN1)[\w-]*(?:,\d{4}-\d\d-\d\dT[\d:]{8}){2}"
)
# What follows the current, in the original and the extended form.
_USPLN_COLUMNS = {1: ("multiplicity",), 3: ("major_axis", "minor_axis", "ellipse_angle")}
_UNKNOWN_CURRENT = 999

_UALF_LINE = re.compile(
    rb"(?:[01]|2\t\d+)\t(?:19|20)\d\d(?:\t\d\d?){5}\t\d{1,9}(?:\t-?[\d.]+){17,21}\s*(?:\n|\Z)"
)
# For each number of fields, where the year is, and where the columns are.
_UALF_LAYOUTS = {
    25: (1, (8, 9, 10, 11, 12, 14, 15, 16, 17, 21)),
    30: (2, (9, 10, 13, 15, 17, 19, 20, 21, 22, 26)),
}
_UALF_COLUMNS = (
    *("latitude", "longitude", "peak_current", "multiplicity", "sensors", "ellipse_angle"),
    *("semi_major_axis", "semi_minor_axis", "chi_square", "in_cloud"),
)


class NldnDecoder:
    """The decoder of the binary records of the National Lightning Detection Network on the IDD."""

    name = "nldn"
    format = FormatSummary("NLDN lightning, as on the IDD", _GIVES, "none")

    def recognises(self, head: bytes) -> bool:
        return bool(_NLDN_HEADER.match(head))

    def decode(self, source: Source) -> Iterator[Item]:
        content, size, place = _content_of(source), _NLDN_RECORD.size, 0
        records = []
        while place + size <= len(content):
            if header := _NLDN_HEADER.match(content, place):
                place += size * header[1][0]
            else:
                records.append(_NLDN_RECORD.unpack_from(content, place))
                place += size
        if place != len(content):
            raise BadInputError("it ends within a record", remedy=_AGAIN)
        # The fraction of a second was once tenths counted in nanoseconds, and is now microseconds.
        per_microsecond = 1000 if any(record[1] >= 10**6 for record in records) else 1
        strokes = [
            {
                "time": seconds * 10**6 + fraction // per_microsecond,
                "latitude": latitude / 1000,
                "longitude": longitude / 1000,
                "signal_strength": signal / 10,
                **dict(zip(_NLDN_BYTES, rest, strict=True)),
            }
            for seconds, fraction, latitude, longitude, signal, *rest in records
        ]
        if not all(map(_is_on_earth, strokes)):
            raise BadInputError("a stroke in it has an impossible position", remedy=_AGAIN)
        yield _points(strokes, "NLDN")


class UsplnDecoder:
    """The decoder of the text of the United States and North American Precision networks."""

    name = "uspln"
    format = FormatSummary("USPLN and NAPLN lightning", _GIVES, "none")

    def recognises(self, head: bytes) -> bool:
        return bool(_USPLN_HEADER.match(head))

    def decode(self, source: Source) -> Iterator[Item]:
        content = _content_of(source)
        network = "NAPLN" if b"NAPLN" in content[:20] else "USPLN"
        yield from _text_points(_USPLN_HEADER.sub(b"", content), _uspln_stroke, network)


class UalfDecoder:
    """The decoder of Vaisala's Universal ASCII Lightning Format, as of NLDN and GLD360."""

    name = "ualf"
    format = FormatSummary("Vaisala's UALF lightning, as of GLD360", _GIVES, "none")

    def recognises(self, head: bytes) -> bool:
        return bool(_UALF_LINE.match(head))

    def decode(self, source: Source) -> Iterator[Item]:
        yield from _text_points(_content_of(source), _ualf_stroke, "UALF")


def _content_of(source: Source) -> bytes:
    if source.path.stat().st_size > MAX_BYTES:
        message = f"it is larger than the limit of {MAX_BYTES >> 20} MiB for lightning"
        raise BadInputError(message, remedy="send it in parts")
    return source.path.read_bytes()


def _uspln_stroke(line: str) -> Stroke:
    time, *texts = line.split(",")
    latitude, longitude, current, *rest = map(float, texts)
    return {
        "time": _microseconds(datetime.fromisoformat(f"{time}Z")),
        "latitude": latitude,
        "longitude": longitude,
        "peak_current": float("nan") if abs(current) in (0, _UNKNOWN_CURRENT) else current,
        "in_cloud": current == 0,
        **dict(zip(_USPLN_COLUMNS[len(rest)], rest, strict=True)),
    }


def _ualf_stroke(line: str) -> Stroke:
    fields = line.split("\t")
    first, places = _UALF_LAYOUTS[len(fields)]
    year, month, day, hour, minute, second, nanosecond = map(int, fields[first : first + 7])
    if not (0 <= second <= 60 and 0 <= nanosecond < 10**9):
        raise ValueError(line)
    start = _microseconds(datetime(year, month, day, hour, minute, tzinfo=UTC))
    values = {name: float(fields[at]) for name, at in zip(_UALF_COLUMNS, places, strict=True)}
    return {"time": start + second * 10**6 + nanosecond // 1000, **values}


def _microseconds(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)


def _is_on_earth(stroke: Stroke) -> bool:
    return abs(stroke["latitude"]) <= 90 and abs(stroke["longitude"]) <= 180


def _text_points(content: bytes, parse: Callable[[str], Stroke], network: str) -> Iterator[Item]:
    """Yield the strokes of a text with one on each line, and a finding for any other lines."""
    strokes, bad, lines = list[Stroke](), [], content.decode(errors="replace").split("\n")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            stroke = parse(line.strip())
        except (ValueError, KeyError, TypeError, OverflowError):
            stroke = None
        # USPLN's extended form, when it is cut short, looks like its original form.
        is_cut = stroke and strokes and number == len(lines) and stroke.keys() != strokes[-1].keys()
        if stroke and _is_on_earth(stroke) and not is_cut:
            strokes.append(stroke)
        else:
            bad.append(number)
    if bad:
        message = f"{len(bad):,} of its lines cannot be read as strokes, the first being {bad[0]:,}"
        if not strokes:
            raise BadInputError(message, remedy=_AGAIN)
        yield Finding("warn", "lines", f"{message}.")
    yield _points(strokes, network)


def _points(strokes: Sequence[Mapping[str, float]], network: str) -> "xr.Dataset | Finding":
    """Return the strokes as CF points. A feed sends a header even in a minute with no stroke."""
    import numpy as np
    import xarray as xr

    if not strokes:
        return Finding("warn", KEPT, "it reports no lightning")
    present = set().union(*strokes)
    variables: dict[str, Any] = {
        name: ("stroke", np.array([each.get(name, np.nan) for each in strokes], float), attributes)
        for name, attributes in _ATTRIBUTES.items()
        if name in present
    }
    times = np.array([each["time"] for each in strokes], "datetime64[us]")
    variables["time"] = ("stroke", times, {"standard_name": "time"})
    attributes = {
        "Conventions": "CF-1.8, ACDD-1.3",
        "featureType": "point",
        "title": f"{network} lightning",
        "summary": "Lightning strokes or flashes, as located by a ground network.",
        "keywords": f"lightning, {network}",
    }
    points = xr.Dataset(variables, attrs=attributes).set_coords(["time", "latitude", "longitude"])
    points.encoding["dataset"] = f"lightning-{network.lower()}"
    return points
