"""GOES files: the small samples at other times, and larger scenes in the layout of one of them."""

import io
import re
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple

import h5py
import netCDF4
import numpy as np
from metpy.io import GiniFile

from benchmarks.harness.idd.product import IddProduct
from benchmarks.harness.trial import corpus

MESOSCALE = "netcdf/OR_ABI-L2-LSTM2-M6_G16_s20211381700538_e20211381700595_c20211381701211.nc"
LIGHTNING = "netcdf/OR_GLM-L2-LCFA_G16_s20203662359400_e20210010000004_c20210010000030.nc"
INFRARED = "gini/SUPER-NATIONAL_8km_IR_20160422_1915.gini"

_TIME = re.compile(r"(\d{4}-\d\d-\d\d)([T ])(\d\d:\d\d:\d\d)")
_FILL = -1


class Sector(NamedTuple):
    """A scene's letter, its shape, the side of its chunks, and its first y and x in radians."""

    letter: str
    shape: tuple[int, int]
    chunk: int
    corner: tuple[float, float]


CONUS = Sector("C", (1500, 2500), 250, (0.128212, -0.101332))
FULL_DISK = Sector("F", (5424, 5424), 226, (0.151844, -0.151844))


class Goes:
    """Makes a file anew for each time. `folder` is the template of its identifier's start."""

    def __init__(self, kind: str, content: bytes, folder: str, satellite: int) -> None:
        self._kind, self._content, self._folder = kind, content, folder
        self._satellite, self._numbers = satellite, count()
        with h5py.File(io.BytesIO(content)) as file:
            self._product = file.attrs["dataset_name"].decode().partition("_G1")[0]
            start = file.attrs["time_coverage_start"].decode()
            self._start = datetime.fromisoformat(start).replace(microsecond=0)
            self._times = [
                (owner.name, name, text.decode())
                for owner in (file, *file.values())
                for name in ("units", "time_coverage_start", "time_coverage_end", "date_created")
                if isinstance(text := owner.attrs.get(name), bytes) and _TIME.search(text.decode())
            ]

    def __call__(self, now: datetime) -> IddProduct:
        number, shift = next(self._numbers), now.replace(microsecond=0) - self._start
        product = self._product.replace("M6C13", f"M6C{1 + number % 16:02}")
        stamp = f"{now:%Y%j%H%M%S}{number % 10}"
        name = f"{product}_G{self._satellite}_s{stamp}_e{stamp}_c{stamp}.nc"
        with h5py.File(content := io.BytesIO(self._content), "r+") as file:
            file.attrs.modify("dataset_name", np.bytes_(name))
            for owner, attribute, text in self._times:
                file[owner].attrs.modify(attribute, np.bytes_(_shifted(text, shift)))
        identifier = self._folder.format(now=now) + name
        return IddProduct(self._kind, identifier, content.getvalue(), identifier)


def scene(sector: Sector) -> bytes:
    """Return the mesoscale sample as a larger scene, which repeats a real infrared image."""
    sizes = dict(zip("yx", sector.shape, strict=True))
    new = netCDF4.Dataset("scene", "w", memory=1)
    with netCDF4.Dataset(corpus(MESOSCALE)) as old:
        old.set_auto_maskandscale(False)
        name = old.dataset_name.replace("LSTM2-M6", f"CMIP{sector.letter}-M6C13")
        new.setncatts(old.__dict__ | {"dataset_name": name})
        for name, dimension in old.dimensions.items():
            new.createDimension(name, sizes.get(name, dimension.size))
        counts = _counts(sector)
        for name, variable in old.variables.items():
            attributes, values, layout = variable.__dict__, variable[...], {}
            if name in sizes:
                corner = np.float32(sector.corner["yx".index(name)])
                attributes, values = attributes | {"add_offset": corner}, np.arange(sizes[name])
            elif variable.dimensions == ("y", "x"):
                values = counts if name == "LST" else np.where(counts == _FILL, _FILL, 0)
                layout = {"zlib": True, "complevel": 1, "chunksizes": (sector.chunk,) * 2}
            if name == "LST":
                name = "CMI"
                attributes |= {
                    "long_name": "brightness temperature",
                    "standard_name": "toa_brightness_temperature",
                    "scale_factor": np.float32(0.06145332),
                    "add_offset": np.float32(89.62),
                    "valid_range": np.array([0, 4095], np.int16),
                }
            fill = attributes.pop("_FillValue", None)
            copy = new.createVariable(
                name, variable.dtype, variable.dimensions, fill_value=fill, **layout
            )
            copy.set_auto_maskandscale(False)
            copy.setncatts(attributes)
            copy[...] = values
    return bytes(new.close())


def _counts(sector: Sector) -> np.ndarray:
    """Return 12-bit counts, whose last bits are noise. A full disk has none beyond the limb."""
    image = GiniFile(corpus(INFRARED)).data.astype(np.int16)
    rows, columns = sector.shape
    counts = 3900 - 8 * np.tile(image, (6, 4))[:rows, :columns]
    counts += np.random.default_rng(0).integers(0, 8, sector.shape, np.int16)
    if sector == FULL_DISK:
        across = np.linspace(-1, 1, rows, dtype=np.float32) ** 2
        counts[across[:, np.newaxis] + across > 1] = _FILL
    return counts


def _shifted(text: str, shift: timedelta) -> str:
    def later(match: re.Match[str]) -> str:
        time = datetime.fromisoformat(match[0]).replace(tzinfo=UTC) + shift
        return f"{time:%Y-%m-%d}{match[2]}{time:%H:%M:%S}"

    return _TIME.sub(later, text)
