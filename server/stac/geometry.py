"""GeoJSON (RFC 7946): converting a box to a geometry, and testing if a geometry meets a box."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rainshed.errors import LimitError, RequestError
from rainshed.geography import Box, enclosing

MOST_POSITIONS = 20_000
_MOST_NESTING = 8

Points = NDArray[np.float64]


def box_of(row: dict[str, Any]) -> Box | None:
    return None if row["west"] is None else Box(*(row[edge] for edge in Box._fields))


def geometry_of(box: Box) -> dict[str, Any]:
    """Return a box as GeoJSON, in two parts if it crosses the date line.

    A box with no area becomes a point or a line.
    """
    south, north = box.south, box.north
    spans = [span for span in box.spans() if span[0] < span[1]] or box.spans()[:1]
    parts: list[Any]
    if spans[0][0] == spans[0][1] and south == north:
        kind, parts = "Point", [[spans[0][0], south]]
    elif spans[0][0] == spans[0][1] or south == north:
        kind, parts = "LineString", [[[west, south], [east, north]] for west, east in spans]
    else:
        kind = "Polygon"
        parts = [[[[w, south], [e, south], [e, north], [w, north], [w, south]]] for w, e in spans]
    if len(parts) == 1:
        return {"type": kind, "coordinates": parts[0]}
    return {"type": f"Multi{kind}", "coordinates": parts}


@dataclass
class Shape:
    """A GeoJSON geometry, held as lines and polygons. A point is a line of no length."""

    _lines: list[Points] = field(default_factory=list)
    _polygons: list[list[Points]] = field(default_factory=list)
    _positions: int = 0
    _answers: dict[Box, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, geometry: Any) -> "Shape":
        shape = cls()
        try:
            shape._add(geometry, 0)
        except (KeyError, TypeError, ValueError, IndexError, OverflowError):
            raise RequestError(
                "intersects is not a GeoJSON geometry. Give its type and its coordinates, as "
                "longitude and latitude in degrees, with every ring closed."
            ) from None
        return shape

    @property
    def box(self) -> Box | None:
        """Return the bounding box, or None if the geometry is empty."""
        return enclosing(Box(*map(float, (*line.min(0), *line.max(0)))) for line in self._lines)

    def meets(self, box: Box) -> bool:
        if box not in self._answers:
            corners = (np.array([[w, box.south], [e, box.north]]) for w, e in box.spans())
            self._answers[box] = any(self._meets(*pair) for pair in corners)
        return self._answers[box]

    def _meets(self, low: Points, high: Points) -> bool:
        """Tell whether a line crosses the rectangle, or the rectangle lies within a polygon."""
        return any(_crosses(line, low, high) for line in self._lines) or any(
            sum(_crossings(ring, low) for ring in rings) % 2 for rings in self._polygons
        )

    def _add(self, geometry: Any, depth: int) -> None:
        kind = geometry["type"]
        if kind == "GeometryCollection" and depth < _MOST_NESTING:
            for member in geometry["geometries"]:
                self._add(member, depth + 1)
            return
        coordinates = geometry["coordinates"]
        if not isinstance(coordinates, list):
            raise TypeError
        match kind:
            case "Point" | "MultiPoint":
                for point in [coordinates] if kind == "Point" else coordinates:
                    self._line([point, point], 2)
            case "LineString" | "MultiLineString":
                for line in [coordinates] if kind == "LineString" else coordinates:
                    self._line(line, 2)
            case "Polygon" | "MultiPolygon":
                for rings in [coordinates] if kind == "Polygon" else coordinates:
                    if any(ring[0] != ring[-1] for ring in rings):
                        raise ValueError
                    self._polygons.append([self._line(ring, 4) for ring in rings])
            case _:
                raise ValueError

    def _line(self, positions: Any, least: int) -> Points:
        self._positions += len(positions)
        if self._positions > MOST_POSITIONS:
            raise LimitError(f"intersects has at most {MOST_POSITIONS:,} positions. Simplify it.")
        line = np.array([position[:2] for position in positions], float)
        if len(line) < least or line.shape[1:] != (2,) or not (abs(line) <= (180, 90)).all():
            raise ValueError
        self._lines.append(line)
        return line


def _crosses(line: Points, low: Points, high: Points) -> bool:
    """Tell whether any segment of the line touches the rectangle.

    One does if their boxes overlap and the rectangle's corners are not all on one side of it.
    """
    starts, ends = line[:-1], line[1:]
    near = ((np.minimum(starts, ends) <= high) & (np.maximum(starts, ends) >= low)).all(axis=1)
    if not near.any():
        return False
    (x, y), (dx, dy) = starts[near].T, (ends - starts)[near].T
    sides = np.array(
        [dx * (cy - y) - dy * (cx - x) for cx in (low[0], high[0]) for cy in (low[1], high[1])]
    )
    return bool(((sides.min(axis=0) <= 0) & (sides.max(axis=0) >= 0)).any())


def _crossings(ring: Points, point: Points) -> int:
    """Count the ring's edges that lie due east of the point."""
    spanning = (ring[:-1, 1] > point[1]) != (ring[1:, 1] > point[1])
    (x, y), (dx, dy) = ring[:-1][spanning].T, np.diff(ring, axis=0)[spanning].T
    return int((x + dx * (point[1] - y) / dy > point[0]).sum())
