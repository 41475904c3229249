"""A parameter's name, and its description in CF terms."""

import re
from typing import Any, NamedTuple

from rainshed.decoders.grib.cache import LruCache
from rainshed.decoders.grib.handle import Handle
from rainshed.decoders.grib.models import MISSING_CODES
from rainshed.decoders.grib.tables import Parameter, producer_parameter, wmo_parameter
from rainshed.fields import Key

_CODES = {
    1: ("table2Version", "indicatorOfParameter"),
    2: ("discipline", "parameterCategory", "parameterNumber"),
}

# GRIB's spellings, in lower case, that UDUNITS does not know or would misread.
_UNITS = {
    **dict.fromkeys(("proportion", "fraction", "(0 - 1)", "numeric", "dimensionless"), "1"),
    **dict.fromkeys(("non-dim", "index", "integer", "sigma value"), "1"),
    **dict.fromkeys(("degree true", "degrees true", "degrees", "deg"), "degree"),
    **dict.fromkeys(("gpm", "m of water equivalent"), "m"),
    **dict.fromkeys(("c", "deg c"), "degC"),
    "m of water equivalent s-1": "m s-1",
    "degree n": "degrees_north",
    "degree e": "degrees_east",
    "db": "0.1 lg(re 1)",
    "psu": "1e-3",
}

# Where ecCodes gives none, or a wrong one. The units guard against a short name's other uses.
_STANDARD_NAMES = {
    (name, units): standard_name
    for standard_name, units, names in [
        ("air_temperature", "K", "t 2t tmax tmin mx2t mn2t"),
        ("dew_point_temperature", "K", "dpt 2d"),
        ("air_potential_temperature", "K", "pt"),
        ("sea_surface_temperature", "K", "sst"),
        ("soil_temperature", "K", "st sot stl1 stl2 stl3 stl4"),
        ("relative_humidity", "%", "r 2r"),
        ("specific_humidity", "kg kg-1", "q 2sh"),
        ("eastward_wind", "m s-1", "u 10u 100u"),
        ("northward_wind", "m s-1", "v 10v 100v"),
        ("wind_speed", "m s-1", "ws 10si"),
        ("wind_speed_of_gust", "m s-1", "gust"),
        ("wind_from_direction", "degree", "wdir 10wdir"),
        ("air_pressure", "Pa", "pres"),
        ("air_pressure_at_mean_sea_level", "Pa", "msl prmsl mslet"),
        ("geopotential_height", "m", "gh"),
        ("surface_altitude", "m", "orog"),
        ("atmosphere_upward_absolute_vorticity", "s-1", "absv"),
        ("precipitation_amount", "kg m-2", "tp"),
        ("lwe_thickness_of_precipitation_amount", "m", "tp"),
        ("convective_precipitation_amount", "kg m-2", "acpcp cp"),
        ("precipitation_flux", "kg m-2 s-1", "prate"),
        ("atmosphere_mass_content_of_water_vapor", "kg m-2", "pwat"),
        ("visibility_in_air", "m", "vis"),
        ("lwe_precipitation_rate", "mm h-1", "PrecipRate"),
        ("atmosphere_boundary_layer_thickness", "m", "HPBL"),
    ]
    for name in names.split()
}
_ALONG_GRID = {"eastward_wind": "x_wind", "northward_wind": "y_wind"}
_EARTH_ALIGNED_GRIDS = ("regular_ll", "regular_gg", "reduced_ll", "reduced_gg", "mercator")
# Release 0.1.0 missed the flag on these, so they state it even where it is 0.
_ALWAYS_FLAGGED_GRIDS = ("polar_stereographic", "lambert_azimuthal_equal_area")
# GRIB2's flag table 3.3, and GRIB1's table 7.
_RELATIVE_TO_GRID = 0x08

_OVER_MEMBERS = {
    "mean": "mean",
    "sd": "standard_deviation",
    "spread": "standard_deviation",
    "min": "minimum",
    "max": "maximum",
    "variance": "variance",
}
_SAME_QUANTITY = (None, "mean", "weighted-mean", "cluster-mean", "min", "max")

# A variable cannot share a name with a coordinate beside it.
_COORDINATES = {"x", "y", "rlat", "rlon", "latitude", "longitude", "crs", "values", "time", "step"}
_COORDINATES |= {"valid_time", "levelist", "number", "direction", "frequency"}


class _ParameterNames(NamedTuple):
    short: str | None
    long: str | None
    units: str | None
    is_from_table: bool = False


_names: LruCache[_ParameterNames] = LruCache(4096)


def describe_parameter(handle: Handle, product: Key) -> tuple[Key, dict[str, Any]]:
    """Return `param` and `paramid`, and the variable's attributes for this `product`."""
    codes = {name: handle.code(name) for name in _CODES[handle.edition]}
    identifier = handle.integer("paramId")
    tables = (handle.code("centre"), handle.integer("tablesVersion"), *codes.values())
    names = _names.get((identifier, tables), lambda: _look_up(handle))

    numbered = "p" + "_".join(map(str, codes.values()))
    param = re.sub(r"\W", "_", names.short or numbered, flags=re.A)
    key = {"param": f"{param}_" if param in _COORDINATES else param}
    if identifier:
        key["paramid"] = str(identifier)
    elif names.is_from_table:
        # A request may then name it either way.
        key["paramid"] = numbered

    units = _cf_units(names.units)
    standard_name = _STANDARD_NAMES.get((param, units or "")) or handle.text("cfName")
    # ecCodes has the key uvRelativeToGrid for only some of the grids that have the flag.
    along_grid = bool((handle.integer("resolutionAndComponentFlags") or 0) & _RELATIVE_TO_GRID)
    grid_type = handle.text("gridType")
    along_grid &= grid_type not in _EARTH_ALIGNED_GRIDS
    states_flag = along_grid or grid_type in _ALWAYS_FLAGGED_GRIDS
    if along_grid:
        standard_name = _ALONG_GRID.get(standard_name or "", standard_name)
    long_name = names.long or f"Parameter {'.'.join(map(str, codes.values()))}"
    qualifiers = product.get("product", "")
    if qualifiers.startswith("probability"):
        long_name, units, standard_name = f"Probability: {long_name}", "%", None
    if "-error" in qualifiers or product.get("ensemble") not in _SAME_QUANTITY:
        standard_name = None
    method = _OVER_MEMBERS.get(product.get("ensemble", ""))

    flags = row.flags if (row := table_row(handle)) and units is None else {}
    has_centre = handle.code("centre") not in MISSING_CODES
    attributes = {
        "long_name": long_name,
        "units": units,
        "standard_name": standard_name,
        "cell_methods": method and f"realization: {method}",
        "flag_values": list(flags.values()) or None,
        "flag_meanings": " ".join(flags) or None,
        "institution": handle.text("centreDescription") if has_centre else None,
        "GRIB_paramId": identifier or key.get("paramid"),
        "GRIB_shortName": names.short,
        "GRIB_units": names.units,
        "GRIB_uvRelativeToGrid": int(along_grid) if states_flag else None,
        **{f"GRIB_{name}": code for name, code in codes.items()},
    }
    return key, {name: value for name, value in attributes.items() if value is not None}


def table_row(handle: Handle) -> Parameter | None:
    """Return what the producer's own table says of the parameter, if anything."""
    if handle.edition == 1:
        return None
    return producer_parameter(handle.code("centre"), tuple(map(handle.code, _CODES[2])))


def _look_up(handle: Handle) -> _ParameterNames:
    if short := handle.text("shortName"):
        return _ParameterNames(short, handle.text("name"), handle.text("units"))
    if row := table_row(handle):
        return _ParameterNames(row.name, row.long_name, row.units, is_from_table=True)
    # ecCodes would use the version of WMO's table that the message names, which is often too old.
    if handle.edition == 2 and (row := wmo_parameter(tuple(map(handle.code, _CODES[2])))):
        return _ParameterNames(None, row.long_name, row.units)
    # ecCodes echoes the number of a parameter that its tables lack.
    name = handle.text("parameterName")
    if name is None or name.isdigit() or name.startswith(("Reserved", "Missing")):
        return _ParameterNames(None, None, None)
    return _ParameterNames(None, name, handle.text("parameterUnits"))


def _cf_units(units: str | None) -> str | None:
    if units is None or "table" in units.lower():
        return None
    units = units.replace("**", "")
    return _UNITS.get(units.lower(), units)
