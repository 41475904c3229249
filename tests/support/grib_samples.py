"""Tiny GRIB messages, labelled as NCEP's GFS, whose values are known exactly."""

import eccodes
import numpy as np
import xarray as xr

from rainshed.cli.samples import grib_message

PATTERN = np.arange(32).reshape(4, 8) / 8
# The codes by which GFS's .anl and .f000 files differ.
ANALYSIS = {"generatingProcessIdentifier": 81, "typeOfGeneratingProcess": 0}
ANALYSIS |= {"typeOfProcessedData": 0}
FORECAST = {"typeOfGeneratingProcess": 2, "typeOfProcessedData": 1}


HEADING = b"\x01\r\r\n123 \r\r\nHTRA50 KWBC 010000\r\r\n"
FIRST_POINT = {"latitudeOfFirstGridPoint": 40_000_000, "longitudeOfFirstGridPoint": 350_000_000}
PLANE = {"Nx": 8, "Ny": 4, "scanningMode": 64, "Dx": 50_000_000, "Dy": 40_000_000} | FIRST_POINT
CONE = {"Latin1": 30_000_000, "Latin2": 60_000_000, "LaD": 30_000_000, "LoV": 10_000_000}
MADE = {
    "laea": {"gridDefinitionTemplateNumber": 140, "shapeOfTheEarth": 5, **PLANE}
    | {"standardParallel": 52_000_000, "centralLongitude": 10_000_000},
    "lambert on an ellipsoid": {"gridDefinitionTemplateNumber": 30, "shapeOfTheEarth": 5}
    | PLANE
    | CONE,
    "south polar": {"gridDefinitionTemplateNumber": 20, **PLANE, "projectionCentreFlag": 128}
    | {"latitudeOfFirstGridPoint": -60_000_000, "LaD": -60_000_000, "orientationOfTheGrid": 0},
    "westward": {"iScansNegatively": 1, "longitudeOfFirstGridPoint": 135_000_000}
    | {"longitudeOfLastGridPoint": 180_000_000},
    "over Greenwich": {"longitudeOfFirstGridPoint": 270_000_000}
    | {"longitudeOfLastGridPoint": 225_000_000},
}


def message(step=0, level=500, param="t", value=280.0, date=20240101, time=0, number=None, **keys):
    """One field of `value + PATTERN` on a pressure level. `keys` go to ecCodes, last.

    With `level=None` the field lies at the surface, or wherever its `param` implies (2t, 10u).
    A `step` such as "0-6" makes an accumulation, unless `stepType` says otherwise.
    """
    labels = {"centre": 7, "generatingProcessIdentifier": 96, "dataDate": date, "dataTime": time}
    if number is not None:
        labels |= {"productDefinitionTemplateNumber": 1, "perturbationNumber": number}
    if level is not None:
        labels |= {"typeOfLevel": "isobaricInhPa", "level": level}
    labels["shortName"] = param
    if "-" in str(step)[1:]:
        labels["stepType"] = keys.pop("stepType", "accum")
    labels["stepRange"] = str(step)
    return grib_message(value + PATTERN, **{"packingType": "grid_ieee", **labels, **keys})


def patched(data, offset, new):
    return data[:offset] + new + data[offset + len(new) :]


def sections(data):
    found, offset = {}, 16
    while offset < len(data) - 4:
        length = int.from_bytes(data[offset : offset + 4])
        found[data[offset + 4]] = data[offset : offset + length]
        offset += length
    return found


def joined(*parts):
    body = b"".join(parts)
    return b"GRIB\0\0\0\2" + (len(body) + 20).to_bytes(8) + body + b"7777"


def by_eccodes(data, *keys):
    handle = eccodes.codes_new_from_message(data[data.index(b"GRIB") :])
    try:
        return [eccodes.codes_get_double_array(handle, key) for key in keys]
    finally:
        eccodes.codes_release(handle)


def positions(grid):
    coordinates = grid.coordinates
    both = xr.broadcast(coordinates["latitude"], coordinates["longitude"])
    return [array.transpose(*grid.dims).to_numpy() for array in both]


def assert_same_places(found, expected, degrees=1e-4):
    assert np.abs(np.ravel(found[0]) - np.ravel(expected[0])).max() < degrees
    assert np.abs((np.ravel(found[1]) - np.ravel(expected[1]) + 180) % 360 - 180).max() < degrees
