"""The files that the benchmarks send. No two hold the same bytes or the same field."""

import struct
from collections.abc import Iterable
from datetime import date
from itertools import product
from pathlib import Path

import eccodes
import numpy as np
import xarray as xr

from benchmarks.harness.trial import corpus
from rainshed.cli.samples import grib_message

AIFS = "grib/aifs-single-t500.grib2"
GFS = "grib/gfs.t12z.pgrbf120.2p5deg.grib2"
HRRR = "grib/hrrr.t06z.wrfsfcf01-TMP.grib2"
LEVELS = range(50, 1001, 50)

_LATITUDES = np.linspace(90, -90, 73)
_LONGITUDES = np.arange(0, 360, 2.5)


def write_aifs(path: Path, day: date, step_numbers: Iterable[int]) -> Path:
    return _write_steps(AIFS, path, day, step_numbers)


def write_hrrr(path: Path, day: date, step_number: int) -> Path:
    return _write_steps(HRRR, path, day, [step_number])


def _write_steps(sample: str, path: Path, day: date, step_numbers: Iterable[int]) -> Path:
    """A sample's field on 20 levels at each six-hour step, each a little above the last."""
    handle = eccodes.codes_new_from_message(corpus(sample).read_bytes())
    eccodes.codes_set(handle, "dataDate", int(f"{day:%Y%m%d}"))
    eccodes.codes_set(handle, "typeOfLevel", "isobaricInhPa")
    reference = eccodes.codes_get(handle, "referenceValue")
    with path.open("wb") as file:
        for number in step_numbers:
            eccodes.codes_set(handle, "step", 6 * number)
            for shift, level in enumerate(LEVELS, number * len(LEVELS)):
                eccodes.codes_set(handle, "level", level)
                message = bytearray(eccodes.codes_get_message(handle))
                # Octets 12-15 of section 5 are added to every value, so nothing is packed anew.
                offset = eccodes.codes_get(handle, "offsetSection5") + 11
                struct.pack_into(">f", message, offset, reference + shift / 256)
                file.write(message)
    eccodes.codes_release(handle)
    return path


def write_gfs(path: Path, day: date) -> Path:
    """The GFS sample with another date. ecCodes would split its messages of several fields."""
    content, start = bytearray(corpus(GFS).read_bytes()), 0
    while start < len(content):
        # Section 0 has 16 octets and ends with the length. The date is at octet 13 of section 1.
        struct.pack_into(">HBB", content, start + 28, day.year, day.month, day.day)
        start += struct.unpack_from(">Q", content, start + 8)[0]
    path.write_bytes(content)
    return path


def write_small_grib(folder: Path, number: int) -> Path:
    """One global field at 2.5 degrees. Forty files in a row make a run."""
    run, step = divmod(number, 40)
    day = date.fromordinal(date(2024, 1, 1).toordinal() + run)
    labels = {"centre": 7, "generatingProcessIdentifier": 96, "dataDate": int(f"{day:%Y%m%d}")}
    labels |= {"typeOfLevel": "isobaricInhPa", "level": 500, "shortName": "t", "step": 3 * step}
    path = folder / f"small_{number:05}.grib2"
    path.write_bytes(grib_message(_temperatures(number), **labels))
    return path


def small_run(day: date, steps: int) -> bytes:
    """The same on every level, at each six-hour step."""
    labels = {"centre": 7, "generatingProcessIdentifier": 96, "dataDate": int(f"{day:%Y%m%d}")}
    labels |= {"typeOfLevel": "isobaricInhPa", "shortName": "t"}
    handle = eccodes.codes_new_from_message(grib_message(_temperatures(0), **labels))
    messages = []
    for step, level in product(range(0, 6 * steps, 6), LEVELS):
        eccodes.codes_set_key_vals(handle, {"step": step, "level": level})
        messages.append(eccodes.codes_get_message(handle))
    eccodes.codes_release(handle)
    return b"".join(messages)


def write_small_netcdf(folder: Path, number: int) -> Path:
    """The same field as `write_small_grib`, an hour later in each file."""
    attributes = {"standard_name": "air_temperature", "units": "K"}
    values = _temperatures(number)[np.newaxis].astype("float32")
    coordinates = {
        "time": [np.datetime64("2024-01-01T00", "s") + np.timedelta64(number, "h")],
        "lat": ("lat", _LATITUDES, {"units": "degrees_north"}),
        "lon": ("lon", _LONGITUDES, {"units": "degrees_east"}),
    }
    path = folder / f"small_{number:05}.nc"
    dataset = xr.Dataset({"t": (("time", "lat", "lon"), values, attributes)}, coordinates)
    dataset.to_netcdf(path, engine="netcdf4")
    return path


def _temperatures(seed: int) -> np.ndarray:
    noise = np.random.default_rng(seed).normal(size=(_LATITUDES.size, _LONGITUDES.size))
    return 230 + 40 * np.cos(np.radians(_LATITUDES))[:, np.newaxis] + noise
