"""HEALPix, space-view and staggered grids, and requests for places on them."""

import numpy as np
import pyproj
import pytest

from rainshed.cli.samples import grib_message
from tests.support.grib_samples import (
    assert_same_places,
    by_eccodes,
    joined,
    message,
    patched,
    positions,
    sections,
)

SMALL = {"latitudeOfFirstGridPointInDegrees": 10.0, "latitudeOfLastGridPointInDegrees": 14.0}
SMALL |= {"longitudeOfFirstGridPointInDegrees": 20.0, "longitudeOfLastGridPointInDegrees": 26.0}
SMALL |= {"iDirectionIncrementInDegrees": 2.0, "jDirectionIncrementInDegrees": 2.0}


def numbered(rows, columns):
    return np.arange(rows * columns, dtype=float).reshape(rows, columns)


def healpix(ordering):
    keys = {"gridType": "healpix", "Nside": 4, "orderingConvention": ordering}
    keys |= {"longitudeOfFirstGridPointInDegrees": 45.0, "numberOfDataPoints": 192}
    return grib_message(numbered(12, 16), **keys)


def space_view(scanning=0):
    """The whole disc from above 9.5 degrees east, with corners that lie off the earth."""
    keys = {"gridDefinitionTemplateNumber": 90, "shapeOfTheEarth": 5, "Nx": 41, "Ny": 41}
    keys |= {"dx": 40, "dy": 40, "Xp": 20_000, "Yp": 20_000, "Xo": 0, "Yo": 0, "Nr": 6_610_700}
    keys |= {"latitudeOfSubSatellitePoint": 0, "longitudeOfSubSatellitePoint": 9_500_000}
    return grib_message(numbered(41, 41), **keys, orientationOfTheGrid=0, scanningMode=scanning)


def staggered(scanning, points=12):
    """Three rows from 10 north and four columns from 20 east, two degrees apart."""
    parts = sections(grib_message(numbered(3, 4), packingType="grid_ieee", **SMALL))
    count = points.to_bytes(4)
    parts[3] = patched(patched(parts[3], 6, count), 71, bytes([scanning]))
    parts[5] = patched(parts[5], 5, count)
    data = parts[7][5 : 5 + (len(parts[7]) - 5) // 12 * points]
    parts[7] = (len(data) + 5).to_bytes(4) + b"\7" + data
    return joined(*parts.values())


def ncep_grid(edition, template, **keys):
    """NAM's 12 km domain, as NCEP's library ip defines it, with few points."""
    corners = {"latitudeOfFirstGridPointInDegrees": -7.45, "latitudeOfLastGridPointInDegrees": 54.0}
    corners |= {"longitudeOfFirstGridPointInDegrees": 215.86}
    corners |= {"longitudeOfLastGridPointInDegrees": 254.0, "scanningMode": 64}
    data = message(packingType="grid_simple", **corners, **keys, edition=edition)
    if edition == 1:
        return patched(data, 8 + int.from_bytes(data[8:11]) + 5, bytes([template]))
    return patched(data, 16 + 21 + 12, template.to_bytes(2))


def test_the_shared_healpix_sample(field_of, fault):
    grid = field_of(fault("healpix.grib2")).grid
    assert grid.coordinates["latitude"][0] == pytest.approx(41.8103, abs=1e-4)
    assert (grid.box.south, grid.box.north) == (-90, 90)


def test_healpix_orderings_are_different_grids(field_of):
    ring, nested = (field_of(healpix(ordering)).grid for ordering in ("ring", "nested"))
    assert ring.name != nested.name
    assert_same_places(positions(nested), by_eccodes(healpix("nested"), "latitudes", "longitudes"))


def test_a_space_view_lies_where_eccodes_puts_it(field_of):
    grid = field_of(space_view()).grid
    found = [array.ravel() for array in positions(grid)]
    expected = by_eccodes(space_view(), "latitudes", "longitudes")
    # ecCodes puts what is off the earth at 0, 0.
    is_seen = (expected[0] != 0) | (expected[1] != 0)
    np.testing.assert_array_equal(~np.isnan(found[0]), is_seen)
    assert_same_places([a[is_seen] for a in found], [a[is_seen] for a in expected], 1e-3)
    assert pyproj.CRS.from_cf(grid.coordinates["crs"].attrs).to_cf()["sweep_angle_axis"] == "y"


def test_a_space_view_may_be_scanned_from_the_south_east(field_of):
    usual, turned = (positions(field_of(space_view(mode)).grid) for mode in (0, 0xC0))
    np.testing.assert_allclose(np.flip(turned, axis=(1, 2)), usual, atol=1e-6)


@pytest.mark.parametrize(
    ("scanning", "latitudes", "rows"),
    [
        (0x48, [10, 12, 14], [[21, 23, 25, 27], [20, 22, 24, 26], [21, 23, 25, 27]]),
        (0x44, [10, 12, 14], [[20, 22, 24, 26], [21, 23, 25, 27], [20, 22, 24, 26]]),
        (0x4E, [11, 13, 15], [[21, 23, 25, 27]] * 3),
        (0x4F, [11, 13], [[21, 23, 25]] * 2),
        (0x45, [10, 12, 14], [[20, 22, 24, 26], [21, 23, 25], [20, 22, 24, 26]]),
    ],
)
def test_staggered_points_are_half_a_step_further(scanning, latitudes, rows, field_of):
    lengths = list(map(len, rows))
    field = field_of(staggered(scanning, sum(lengths)))
    assert_same_places(positions(field.grid), [np.repeat(latitudes, lengths), np.concatenate(rows)])
    assert field.values.ravel().tolist() == list(range(sum(lengths)))


@pytest.mark.parametrize(("edition", "template"), [(1, 203), (2, 32768)])
def test_ncep_e_grid_is_the_rotated_grid_that_ip_equates_it_with(edition, template, field_of):
    keys = {"gridDefinitionTemplateNumber": 1, "scanningMode": 68, "angleOfRotation": 0}
    for name, degrees in {"OfFirstGridPoint": (-45, 300), "OfLastGridPoint": (45, 60)}.items():
        keys |= {f"latitude{name}": degrees[0] * 10**6, f"longitude{name}": degrees[1] * 10**6}
    keys |= {"latitudeOfSouthernPole": -36_000_000, "longitudeOfSouthernPole": 254_000_000}
    expected = positions(field_of(message(**keys)).grid)
    assert_same_places(positions(field_of(ncep_grid(edition, template)).grid), expected, 0.02)


def test_winds_on_an_e_grid_that_has_no_staggering_flags_are_not_guessed_at(decode):
    [field], [finding] = decode(ncep_grid(2, 32768, param="u"))
    assert (field.grid.box, finding.severity) == (None, "warn")


def test_a_mercator_grid_with_a_meridian_for_its_orientation(field_of):
    keys = {"gridDefinitionTemplateNumber": 10, "Ni": 8, "Nj": 4, "LaD": 20_000_000, **SMALL}
    del keys["iDirectionIncrementInDegrees"], keys["jDirectionIncrementInDegrees"]
    keys |= {"Di": 1_250_000, "Dj": 1_250_000, "scanningMode": 64}
    grid = field_of(message(**keys, orientationOfTheGrid=295_000_000)).grid
    expected = by_eccodes(message(**keys, orientationOfTheGrid=0), "latitudes", "longitudes")
    assert_same_places(positions(grid), expected)


def test_points_and_boxes_on_each_grid(site):
    samples = {"healpix": healpix("nested"), "view": space_view(), "rows": staggered(0x48)}
    for name, data in samples.items():
        assert site.ingest(data, f"{name}.grib2", name)["status"] == "stored"
    for name in ("healpix", "view"):
        latitudes, longitudes = by_eccodes(samples[name], "latitudes", "longitudes")
        place = (longitudes[150] + 0.1, latitudes[150])
        found = site.catalog.retrieve(dataset=name, points=[place])["t"]
        assert found.item() == pytest.approx(150, abs=0.1)
        box = (place[0] - 1, place[1] - 1, place[0] + 1, place[1] + 1)
        assert site.catalog.retrieve(dataset=name, bbox=box)["t"].item() == found.item()
    rows = site.catalog.retrieve(dataset="rows", points=[(22.9, 10), (22.1, 12)])
    assert rows["t"].values.ravel().tolist() == [1, 5]
    assert site.catalog.retrieve(dataset="rows", bbox=(21.5, 11, 22.5, 13))["t"].item() == 5
    beyond = [(-170, 0), (-130, 10), (110, 50), (-95, -50), (140, -10)]
    with pytest.warns(UserWarning, match="outside the grid"):
        assert site.catalog.retrieve(dataset="view", points=beyond)["t"].isnull().all()
