"""Joining the tiles in which NOAAPort sends GOES imagery into one netCDF file for each scene."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rainshed.decoders.netcdf.tiles import IMAGE, TILES_RECEIVED, Scene, Tile, tile_of
from rainshed.errors import BadInputError
from rainshed.filters.content import short_digest
from rainshed.filters.contract import Input, Output, collector
from rainshed.grouping import grouped
from rainshed.streams import blocks_of

if TYPE_CHECKING:
    import xarray as xr

# A scene's tiles have the same heading, but for the letters after the time.
_HEADING = re.compile(r"[A-Z]{4}\d\d[ _][A-Z]{4}[ _]\d{6}")
_LABEL = re.compile(r"tile at \S+ of (\d+)")
_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "units")
# How far a tile's coordinates may lie from the scene's, in pixels.
_TOLERANCE = 0.05
_CHUNK_PIXELS = 1024
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class _Axis:
    """An evenly spaced coordinate of a scene. `first` is its value at the scene's first pixel."""

    first: float
    step: float
    attributes: Mapping[str, Any]

    def agrees_with(self, other: "_Axis", size: int) -> bool:
        apart = (self.first - other.first + at * (self.step - other.step) for at in (0, size))
        return max(map(abs, apart)) <= _TOLERANCE * abs(self.step)


@dataclass(frozen=True)
class _ReadTile:
    """A tile whose stored numbers have been copied to the NumPy file `pixels`."""

    place: Tile
    pixels: Path
    dtype: str
    y: _Axis
    x: _Axis
    attributes: Mapping[Any, Any]
    image_attributes: Mapping[str, Any]
    mapping: Mapping[str, Any]

    @property
    def key(self) -> tuple[str, str]:
        return self.place.scene.name, self.place.scene.layout

    def fits(self, other: "_ReadTile") -> bool:
        """Tell whether two tiles have the same grid, projection and packing."""
        scene = self.place.scene
        return (
            self.y.agrees_with(other.y, scene.rows)
            and self.x.agrees_with(other.x, scene.columns)
            and self._format() == other._format()
        )

    def _format(self) -> str:
        packing = [self.image_attributes.get(name) for name in _PACKING]
        return repr([self.dtype, packing, sorted(self.mapping.items())])


def tile_label(tile: Tile) -> str:
    """Return a text that stands for a tile's identifier, which does not tell the tiles' number."""
    return f"tile at {tile.row},{tile.column} of {tile.scene.tile_count}"


def _scene_key(identifier: str) -> str:
    return heading[0] if (heading := _HEADING.match(identifier)) else ""


def _is_complete(identifiers: Sequence[str]) -> bool:
    label = _LABEL.fullmatch(identifiers[0]) if identifiers else None
    return bool(label and len(set(identifiers)) >= int(label[1]))


@collector(key=_scene_key, is_complete=_is_complete)
def goes_scene(products: Sequence[Input]) -> Iterator[Output]:
    """Join tiles of Sectorized CMI into scenes, in whatever order they came.

    Of tiles for one place, the last counts. A product that is not a tile, or that does not fit
    most tiles of its scene, is passed on as it is.
    """
    with tempfile.TemporaryDirectory() as temporary:
        read = [_read(each, Path(temporary), f"{n}.npy") for n, each in enumerate(products)]
        by_scene = grouped(filter(None, read), lambda tile: tile.key)
        scenes = list(map(_majority, by_scene.values()))
        joined = {tile.pixels for tiles in scenes for tile in tiles}
        for product, tile in zip(products, read, strict=True):
            if not (tile and tile.pixels in joined):
                yield Output(product.name, product.path, product.identifier)
        for tiles in scenes:
            scene = tiles[0].place.scene
            by_place = {(tile.place.row, tile.place.column): tile for tile in tiles}
            path = Path(temporary) / "scene.nc"
            _write(path, scene, [by_place[place] for place in sorted(by_place)])
            name = scene.name
            if len(by_place) < scene.tile_count:
                with path.open("rb") as file:
                    name += f"_partial_{short_digest(blocks_of(file))}"
            yield Output(f"{name}.nc", path)


def _majority(tiles: Sequence[_ReadTile]) -> list[_ReadTile]:
    """Return the tiles that fit each other and fill the most places. In a tie, the first win."""
    groups: list[list[_ReadTile]] = []
    for tile in tiles:
        if group := next((each for each in groups if tile.fits(each[0])), None):
            group.append(tile)
        else:
            groups.append([tile])
    return max(groups, key=lambda group: len({(t.place.row, t.place.column) for t in group}))


def _read(product: Input, folder: Path, name: str) -> _ReadTile | None:
    """Read a tile, in any envelope, or return None if the product is not one valid tile."""
    import xarray as xr

    from rainshed.decoders.contract import Source
    from rainshed.decoders.dispatch import Decoding

    tiles = []
    source = Source(product.path, product.name, product.created, decoder="netcdf")
    try:
        for item in Decoding(source, folder, lambda: None):
            if isinstance(item, xr.DataTree):
                if "sibling" in item.encoding:
                    return None
                tiles.append(_copied(item, folder / name))
    except BadInputError:
        return None
    return tiles[0] if tiles else None


def _copied(tree: "xr.DataTree", pixels: Path) -> _ReadTile | None:
    import numpy as np

    if not (place := tile_of(tree)):
        return None
    image, scene = tree.variables[IMAGE], place.scene
    mapping = tree.variables.get(str(image.attrs.get("grid_mapping")))
    y, x = _axis(tree, "y", place.row, scene.rows), _axis(tree, "x", place.column, scene.columns)
    if not (y and x) or mapping is None or image.dtype.kind not in "iuf":
        return None
    np.save(pixels, image.values)
    return _ReadTile(place, pixels, image.dtype.str, y, x, tree.attrs, image.attrs, mapping.attrs)


def _axis(tree: "xr.DataTree", name: str, offset: int, size: int) -> _Axis | None:
    """Return a tile's coordinate, extended over the scene, or None if it cannot be."""
    import numpy as np

    axis = tree.variables.get(name)
    if axis is None or axis.dims != (name,) or axis.dtype.kind not in "iuf":
        return None
    if not 0 <= offset < offset + axis.size <= size:
        return None
    try:
        scale = float(axis.attrs.get("scale_factor", 1))
        values = axis.values.astype(float) * scale + float(axis.attrs.get("add_offset", 0))
    except (TypeError, ValueError):
        return None
    step = float(values[-1] - values[0]) / (axis.size - 1) if axis.size > 1 else scale
    even = values[0] + step * np.arange(axis.size)
    if not (step and (abs(values - even) <= _TOLERANCE * abs(step)).all()):
        return None
    described = {
        k: v for k, v in axis.attrs.items() if k in ("standard_name", "long_name", "units")
    }
    return _Axis(float(values[0]) - offset * step, step, described)


def _write(path: Path, scene: Scene, tiles: Sequence[_ReadTile]) -> None:
    """Write a scene. The same tiles always give the same bytes, so that a repeat is recognised."""
    import netCDF4
    import numpy as np

    first = tiles[0]
    attributes = _shared([tile.attributes for tile in tiles])
    described = _shared([tile.image_attributes for tile in tiles])
    fill = described.pop("_FillValue", netCDF4.default_fillvals[first.dtype[1:]])
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({k: v for k, v in attributes.items() if not k.startswith("tile_")})
        file.setncattr(TILES_RECEIVED, np.int32(len(tiles)))
        for name, axis, size in (("y", first.y, scene.rows), ("x", first.x, scene.columns)):
            file.createDimension(name, size)
            coordinate = file.createVariable(name, "f8", (name,))
            coordinate.setncatts(axis.attributes)
            coordinate[:] = axis.first + axis.step * np.arange(size)

        time = file.createVariable("time", "i8")
        time.setncatts({"standard_name": "time", "units": f"seconds since {_EPOCH:%Y-%m-%d}"})
        time[...] = (scene.start - _EPOCH).total_seconds()

        mapping = file.createVariable(first.image_attributes["grid_mapping"], "i4")
        # The tiles' names for the Earth's axes are not CF's, so readers would take a default.
        axes = {
            f"{k}_axis": v for k, v in first.mapping.items() if k in ("semi_major", "semi_minor")
        }
        mapping.setncatts(axes | dict(first.mapping))
        mapping[...] = 0

        chunks = (min(scene.rows, _CHUNK_PIXELS), min(scene.columns, _CHUNK_PIXELS))
        image = file.createVariable(
            IMAGE, first.dtype, ("y", "x"), "zlib", complevel=1, chunksizes=chunks, fill_value=fill
        )
        image.setncatts(described | {"grid_mapping": mapping.name, "coordinates": "time"})
        image.set_auto_maskandscale(False)
        # A row of chunks stays cached, so that each is compressed once.
        image.set_var_chunk_cache(size=(scene.columns + _CHUNK_PIXELS) * _CHUNK_PIXELS * 8)
        for tile in tiles:
            pixels, top, left = np.load(tile.pixels), tile.place.row, tile.place.column
            image[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels


def _shared(each: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the attributes that all tiles have alike. The others describe only their tile."""
    return {
        name: value
        for name, value in each[0].items()
        if all(repr(other.get(name)) == repr(value) for other in each)
        and (name in _PACKING or not name.startswith("_"))
    }
