"""Cuts the result of `Catalog.open` to one time, or to a span of time."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from rainshed.catalog.client.fields.best import valid_time
from rainshed.catalog.index import Row
from rainshed.decoders.cf.period import bounds_name, to_utc_datetime
from rainshed.decoders.cf.time_units import holds_dates
from rainshed.decoders.cf.variables import (
    Variables,
    attribute_text,
    own_variables,
    time_coordinates,
)
from rainshed.errors import NotFoundError
from rainshed.rules.steps import parse_step

Mask = NDArray[np.bool_]
# The positions to keep along each dimension of each group, by the group's path.
Cuts = dict[str, dict[Hashable, Mask]]


class TimeWindow(NamedTuple):
    """A span of time that includes both its ends. None leaves an end open."""

    start: datetime | None = None
    end: datetime | None = None

    @property
    def is_given(self) -> bool:
        return self != (None, None)

    def ends(self) -> tuple[np.datetime64, np.datetime64]:
        """Return the ends as datetime64, with a very early or late time for an open one."""
        start, end = (
            np.datetime64(given.astimezone(UTC).replace(tzinfo=None) if given else limit, "us")
            for given, limit in ((self.start, "0001"), (self.end, "10000"))
        )
        return start, end

    def has(self, times: NDArray[Any]) -> Mask:
        """Tell which of these times lie in the span."""
        start, end = self.ends()
        return np.asarray((start <= times) & (times <= end))

    def overlaps(self, times: NDArray[Any], first: NDArray[Any], last: NDArray[Any]) -> Mask:
        """Tell which cells, each a time with its bounds, overlap the span.

        Adjacent cells share no instant, by the same rule as in a search for files.
        """
        start, end = self.ends()
        begins_in_time = (first < end) | ((first == end) & (times != last))
        return np.asarray(self.has(times) | (begins_in_time & (start < last)))

    def nothing_in(self, subject: str) -> NotFoundError:
        """Return the error for a file or dataset that has no data in the span."""
        start, end = (f"{time:%Y-%m-%dT%H:%M:%S}" if time else ".." for time in self)
        when = f"at {start}" if self.start == self.end else f"from {start} to {end}"
        return NotFoundError(f"{subject} has no data {when}. Give a longer (start, end), or none.")


def fields_within(rows: Sequence[Row], span: TimeWindow) -> list[Row]:
    """Return the GRIB fields that are valid in a span, or else those whose interval overlaps it."""
    if not span.is_given:
        return list(rows)
    ends = np.array([valid_time(row) for row in rows], "M8[us]")
    if not (wanted := span.has(ends)).any():
        steps = (parse_step(row["key"].get("step", "0")) for row in rows)
        lengths = np.array([last - first for first, last in steps], "m8[s]")
        wanted = span.overlaps(ends, ends - lengths, ends)
    return [row for row, is_wanted in zip(rows, wanted, strict=True) if is_wanted]


def reports_within(nodes: Mapping[str, xr.Dataset], span: TimeWindow) -> dict[str, xr.Dataset]:
    """Keep the reports of a span, and the forecasts and warnings that are in force in it."""
    if not span.is_given:
        return dict(nodes)
    start, end = span.ends()
    kept = {}
    for path, node in nodes.items():
        if "time" in node.variables:
            wanted = span.has(_times(node.variables["time"]))
        else:  # An end that is not known is open.
            first, last = (_times(node.variables[name]) for name in ("start", "end"))
            wanted = ~(first > end) & ~(last <= start)
        if wanted.any():
            kept[path] = node.isel({next(iter(node.dims)): wanted}) if wanted.ndim else node
    return kept


def tree_within(tree: xr.DataTree, span: TimeWindow, timed: xr.DataTree) -> xr.DataTree | None:
    """Cut one file's tree to the steps whose time or bounds overlap a span. None if none does.

    `timed` is the same tree with its times decoded. A group that has one time is not cut, nor is a
    radar's volume: whether those lie in the span is for the catalogue to say.
    """
    if not span.is_given or any("sweep_number" in node.variables for node in timed.subtree):
        return tree
    cuts = {node.path: dict(_masks(own_variables(node), span)) for node in timed.subtree}
    if not (masks := [mask for own in cuts.values() for mask in own.values()]):
        return tree
    if not any(mask.any() for mask in masks):
        return None
    return xr.DataTree.from_dict(
        {
            node.path: _cut(node.to_dataset(inherit=False), _cuts_of_group(node, cuts))
            for node in tree.subtree
        }
    )


def _masks(variables: Variables, span: TimeWindow) -> Iterator[tuple[Hashable, Mask]]:
    """Yield what to keep of a group's main time, and of any further axis of time.

    A forecast is cut by the times for which it is valid.
    """
    times = dict(time_coordinates(variables))
    main = "valid_time" if "valid_time" in times else next(iter(times), None)
    if main is None or times[main].size <= 1:
        return
    done: set[Hashable] = set()
    for name, time in ({main: times[main]} | times).items():
        standard_name = attribute_text(time, "standard_name")
        is_axis = time.ndim == 1 and (time.dims == (name,) or standard_name == "time")
        is_further = is_axis and standard_name != "forecast_reference_time"
        if holds_dates(time) and (name == main or is_further) and done.isdisjoint(time.dims):
            done.update(time.dims)
            wanted = xr.Variable(time.dims, _time_mask(name, variables, span))
            for dim in time.dims:
                yield dim, wanted.any([other for other in time.dims if other != dim]).values


def _time_mask(name: str, variables: Variables, span: TimeWindow) -> Mask:
    """Tell which values of a time variable lie in the span, or have bounds that overlap it."""
    time, bounds = variables[name], variables.get(bounds_name(name, variables) or "")
    if bounds is None or not holds_dates(bounds):
        return span.has(_times(time))
    edges = _times(bounds.transpose(*time.dims, ..., missing_dims="ignore")).reshape(*time.shape, 2)
    return span.overlaps(_times(time), edges.min(axis=-1), edges.max(axis=-1))


def _times(variable: xr.Variable) -> NDArray[Any]:
    """Return times as datetime64, to the millisecond: a fraction of a day is seldom exact."""
    values = variable.values
    if values.dtype.kind != "M":
        dates = [
            None if pd.isna(date) or not date else to_utc_datetime(date).replace(tzinfo=None)
            for date in values.ravel()
        ]
        values = np.array(dates, "M8[us]").reshape(values.shape)
    return np.asarray((values.astype("M8[us]") + np.timedelta64(500, "us")).astype("M8[ms]"))


def _cuts_of_group(node: xr.DataTree, cuts: Cuts) -> dict[Hashable, Mask]:
    """Return a group's cuts. It may share a dimension with the group that has the times."""
    found = {}
    for dim, size in node.sizes.items():
        # The groups below the first that has a dimension must stay aligned.
        top = [each for each in (node, *node.parents) if dim in each.dims][-1]
        for paths in ([each.path for each in top.subtree], cuts):
            masks = [cuts[path][dim] for path in paths if len(cuts[path].get(dim, ())) == size > 0]
            if masks:
                found[dim] = np.any(masks, axis=0)
                break
    return found


def _cut(group: xr.Dataset, masks: dict[Hashable, Mask]) -> xr.Dataset:
    """Cut a group, and update the counts and indexes of its ragged arrays (CF section 9.3)."""
    for name, variable in dict(group.variables).items():
        samples, instances = (
            attribute_text(variable, f"{of}_dimension") for of in ("sample", "instance")
        )
        if variable.ndim != 1:
            continue
        (own,) = variable.dims
        if samples in group.dims and masks.keys() & {own, samples}:
            counts = np.nan_to_num(variable.values).astype(int)
            owners = np.repeat(np.arange(variable.size), counts)
            kept = _kept(masks, samples, group)[: owners.size] & _kept(masks, own, group)[owners]
            masks[samples] = np.pad(kept, (0, group.sizes[samples] - owners.size))
            values = np.bincount(owners[kept], minlength=variable.size)
        elif instances in masks:
            owners = np.nan_to_num(variable.values).astype(int)
            masks[own] = _kept(masks, own, group) & masks[instances][owners]
            values = np.cumsum(masks[instances])[owners] - 1
        else:
            continue
        group[name] = variable.copy(data=values.astype(variable.dtype))
    indexes = {dim: np.flatnonzero(mask) for dim, mask in masks.items() if not mask.all()}
    return group.isel(indexes, missing_dims="ignore")


def _kept(masks: Mapping[Hashable, Mask], dim: Hashable, group: xr.Dataset) -> Mask:
    return masks.get(dim, np.ones(group.sizes[dim], bool))
