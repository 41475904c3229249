import bz2
import gzip
import io
import random
import struct
from datetime import datetime

import numpy as np
import pyproj
import pytest
import xradar
from metpy.io.nexrad import Level2File, nexrad_to_datetime

from rainshed.decoders.nexrad.archive import MAX_MESSAGES
from rainshed.decoders.nexrad.model import RadarSite
from tests.decoders.nexrad.staged import assert_statistics, flipped, refusal, stage
from tests.support.corpus import manifest, shared
from tests.support.radar_samples import (
    END_OF_SWEEP,
    END_OF_VOLUME,
    MID_SWEEP,
    START_OF_SWEEP,
    START_OF_VOLUME,
    VOLUME_HEADER,
    legacy_ray_message,
    moment_block,
    pattern_message,
    ray_message,
    two_ray_volume,
)

TDWR = "corpus/nexrad2/Level2_TSTL_20220213_2357.ar2v"
LEGACY = "corpus/nexrad2/KLIX20050828_180149.gz"
NAMES = {"REF": "DBZH", "VEL": "VRADH", "SW": "WRADH", "PHI": "PHIDP"}
REF = moment_block(b"REF", 125, 250, 8, 2, 66, [66, 68, 70, 72])


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volumes")
    return {path: stage(shared(path).read_bytes(), folder) for path in (TDWR, LEGACY)}


def blocks():
    """The header, the metadata, and then a block for every 120 rays."""
    content = shared(TDWR).read_bytes()
    parts, start = [content[:24]], 24
    while start < len(content):
        end = start + 4 + abs(int.from_bytes(content[start : start + 4], signed=True))
        parts.append(content[start:end])
        start = end
    return parts


def volume_around(middle):
    """A volume that is complete with or without these messages between its two rays."""
    first, last = ray_message(1, START_OF_VOLUME, [REF]), ray_message(2, END_OF_VOLUME, [REF])
    return VOLUME_HEADER + first + middle + last


def assert_equal_to_metpys(tree, reference):
    assert len(tree.children) == len(reference.sweeps)
    for node, rays in zip(tree.children.values(), reference.sweeps, strict=True):
        sweep, rays = node.to_dataset().load(), sorted(rays, key=lambda ray: ray[0].az_angle)
        assert sweep["azimuth"].values.tolist() == [ray[0].az_angle for ray in rays]
        assert sweep["elevation"].values.tolist() == [ray[0].el_angle for ray in rays]
        times = [nexrad_to_datetime(ray[0].date, ray[0].time_ms) for ray in rays]
        np.testing.assert_array_equal(sweep["time"], np.array(times, "M8[us]"))
        nyquist = [getattr(getattr(ray, "radial_consts", ray[0]), "nyq_vel", 0) for ray in rays]
        np.testing.assert_array_equal(sweep.get("nyquist_velocity", 0), np.float32(nyquist))
        for key in {key for ray in rays for key in ray[-1]}:
            moments = {row: ray[-1][key] for row, ray in enumerate(rays) if key in ray[-1]}
            block = max((block for block, _ in moments.values()), key=lambda each: each.num_gates)
            expected = np.full((len(rays), block.num_gates), np.nan)
            for row, (_, values) in moments.items():
                expected[row, : values.size] = values
            found = sweep[NAMES[key if isinstance(key, str) else key.decode()]]
            metres = 1000 * (block.first_gate + block.gate_width * np.arange(block.num_gates))
            found = found.sel({found.dims[1]: metres}, method="nearest", tolerance=151)
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("entry", manifest("nexrad2"))
def test_agrees_with_the_manifest(entry, volumes):
    (decoded, tree), expect = volumes[f"corpus/{entry['path']}"], entry["expect"]
    assert (decoded.kind, decoded.dataset) == ("nexrad2", "nexrad2")
    assert decoded.metadata.attributes["site"] == tree.attrs["instrument_name"] == expect["site"]
    assert decoded.metadata.start <= datetime.fromisoformat(expect["time"]) <= decoded.metadata.end
    rays = [tree[name].sizes["azimuth"] for name in tree["sweep_group_name"].values]
    assert rays == expect["rays_per_sweep"]
    assert list(tree["sweep_0/DBZH"].shape) == expect["shape"]
    assert_statistics(tree["sweep_0/DBZH"], expect["values"])


def test_georeferences_as_xradars_own_reading_does(volumes):
    decoded, tree = volumes[TDWR]
    ours = tree.copy().xradar.georeference()["sweep_2"]
    theirs = xradar.io.open_nexradlevel2_datatree(str(shared(TDWR)), sweep=[2])
    theirs = theirs.xradar.georeference()["sweep_2"]
    assert decoded.findings == []
    assert float(ours["sweep_fixed_angle"]) == pytest.approx(float(theirs["sweep_fixed_angle"]))
    for axis in "xy":
        np.testing.assert_allclose(ours[axis], theirs[axis], atol=5)
    known = ours["VRADH"].notnull().values
    assert known.any()
    np.testing.assert_array_equal(ours["VRADH"].values[known], theirs["VRADH"].values[known])


def test_the_box_holds_the_range_circle(volumes):
    box = volumes[TDWR][0].metadata.box
    for azimuth, latitude in ((0, box.north), (180, box.south)):
        reached = pyproj.Geod(ellps="WGS84").fwd(-90.489, 38.805, azimuth, 1389 * 300)[1]
        assert latitude == pytest.approx(reached, abs=0.01)


def test_a_box_may_cross_the_date_line():
    box = RadarSite(52.0, 178.0, 0.0).footprint(460_000)
    assert 170 < box.west < 172
    assert -176 < box.east < -174


@pytest.mark.slow
@pytest.mark.parametrize("path", [TDWR, LEGACY])
def test_every_gate_of_a_real_volume_is_metpys(path, volumes):
    decoded, tree = volumes[path]
    assert decoded.findings == []
    assert (decoded.metadata.box is None) == (path == LEGACY)
    assert_equal_to_metpys(tree, Level2File(shared(path)))


@pytest.mark.parametrize("seed", range(4))
def test_every_gate_is_metpys_where_the_layout_changes_from_ray_to_ray(seed, tmp_path):
    chance, content = random.Random(seed), VOLUME_HEADER + pattern_message(0.5, 1.5)
    for cut, start, end in (1, START_OF_VOLUME, END_OF_SWEEP), (2, START_OF_SWEEP, END_OF_VOLUME):
        for number, status in enumerate([start, *[MID_SWEEP] * 150, end], 1):
            if number == 1 or chance.random() < 0.1:
                # Few sizes, so that rays of one length often differ in layout.
                names = chance.sample([b"REF", b"VEL", b"SW ", b"PHI"], chance.choice((2, 3)))
                gates = {name: chance.choice((4, 8)) for name in names}
            blocks = [
                moment_block(name, 125, 250, bits, 2, 66, chance.choices(range(2**bits), k=count))
                for name, count in gates.items()
                for bits in [16 if name == b"PHI" else 8]
            ]
            content += ray_message(number, status, blocks, cut)
    decoded, tree = stage(content, tmp_path)
    assert decoded.findings == []
    np.testing.assert_allclose(tree["sweep_fixed_angle"], [0.5, 1.5], atol=0.003)
    assert_equal_to_metpys(tree, Level2File(io.BytesIO(content)))


@pytest.mark.parametrize("resolution", [2, 4])
def test_legacy_velocities_have_metpys_values_at_each_resolution(resolution, tmp_path):
    statuses = enumerate([START_OF_VOLUME, END_OF_VOLUME], 1)
    content = VOLUME_HEADER + b"".join(legacy_ray_message(*ray, resolution) for ray in statuses)
    assert_equal_to_metpys(stage(content, tmp_path)[1], Level2File(io.BytesIO(content)))


@pytest.mark.parametrize(
    "middle",
    [
        ray_message(2, MID_SWEEP, [REF[:-2]]),
        ray_message(2, MID_SWEEP, [REF[:12]]),
        ray_message(2, MID_SWEEP, [REF[:19] + b"\3" + REF[20:]]),
        legacy_ray_message(2, MID_SWEEP, resolution=0),
        struct.pack(">12xHxB12x", 8, 31),
    ],
    ids=["gates beyond it", "a header beyond it", "3 bits", "no resolution", "no body"],
)
def test_a_corrupt_message_costs_only_its_own_ray(middle, tmp_path):
    decoded, tree = stage(volume_around(middle), tmp_path)
    assert tree["sweep_0/azimuth"].values.tolist() == [1, 2]
    np.testing.assert_array_equal(tree["sweep_0/DBZH"], [[0, 1, 2, 3]] * 2)
    (finding,) = decoded.findings
    assert (finding.check, "a message is corrupt" in finding.message) == ("incomplete", True)


def test_a_ray_with_an_unknown_block_is_kept_with_a_warning(tmp_path):
    decoded, tree = stage(volume_around(ray_message(2, MID_SWEEP, [b"RNEW", REF])), tmp_path)
    (finding,) = decoded.findings
    assert (finding.check, "'RNEW'" in finding.message) == ("irregular", True)
    np.testing.assert_array_equal(tree["sweep_0/DBZH"], [[0, 1, 2, 3]] * 3)


def test_a_ray_with_another_scale_is_not_misread(tmp_path):
    other = moment_block(b"REF", 125, 250, 8, 4, 66, [66, 68, 70, 72])
    decoded, tree = stage(volume_around(ray_message(2, MID_SWEEP, [other])), tmp_path)
    assert tree["sweep_0/DBZH"].isnull().all("range").values.tolist() == [False, True, False]
    assert "odd coding" in decoded.findings[0].message


def test_gates_that_would_fill_the_memory_are_refused(tmp_path):
    narrow, wide = (b"VEL", 0, 1, 8, 2, 66, [2]), (b"SW ", 0, 2**16 - 1, 8, 2, 66, [2] * 500)
    assert "more gates" in refusal(two_ray_volume(narrow, wide), tmp_path)


def test_too_many_messages_are_refused(tmp_path):
    rays = ray_message(2, MID_SWEEP, []) * MAX_MESSAGES
    assert "more messages" in refusal(volume_around(rays), tmp_path)


def test_dual_polarisation_and_mixed_gates_in_the_first_sweep(tmp_path):
    decoded, tree = stage(
        two_ray_volume(
            (b"REF", 500, 1000, 8, 2, 66, [0, 1, 66, 166]),
            (b"PHI", 500, 1000, 16, 2.8361, 2, [2, 1023]),
            (b"VEL", 125, 250, 8, 2, 129, [109, 149]),
        ),
        tmp_path,
    )
    sweep, nan = tree["sweep_0"], np.nan
    assert decoded.findings == []
    assert float(tree["altitude"]) == 390
    np.testing.assert_array_equal(sweep["DBZH"][0], [nan, nan, 0, 50])
    np.testing.assert_allclose(sweep["PHIDP"][0], [0, 360, nan, nan], atol=0.01)
    assert sweep["VRADH"][0].to_series().to_dict() == {125: -10, 375: 10}


def test_a_volume_cut_short_keeps_its_sweeps_and_says_so(tmp_path, caplog):
    decoded, tree = stage(b"".join(blocks()[:7])[:-50], tmp_path)
    (finding,) = decoded.findings
    assert (finding.severity, tree["sweep_0"].sizes["azimuth"]) == ("warn", 360)
    assert "sweep_1 has only 120 of its rays" in finding.message
    assert "ends early" in finding.message
    assert caplog.records == []


def test_sweeps_after_a_corrupt_block_are_kept(tmp_path):
    parts = blocks()[:8]
    parts[3] = flipped(parts[3], 200)
    decoded, tree = stage(b"".join(parts), tmp_path)
    assert [sweep.sizes["azimuth"] for sweep in tree.children.values()] == [240, 360]
    assert "is corrupt" in decoded.findings[0].message


def test_a_real_time_chunk_is_part_of_a_sweep(tmp_path):
    decoded, tree = stage(blocks()[3], tmp_path)
    assert (decoded.metadata.attributes["site"], tree["sweep_0"].sizes["azimuth"]) == ("TSTL", 120)
    assert [finding.check for finding in decoded.findings] == ["incomplete"]


@pytest.mark.parametrize("size", [20, 24, 500_000])
def test_less_than_a_sweep_is_refused(size, tmp_path):
    with gzip.open(shared(LEGACY)) as plain:
        assert "again" in refusal(plain.read(size), tmp_path)


def test_a_bomb_is_refused(tmp_path):
    bomb = bz2.compress(bytes(65 * 2**20))
    assert "bomb" in refusal(blocks()[0] + len(bomb).to_bytes(4) + bomb, tmp_path)
