"""Cutting a stored file's arrays by variable, time and box, by what CF says of them."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd
import xarray as xr

from rainshed.catalog.extracts.boxes import Edges, cut_to_box
from rainshed.decoders.cf.extent import position_names
from rainshed.decoders.cf.period import real_date
from rainshed.decoders.cf.variables import time_coordinates
from rainshed.errors import NotFoundError, RequestError

_NAMED = 20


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
    return arrays[list(variables)] if variables else arrays


def within_span(arrays: xr.Dataset, start: datetime | None, end: datetime | None) -> xr.Dataset:
    """A forecast is cut by the times for which it is valid."""
    times = dict(time_coordinates(_variables(arrays)))
    time = times.get("valid_time", next(iter(times.values()), None))
    if time is None or time.ndim > 1:
        raise RequestError("These arrays have no one axis of time to cut along. Leave time out.")
    dates = (None if pd.isna(date) else real_date(date) for date in time.values.ravel())
    wanted = np.flatnonzero([bool(d and (start or d) <= d <= (end or d)) for d in dates])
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


def _variables(arrays: xr.Dataset) -> dict[str, xr.Variable]:
    return {str(name): variable for name, variable in arrays.variables.items()}


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (" and more" if len(names) > _NAMED else "")
