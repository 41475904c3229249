"""The time span of a tree, from its time coordinates."""

import calendar
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from typing import Any

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from rainshed.decoders.cf.blocks import blocks
from rainshed.decoders.cf.clock import Clock, holds_dates
from rainshed.decoders.cf.packing import Packing
from rainshed.decoders.cf.variables import own_variables, text, time_coordinates


def period_of(tree: xr.DataTree, faults: list[str]) -> tuple[datetime, datetime] | None:
    """From the first usable time coordinate of each group. Adds to `faults`."""
    moments: list[datetime] = []
    for node in tree.subtree:
        for name, variable in time_coordinates(own_variables(node)):
            try:
                extremes = [real_date(date) for date in _extremes(variable)]
            except ValueError as error:
                faults.append(f"The time span cannot be taken from {name!r}: {error}.")
                continue
            if extremes:
                moments += extremes
                break
    return (min(moments), max(moments)) if moments else None


def _extremes(variable: xr.Variable) -> list[Any]:
    """The first and last date of each block."""
    packing = None if holds_dates(variable) else Packing.of(variable)
    extremes = []
    for block in blocks(variable):
        values = variable[block].values
        if packing:
            values = packing.exact(values[~packing.missing(values) & np.isfinite(values)])
        else:
            values = values[pd.notna(values)]
        if values.size:
            extremes += [values.min(), values.max()]
    if packing is None:
        return extremes
    clock = Clock.parse(text(variable, "units"), text(variable, "calendar"))
    return list(clock.cftimes(np.array(extremes)))


def real_date(date: np.datetime64 | cftime.datetime) -> datetime:
    """The same date, or the end of the month for one such as 30 February."""
    moment: Any = date.astype("datetime64[us]").item() if isinstance(date, np.datetime64) else date
    if isinstance(moment, int) or not MINYEAR <= moment.year <= MAXYEAR:
        raise ValueError("the catalogue holds only the years 1 to 9999")
    last_day = calendar.monthrange(moment.year, moment.month)[1]
    if moment.day > last_day:
        return datetime(moment.year, moment.month, last_day, 23, 59, 59, tzinfo=UTC)
    clock_time = (moment.hour, moment.minute, moment.second, moment.microsecond)
    return datetime(moment.year, moment.month, moment.day, *clock_time, tzinfo=UTC)
