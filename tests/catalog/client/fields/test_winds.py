"""Winds relative to the earth, against geodesics between ecCodes' own grid points."""

import csv

import numpy as np
import pyproj
import pytest
import xarray as xr

from rainshed.catalog.client.fields.lazy import FieldReader
from rainshed.catalog.client.fields.winds.angles import grid_angles
from rainshed.cli.commands.fields import retrieve
from rainshed.errors import RequestError
from rainshed.store.runs.layout import GridLayout
from tests.support.corpus import shared
from tests.support.grib_samples import MADE, PATTERN, message
from tests.support.served_site import WAYS, Served, asked
from tests.support.wind_samples import (
    GRIDS,
    ROTATED,
    U,
    assert_close,
    on,
    on_earth,
    positions,
)

WESTWARD = {"longitudeOfFirstGridPointInDegrees": 16.75, "longitudeOfLastGridPointInDegrees": 15}
# Of gusts, storm motion, shear, stress, currents and ice drift; then NCEP's own storm motion.
VECTORS = [(0, 2, 23), (0, 2, 27), (0, 2, 15), (0, 2, 17), (10, 1, 2), (10, 2, 4), (0, 2, 194)]


def coded(codes, offset, value):
    keys = {"discipline": codes[0], "parameterCategory": codes[1]}
    return on("lambert", "u", value, parameterNumber=codes[2] + offset, **keys)


@pytest.fixture(scope="module")
def stocked(new_site):
    with new_site() as site:
        for grid in GRIDS:
            site.queue(on(grid, "u", 3) + on(grid, "v", -8), grid, dataset=grid)
        others = [coded(codes, n, value) for codes in VECTORS for n, value in enumerate((3, -8))]
        others += [on("lambert", p, value, level=None) for p, value in (("10u", 3), ("10v", -8))]
        others += [on("lambert", "t", 280), on("lambert", "wdir", 100)]
        site.queue(b"".join(others), "others", dataset="others")
        storm = {"edition": 1, "table2Version": 2, "indicatorOfParameter": 196}
        motion = on("lambert-1", "u", 3, **storm)
        motion += on("lambert-1", "u", -8, **storm | {"indicatorOfParameter": 197})
        site.queue(motion, "motion", dataset="motion")
        stresses = [
            on("lambert", "u", value * hours, step=f"0-{hours}", level=None, parameterNumber=code)
            for hours in (1, 2)
            for code, value in ((17, 3), (18, -8))
        ]
        site.queue(b"".join(stresses), "stress", dataset="stress")
        earth = on("lambert", "u", 3, False) + on("lambert", "v", -8, False)
        site.queue(earth, "earth", dataset="earth")
        odd = on("lambert", "u", 3) + on("lambert", "v", -8) + on("lambert", "u", 3, step=6)
        site.queue(odd + on("lambert", "10u", 3, level=None), "odd", dataset="odd")
        site.work()
        yield site


@pytest.fixture(scope="module", params=WAYS)
def cat(stocked, request):
    with asked(stocked, request.param):
        yield stocked.catalog


@pytest.mark.parametrize("grid", GRIDS)
def test_winds_on_each_kind_of_grid_are_made_eastward_and_northward(stocked, grid):
    winds = stocked.catalog.retrieve(dataset=grid, winds="earth")
    for name, expected in zip("uv", on_earth(grid), strict=True):
        assert_close(winds[name], expected)
    assert (winds["u"].standard_name, winds["v"].vector_component) == ("eastward_wind", "northward")


def test_a_grid_is_as_stored_unless_asked_and_says_so(cat):
    winds = cat.retrieve(dataset="lambert")
    assert_close(winds["u"], U)
    assert (winds["u"].standard_name, winds["v"].vector_component) == ("x_wind", "grid y")


def test_one_component_at_a_point_is_rotated_with_the_other_once_it_is_read(cat, monkeypatch):
    point = [along[2, 5] for along in positions(on("lambert", "u", 0))]
    with monkeypatch.context() as patch:
        patch.delattr(FieldReader, "read")
        winds = cat.retrieve(dataset="lambert", param="u", points=point)
    assert list(winds) == ["u"]
    assert_close(winds["u"], on_earth("lambert")[0][2, 5])
    assert (winds["u"].standard_name, winds["u"].GRIB_uvRelativeToGrid) == ("eastward_wind", 0)
    assert_close(cat.retrieve(dataset="lambert", points=point, winds="grid")["u"], U[2, 5])


def test_every_vector_is_rotated_and_nothing_else(stocked):
    rows = stocked.catalog.fields(dataset="others").sort_values("position")
    expected = [*on_earth("lambert")] * (len(VECTORS) + 1) + [280 + PATTERN, 100 + PATTERN]
    for (_, row), values in zip(rows.iterrows(), expected, strict=True):
        fields = stocked.catalog.retrieve(dataset="others", paramid=row["paramid"], winds="earth")
        assert_close(fields[row["param"]], values)


def test_ncep_storm_motion_in_grib1_is_rotated_though_it_has_no_name(stocked):
    motion = stocked.catalog.retrieve(dataset="motion", param="p2_197", winds="earth")
    assert_close(motion["p2_197"], on_earth("lambert")[1])


def test_an_amount_that_is_worked_out_is_rotated(stocked):
    x = stocked.catalog.fields(dataset="stress")["param"][0]
    hour = stocked.catalog.retrieve(dataset="stress", param=x, interval="1h", step=2, winds="earth")
    assert_close(hour[x], on_earth("lambert", 3, -8)[0])


def towards_the_pole(longitudes, latitudes):
    """A rotated grid's y axis follows the great circle to its own north pole."""
    pole = np.full_like(longitudes, 190), np.full_like(longitudes, 40)
    return pyproj.Geod(a=1, b=1).inv(longitudes, latitudes, *pole)[0]


def convergence(longitudes, latitudes):
    projection = pyproj.Proj(proj="laea", lat_0=52, lon_0=10, ellps="WGS84")
    return projection.get_factors(longitudes, latitudes).meridian_convergence


@pytest.mark.parametrize(
    ("keys", "azimuth"),
    [
        (ROTATED | {"scanningMode": 0x44}, towards_the_pole),
        (ROTATED | {"scanningMode": 0xC4} | WESTWARD, towards_the_pole),
        (MADE["laea"], convergence),
    ],
)
def test_the_angles_of_rarer_grids(keys, azimuth, tmp_path):
    (tmp_path / "u").write_bytes(message(param="u", **keys))
    (grid,) = xr.open_datatree(tmp_path / "u", engine="rainshed").leaves
    coordinates = {name: array.values for name, array in grid.coords.items()}
    mapping = {"crs": {"attributes": grid["crs"].attrs}} if "crs" in grid.coords else {}
    layout = GridLayout(grid["u"].grid, list(grid["u"].dims[-2:]), [4, 8], [4, 8], mapping)
    angles = grid_angles(layout, coordinates, [slice(None)] * 2)
    assert_close(np.degrees(angles), azimuth(coordinates["longitude"], coordinates["latitude"]))


def test_winds_that_the_release_stored_without_their_flag_are_refused_until_read_again(site):
    row = site.ingest(on("north", "u", 3) + on("north", "v", -8), "alaska")
    site.connection.execute(
        "UPDATE variables SET attributes = (attributes::jsonb - 'GRIB_uvRelativeToGrid')::json"
    )
    assert site.catalog.retrieve(param="u")["u"].vector_component == "unknown"
    with pytest.raises(RequestError, match="`rainshed retry` reads its files again: alaska"):
        site.catalog.retrieve(param="u", winds="earth")
    site.retry(row["id"])
    assert_close(site.catalog.retrieve(param="u", winds="earth")["u"], on_earth("north")[0])


def test_the_server_and_the_command_rotate_too(stocked, tmp_path):
    expected = on_earth("lambert")[0]
    with Served(stocked) as served:
        for query, values in [("", expected), ("&winds=grid", U)]:
            text = served.http.get(f"/api/subset?request=dataset=lambert&format=csv{query}").text
            assert_close(
                [float(row["u"]) for row in csv.DictReader(text.splitlines())], values.flat
            )
        text = served.http.get("/api/subset/arrays?dataset=lambert&variable=u&format=csv").text
        assert_close([float(row["u"]) for row in csv.DictReader(text.splitlines())], expected.flat)
        both = served.http.get("/api/subset?request=dataset=lambert&point=-60,40&bbox=0,0,5,5")
        assert both.json()["message"] == "Give only one of area, bbox and points."
    retrieve(["dataset=lambert"], str(tmp_path / "out.nc"), winds="earth", home=stocked.home)
    assert_close(xr.load_dataset(tmp_path / "out.nc")["u"], expected)


def test_winds_that_the_message_calls_eastward_stay_as_they_are(cat):
    winds = cat.retrieve(dataset="earth", winds="earth")
    assert_close(winds["u"], U)
    assert winds["u"].standard_name == "eastward_wind"


def test_a_component_without_the_other_is_never_called_eastward(cat):
    with pytest.warns(UserWarning, match="u has no values at .*step=6.*other component is missing"):
        u = cat.retrieve(dataset="odd", param="u", winds="earth")["u"]
    assert_close(u[0], on_earth("lambert")[0])
    assert u[1].isnull().all()
    with pytest.raises(RequestError, match=r"10u .* other component is not stored.*winds=grid"):
        cat.retrieve(dataset="odd", param="10u", winds="earth")
    with pytest.warns(UserWarning, match="10u .* given as it is stored"):
        alone = cat.retrieve(dataset="odd", levtype="heightAboveGround", winds="earth")["10u"]
    assert alone.standard_name == "x_wind"


def test_csv_has_eastward_winds_and_grib_cannot(cat, tmp_path):
    cat.export(tmp_path / "out.csv", dataset="rotated")
    with (tmp_path / "out.csv").open() as file:
        assert_close([float(row["u"]) for row in csv.DictReader(file)], on_earth("rotated")[0].flat)
    with pytest.raises(RequestError, match="cannot be rotated"):
        cat.export(tmp_path / "out.grib", dataset="rotated", winds="earth")
    with pytest.raises(RequestError, match="winds is earth or grid"):
        cat.retrieve(dataset="rotated", winds="true")


def test_a_real_lambert_grid_agrees_with_the_formula_that_ncep_gives(site):
    site.queue(shared("corpus/grib/eta.grb"))
    site.work()
    stored = site.catalog.retrieve(param="10u/10v").squeeze()
    angle = np.sin(np.radians(25)) * np.radians(stored["longitude"] + 95)
    eastward = np.cos(angle) * stored["10u"] + np.sin(angle) * stored["10v"]
    found = site.catalog.retrieve(param="10u", winds="earth")["10u"].squeeze()
    np.testing.assert_allclose(found, eastward, atol=1e-4)
