"""GINI images on their projection: the counts that were sent, and their values where known."""

import io
import re
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rainshed.decoders.contract import FormatSummary, Item, Source
from rainshed.decoders.noaaport import (
    PNG_SIGNATURE,
    as_findings,
    decompress_frames,
    metpy_reading,
    png_rows,
    product_start,
    require_size_within,
)
from rainshed.errors import BadInputError
from rainshed.findings import Finding

if TYPE_CHECKING:
    import xarray as xr

MAX_BYTES = 256 * 2**20

# GINI has no signature, so its definition block must make sense: source, then month, day, hour,
# minute, second and hundredths, then projection.
_DEFINITION = re.compile(
    rb"[\0-\7].{8}[\1-\x0c][\1-\x1f][\0-\x17][\0-\x3b][\0-\x3c].[\1\3\5](?!\0\0)..(?!\0\0)..",
    re.DOTALL,
)
_SIZES = struct.Struct(">4x2H8x2H")
_DEFINITION_BYTES = 512
# Given a heading, MetPy does not search the data for one.
_HEADING = b"TIGX00 KNES 000000\r\r\n"
# Composites leave the size of the definition block at 0, and MetPy takes the only one there is.
_HARMLESS = "Adjusting bad PDB size from 0 "
_EARTH_RADIUS = 6371200.0
_HUNDREDTHS = 14
_MISSING = 255
_UNIDATA = 99
# The imager's 3.9, 11, 12 and 13 micron channels.
_INFRARED = (2, 4, 5, 6)
_WATER_VAPOUR = 3
# The sectors that are made from several satellites, and their count where none can see.
_MOSAICS, _UNSEEN = (0, 9, 10), 3
# Water vapour once had a scale of its own. It is known to have had the standard one by this year.
_STANDARD_WATER_VAPOUR_SINCE = 2004
# Unidata's composites have 128 in octet 47, then their units, and a count of segments.
_CALIBRATION = struct.Struct(">46xB8sB")
_SEGMENT = struct.Struct(">4I")
# From this value down, a segment holds codes, such as for no data or range folding.
_HIGHEST_CODE = -9995
_UNITS = {"inches": "inch", "KFt": "kilofoot", "Kg/M**2": "kg m-2", "Kg/m**2": "kg m-2"}
_UNITS |= {"deg/KM": "degree km-1", "CC": "1", "cat": "1"}


class GiniDecoder:
    """The decoder of GINI satellite images."""

    name = "gini"
    format = FormatSummary(
        "GINI satellite images", "[a projected image](satellite.md#gini)", "MetPy"
    )

    def recognises(self, head: bytes) -> bool:
        if not _DEFINITION.match(start := product_start(head)):
            return False
        records, record_bytes, columns, rows = _SIZES.unpack_from(start)
        # An image that is sent as PNG has no records.
        return records * record_bytes == columns * rows or (records == 0 and start[0] > 0)

    def decode(self, source: Source) -> Iterator[Item]:
        from metpy.io import GiniFile

        require_size_within(source.path.stat().st_size, MAX_BYTES)
        content, _ = decompress_frames(source.path.read_bytes(), MAX_BYTES)
        content = _with_plain_rows(content)
        if content[_HUNDREDTHS] > 99:  # As some images of 2003 have.
            content = content[:_HUNDREDTHS] + b"\0" + content[_HUNDREDTHS + 1 :]
        with metpy_reading() as logged:
            gini = GiniFile(io.BytesIO(_HEADING + content))
        yield from as_findings([text for text in logged if not text.startswith(_HARMLESS)])
        if any(gini.prod_desc2.scanning_mode):
            message = "Its scanning mode is not the usual one, so the image may be mirrored."
            yield Finding("warn", "coordinates", message)
        yield _dataset(gini, content[:_DEFINITION_BYTES])


def _with_plain_rows(content: bytes) -> bytes:
    """Return the product with its rows out of any PNG. Raises BadInputError if some are missing."""
    if len(content) < _DEFINITION_BYTES:
        raise BadInputError("it ends within its definition block", remedy="send the file again")
    records, record_bytes, columns, rows = _SIZES.unpack_from(content)
    require_size_within(columns * rows, MAX_BYTES)
    start = content.find(
        PNG_SIGNATURE, 0, 2 * _DEFINITION_BYTES if records * record_bytes else None
    )
    if start >= 0:
        definition = bytearray(content[:_DEFINITION_BYTES])
        struct.pack_into(">2H", definition, 4, rows, columns)
        end_record = b"\xff\0" * (columns // 2)
        return b"".join((definition, png_rows(content[start:], columns, rows), end_record))
    if (present := (len(content) - _DEFINITION_BYTES) // columns) < rows:
        raise BadInputError(
            f"it ends after {present:,} of its {rows:,} rows", remedy="send the file again"
        )
    return content


def _calibrated(image: "xr.DataArray", definition: bytes, year: int) -> dict[str, "xr.Variable"]:
    """Return the values of the counts under their variable's name, or nothing if not known."""
    from rainshed.decoders.calibration import Segment, brightness_temperature, calibrated

    flag, stated, count = _CALIBRATION.unpack_from(definition)
    if flag != 128:
        is_standard = definition[3] in _INFRARED or (
            definition[3] == _WATER_VAPOUR and year >= _STANDARD_WATER_VAPOUR_SINCE
        )
        if not is_standard:
            return {}
        kelvin = brightness_temperature(image)
        if definition[2] in _MOSAICS:
            kelvin.values[image.values == _UNSEEN] = float("nan")
        return {"brightness_temperature": kelvin}
    table = definition[_CALIBRATION.size :][: count * _SEGMENT.size]
    if not count or len(table) < count * _SEGMENT.size:
        return {}
    # Each number is in ten-thousandths, with its sign in the first bit.
    segments = [
        Segment(*((word & 0x7FFFFFFF) / (-1e4 if word >> 31 else 1e4) for word in words))
        for words in _SEGMENT.iter_unpack(table)
    ]
    valued = [each for each in segments if min(each.first_value, each.last_value) > _HIGHEST_CODE]
    units = re.sub(r"[^!-~]", "", stated.decode("latin-1"))
    return {"value": calibrated(image, valued, long_name="value", units=_UNITS.get(units, units))}


def _dataset(gini: Any, definition: bytes) -> "xr.Dataset":
    import numpy as np
    import xarray as xr

    product = gini.prod_desc
    platform, sector, channel = product.creating_entity, product.sector_id, product.channel
    if definition[1] == _UNIDATA:  # Its numbers are not those of the satellites' channels.
        platform, channel = "Unidata composite", f"Product {definition[3]}"
    mapping, x, y = _grid(gini)
    image = {
        "long_name": f"{channel} counts",
        "units": "1",
        "missing_value": np.uint8(_MISSING),
        "grid_mapping": "crs",
    }
    dataset = xr.Dataset(
        {"image": (("y", "x"), gini.data, image)},
        {
            "x": ("x", x, {"standard_name": "projection_x_coordinate", "units": "m"}),
            "y": ("y", y, {"standard_name": "projection_y_coordinate", "units": "m"}),
            "time": ((), np.datetime64(product.datetime, "ms"), {"standard_name": "time"}),
            "crs": ((), np.int32(0), mapping),
        },
        {
            "Conventions": "CF-1.8, ACDD-1.3",
            "title": f"{platform} {channel}, {sector}",
            "summary": "A satellite image remapped for AWIPS, as 8-bit counts, decoded from GINI.",
            "keywords": "satellite, imagery, GINI",
            "platform": platform,
            "satellite": platform,
            "sector": sector,
            "channel": channel,
        },
    )
    dataset.update(_calibrated(dataset["image"], definition, product.datetime.year))
    dataset.encoding["attributes"] = {"platform": platform, "sector": sector, "channel": channel}
    dataset.encoding["dataset"] = "-".join(
        re.findall(r"[a-z0-9.]+", f"gini {sector} {channel}".lower())
    )
    return dataset


def _grid(gini: Any) -> tuple[dict[str, Any], Any, Any]:
    """Return the grid mapping, x and y. MetPy gives them only with every pixel's position."""
    import numpy as np
    import pyproj

    product, plane, latitude = gini.prod_desc, gini.proj_info, gini.prod_desc2.lat_in
    mapping: dict[str, Any]
    if product.projection.name == "mercator":
        steps = (gini.prod_desc2.resolution,) * 2
        mapping = {
            "grid_mapping_name": "mercator",
            "longitude_of_projection_origin": product.lo1,
            "standard_parallel": latitude,
        }
    elif product.projection.name == "lambert_conformal":
        steps = (plane.dx, plane.dy)
        mapping = {
            "grid_mapping_name": "lambert_conformal_conic",
            "longitude_of_central_meridian": plane.lov,
            "latitude_of_projection_origin": latitude,
            "standard_parallel": latitude,
        }
    else:
        steps, sign = (plane.dx, plane.dy), -1 if plane.proj_center else 1
        mapping = {
            "grid_mapping_name": "polar_stereographic",
            "straight_vertical_longitude_from_pole": plane.lov,
            "latitude_of_projection_origin": sign * 90.0,
            "standard_parallel": sign * 60.0,
        }
    mapping |= {"earth_radius": _EARTH_RADIUS, "longitude_of_prime_meridian": 0.0}
    try:
        west, south = pyproj.Proj(pyproj.CRS.from_cf(mapping))(product.lo1, product.la1)
    except pyproj.exceptions.ProjError:
        west = south = np.nan
    if not np.isfinite([west, south]).all() or min(steps) <= 0:
        raise BadInputError(
            "its corner, spacing or projection is impossible", remedy="send the file again"
        )
    # The corner is the lower left one, but the top row comes first.
    x = west + 1000.0 * steps[0] * np.arange(product.nx)
    y = south + 1000.0 * steps[1] * np.arange(product.ny)[::-1]
    return mapping, x, y
