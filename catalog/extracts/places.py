"""Points as users give them: pairs, a mapping, a DataFrame or a CSV file."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rainshed.errors import RequestError

_POSITION_COLUMNS = (("longitude", "lon", "long", "lng"), ("latitude", "lat"))
_NAME_COLUMNS = ("point", "station", "id", "name")


class Places(NamedTuple):
    names: NDArray[Any]
    longitudes: NDArray[np.float64]
    latitudes: NDArray[np.float64]


def parse_places(points: Any) -> Places:
    """Points that have no names are numbered from 0."""
    if isinstance(points, str | os.PathLike):
        points = _read_table(Path(points).expanduser())
    if isinstance(points, pd.DataFrame):
        names, pairs = _of_table(points)
    elif isinstance(points, Mapping):
        names, pairs = list(points), list(points.values())
    else:
        pairs = list(points) if np.iterable(points) else [points]
        pairs = [pairs] if pairs and not np.iterable(pairs[0]) else pairs
        names = list(range(len(pairs)))
    if not pairs:
        raise RequestError("There are no points. Give at least one.")
    longitudes, latitudes = np.array(list(map(_position, names, pairs))).T
    if all(isinstance(name, int) for name in names):
        return Places(np.array(names), longitudes, latitudes)
    return Places(np.array(list(map(str, names)), object), longitudes, latitudes)


def _position(name: object, pair: Any) -> tuple[float, float]:
    try:
        longitude, latitude = map(float, pair.split(",") if isinstance(pair, str) else pair)
        if abs(latitude) <= 90 and abs(longitude) <= 360:
            return longitude, latitude
    except (TypeError, ValueError):
        pass
    raise RequestError(
        f"Point {name} is at {pair!r}. Give the longitude, then the latitude, as plain numbers."
    )


def _of_table(table: pd.DataFrame) -> tuple[list[Any], list[Any]]:
    columns = {str(title).strip().lower(): values.tolist() for title, values in table.items()}
    found = [next((t for t in titles if t in columns), "") for titles in _POSITION_COLUMNS]
    if not all(found):
        raise RequestError(
            "The points need the columns longitude and latitude, and have "
            f"{', '.join(list(columns)[:20]) or 'none'}."
        )
    names = next((columns[t] for t in _NAME_COLUMNS if t in columns), table.index.tolist())
    return names, list(zip(*(columns[title] for title in found), strict=True))


def _read_table(path: Path) -> pd.DataFrame:
    """All as text, so that station 01001 keeps its zero and NA stays a name."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            header = next((line for line in file if line.strip()), "")
        separator = max(",;\t", key=header.count)
        table = pd.read_csv(
            path, sep=separator, dtype=str, na_filter=False, index_col=False, skipinitialspace=True
        )
    except (OSError, ValueError, csv.Error) as error:
        raise RequestError(
            f"Cannot read points from {path} ({error}). Give a CSV file in UTF-8 with the columns "
            "longitude and latitude."
        ) from None
    table = table[(table != "").any(axis="columns")]
    # Where semicolons part the columns, spreadsheets write decimal commas.
    return table.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True) if separator == ";" else table
