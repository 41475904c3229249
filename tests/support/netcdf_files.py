"""Small netCDF files made on the spot, and their way into a store."""

import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

from rainshed.decoders.cf import describe
from rainshed.decoders.contract import Source
from rainshed.decoders.netcdf import NetcdfDecoder
from rainshed.findings import Finding
from rainshed.metadata import Metadata
from rainshed.store.trees.reading import open_tree
from rainshed.store.trees.writing import TreeWriter


def write_tree(tree, folder, progress):
    writer = TreeWriter(folder, progress)
    writer.add(tree)
    writer.finish()
    return writer.statistics, writer.findings


def add(group, name, dims, values, **attributes):
    """Write these very values, and the attributes as they are, however wrong."""
    values = np.asarray(values)
    for dim, size in zip(dims.split(), values.shape, strict=True):
        if dim not in group.dimensions:
            group.createDimension(dim, size)
    variable = group.createVariable(
        name,
        str if values.dtype.kind == "O" else values.dtype,
        dims.split(),
        fill_value=attributes.pop("_FillValue", None),
        endian="big" if values.dtype.byteorder == ">" else "native",
    )
    variable.set_auto_maskandscale(False)
    variable[...] = values
    variable.setncatts(attributes)
    return variable


def sea_ice(day, value=0.5, west=0, south=60, **attributes):
    """The bytes of a CF file for that day of January 2024, 20 degrees wide and 10 high."""
    with tempfile.NamedTemporaryFile(suffix=".nc") as scratch:
        with netCDF4.Dataset(scratch.name, "w") as file:
            file.setncatts(attributes)
            add(file, "time", "time", [day - 1.0], units="days since 2024-01-01")
            add(file, "lat", "lat", [south, south + 10.0], units="degrees_north")
            add(file, "lon", "lon", west + np.array([0.0, 10, 20]), units="degrees_east")
            described = {"standard_name": "sea_ice_area_fraction", "units": "1"}
            add(file, "ice", "time lat lon", np.full((1, 2, 3), value), **described)
        return Path(scratch.name).read_bytes()


def decode(path):
    return NetcdfDecoder().decode(Source(path, path.name, datetime.now(UTC)))


@dataclass
class Stored:
    folder: Path
    findings: list = field(default_factory=list)
    statistics: dict = field(default_factory=dict)
    metadata: Metadata | None = None
    dataset: str | None = None

    def open(self, **options):
        return open_tree(str(self.folder), **options)

    def plain(self):
        return xr.open_datatree(self.folder, engine="zarr")

    def messages(self, check):
        return [finding.message for finding in self.findings if finding.check == check]


def store_items(items, folder):
    stored = Stored(folder)
    for item in items:
        if isinstance(item, Finding):
            stored.findings.append(item)
            continue
        statistics, faults = write_tree(item, folder, lambda: None)
        stored.statistics = {each.quantity.name: each for each in statistics}
        stored.metadata, gaps = describe(item)
        stored.findings += faults + gaps
        stored.dataset = item.encoding.get("dataset")
    return stored


def store(path, parent=None):
    return store_items(decode(path), (parent or path.parent) / f"{path.name}.zarr")


def store_one(tmp_path, values, **attributes):
    """A file that holds only `v`."""
    with netCDF4.Dataset(tmp_path / "one.nc", "w") as file:
        add(file, "v", "n", values, **attributes)
    return store(tmp_path / "one.nc")
