"""Cutting a stored file's arrays by variable, time and box, by what CF says of them."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd
import xarray as xr

from rainshed.catalog.extracts.boxes import Edges, cut_to_box
from rainshed.decoders.cf.clock import holds_dates
from rainshed.decoders.cf.coverage import claim_of, reconciled
from rainshed.decoders.cf.extent import position_names
from rainshed.decoders.cf.period import bounds_name, period_of, real_date
from rainshed.decoders.cf.variables import text, time_coordinates
from rainshed.errors import NotFoundError, RequestError

_NAMED = 20

_Cell = tuple[datetime | None, datetime | None]


def arrays_in(tree: xr.DataTree, group: str | None, variables: Sequence[str]) -> xr.Dataset:
    """Of the one group that has these variables, with its coordinates."""
    nodes = [
        node
        for node in tree.subtree
        if (group is None or node.path.strip("/") == group.strip("/"))
        and node.data_vars
        and set(variables) <= set(node.data_vars)
    ]
    if not nodes:
        names = [f"{node.path.rstrip('/')}/{v}" for node in tree.subtree for v in node.data_vars]
        if not names:
            raise NotFoundError("This holds no variables, only attributes. Its page shows them.")
        raise NotFoundError(f"No group has those variables. There are: {_some(names)}.")
    if len(nodes) > 1:
        raise RequestError(f"Choose one group: {_some([node.path for node in nodes])}.")
    arrays = nodes[0].to_dataset()
    arrays = arrays.set_coords(position_names(_variables(arrays)) or [])
    if not variables:
        return arrays
    chosen = arrays[list(variables)]
    bounds = (text(time, "bounds") for _, time in time_coordinates(_variables(chosen)))
    return chosen.assign_coords({name: arrays[name].variable for name in bounds if name in arrays})


def within_span(arrays: xr.Dataset, start: datetime | None, end: datetime | None) -> xr.Dataset:
    """Keep the steps whose time, or whose bounds, overlap a span.

    A forecast is cut by the times for which it is valid.
    """
    variables = _variables(arrays)
    times = dict(time_coordinates(variables))
    name = "valid_time" if "valid_time" in times else next(iter(times), None)
    if name is None or times[name].ndim > 1:
        raise RequestError("These arrays have no one axis of time to cut along. Leave time out.")
    time = times[name]
    steps = zip(_dates(time), _cells(arrays, name), strict=True)
    wanted = np.flatnonzero([_overlaps(moment, cell, start, end) for moment, cell in steps])
    if not wanted.size:
        raise NotFoundError("None of the times of these arrays is in that span.")
    return arrays.isel({time.dims[0]: wanted}) if time.ndim else arrays


def within_box(arrays: xr.Dataset, edges: Edges) -> xr.Dataset:
    names = position_names(_variables(arrays))
    if not names or not all(0 < arrays[name].ndim <= 2 for name in names):
        raise RequestError("These arrays have no grid of latitudes to cut by. Leave bbox out.")
    renamed = dict(zip(names, ("latitude", "longitude"), strict=True))
    renamed = {name: usual for name, usual in renamed.items() if name != usual}
    cut = cut_to_box(arrays.rename(renamed), edges)
    return cut.rename({usual: name for name, usual in renamed.items()})


def _dates(variable: xr.Variable) -> list[datetime | None]:
    return [None if pd.isna(date) else real_date(date) for date in variable.values.ravel()]


def _cells(arrays: xr.Dataset, name: str) -> list[_Cell]:
    """Return the two bounds of each time. A lone time may take them from the file's attributes."""
    variables = _variables(arrays)
    time, bounds = variables[name], variables.get(bounds_name(name, variables) or "")
    if time.size == 1:
        tree = xr.DataTree(arrays)
        period = reconciled(period_of(tree, []), claim_of(tree, []), [])
        # With several axes of time, the period is not that of this one.
        if period and (period.first == period.last or text(time, "climatology")):
            return [(period.start, period.end)]
    if bounds is None or not holds_dates(bounds):
        return [(None, None)] * time.size
    edges = _dates(bounds.transpose(*time.dims, ..., missing_dims="ignore"))
    return list(zip(edges[::2], edges[1::2], strict=True))


def _overlaps(
    moment: datetime | None, cell: _Cell, start: datetime | None, end: datetime | None
) -> bool:
    """Cells that abut share no instant, by the same rule as in a search for files."""
    if moment is None:
        return False
    if (start or moment) <= moment <= (end or moment):
        return True
    if cell[0] is None or cell[1] is None:
        return False
    first, last = sorted([cell[0], cell[1]])
    begins_in_time = end is None or first < end or (first == end and moment != last)
    return begins_in_time and (start is None or start < last)


def _variables(arrays: xr.Dataset) -> dict[str, xr.Variable]:
    return {str(name): variable for name, variable in arrays.variables.items()}


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (" and more" if len(names) > _NAMED else "")
