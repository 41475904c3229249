import gzip
import random

import netCDF4
import numpy as np
import pyproj
import pytest

from rainshed.filters.goes import goes_scene
from tests.decoders.nexrad.staged import stage
from tests.support.satellite_samples import COUNTS, OFFSET, OFFSETS, SCALE, noaaport_tiles, tile

NAME = "GOES-16_CONUS_ECONUS-020-B12-M6C13_20250109_164117"


@pytest.fixture(scope="module")
def tiles():
    return [content for _, content in noaaport_tiles()]


@pytest.fixture(scope="module")
def join(as_input, outputs_of):
    return lambda contents: outputs_of(goes_scene, [as_input(each) for each in contents])


def test_a_scene_has_the_tiles_numbers_packing_and_place(join, tiles, tmp_path):
    (scene,) = join(tiles)
    with netCDF4.Dataset("scene", memory=scene.content) as file:
        image = file["Sectorized_CMI"]
        image.set_auto_maskandscale(False)
        np.testing.assert_array_equal(image[:], COUNTS, strict=True)
        assert (image.scale_factor, image.add_offset, image.valid_max) == (SCALE, OFFSET, 4095)
        assert not {"tile_row_offset", "percent_good_pixel_qf"} & {
            *file.ncattrs(),
            *image.ncattrs(),
        }
        mapping, x, y = file["fixedgrid_projection"].__dict__, file["x"][:], file["y"][:]
    assert (list(np.diff(x)), list(np.diff(y))) == ([56] * 6, [-56] * 4)
    assert mapping["semi_minor_axis"] == 6356752.31414
    metres = mapping["perspective_point_height"] / 1e6
    projection = pyproj.Proj(pyproj.CRS.from_cf(mapping | {"longitude_of_prime_meridian": 0}))
    corner = projection(x[0] * metres, y[0] * metres, inverse=True)
    assert corner == pytest.approx((-84.690932, 33.846162), abs=1e-5)  # As in the user's guide.

    decoded, _ = stage(scene.content, tmp_path, scene.name)
    assert (scene.name, decoded.dataset) == (f"{NAME}.nc", "SCMI-ECONUS-C13-G16")
    assert (decoded.findings, decoded.tile) == ([], None)
    assert decoded.metadata.start.isoformat() == "2025-01-09T16:41:17+00:00"
    assert decoded.metadata.box.north == pytest.approx(33.846, abs=0.01)
    subjects = {"platform": "GOES-16", "sector": "ECONUS", "channel": "13"}
    assert subjects.items() <= decoded.metadata.attributes.items()


def test_order_repeats_and_envelopes_change_nothing(join, tiles):
    outdated, zipped = tile(0, 0, COUNTS + 1), gzip.compress(tile(*OFFSETS[1]))
    assert join([outdated, *random.Random(1).sample(tiles, 6), zipped]) == join(tiles)


def test_a_missing_tile_reads_as_nan_and_is_reported(join, tiles, tmp_path):
    (scene,) = join([tiles[2], tiles[5]])  # These are one pixel wide.
    decoded, tree = stage(scene.content, tmp_path)
    expected = np.where(np.arange(7) == 6, COUNTS * SCALE + OFFSET, np.nan)
    np.testing.assert_allclose(tree["Sectorized_CMI"], expected, rtol=1e-6)
    np.testing.assert_array_equal(tree["x"], -24052 + 56 * np.arange(7))
    assert scene.name.startswith(f"{NAME}_partial_")
    assert [(each.severity, each.message) for each in decoded.findings] == [
        ("warn", "It lacks 4 of its 6 tiles, whose pixels read as NaN.")
    ]


def test_scenes_are_kept_apart(join):
    changes = [{}, {"satellite_id": "GOES-19"}, {"start_date_time": "2025009164147"}]
    changes += [{"source_scene": f"Mesoscale-{number}"} for number in (1, 2)]
    changes += [{"channel_id": 14, "product_name": "ECONUS-020-B12-M6C14"}]
    scenes = join([tile(0, 0, number_product_tiles=1, **each) for each in changes])
    assert len({scene.name for scene in scenes}) == len(changes)


def test_what_does_not_fit_is_passed_on(join, tiles):
    others = [tile(3, 3, scale=SCALE * 2), tile(3, 3, first_x=0.0), tile(3, 3, tile_row_offset=4)]
    others += [tiles[3][:900], tiles[3] + tiles[4], b"text", tile(0, 0, product_rows=10**6)]
    *passed_on, scene = join([tiles[0], *others])
    assert ([each.content for each in passed_on], [scene]) == (others, join(tiles[:1]))


def test_a_misfit_that_comes_first_costs_only_itself(join, tiles):
    misfit = tile(0, 0, scale=SCALE * 2)
    *passed_on, scene = join([misfit, misfit, misfit, *tiles[1:3]])
    assert ([each.content for each in passed_on], [scene]) == ([misfit] * 3, join(tiles[1:3]))


def test_a_tile_with_a_further_variable_is_stored_on_its_own(tmp_path):
    decoded, tree = stage(tile(0, 0, flags=1), tmp_path)
    assert (decoded.tile, decoded.dataset, int(tree["DQF"].sum())) == (None, None, 9)
