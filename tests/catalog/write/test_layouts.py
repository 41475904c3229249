"""The schema decides the layout, and a change of schema loses nothing."""

import numpy as np
import pytest
import xarray as xr

from tests.support.grib_samples import PATTERN, message
from tests.support.run_samples import CLIMATE, analysis

TIMES = ["2023-12-31T18", "2024-01-01T00", "2024-01-01T12", "2024-01-02T00", "2024-02-01T00"]


def test_a_climate_schema_gives_a_store_for_each_year_with_time_as_an_axis(site):
    (site.home / "rules/schema").write_text(CLIMATE)
    for number in (3, 0, 4, 2, 1):
        assert site.ingest(analysis(TIMES[number], 250 + number))["status"] == "stored"
    site.sort_runs()
    urls = site.catalog.fields().groupby("date")["url"].first()
    assert urls.nunique() == 2
    january, february = xr.open_datatree(urls["20240101"], engine="zarr").leaves
    january, february = sorted([january, february], key=lambda group: group.attrs["month"])
    assert january["t"].dims[0] == "time"
    np.testing.assert_array_equal(january["time"], np.array(TIMES[1:4], "datetime64[s]"))
    np.testing.assert_array_equal(january["t"].sel(time="2024-01-01T12").squeeze(), 252 + PATTERN)
    assert february.sizes["time"] == 1

    series = site.catalog.retrieve(param="t", date="20231231/to/20240102")["t"].squeeze()
    np.testing.assert_array_equal(series[:, 0, 0], [250, 251, 252, 253])
    assert site.catalog.retrieve(date="latest")["t"].max() == 254 + PATTERN.max()
    assert site.catalog.retrieve(date="latest", time=18)["t"].min() == 250


def test_data_of_an_earlier_schema_stays_readable_and_can_be_replaced(site):
    old = [site.ingest(analysis(time, 250 + number)) for number, time in enumerate(TIMES[:3])]
    (site.home / "rules/schema").write_text(CLIMATE)
    site.ingest(analysis(TIMES[2], 262) + analysis(TIMES[3], 263))
    assert site.catalog.fields()["url"].nunique() == 3
    series = site.catalog.retrieve(param="t")["t"].squeeze()
    np.testing.assert_array_equal(series[:, 0, 0], [250, 251, 262, 263])
    assert site.catalog.files(file=old[2]["id"])["status"].item() == "replaced"


def test_a_keyword_that_the_schema_leaves_out_shows_on_its_variable(site):
    (site.home / "rules/schema").write_text("[date, time [levtype [step, levelist, param]]]")
    url = site.ingest(message(number=0) + message(number=7, value=287))["url"]
    (group,) = xr.open_datatree(url, engine="zarr").leaves
    assert (group["t_2"].attrs["number"], group["t_2"].min()) == ("7", 287)
    with pytest.warns(UserWarning, match="No field has number=3"):
        assert len(site.catalog.fields(number=[3, 7])) == 1
