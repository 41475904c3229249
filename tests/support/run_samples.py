"""Made-up model runs, the places to store them in, and checks of what their stores hold."""

import numpy as np
import xarray as xr
from typer.testing import CliRunner

from rainshed.catalog.requests import request_from
from rainshed.catalog.tables.run_completeness import declare_datasets
from rainshed.cli.main import app
from rainshed.config.settings import Settings
from rainshed.maintenance.retention import wiping
from tests.support.grib_samples import PATTERN, message

HOUR = np.timedelta64(1, "h")
HDF5 = "".join(
    f"[[dataset]]\nname = '{name}'\nformat = 'HDF5'\n" for name in ("gfs", "ice", "hrrr")
)
CLIMATE = "[class, expver, date: Year [date: Month, levtype [date: Date, time, levelist?, param]]]"


def value_of(step, level):
    return 200 + step + level / 100


def field(step, level=500, **keys):
    return message(step, level, value=value_of(step, level), **keys)


def plain(site):
    ((url, group),) = site.catalog.fields()[["url", "group"]].drop_duplicates().values
    return xr.open_dataset(url, group=group, engine="zarr", cache=False)["t"]


def cells_held(array):
    """The steps and levels that have a field, having checked that each has the right one."""
    held = set()
    for step, by_level in zip(array["step"].values // HOUR, array.values, strict=True):
        for level, values in zip(array["levelist"].values, by_level, strict=True):
            if not np.isnan(values).all():
                np.testing.assert_allclose(values, value_of(step, level) + PATTERN, rtol=1e-6)
                held.add((step, level))
    return held


def steps_of(array):
    return list(array["step"].values // HOUR)


def on_s3(bucket):
    return "[storage]\n" + "".join(
        f"{n} = '{bucket}/{n}'\n" for n in ("raw", "store", "quarantine")
    )


def objects(site):
    return [key for key in site.store["store"].keys("gfs") if not key.startswith(".")]


def wipe(site, *arguments):
    return CliRunner().invoke(app, ["wipe", *arguments, "--home", str(site.home)])


def opened(cat):
    """The run as a user gets it from the catalogue's columns."""
    field = cat.fields().iloc[0]
    return xr.open_dataset(field["url"], group=field["group"], engine="zarr", cache=False)


def values_in(run):
    """The value of each field that a Dataset has, by parameter, step and level."""
    found = {}
    for param, array in run.data_vars.items():
        values = array.transpose("step", "levelist", ...).values
        for i, step in enumerate(run["step"].values // HOUR):
            for j, level in enumerate(run["levelist"].values):
                if not np.isnan(values[i, j]).all():
                    np.testing.assert_array_equal(values[i, j], values[i, j, 0, 0] + PATTERN)
                    found[param, step, level] = values[i, j, 0, 0]
    return found


def wipe_fields(site, request):
    list(wiping.wipe(site.connection, site.store, request_from(request, {}), confirmed=True))


def analysis(time, value):
    date, hour = time.replace("-", "").split("T")
    mars = {"centre": 98, "setLocalDefinition": 1, "marsClass": "ea", "marsType": "an"}
    mars |= {"marsStream": "oper", "experimentVersionNumber": "0001"}
    return message(date=int(date), time=100 * int(hour), value=value, **mars)


def expect(site, text):
    (site.home / "rainshed.toml").write_text(
        f'[database]\nurl = "{site.database_url}"\n[[dataset]]\nname = "gfs"\n{text}'
    )
    declare_datasets(site.connection, Settings.load(site.home).dataset)
