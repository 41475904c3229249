"""The collectors that ingest runs with no route, to join the parts in which a product is sent."""

from collections.abc import Mapping
from typing import NamedTuple

from rainshed.filters.contract import Collector
from rainshed.filters.goes import goes_scene
from rainshed.filters.nexrad import nexrad_volume
from rainshed.rules.routing.actions import RunFilter
from rainshed.rules.routing.table import GOES_SCENE, NEXRAD_VOLUME


class Joiner(NamedTuple):
    """A built-in collector. `part` and `product` are the words for what it takes and makes.

    `fault` says what is wrong with a part that it passes on.
    """

    name: str
    collector: Collector
    options: Mapping[str, object]
    part: str
    product: str
    fault: str


VOLUMES = Joiner(
    NEXRAD_VOLUME,
    nexrad_volume,
    {"needs_start": False},
    "chunk",
    "volume",
    "is cut short or corrupt",
)
SCENES = Joiner(
    GOES_SCENE, goes_scene, {}, "tile", "scene", "does not fit its scene's grid or packing"
)
JOINERS = {joiner.name: joiner for joiner in (VOLUMES, SCENES)}


def joiner_of(action: RunFilter) -> Joiner:
    """Return the joiner of an action that ingests. A route may give that of volumes any name."""
    return SCENES if action.label else VOLUMES
