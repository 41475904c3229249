"""Parses the points that users give as pairs, a mapping, a DataFrame or a CSV file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rainshed.errors import RequestError, RuleError
from rainshed.rules.places.csv_tables import columns_by_role, read_table, simple_title

# The titles of the column that names the points, in order of preference.
_NAME_TITLES = {
    title: re.compile(title)
    for title in ("point", "station", "id", "name", "(point|station|site)(id|name)|site")
}


class NamedPoints(NamedTuple):
    """Named points, as parallel arrays."""

    names: NDArray[Any]
    longitudes: NDArray[np.float64]
    latitudes: NDArray[np.float64]


def parse_points(points: Any) -> NamedPoints:
    """Parse points in any accepted form. Those that have no names are numbered from 0."""
    if isinstance(points, str | os.PathLike):
        names, pairs = _from_file(Path(points).expanduser())
    elif isinstance(points, pd.DataFrame):
        names, pairs = _from_frame(points)
    elif isinstance(points, Mapping):
        names, pairs = list(points), list(points.values())
    else:
        pairs = list(points) if np.iterable(points) else [points]
        pairs = [pairs] if pairs and not np.iterable(pairs[0]) else pairs
        names = list(range(len(pairs)))
    if not pairs:
        raise RequestError("There are no points. Give at least one.")
    longitudes, latitudes = np.array(
        list(map(parse_position, pairs, (f"Point {name}" for name in names)))
    ).T
    if all(isinstance(name, int) for name in names):
        return NamedPoints(np.array(names), longitudes, latitudes)
    return NamedPoints(np.array(list(map(str, names)), object), longitudes, latitudes)


def parse_position(pair: Any, subject: str = "The point") -> tuple[float, float]:
    """Parse a longitude and a latitude. `subject` names the point in the error."""
    try:
        longitude, latitude = map(float, pair.split(",") if isinstance(pair, str) else pair)
        if abs(latitude) <= 90 and abs(longitude) <= 360:
            return longitude, latitude
    except (TypeError, ValueError):
        pass
    raise RequestError(
        f"{subject} is at {pair!r}. Give the longitude, then the latitude, as plain numbers."
    )


def _from_frame(frame: pd.DataFrame) -> tuple[list[Any], list[Any]]:
    columns = columns_by_role([simple_title(title) for title in frame.columns], _NAME_TITLES)
    if not (columns["longitude"] and columns["latitude"]):
        raise RequestError(
            "The points need the columns longitude and latitude, and have "
            f"{', '.join(map(str, frame.columns[:20])) or 'none'}."
        )
    named = _name_column(columns)
    names = frame.index if named is None else frame.iloc[:, named]
    positions = (frame.iloc[:, columns[role][0]].tolist() for role in ("longitude", "latitude"))
    return names.tolist(), list(zip(*positions, strict=True))


def _from_file(path: Path) -> tuple[list[Any], list[Any]]:
    """Read names and positions from CSV. Names stay text, so that 01001 and NA are unchanged."""
    try:
        # "#1" is a point's name, and no comment.
        table = read_table(path, _NAME_TITLES, comment=r"#(?!\d)")
    except RuleError as error:
        raise RequestError(str(error)) from None
    pairs = []
    for row in table.rows:
        try:
            pairs.append(table.position(row))
        except ValueError as error:
            raise RequestError(f"{path}, line {row.line}: {error}. Correct that row.") from None
    if (named := _name_column(table.columns)) is None:
        return list(range(len(pairs))), pairs
    return [row.cells[named] if named < len(row.cells) else "" for row in table.rows], pairs


def _name_column(columns: Mapping[str, list[int]]) -> int | None:
    return next((columns[role][0] for role in _NAME_TITLES if columns[role]), None)
