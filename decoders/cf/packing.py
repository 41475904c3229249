"""Which stored numbers are missing, and what the others stand for (CF sections 2.5.1 and 8.1).

Statistics, descriptions and readers all go by these rules. They are those of netCDF4's masked and
scaled reading, except where a comment says otherwise.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

# In a variable's encoding: the value that means "never written" if it has no _FillValue.
DEFAULT_FILL = "default_fill"

FILLS = ("_FillValue", "missing_value")
RANGES = ("valid_range", "valid_min", "valid_max")
TRANSFORMS = ("scale_factor", "add_offset", "_Unsigned")


@dataclass(frozen=True, slots=True)
class Packing:
    """`dtype` is the stored type, made unsigned if `_Unsigned` says so.

    `numbers` holds each attribute that is in force; `ignored` names those that cannot be.
    """

    dtype: np.dtype[Any]
    numbers: Mapping[str, NDArray[Any]]
    ignored: tuple[str, ...]

    @classmethod
    def of(cls, variable: xr.Variable) -> Self:
        """The packing of a variable of real numbers."""
        attributes, stored = variable.attrs, variable.dtype.newbyteorder("=")
        is_unsigned = stored.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true"
        dtype = np.dtype(f"u{stored.itemsize}") if is_unsigned else stored
        is_packed = stored.kind in "iu" and not attributes.keys().isdisjoint(TRANSFORMS[:2])

        numbers, ignored = {}, []
        for name in (*FILLS, *RANGES, *TRANSFORMS[:2]):
            if name not in attributes or (name in RANGES and was_unpacked(variable)):
                continue
            usable = _usable(name, _as_numbers(attributes[name]), stored, dtype, is_packed)
            if usable is None:
                ignored.append(name)
            else:
                numbers[name] = usable
        if DEFAULT_FILL in variable.encoding and "_FillValue" not in numbers and not is_unsigned:
            numbers[DEFAULT_FILL] = np.array([variable.encoding[DEFAULT_FILL]], dtype)
        return cls(dtype, numbers, tuple(ignored))

    @property
    def is_scaled(self) -> bool:
        return "scale_factor" in self.numbers or "add_offset" in self.numbers

    @property
    def unpacked_dtype(self) -> np.dtype[Any]:
        if not self.numbers:
            return self.dtype
        factors = (self.numbers[name] for name in TRANSFORMS if name in self.numbers)
        return np.result_type(self.dtype, np.float32, *factors)

    def viewed(self, stored: NDArray[Any]) -> NDArray[Any]:
        return stored.astype(self.dtype, copy=False)

    def missing(self, stored: NDArray[Any]) -> NDArray[np.bool_]:
        values = self.viewed(stored)
        missing = np.isnan(values) if self.dtype.kind == "f" else np.zeros(values.shape, bool)
        for fill in {x for name in (*FILLS, DEFAULT_FILL) for x in self.numbers.get(name, ())}:
            missing |= values == fill
        if (lowest := self.numbers.get("valid_range", self.numbers.get("valid_min"))) is not None:
            missing |= values < lowest[0]
        if (highest := self.numbers.get("valid_range", self.numbers.get("valid_max"))) is not None:
            missing |= values > highest[-1]
        return np.asarray(missing)

    def scaled(self, values: NDArray[Any]) -> NDArray[Any]:
        """Scale and offset floating-point values, in place."""
        with np.errstate(over="ignore", invalid="ignore"):
            if "scale_factor" in self.numbers:
                values *= self.numbers["scale_factor"][0]
            if "add_offset" in self.numbers:
                values += self.numbers["add_offset"][0]
        return values

    def unpack(self, stored: NDArray[Any]) -> NDArray[Any]:
        """What the values stand for, with NaN for those that are missing."""
        if not self.numbers:
            return self.viewed(stored)
        values = self.viewed(stored).astype(self.unpacked_dtype)
        values[self.missing(stored)] = np.nan
        return self.scaled(values)

    def exact(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Values that are not missing, unpacked with no digit lost, as times must be."""
        values = self.viewed(stored)
        if self.is_scaled or self.dtype.kind == "f":
            return self.scaled(values.astype(np.float64))
        return values


def is_real(variable: xr.Variable) -> bool:
    return variable.dtype.kind in "iuf"


def was_unpacked(variable: xr.Variable) -> bool:
    """Whether xarray has unpacked it, which leaves a valid range behind in the packed units."""
    return not variable.encoding.keys().isdisjoint(TRANSFORMS)


def _as_numbers(attribute: Any) -> NDArray[Any]:
    numbers = np.ravel(attribute)
    if numbers.dtype.kind in "iuf":
        return numbers
    try:
        return numbers.astype(np.float64)  # Some writers give numbers as text.
    except (TypeError, ValueError):
        return np.empty(0)


def _usable(
    name: str, numbers: NDArray[Any], stored: np.dtype[Any], dtype: np.dtype[Any], is_packed: bool
) -> NDArray[Any] | None:
    expected = {"valid_range": 2, "missing_value": max(numbers.size, 1)}.get(name, 1)
    if numbers.size != expected:
        return None
    if name in TRANSFORMS:
        return numbers if np.isfinite(numbers).all() else None
    # Such a range is nearly always in unpacked units, and netCDF4 masks good data by it.
    if name in RANGES and is_packed and numbers.dtype.kind == "f":
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        # netCDF4 ignores a double 1e20 on a float variable, though its meaning is plain.
        if name in FILLS and dtype.kind == "f":
            return numbers.astype(dtype)
        for candidate in (stored, dtype):
            if np.array_equal(numbers.astype(candidate), numbers, equal_nan=True):
                return numbers.astype(candidate).view(dtype)
    return None
