"""The radial, raster and generic arrays of a Level III product, in physical units."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from rainshed.decoders.nexrad import codes
from rainshed.decoders.nexrad.model import Gates, packing_attributes, ray_angles
from rainshed.errors import BadInputError

_MAX_CELLS = 2**24


def components(packet: dict[str, Any]) -> list[Any]:
    """Return the components of a generic packet. MetPy gives a lone one without its list."""
    found = packet.get("components", [])
    return found if isinstance(found, list) else [found]


def level_arrays(product: Any, packets: list[dict[str, Any]]) -> Iterator[xr.DataArray]:
    """Yield the data levels of each array, with its coordinates where they are known."""
    spacing = codes.SPACINGS.get(product.header.code)
    for packet in packets:
        for component in components(packet):
            if rays := getattr(component, "radials", None):
                levels = _stacked([ray.data for ray in rays], np.uint16)
                gates = Gates(component.first_gate, component.gate_width, levels.shape[1])
                yield _radial(levels, [ray.azimuth + ray.width / 2 for ray in rays], gates)
        if "start_az" in packet:
            levels = _stacked(packet["data"], np.uint8)
            width = spacing or 1000 * (product.max_range or 230) / levels.shape[1]
            gates = Gates((packet["first"] + 0.5) * width, width, levels.shape[1])
            yield _radial(levels, np.add(packet["start_az"], packet["end_az"]) / 2, gates)
        elif packet.get("data") and isinstance(packet["data"][0], list):
            levels = _stacked(packet["data"], np.uint8)
            yield _raster(levels, spacing) if spacing else xr.DataArray(levels, dims=("row", "col"))


def physical_variables(product: Any, levels: xr.DataArray) -> dict[str, xr.Variable]:
    """Convert data levels to physical variables, which stay packed if the scale is linear."""
    moment = codes.QUANTITIES[product.header.code]
    attributes = moment.attributes | {"long_name": product.product_name}
    stored, table = levels.values, np.asarray(product.map_data.lut, np.float64)
    if stored.max() >= table.size:
        raise BadInputError(
            f"it has data level {stored.max()}, but defines only {table.size}",
            remedy="send the file again",
        )
    defined = np.flatnonzero(np.isfinite(table))
    if moment == codes.CLASSES:
        values = np.nan_to_num(table).astype(np.uint8)[stored]
        attributes |= {
            "missing_value": np.uint8(0),
            "flag_values": np.array(list(codes.HYDROMETEORS), np.uint8),
            "flag_meanings": " ".join(codes.HYDROMETEORS.values()),
        }
    elif line := _linear_scale(defined, table[defined]):
        present = np.flatnonzero(np.bincount(stored.ravel()))
        values = stored
        attributes |= packing_attributes(*line, np.setdiff1d(present, defined), stored.dtype)
    else:
        values = table.astype(np.float32)[stored]
    variables = {moment.name: xr.Variable(levels.dims, values, attributes)}
    if (topped := getattr(product.map_data, "topped_lut", None)) is not None:
        flags = {"flag_values": np.arange(2, dtype=np.uint8), "flag_meanings": "measured topped"}
        variables["topped"] = xr.Variable(levels.dims, topped.astype(np.uint8)[stored], flags)
    return variables


def _linear_scale(levels: NDArray[Any], values: NDArray[Any]) -> tuple[float, float] | None:
    """Return the scale and the offset that give these values, if any do."""
    if levels.size < 2:
        return None
    scale = (values[-1] - values[0]) / (levels[-1] - levels[0])
    offset = values[0] - scale * levels[0]
    return (scale, offset) if scale and np.allclose(offset + scale * levels, values) else None


def _stacked(rows: Sequence[Any], dtype: type[np.integer[Any]]) -> NDArray[Any]:
    lengths = set(map(len, rows))
    if len(lengths) > 1 or not 0 < len(rows) * max(lengths) <= _MAX_CELLS:
        raise BadInputError(
            f"its array is corrupt, with {len(rows):,} rows of {min(lengths):,} to "
            f"{max(lengths):,} values",
            remedy="send the file again",
        )
    return np.array(rows).astype(dtype, copy=False)


def _radial(levels: NDArray[Any], azimuths: Any, gates: Gates) -> xr.DataArray:
    degrees = np.round(azimuths, 3) % 360
    order = np.argsort(degrees, kind="stable")
    coordinates = {"azimuth": ray_angles("azimuth", degrees[order]), "range": gates.coordinate()}
    return xr.DataArray(levels[order], coordinates, ("azimuth", "range"))


def _raster(levels: NDArray[Any], spacing: int) -> xr.DataArray:
    """Add x and y to a raster. The radar is in the middle, and the northernmost row is first."""
    coordinates = {
        axis: (
            axis,
            step * (np.arange(size) - (size - 1) / 2),
            {"standard_name": f"projection_{axis}_coordinate", "units": "m"},
        )
        for axis, size, step in zip("yx", levels.shape, (-spacing, spacing), strict=True)
    }
    return xr.DataArray(levels, coordinates, ("y", "x"))
