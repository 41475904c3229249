import bz2
import gzip
import struct
from datetime import datetime

import numpy as np
import pyproj
import pytest
import xradar
from metpy.io import Level2File

from rainshed.decoders.nexrad.model import RadarSite
from tests.decoders.nexrad.staged import assert_statistics, flipped, refusal, stage
from tests.support.corpus import manifest, shared

TDWR = "corpus/nexrad2/Level2_TSTL_20220213_2357.ar2v"
LEGACY = "corpus/nexrad2/KLIX20050828_180149.gz"
NAMES = {"REF": "DBZH", "VEL": "VRADH", "SW": "WRADH"}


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


def one_ray_volume(*moments):
    """Message 31 as in the ICD, table XVII. A moment is (name, first, width, bits, ...)."""
    parts = [b"RVOL" + struct.pack(">H2B2fhH20x2H", 44, 1, 0, 35.0, -97.0, 370, 20, 212, 0)]
    for name, first, width, bits, scale, offset, levels in moments:
        header = struct.pack(">4x3H5xB2f", len(levels), first, width, bits, scale, offset)
        parts.append(b"D" + name + header + np.array(levels, f">u{bits // 8}").tobytes())
    pointers = 32 + 4 * len(parts) + np.cumsum([0, *map(len, parts[:-1])])
    volume = b"AR2V0006.001" + struct.pack(">2I", 19000, 0) + b"KTLX"
    for number, status in ((1, 3), (2, 4)):
        ray = b"KTLX" + struct.pack(
            ">I2Hf4x4Bf2xH", 0, 19000, number, number, 2, status, 1, 1, 0.5, len(parts)
        )
        body = ray + pointers.astype(">u4").tobytes() + b"".join(parts)
        volume += struct.pack(">12xHxB12x", 8 + len(body) // 2, 31) + body
    return volume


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


def test_every_legacy_gate_is_at_its_range(volumes):
    decoded, tree = volumes[LEGACY]
    assert decoded.findings == []
    assert decoded.metadata.box is None
    rays = sorted(Level2File(shared(LEGACY)).sweeps[4], key=lambda ray: ray[0].az_angle)
    for key, name in NAMES.items():
        block = rays[0][1][key][0]
        metres = 1000 * (block.first_gate + block.gate_width * np.arange(block.num_gates))
        found = tree["sweep_4"][name].load().sel(range=metres, method="nearest", tolerance=126)
        np.testing.assert_array_equal(found, [ray[1][key][1] for ray in rays])


def test_dual_polarisation_and_mixed_gates_in_the_first_sweep(tmp_path):
    decoded, tree = stage(
        one_ray_volume(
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
