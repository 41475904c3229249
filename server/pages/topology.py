"""Where to draw each site: a column for each hop from the sources."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from rainshed.catalog.index import Row

_WIDTH, _HEIGHT, _COLUMN, _ROW = 150, 28, 210, 44


class Node(NamedTuple):
    name: str
    x: int
    y: int


class Drawing(NamedTuple):
    """`edges` are SVG paths, each with what its link carries."""

    nodes: list[Node]
    edges: list[tuple[str, str]]
    width: int
    height: int
    box: tuple[int, int] = (_WIDTH, _HEIGHT)


def drawn(links: Sequence[Row], sites: Collection[str]) -> Drawing:
    left = {*sites, *(link[end] for link in links for end in ("site", "peer"))}
    nodes: dict[str, Node] = {}
    column, front = 0, left - {link["site"] for link in links}
    while left:
        front = front or {min(left)}  # A loop has no source.
        for row, name in enumerate(sorted(front)):
            nodes[name] = Node(name, 1 + column * _COLUMN, 1 + row * _ROW)
        left -= front
        column, front = column + 1, {link["site"] for link in links if link["peer"] in front} & left
    edges = [
        (_path(nodes[link["peer"]], nodes[link["site"]]), f"{link['feed']} {link['pattern']}")
        for link in links
    ]
    width = max(node.x for node in nodes.values()) + _WIDTH + (_COLUMN - _WIDTH) // 2
    return Drawing([*nodes.values()], edges, width, max(n.y for n in nodes.values()) + _ROW)


def _path(start: Node, end: Node) -> str:
    """From the right of one box to the left of another, below the boxes if it leads back."""
    x1, y1, x2, y2 = start.x + _WIDTH, start.y + _HEIGHT // 2, end.x, end.y + _HEIGHT // 2
    bend, sag = (_COLUMN - _WIDTH) // 2, 0 if x2 > x1 else _HEIGHT
    return f"M{x1} {y1}C{x1 + bend} {y1 + sag} {x2 - bend} {y2 + sag} {x2} {y2}"
