"""netCDF to Zarr, validated and catalogued, against `open_dataset` and then `to_zarr`."""

import shutil
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

from benchmarks.harness.checks import check_stored, grib_fields
from benchmarks.harness.figures import Figure
from benchmarks.harness.inputs import AIFS, LEVELS
from benchmarks.harness.site import running_site
from benchmarks.harness.trial import Trial, corpus, tell

ROUNDS, FILES = 3, 10
REAL = (
    "ascat_20150702_084200_metopa_45145_eps_o_250_2300_ovw.l2.nc",
    "OR_ABI-L2-LSTM2-M6_G16_s20211381700538_e20211381700595_c20211381701211.nc",
    "seaice_conc_daily_nh_20211231_f17_v04r00.nc",
    "sgpmetE13.b1.20190101.000000.cdf",
    "tas_Amon_CanESM2_rcp85_r1i1p1_200701-200712.nc",
)

warnings.filterwarnings("ignore", module="zarr|xarray")


def measure(trial: Trial) -> Iterator[Figure]:
    folder, files, rounds = trial.folder("inputs"), trial.scaled(FILES), trial.scaled(ROUNDS)
    numbers = [range(turn * files, (turn + 1) * files) for turn in range(rounds)]
    sets = {
        f"{files} files of {len(LEVELS)} levels at 0.25°": [
            [_model_output(folder, number) for number in each] for each in numbers
        ],
        f"{files * len(REAL)} real files of 0.2 to 2 MB": [
            [_copy_of(name, folder, number) for number in each for name in REAL] for each in numbers
        ],
    }
    tell("open_dataset, then to_zarr")
    _time_peer([batches[0][0] for batches in sets.values()], trial.scratch)  # For its imports.
    theirs = {what: [_time_peer(b, trial.scratch) for b in sets[what]] for what in sets}
    with running_site(trial) as site:
        for what, batches in sets.items():
            tell(what)
            ours = [len(batch) / site.ingest(batch) for batch in batches]
            for file in batches[-1][-1:]:
                check_stored(site.catalog, file)
            peer = "open_dataset, then to_zarr"
            yield Figure(what, "files/s", ours, peer, theirs[what], at_least=1)


def _time_peer(files: Sequence[Path], scratch: Path) -> float:
    started = time.perf_counter()
    for file in files:
        with xr.open_dataset(file, engine="netcdf4") as dataset:
            dataset.to_zarr(scratch / "peer" / f"{file.name}.zarr")
    rate = len(files) / (time.perf_counter() - started)
    shutil.rmtree(scratch / "peer")
    return rate


def _model_output(folder: Path, number: int) -> Path:
    """The AIFS sample's field on each level, deflated, as a model would write it."""
    (field,) = grib_fields(corpus(AIFS))
    shifts = np.arange(len(LEVELS), dtype="float32")[:, None, None] + number / 256
    values = (np.reshape(field, (721, 1440)) + shifts)[np.newaxis]
    coordinates = {
        "time": [np.datetime64("2026-03-01T00", "s") + np.timedelta64(number, "h")],
        "level": ("level", list(LEVELS), {"units": "hPa"}),
        "lat": ("lat", np.linspace(90, -90, 721), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(1440) / 4, {"units": "degrees_east"}),
    }
    about = {"standard_name": "air_temperature", "units": "K"}
    encoding = {"t": {"zlib": True, "complevel": 1, "chunksizes": (1, 1, 721, 1440)}}
    dataset = xr.Dataset({"t": (tuple(coordinates), values, about)}, coordinates)
    dataset.to_netcdf(path := folder / f"model_{number:03}.nc", encoding=encoding)
    return path


def _copy_of(name: str, folder: Path, number: int) -> Path:
    """With an attribute more, so that it repeats no other."""
    path = Path(shutil.copyfile(corpus(f"netcdf/{name}"), folder / f"{number}-{name}"))
    with netCDF4.Dataset(path, "a") as file:
        file.copy_number = number
    return path
