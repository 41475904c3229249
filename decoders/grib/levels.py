"""A field's place in the vertical. A type of level has the same units in both editions."""

from decimal import Decimal
from typing import Any

from rainshed.decoders.grib.handle import Handle, decimal_text
from rainshed.fields import Key

LEVTYPES = {
    "isobaricInhPa": "pl",
    "hybrid": "ml",
    "surface": "sfc",
    "theta": "pt",
    "potentialVorticity": "pv",
}
_PV_UNITS = "K m2 kg-1 s-1"

# Code table 4.5.
_ISOBARIC, _NONE = 100, 255
_UNITS = {
    **dict.fromkeys((20, 107), "K"),
    **dict.fromkeys((102, 103, 106, 117, 160, 161), "m"),
    **dict.fromkeys((104, 105, 111, 114, 118, 119, 150, 151, 152), "1"),
    _ISOBARIC: "hPa",
    108: "Pa",
    109: _PV_UNITS,
}
# Surfaces that need no value, for which many centres write 0. NCEP's 235, 236 and 241 have one.
_NAMED_SURFACES = {*range(1, 13), 14, 15, 101, *range(162, 168), *range(174, 256)} - {235, 236, 241}

# Table 3 of GRIB1: the power of ten that brings a coded value to the units beside it.
_LEVELS_1 = {
    20: (-2, "K"),
    100: (0, "hPa"),
    103: (0, "m"),
    105: (0, "m"),
    107: (-4, "1"),
    109: (0, "1"),
    111: (-2, "m"),
    113: (0, "K"),
    115: (2, "Pa"),
    117: (-9, _PV_UNITS),
    119: (-4, "1"),
    125: (-2, "m"),
    160: (0, "m"),
}
_LAYERS_1 = {
    101: (1, "hPa"),
    104: (2, "m"),
    106: (2, "m"),
    108: (-2, "1"),
    110: (0, "1"),
    112: (-2, "m"),
    116: (2, "Pa"),
    120: (-2, "1"),
    **dict.fromkeys((114, 121, 128, 141), (0, "")),
}
_POTENTIAL_VORTICITY_1, _DEPTH_LAYER_1 = 117, 112


def level_of(handle: Handle) -> tuple[Key, dict[str, Any]]:
    """Return `levtype` and `levelist`, and the attributes that explain them."""
    name = handle.word("typeOfLevel")
    codes, values, units = _edition_1(handle, name) if handle.edition == 1 else _edition_2(handle)
    if name == "isobaricInPa":
        name = "isobaricInhPa"
    name = name or ("level" + "_".join(map(str, codes)) if codes else "none")
    key = {"levtype": LEVTYPES.get(name, name)}
    attributes = {"GRIB_typeOfLevel": name}
    if values:
        # A layer that lacks its second bound is still a layer: "1-".
        bounds = [*map(decimal_text, values), ""]
        key["levelist"] = "-".join(bounds[: 2 if _is_layer(handle.edition, codes) else len(values)])
        if units:
            attributes["level_units"] = units
    return key, attributes


def _is_layer(edition: int, codes: list[int]) -> bool:
    return codes[0] in _LAYERS_1 if edition == 1 else codes[1:] == codes[:1]


def _edition_1(handle: Handle, name: str | None) -> tuple[list[int], list[Decimal], str]:
    code, top, bottom = handle.message.sections[1][9:12]
    level = top * 256 + bottom
    if code in _LAYERS_1:
        power, units = _LAYERS_1[code]
        # ECMWF's deepest soil layer ends further down than one byte can say.
        bounds = [top] if (code, bottom) == (_DEPTH_LAYER_1, 255) else [top, bottom]
        return [code], [Decimal(bound).scaleb(power) for bound in bounds], units
    if code == _POTENTIAL_VORTICITY_1 and level >= 0x8000:
        level = 0x8000 - level
    power, units = (-2, "hPa") if name == "isobaricInPa" else _LEVELS_1.get(code, (0, ""))
    return [code], [Decimal(level).scaleb(power)] if units or level else [], units


def _edition_2(handle: Handle) -> tuple[list[int], list[Decimal], str]:
    codes, values, units = [], [], []
    for surface in ("FirstFixedSurface", "SecondFixedSurface"):
        code = handle.integer(f"typeOf{surface}")
        if code is None or code == _NONE:
            continue
        codes.append(code)
        value = handle.scaled(surface)
        if value is not None and (value or code not in _NAMED_SURFACES):
            values.append(value.scaleb(-2) if code == _ISOBARIC else value)
            units.append(_UNITS.get(code, ""))
    return codes, values, units[0] if len(set(units)) == 1 else ""
