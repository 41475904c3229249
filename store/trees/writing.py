"""Writing a tree to a Zarr store block by block, and gathering its statistics in the same pass."""

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cftime
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from rainshed.decoders.cf.blocks import block_shape, blocks
from rainshed.decoders.cf.packing import DEFAULT_FILL, Packing, is_real
from rainshed.decoders.cf.time_units import holds_dates, is_time_units
from rainshed.decoders.cf.variables import (
    as_text,
    attribute_text,
    own_variables,
    quantity,
    referenced_names,
)
from rainshed.errors import BadInputError
from rainshed.findings import Finding
from rainshed.metadata import Quantity, Statistics
from rainshed.names import slug
from rainshed.store import zarr_format
from rainshed.store.attributes import encode_attributes
from rainshed.store.trees.repairs import AttributeRepairs
from rainshed.store.trees.running_statistics import RunningStatistics
from rainshed.store.zarr_format import METADATA, Document

_MAX_NAME_BYTES = 255
_UNFIT_FOR_A_KEY = re.compile(rf"[/\\\x00-\x1f\ud800-\udfff]|^\.*$|^{re.escape(METADATA)}$")
_SINCE_EPOCH = "since 1970-01-01"
_STEPS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_NOT_A_TIME = np.iinfo(np.int64).min
# Decoding moves these from the attributes to the encoding.
_REFERENCES = ("coordinates", "bounds", "climatology", "grid_mapping")


@dataclass(slots=True)
class TreeWriter:
    """Writes raw or decoded trees into a new local folder, calling `progress` per block.

    There are statistics for every variable, coordinates too.
    """

    folder: Path
    progress: Callable[[], None]
    keeps_values: bool = True
    nodes: dict[str, Document] = field(default_factory=dict)
    statistics: list[Statistics] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def add(self, tree: xr.DataTree, under: str | None = None) -> None:
        """Write the store's only tree or, `under` a group name of its own, one of several."""
        for node in tree.subtree:
            self._write_group(node, f"{under or ''}{node.path}")

    def finish(self) -> None:
        root = self.nodes.pop("", zarr_format.group_metadata({}))
        document = zarr_format.consolidated(root["attributes"], self.nodes)
        self._write(self.folder, METADATA, zarr_format.encode_metadata(document))

    def _write_group(self, node: xr.DataTree, place: str) -> None:
        parts = [_key(part) for part in place.split("/") if part]
        path = "/".join(parts)
        variables = own_variables(node)
        for name in filter(None, [node.name if node.parent else None, *variables]):
            if _key(name) != name:
                message = f"{name!r} cannot be a Zarr key, and is stored as {_key(name)!r}."
                self.findings.append(Finding("warn", "renamed", message))

        (folder := self.folder / path).mkdir(parents=True, exist_ok=not parts)
        attributes = encode_attributes(_group_attributes(node, variables))
        self._describe(path, folder, zarr_format.group_metadata(attributes))
        bounded = {attribute_text(variable, "bounds"): variable for variable in variables.values()}
        for name, variable in variables.items():
            key = "/".join([*parts, _key(name)])
            encoded = _encoded(name, variable)
            self._write_array(key, encoded, quantity(node, name, encoded), bounded.get(name))

    def _write_array(
        self, path: str, variable: xr.Variable, what: Quantity, bounded: xr.Variable | None
    ) -> None:
        (folder := self.folder / path).mkdir()
        chunks = block_shape(variable)
        dtype = np.dtype(object) if variable.dtype.kind in "OUT" else variable.dtype
        tally = RunningStatistics(Packing.of(variable) if is_real(variable) else None)
        first = last = np.empty(0, dtype)
        for block in blocks(variable):
            values = (variable[block] if block else variable).values
            if dtype.kind == "O":
                values = _as_texts(values)
            index = [edge.start // size for edge, size in zip(block, chunks, strict=True)]
            if self.keeps_values:
                chunk = zarr_format.encode_chunk(values, chunks)
                self._write(folder, zarr_format.chunk_name(index), chunk)
            tally.add(values)
            first, last = first if first.size else values.flat[:1], values.flat[-1:]
            self.progress()

        repairs = AttributeRepairs(variable, tally)
        # Bounds take their time units from the coordinate that they bound.
        timing = {**(bounded.attrs if bounded is not None else {}), **variable.attrs}
        if is_time_units(timing.get("units")):
            repairs.repair_times(timing["units"], timing.get("calendar"), np.append(first, last))
        if tally.infinite:
            fault = f"has {tally.infinite:,} infinite values, which its statistics count as missing"
            repairs.faults.append(("infinite", fault))

        position = len(self.statistics)
        self.statistics.append(tally.statistics(position, what))
        self.findings += [
            Finding("warn", check, f"Variable {what.name!r} {fault}.", position)
            for check, fault in repairs.faults
        ]
        dimensions = [_key(str(dimension)) for dimension in variable.dims]
        attributes = encode_attributes(repairs.attributes)
        document = zarr_format.array_metadata(variable.shape, chunks, dtype, dimensions, attributes)
        self._describe(path, folder, document)

    def _describe(self, path: str, folder: Path, document: Document) -> None:
        self.nodes[path] = document
        if path:
            self._write(folder, METADATA, zarr_format.encode_metadata(document))

    def _write(self, folder: Path, name: str, content: bytes) -> None:
        # A radar volume has hundreds of small files, and a Path for each would double their cost.
        with open(f"{folder}/{name}", "wb") as file:  # noqa: PTH123
            file.write(content)


def _key(name: str) -> str:
    """Return the name or, if it cannot be a single path component, a similar one that can."""
    encoded = name.encode(errors="surrogatepass")
    if len(encoded) <= _MAX_NAME_BYTES and not _UNFIT_FOR_A_KEY.search(name):
        return name
    return f"{slug(name)}_{zlib.crc32(encoded):08x}"


def _group_attributes(node: xr.DataTree, variables: dict[str, xr.Variable]) -> dict[Any, Any]:
    """Return a group's attributes, listing in `coordinates` those that no variable names."""
    named = referenced_names(variables, "coordinates")
    unnamed = [
        _key(name)
        for name, variable in variables.items()
        if name in node.coords and name not in named and variable.dims != (name,)
    ]
    if not unnamed:
        return dict(node.attrs)
    listed = as_text(node.attrs.get("coordinates", "")).split()
    return {**node.attrs, "coordinates": " ".join([*listed, *unnamed])}


def _encoded(name: str, variable: xr.Variable) -> xr.Variable:
    """Return the variable in a type that Zarr can store. Decoded times become numbers again."""
    if variable.dtype.kind not in "iufcbSUTOmM":
        raise BadInputError(
            f"variable {name!r} has the type {variable.dtype}, which cannot be stored. "
            "Its decoder must give numbers, times or text."
        )
    references = {key: variable.encoding[key] for key in _REFERENCES if variable.encoding.get(key)}
    if variable.dtype.kind == "m" or holds_dates(variable):
        variable = _times_as_integers(variable)
    elif variable.dtype.kind == "O" and _holds_numbers(variable):
        variable = variable.to_base_variable().astype(np.float64)
    if references:
        variable = variable.copy(deep=False)
        variable.attrs = references | variable.attrs
    return variable


def _times_as_integers(times: xr.Variable) -> xr.Variable:
    """Convert times or durations to integers, with the attributes that decode them."""
    values = times.values
    if values.dtype.kind == "O":
        known = pd.notna(values)
        attributes = {
            "units": f"microseconds {_SINCE_EPOCH}",
            "calendar": attribute_text(times, "calendar"),
        }
        numbers = np.full(values.shape, _NOT_A_TIME)
        if known.any():
            attributes["calendar"] = values[known][0].calendar
            numbers[known] = cftime.date2num(values[known], attributes["units"])
    else:
        step, numbers = _STEPS[np.datetime_data(values.dtype)[0]], values.view(np.int64)
        attributes = (
            {"units": step, "dtype": str(values.dtype)}
            if values.dtype.kind == "m"
            else {"units": f"{step} {_SINCE_EPOCH}", "calendar": "proleptic_gregorian"}
        )
    return xr.Variable(times.dims, numbers, times.attrs | attributes, {DEFAULT_FILL: _NOT_A_TIME})


def _holds_numbers(variable: xr.Variable) -> bool:
    """Tell whether an array of objects is numbers and None, as pandas makes, and not text."""
    kinds: Iterator[str] = (
        pd.api.types.infer_dtype(variable[block].values.ravel()) for block in blocks(variable)
    )
    kind = next((kind for kind in kinds if kind != "empty"), None)
    return kind in ("integer", "floating", "mixed-integer-float")


def _as_texts(values: NDArray[Any]) -> NDArray[np.object_]:
    texts = np.full(values.shape, "", object)
    known = np.asarray(pd.notna(values.astype(object, copy=False)))
    texts[known] = [x if isinstance(x, str) else as_text(x) for x in values[known].tolist()]
    return texts
