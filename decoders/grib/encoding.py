"""Encoding an array and its key as a GRIB2 message, with no loss."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import eccodes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rainshed.decoders.grib.handle import EccodesError
from rainshed.decoders.grib.levels import LEVTYPES
from rainshed.decoders.grib.times.periods import CLOCK, INTERVAL_END
from rainshed.errors import BadInputError
from rainshed.fields import Key
from rainshed.rules.steps import parse_step

_MARS = ("class", "type", "stream", "expver")
_PLAIN = {"centre": "centre", "subcentre": "subCentre", "process": "generatingProcessIdentifier"}
KEYWORDS = (
    *("param", "date", "time", "step", "levtype", "levelist", "number", "statistic"),
    *_PLAIN,
    *_MARS,
)
_LEVEL_TYPES = {levtype: name for name, levtype in LEVTYPES.items()}
_MISSING = 255
_ABSENT = float(np.finfo(np.float32).max)

Setting = tuple[str, Any]


def encode(
    values: ArrayLike,
    key: Key,
    latitude: ArrayLike | None,
    longitude: ArrayLike | None,
    template: bytes | None,
) -> bytes:
    """Return a GRIB2 message that holds these values.

    `key` must be canonical. A template gives the grid, and whatever the key leaves out.
    """
    if unknown := key.keys() - set(KEYWORDS):
        raise BadInputError(
            f"An array's key cannot have {min(unknown)}. Put it in a template, or use only "
            f"{', '.join(KEYWORDS)}."
        )
    array = _numbers(values)
    if template is None:
        if missing := {"param", "date", "time"} - key.keys():
            raise BadInputError(
                f"The key lacks {' and '.join(sorted(missing))}.", remedy="Add that to it."
            )
        unlabelled = [(_PLAIN["centre"], _MISSING), (_PLAIN["process"], _MISSING)]
        settings = [*unlabelled, *_regular_grid(array.shape, latitude, longitude)]
        handle = eccodes.codes_grib_new_from_samples("GRIB2")
    elif latitude is not None or longitude is not None:
        raise BadInputError("Give either latitude and longitude, or a template, but not both.")
    else:
        settings = [("edition", 2)]
        handle = eccodes.codes_new_from_message(template)
    try:
        reference = _clock(handle)
        for name, value in (*settings, *_labels(key)):
            try:
                eccodes.codes_set(handle, name, value)
            except (EccodesError, OverflowError) as error:
                raise BadInputError(
                    f"GRIB cannot hold {name}={value} (ecCodes: {error}).", remedy="Check the key."
                ) from None
        if "step" not in key:
            _move_interval_end(handle, _clock(handle) - reference)
        set_values(handle, array)
        return bytes(eccodes.codes_get_message(handle))
    finally:
        eccodes.codes_release(handle)


def _clock(handle: int, suffix: str = "") -> datetime:
    year, month, day, hour, minute, second = (
        eccodes.codes_get_long(handle, part + suffix) for part in CLOCK
    )
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError as error:
        raise BadInputError(
            f"The template has an impossible date ({error}).", remedy="Correct it."
        ) from None


def _move_interval_end(handle: int, by: timedelta) -> None:
    """Move the stated end of a template's interval, which ecCodes leaves when the date is set."""
    if by and eccodes.codes_is_defined(handle, f"year{INTERVAL_END}"):
        end = _clock(handle, INTERVAL_END) + by
        for part in CLOCK:
            eccodes.codes_set(handle, part + INTERVAL_END, getattr(end, part))


def _numbers(values: ArrayLike) -> NDArray[Any]:
    array: NDArray[Any] = np.ma.asarray(values)
    if array.dtype.kind not in "biuf":
        raise BadInputError(
            f"The values are of type {array.dtype}.", remedy="Give an array of real numbers."
        )
    exact = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    filled: NDArray[Any] = np.ma.filled(array.astype(exact), np.nan)
    if (np.abs(filled) >= _ABSENT).any():
        raise BadInputError("Some values are infinite, or beyond float32. Mark missing ones NaN.")
    return filled


def set_values(handle: int, array: NDArray[Any]) -> None:
    """Set a message's values in IEEE packing, with a bitmap for any NaN."""
    if array.size != (points := eccodes.codes_get(handle, "numberOfDataPoints")):
        raise BadInputError(
            f"There are {array.size:,} values.", remedy=f"Give the template's {points:,}."
        )
    absent = np.isnan(array)
    try:
        eccodes.codes_set(handle, "bitmapPresent", 0)
        # ecCodes will not change the packing of a constant field.
        eccodes.codes_set_values(handle, np.arange(points, dtype=np.float64) % 2)
        eccodes.codes_set(handle, "packingType", "grid_ieee")
        eccodes.codes_set(handle, "precision", array.itemsize // 4)
        eccodes.codes_set(handle, "missingValue", _ABSENT)
        eccodes.codes_set(handle, "bitmapPresent", int(absent.any()))
        eccodes.codes_set_values(handle, np.where(absent, _ABSENT, array).astype(float).ravel())
    except EccodesError as error:
        raise BadInputError(
            f"The values cannot be packed on this grid (ecCodes: {error}). Archive them as GRIB."
        ) from None


def _regular_grid(
    shape: tuple[int, ...], latitude: ArrayLike | None, longitude: ArrayLike | None
) -> list[Setting]:
    if latitude is None or longitude is None:
        raise BadInputError(
            "An array needs a grid.", remedy="Give latitude and longitude, or a template."
        )
    rows, columns = np.asarray(latitude, float), np.asarray(longitude, float)
    if (rows.ndim, columns.ndim) != (1, 1) or shape != (rows.size, columns.size) or 0 in shape:
        raise BadInputError(
            f"The values have the shape {shape}, latitude {rows.shape} and longitude "
            f"{columns.shape}.",
            remedy="Give a row for each latitude and a column for each longitude.",
        )
    if not (np.abs(rows) <= 90).all():
        raise BadInputError("A latitude is not between -90 and 90.", remedy="Give degrees.")
    northward = _spacing("latitude", rows)
    eastward = _spacing("longitude", np.unwrap(columns, period=360))
    return [
        ("Ni", columns.size),
        ("Nj", rows.size),
        ("numberOfDataPoints", rows.size * columns.size),
        ("jScansPositively", int(northward > 0)),
        ("iScansNegatively", int(eastward < 0)),
        ("latitudeOfFirstGridPointInDegrees", float(rows[0])),
        ("latitudeOfLastGridPointInDegrees", float(rows[-1])),
        ("longitudeOfFirstGridPointInDegrees", float(columns[0] % 360)),
        ("longitudeOfLastGridPointInDegrees", float(columns[-1] % 360)),
        ("iDirectionIncrementInDegrees", abs(eastward)),
        ("jDirectionIncrementInDegrees", abs(northward)),
    ]


def _spacing(name: str, axis: NDArray[Any]) -> float:
    spacing = float(axis[-1] - axis[0]) / (axis.size - 1) if axis.size > 1 else 1.0
    # Wide enough for coordinates that were held as float32.
    even = np.linspace(axis[0], axis[-1], axis.size)
    if not spacing or not np.allclose(axis, even, rtol=0, atol=1e-4):
        raise BadInputError(
            f"The {name}s are not evenly spaced.", remedy="Give a template for this grid."
        )
    return spacing


def _labels(key: Key) -> Iterator[Setting]:
    """Yield a key's ecCodes settings. Order matters: a parameter's codes depend on the rest."""
    for keyword, name in _PLAIN.items():
        if keyword in key:
            yield name, _code(key[keyword])
    if mars := [keyword for keyword in _MARS if keyword in key]:
        yield from [("centre", key.get("centre", "ecmf")), ("setLocalDefinition", 1)]
        yield from ((keyword, key[keyword]) for keyword in mars)
    if "date" in key:
        yield "dataDate", int(key["date"])
    if "time" in key:
        yield from [("dataTime", int(key["time"][:4])), ("second", int(key["time"][4:] or 0))]
    if "number" in key:
        yield from [("productDefinitionTemplateNumber", 1), ("number", _code(key["number"]))]
    if "levtype" in key:
        yield "typeOfLevel", _LEVEL_TYPES.get(key["levtype"], key["levtype"])
    if "levelist" in key:
        yield from _level(key)
    if "param" in key:
        yield "paramId" if key["param"].isdecimal() else "shortName", _code(key["param"])
    if "step" in key:
        start, end = parse_step(key["step"])
        if start < end or "statistic" in key:
            yield "stepType", key.get("statistic", "accum")
        unit, seconds = next(
            (unit, seconds)
            for unit, seconds in (("h", 3600), ("m", 60), ("s", 1))
            if not start % seconds and not end % seconds
        )
        yield "stepUnits", unit
        yield "stepRange", "-".join(f"{n // seconds}{unit}" for n in dict.fromkeys((start, end)))


def _level(key: Key) -> Iterator[Setting]:
    if "levtype" not in key:
        raise BadInputError(
            "The key has a levelist but no levtype.", remedy="Add one, such as pl or ml."
        )
    top, _, bottom = key["levelist"][1:].partition("-")
    for surface, text in (("First", key["levelist"][:1] + top), ("Second", bottom)):
        if text:
            try:
                level = Decimal(text).scaleb(2 if key["levtype"] == "pl" else 0).normalize()
                places = max(0, -int(level.as_tuple().exponent))
            except (ArithmeticError, ValueError):
                raise BadInputError(f"{text!r} is not a level.", remedy="Give a number.") from None
            yield f"scaleFactorOf{surface}FixedSurface", places
            yield f"scaledValueOf{surface}FixedSurface", int(level.scaleb(places))


def _code(label: str) -> int | str:
    return int(label) if label.isdecimal() else label
