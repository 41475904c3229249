"""What the attributes of Sectorized CMI say: NOAAPort's tiles of GOES imagery, and their scenes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from rainshed.names import slug

if TYPE_CHECKING:
    import xarray as xr

IMAGE = "Sectorized_CMI"
# As Unidata's joined scenes also name it.
TILES_RECEIVED = "product_tiles_received"
MOST_TILES = 1000
# The full disk at 0.5 km has 21,696.
MOST_PIXELS_ALONG = 22_000

_LONGEST_ATTRIBUTE = 40
_REGION = re.compile(r"(?:G\d\d_)?([^-]*)")


@dataclass(frozen=True, slots=True)
class Scene:
    """One image of one channel. `product` is such as ECONUS-020-B12-M6C13."""

    satellite: str
    product: str
    source_scene: str
    channel: int
    start: datetime
    rows: int
    columns: int
    tile_count: int
    period_minutes: float

    @property
    def sector(self) -> str:
        """The region, such as ECONUS. The two mesoscale sectors share one, and use their names."""
        if self.source_scene.lower().startswith("mesoscale"):
            return self.source_scene
        region = _REGION.match(self.product)
        return region[1] if region and region[1] else self.source_scene

    @property
    def dataset(self) -> str:
        satellite = self.satellite.replace("GOES-", "G")
        return slug(f"SCMI-{self.sector}-C{self.channel:02}-{satellite}")

    @property
    def layout(self) -> str:
        """What tells it from another scene of the same name."""
        return f"C{self.channel}/{self.rows}x{self.columns}/{self.tile_count}"

    @property
    def name(self) -> str:
        """The name of its file, without a suffix."""
        parts = (self.satellite, self.source_scene, self.product, f"{self.start:%Y%m%d_%H%M%S}")
        return slug("_".join(parts))


@dataclass(frozen=True, slots=True)
class Tile:
    """A part of a scene, with the row and the column of its first pixel there."""

    scene: Scene
    row: int
    column: int


def scene_of(tree: "xr.DataTree") -> Scene | None:
    """Return the scene that a file holds all or a tile of, or None if it is not Sectorized CMI."""
    if IMAGE not in tree.variables or tree.variables[IMAGE].dims != ("y", "x"):
        return None
    attributes: Mapping[Any, Any] = tree.attrs
    try:
        satellite, product, source = (
            str(attributes[name])[:_LONGEST_ATTRIBUTE]
            for name in ("satellite_id", "product_name", "source_scene")
        )
        channel, rows, columns, count = (
            int(attributes[name])
            for name in ("channel_id", "product_rows", "product_columns", "number_product_tiles")
        )
        start = datetime.strptime(f"{attributes['start_date_time']}Z", "%Y%j%H%M%S%z")
        minutes = float(attributes.get("periodicity", 0))
    except (KeyError, ValueError, TypeError, OverflowError):
        return None
    if not (
        0 < count <= MOST_TILES
        and 0 < min(rows, columns) <= max(rows, columns) <= MOST_PIXELS_ALONG
    ):
        return None
    minutes = minutes if 0 < minutes < 10**4 else 0
    return Scene(satellite, product, source, channel, start, rows, columns, count, minutes)


def tile_of(tree: "xr.DataTree") -> Tile | None:
    """Return a file's place in its scene, or None if it is not a tile that can be joined."""
    if not (scene := scene_of(tree)):
        return None
    mapping = str(tree.variables[IMAGE].attrs.get("grid_mapping"))
    others = tree.variables.keys() - {IMAGE, "y", "x", mapping}
    if tree.children or others - {"time"}:
        return None  # A scene would be without them.
    try:
        return Tile(
            scene, int(tree.attrs["tile_row_offset"]), int(tree.attrs["tile_column_offset"])
        )
    except (KeyError, ValueError, TypeError, OverflowError):
        return None


def missing_tiles(tree: "xr.DataTree") -> str | None:
    """Say how many tiles a joined scene was made without, or return None if it has them all."""
    scene, received = scene_of(tree), str(tree.attrs.get(TILES_RECEIVED, ""))
    if scene and received.isdecimal() and (missing := scene.tile_count - int(received[:9])) > 0:
        return f"It lacks {missing} of its {scene.tile_count} tiles, whose pixels read as NaN."
    return None
