"""Cropping a GRIB field to a box, without changing the values that are stored."""

from typing import Any

import eccodes
import numpy as np

from rainshed.catalog.client.extracts.boxes import Edges, cut_to_box
from rainshed.decoders.grib.encoding import set_values
from rainshed.decoders.grib.grids.grid import layout_of
from rainshed.decoders.grib.handle import EccodesError, Handle
from rainshed.decoders.grib.isolation import call_isolated
from rainshed.decoders.grib.messages import Message
from rainshed.decoders.grib.values.unpacking import check_sizes, read_values
from rainshed.errors import BadInputError, NotFoundError, SettingsError

_GEOGRAPHIC = ("regular_ll", "regular_gg")
_PROJECTED = ("lambert", "polar_stereographic")
_WESTWARD, _NORTHWARD = 0x80, 0x40


def cropped(message: Message, edges: Edges) -> bytes:
    """Crop a field in another process. Raises SettingsError if the box cannot apply to it."""
    try:
        return call_isolated(_cropped, message, edges)
    except BadInputError as error:
        raise BadInputError(f"{message.label} cannot be cropped: it {error}") from None


def _cropped(message: Message, edges: Edges) -> bytes:
    try:
        with Handle(message) as handle:
            check_sizes(handle)
            kind, layout = handle.text("gridType"), layout_of(handle)
            if kind not in (*_GEOGRAPHIC, *_PROJECTED) or layout.location_warning:
                raise SettingsError(f"Its {kind} grid cannot be cropped. Leave the box out.")
            values = (layout.grid.dims, layout.arrange(read_values(handle)))
            part = cut_to_box(layout.grid.coordinates.assign(field=values), edges)
            latitudes, longitudes = part["latitude"].values, part["longitude"].values % 360
            rows, columns = part["field"].shape
            keys: dict[str, Any] = {"Ni": columns, "Nj": rows}
            ends = {"First": 0, "Last": -1} if kind in _GEOGRAPHIC else {"First": 0}
            for end, place in ends.items():
                keys[f"latitudeOf{end}GridPointInDegrees"] = float(latitudes.flat[place])
                keys[f"longitudeOf{end}GridPointInDegrees"] = float(longitudes.flat[place])
            kept = _NORTHWARD if kind in _GEOGRAPHIC else _NORTHWARD | _WESTWARD
            keys["scanningMode"] = layout.scanning & kept
            if kind in _GEOGRAPHIC and (abs(np.diff(part["longitude"].values, 2)) > 1e-3).any():
                raise SettingsError(
                    "The box takes in both ends of its grid. Choose a narrower one."
                )
            if handle.edition == 2:
                keys["numberOfDataPoints"] = rows * columns
            eccodes.codes_set(handle.id, "packingType", "grid_simple")
            for key, value in keys.items():
                eccodes.codes_set(handle.id, key, value)
            set_values(handle.id, part["field"].values)
            return bytes(eccodes.codes_get_message(handle.id))
    except NotFoundError as error:
        raise SettingsError(error.problem) from None
    except (EccodesError, UnicodeError) as error:
        raise BadInputError(f"cannot be decoded (ecCodes: {error})") from None
