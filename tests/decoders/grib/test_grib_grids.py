"""Coordinates, against ecCodes' own and against the CRS that comes with them."""

import json

import numpy as np
import pyproj
import pytest

from rainshed.cli.samples import grib_message
from tests.support.grib_samples import (
    MADE,
    PATTERN,
    assert_same_places,
    by_eccodes,
    message,
    positions,
)

LOCATED = ["CMC", "Z__C", "aifs", "aqm", "eta", "flux", "hrrr.t06z", "reduced_gg", "regular_gg"]


@pytest.mark.parametrize("start", [*LOCATED, "rotated"])
def test_real_grids_lie_where_eccodes_puts_them(start, decode, real):
    grid = decode(real(start)).fields[0].grid
    # JMA's increment is rounded, and ecCodes adds it up.
    degrees = 2e-4 if start == "Z__C" else 1e-4
    assert_same_places(positions(grid), by_eccodes(real(start), "latitudes", "longitudes"), degrees)


@pytest.mark.parametrize("name", MADE)
def test_rarer_grids_lie_where_eccodes_puts_them(name, field_of):
    data = grib_message(PATTERN, **MADE[name])
    grid = field_of(data).grid
    assert_same_places(positions(grid), by_eccodes(data, "latitudes", "longitudes"))
    assert all(len(set(np.sign(np.diff(grid.coordinates[dim])))) == 1 for dim in grid.dims)


@pytest.mark.parametrize("start", ["CMC", "aqm", "eta", "rotated", "rap"])
def test_the_crs_leads_from_the_axes_to_the_positions(start, decode, real):
    grid = decode(real(start)).fields[0].grid
    attributes = json.loads(json.dumps(grid.coordinates["crs"].attrs))
    y, x = (grid.coordinates[dim].to_numpy()[::7] for dim in grid.dims)
    expected = [array[::7, ::7] for array in positions(grid)]
    only_cf = {name: value for name, value in attributes.items() if name != "crs_wkt"}
    for crs in (pyproj.CRS(attributes["crs_wkt"]), pyproj.CRS.from_cf(only_cf)):
        inverse = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True)
        assert_same_places(inverse.transform(*np.meshgrid(x, y))[::-1], expected)


def test_ncep_rotated_grid_has_the_corners_and_spacing_that_its_message_states(field_of, real):
    grid = field_of(real("rap")).grid
    corners = [array[[0, -1], [0, -1]] for array in positions(grid)]
    assert_same_places(corners, [[-10.590603, 46.591976], [220.914154, 22.661009]])
    for dim in grid.dims:
        assert np.diff(grid.coordinates[dim]) == pytest.approx(0.121813, abs=3e-5)
    assert grid.box.north == 90


@pytest.mark.parametrize("start", ["alternate", "ds.maxt"])
def test_real_alternate_rows_are_turned_round(start, decode, real):
    values = decode(real(start)).fields[0].values
    above, below = values[:-1:2], values[1::2]
    assert np.nanmean(np.abs(above - below)) < np.nanmean(np.abs(above - below[:, ::-1])) / 4


@pytest.mark.parametrize(
    ("mode", "first_row"),
    [(0x10, range(8)), (0x20, range(0, 32, 4)), (0x30, [0, 7, 8, 15, 16, 23, 24, 31])],
)
def test_scanning_order_is_put_right(mode, first_row, field_of):
    field = field_of(message(value=0, scanningMode=mode))
    assert (field.values[0] * 8).tolist() == list(first_row)
    assert field.values[1, 0] * 8 == (15 if mode == 0x10 else 1)
    assert field.grid.name == field_of(message()).grid.name


def test_a_name_follows_the_geometry_alone(field_of):
    def name(**keys):
        return field_of(message(**keys)).grid.name

    # Stores are laid out by this name: a change here strands the runs that sites already hold.
    assert name() == name(param="u", uvRelativeToGrid=1) == name(edition=1) == "ll-8x4-c21d77"
    assert len({name(), name(shapeOfTheEarth=6), name(**MADE["over Greenwich"])}) == 3


@pytest.mark.parametrize("start", ["spherical", "icon"])
def test_spectral_and_unstructured_fields_have_no_coordinates(start, field_of, real):
    grid = field_of(real(start)).grid
    assert (grid.dims, grid.box, list(grid.coordinates.coords)) == (("values",), None, [])


def test_a_grid_that_cannot_be_located_is_kept_with_one_warning(decode):
    data = b"".join(message(step, latitudeOfFirstGridPoint=120_000_000) for step in (0, 6))
    fields, [finding] = decode(data)
    assert (finding.severity, finding.check, fields[1].grid.box) == ("warn", "grid", None)
    np.testing.assert_array_equal(fields[1].values, 280 + PATTERN)


def test_winds_along_a_projected_grid_are_not_called_eastward(decode, real):
    winds = [field for field in decode(real("eta")).fields if field.key["param"] == "u"]
    assert {field.attributes["standard_name"] for field in winds} == {"x_wind"}
