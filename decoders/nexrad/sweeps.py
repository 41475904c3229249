"""The rays of one Level II cut, gathered into a sweep."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from metpy.io.nexrad import END_ELEVATION, START_ELEVATION
from numpy.typing import NDArray

from rainshed.decoders.nexrad import model
from rainshed.decoders.nexrad.model import Gates, Moment, packing_attributes, ray_angles
from rainshed.errors import BadInputError

_MOMENTS = {
    "REF": model.DBZH,
    "VEL": model.VRADH,
    "SW": model.WRADH,
    "ZDR": model.ZDR,
    "PHI": model.PHIDP,
    "RHO": model.RHOHV,
    "CFP": Moment("CCORH", "Clutter filter power removed", "dB", "clutter_correction_h"),
}
_BELOW_THRESHOLD, _RANGE_FOLDED = 0, 1
_DAY_MILLISECONDS = 86_400_000
# A real sweep has at most 720 rays of 1,840 gates.
_MAX_GATES = 2**23


class _Coding(NamedTuple):
    """The gates and packing of a moment, whose value is (level - offset) / scale."""

    first: int
    width: int
    scale: float
    offset: float
    bits: int


class Sweep:
    """The rays of one elevation cut. Each moment is kept as the data levels that were sent."""

    def __init__(self, cut: int) -> None:
        self.cut = cut
        self.headers: list[Any] = []
        self.unusable = 0
        self._nyquist: list[float] = []
        self._codings: dict[str, _Coding] = {}
        self._levels: dict[str, dict[int, NDArray[Any]]] = defaultdict(dict)

    def add(self, ray: Any) -> None:
        for key, (block, values) in ray[-1].items():
            name = key if isinstance(key, str) else key.decode("ascii", "replace")
            first, width = round(block.first_gate * 1000), round(block.gate_width * 1000)
            own = _Coding(first, width, block.scale, block.offset, getattr(block, "data_size", 8))
            is_valid = width and 0 < own.scale < math.inf and math.isfinite(own.offset)
            if not is_valid or self._codings.setdefault(name, own) != own:
                self.unusable += 1
            elif values.size:
                levels = np.rint(values * own.scale + own.offset)
                levels[np.isinf(values)] = _RANGE_FOLDED
                levels[np.isnan(values)] = _BELOW_THRESHOLD
                self._levels[name][len(self.headers)] = levels.astype(f"u{own.bits // 8}")
        self.headers.append(ray[0])
        self._nyquist.append(getattr(getattr(ray, "radial_consts", ray[0]), "nyq_vel", 0.0))

    @property
    def is_complete(self) -> bool:
        first, last = self.headers[0], self.headers[-1]
        is_bounded = first.rad_status & START_ELEVATION and last.rad_status & END_ELEVATION
        return bool(is_bounded and len(self.headers) > last.az_num - first.az_num)

    def dataset(self, number: int, fixed_angle: float | None) -> xr.Dataset:
        """Return the sweep as a Dataset, with its rays in order of azimuth as in xradar."""
        order = np.argsort([header.az_angle for header in self.headers], kind="stable")
        headers = [self.headers[index] for index in order]
        elevations = _signed(np.array([header.el_angle for header in headers]))
        times = [(header.date - 1) * _DAY_MILLISECONDS + header.time_ms for header in headers]
        coordinates = {
            "azimuth": ray_angles("azimuth", [header.az_angle for header in headers]),
            "elevation": ray_angles("elevation", elevations),
            "time": xr.Variable("azimuth", np.array(times, "M8[ms]"), {"standard_name": "time"}),
        }
        variables: dict[str, Any] = {}
        own = {
            name: Gates(*self._codings[name][:2], max(map(len, rays.values())))
            for name, rays in self._levels.items()
        }
        # The lowest reflectivity is the most used of all, and stays exactly as it was sent.
        common = own["REF"] if number == 0 and "REF" in own else _covering(list(own.values()))
        coordinates["range"] = common.coordinate()
        for name, gates in own.items():
            moment = _MOMENTS.get(name, Moment(name, f"Moment {name}"))
            dimension, axis = "range", common
            if _covering([common, gates]) != common:
                dimension, axis = f"range_{moment.name}", gates
                coordinates[dimension] = gates.coordinate(dimension)
            levels = self._levels_on(axis, name, gates)[order]
            coding = self._codings[name]
            missing = [_BELOW_THRESHOLD, _RANGE_FOLDED][: 1 + (_RANGE_FOLDED in levels)]
            unpacking = packing_attributes(
                1 / coding.scale, -coding.offset / coding.scale, missing, levels.dtype
            )
            variables[moment.name] = (("azimuth", dimension), levels, moment.attributes | unpacking)
        if any(self._nyquist):
            nyquist = np.array(self._nyquist, np.float32)[order]
            variables["nyquist_velocity"] = ("azimuth", nyquist, {"units": "m s-1"})
        angle = np.median(elevations) if fixed_angle is None else _signed(np.array(fixed_angle))
        variables |= {
            "sweep_number": np.int32(number),
            "sweep_mode": "azimuth_surveillance",
            "sweep_fixed_angle": ((), float(angle), {"units": "degrees"}),
            "follow_mode": "none",
            "prt_mode": "not_set",
        }
        return xr.Dataset(variables, coordinates, {"elevation_cut": self.cut})

    def _levels_on(self, axis: Gates, name: str, gates: Gates) -> NDArray[Any]:
        """Put a moment's levels on a range axis. A wide gate is repeated in each narrow one."""
        if len(self.headers) * axis.number > _MAX_GATES:
            raise BadInputError(
                f"cut {self.cut} has more gates than any radar gives", remedy="send the file again"
            )
        dtype = f"u{self._codings[name].bits // 8}"
        # The spare last column stands for every place beyond the moment's gates.
        levels = np.zeros((len(self.headers), gates.number + 1), dtype)
        for row, ray in self._levels[name].items():
            levels[row, : ray.size] = ray
        columns = np.floor((axis.coordinate().values - gates.first) / gates.width + 0.5)
        return levels[:, columns.clip(-1, gates.number).astype(np.intp)]


def _covering(spans: list[Gates]) -> Gates:
    """Return gates of the narrowest of these widths, extended both ways to cover them all."""
    if not spans:
        return Gates(0, 1, 0)
    first, width, _ = min(spans, key=lambda gates: gates.width)
    nearest = min(gates.first - gates.width / 2 for gates in spans)
    first -= width * math.floor((first - nearest) / width)
    return Gates(first, width, math.ceil((max(gates.reach for gates in spans) - first) / width))


def _signed(degrees: NDArray[Any]) -> NDArray[Any]:
    """Make negative the elevations below the horizon that were sent as nearly 360 degrees."""
    return np.where(degrees > 180, degrees - 360, degrees)
