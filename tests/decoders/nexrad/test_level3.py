import bz2
import io
import struct
from datetime import datetime

import cf_units
import numpy as np
import pyproj
import pytest
from metpy.io import Level3File

from rainshed.decoders.contract import HEAD_BYTES
from rainshed.decoders.gini import GiniDecoder
from rainshed.decoders.nexrad import Level2Decoder, Level3Decoder
from rainshed.rules.validation.suites import load_suites
from rainshed.store.trees.reading import open_tree
from rainshed.tasks.validating.expectations import Subject, validate
from tests.decoders.nexrad.staged import assert_statistics, flipped, refusal, stage
from tests.support.corpus import manifest, shared

N0B, N0R = "LSX_N0B_2022_03_30_15_40_41", "KLSX_SDUS53_N0RLSX_202105041639"
N0H, NCR = "LOT_N0H_2021_01_31_11_06_30", "Level3_STL_NCR_20211211_0200.nids"
DPR, NST = "KLSX_SDUS83_DPRLSX_202112110140", "KLSX_SDUS33_NSTLSX_202112110215"
DAA, GSM = "LOT_DAA_2021_05_08_03_40_29", "KLSX_NXUS63_GSMLSX_202112110238"
HEADING_BYTES = 30


def sample(name):
    return shared(f"corpus/nexrad3/{name}").read_bytes()


def with_code(name, code):
    content = bytearray(sample(name))
    for offset in (0, 30):
        struct.pack_into(">H", content, HEADING_BYTES + offset, code)
    return bytes(content)


@pytest.mark.parametrize("entry", manifest("nexrad3"))
def test_agrees_with_the_manifest(entry, tmp_path):
    expect = entry["expect"]
    decoded, tree = stage(shared(f"corpus/{entry['path']}").read_bytes(), tmp_path)
    found = decoded.metadata
    assert (decoded.kind, decoded.findings) == ("nexrad3", [])
    assert found.attributes["site"] == expect["site"]
    assert f"_{found.attributes['product']}" in entry["path"]
    assert decoded.dataset == f"nexrad3-{found.attributes['product']}"
    assert tree.attrs["product_code"] == expect["product_code"]
    if expect["time"]:
        assert found.start == datetime.fromisoformat(expect["time"])
        assert found.box.south + 2 < expect["lat"] < found.box.north - 2
        assert found.box.west + 2 < expect["lon"] < found.box.east - 2
    arrays = list(tree.data_vars.values())
    assert [list(array.shape) for array in arrays] == [expect["shape"]] * bool(expect["shape"])
    if expect["values"]:
        assert_statistics(arrays[0], expect["values"])
    if expect["raw"] and "flag_values" not in arrays[0].attrs:
        assert_statistics(
            open_tree(str(decoded.file_store), raw=True)[arrays[0].name], expect["raw"]
        )
    subject = Subject(decoded.kind, decoded.dataset, found, decoded.statistics)
    assert validate([subject], load_suites(tmp_path / "none"))[0].findings == ()


@pytest.mark.parametrize("entry", manifest("nexrad3"))
def test_the_code_tells_the_product_where_there_is_no_heading(entry, tmp_path):
    content = shared(f"corpus/{entry['path']}").read_bytes()
    start = content.index(entry["expect"]["wmo_heading"].encode())
    decoded, _ = stage(content[start + HEADING_BYTES :], tmp_path)
    assert decoded.metadata.attributes["product"] == content[start + 21 : start + 24].decode()


def test_without_a_heading_the_site_comes_from_the_name_or_is_missed(tmp_path):
    named, _ = stage(sample(N0R)[HEADING_BYTES:], tmp_path, N0R)
    unnamed, _ = stage(sample(N0R)[HEADING_BYTES:], tmp_path)
    assert (named.metadata.attributes["site"], named.findings) == ("LSX", [])
    assert [finding.check for finding in unnamed.findings] == ["site"]


def test_a_ray_is_at_its_azimuth_and_range(tmp_path):
    product = Level3File(shared(f"corpus/nexrad3/{N0B}"))
    packet = product.sym_block[0][0]
    ray = stage(sample(N0B), tmp_path)[1]["DBZH"].sel(azimuth=packet["start_az"][0] + 0.25)
    np.testing.assert_array_equal(ray, product.map_data(packet["data"][0]))
    assert ray["range"].values[[0, -1]].tolist() == [125, 460_000 - 125]


@pytest.mark.parametrize("name", [N0B, N0R, NCR, DPR])
def test_every_gate_is_metpys(name, tmp_path):
    product = Level3File(shared(f"corpus/nexrad3/{name}"))
    packet = product.sym_block[0][0]
    if name == DPR:
        rays = packet["components"].radials
        levels, angles = [ray.data for ray in rays], [ray.azimuth + ray.width / 2 for ray in rays]
    elif name == NCR:
        levels, angles = packet["data"], np.zeros(len(packet["data"]))
    else:
        levels, angles = packet["data"], np.add(packet["start_az"], packet["end_az"]) / 2
    expected = product.map_data(np.array(levels)[np.argsort(angles % np.float64(360), stable=True)])
    (found,) = stage(sample(name), tmp_path)[1].data_vars.values()
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_rasters_echoes_lie_within_the_tdwrs_range_and_on_its_storm(tmp_path):
    image = stage(sample(NCR), tmp_path)[1]["DBZH"].load()
    reach = np.hypot(image["x"], image["y"]).where(image.notnull()).max()
    assert float(reach) == pytest.approx(90_000, abs=2000)
    # Its own table has a cell of 47 dBZ at 184 degrees and 8 nautical miles.
    assert image.sel(x=slice(-3000, 1000), y=slice(-13_000, -17_000)).max() >= 45
    to_degrees = pyproj.Proj(pyproj.CRS.from_cf(image["crs"].attrs))
    assert to_degrees(0, 0, inverse=True) == pytest.approx((-90.489, 38.805))


def test_a_rate_is_sent_in_thousandths_of_an_inch_an_hour(tmp_path):
    rate = stage(sample(DPR), tmp_path)[1]["RATE"]
    heaviest = cf_units.Unit(rate.attrs["units"]).convert(float(rate.max()), "mm h-1")
    assert heaviest == pytest.approx(7.544 * 25.4)


def test_every_class_has_a_meaning(tmp_path):
    classes = stage(sample(N0H), tmp_path)[1]["HCLASS"].load()
    meanings = dict(zip(classes.flag_values, classes.flag_meanings.split(), strict=True))
    assert set(np.unique(classes.values[classes.notnull()])) <= meanings.keys()
    assert (meanings[4], meanings[14]) == ("dry_snow", "unknown")


def test_storms_are_where_their_table_says(tmp_path):
    tree = stage(sample(NST), tmp_path)[1]
    storms = tree["features"].to_dataset().to_dataframe().query("kind == 'Storm ID'")
    storm = storms.set_index("label").loc["X0"]
    azimuth, _, metres = pyproj.Geod(ellps="WGS84").inv(
        -90.683, 38.699, storm.longitude, storm.latitude
    )
    assert len(storms) == tree.attrs["num_storms"] == 34
    assert f"{azimuth:.0f}/{metres / 1852:.0f}" in tree.attrs["graphic_pages"]
    pages = Level3File(shared(f"corpus/nexrad3/{NST}")).tab_pages
    assert tree.attrs["tabular_pages"].split("\f") == pages


def test_products_without_an_array_keep_what_they_say(tmp_path):
    assert stage(sample(DAA), tmp_path)[1].attrs["text"].startswith("No precipitation detected")
    assert stage(sample(GSM), tmp_path)[1].attrs["rda_status"] == "Operate"


@pytest.mark.parametrize("code", [34, 113])
def test_a_product_of_categories_keeps_its_levels_with_no_warning(code, tmp_path):
    content = with_code("KLSX_SDUS53_N0RLSX_202105041639", code)
    decoded, tree = stage(content, tmp_path)
    levels = Level3File(io.BytesIO(content)).sym_block[0][0]["data"]
    assert decoded.findings == []
    np.testing.assert_array_equal(np.sort(tree["level"], None), np.sort(levels, None))


def test_an_unknown_product_keeps_its_levels_and_metpys_warning(tmp_path, caplog):
    decoded, tree = stage(with_code(N0H, 250), tmp_path)
    assert [finding.check for finding in decoded.findings] == ["irregular", "units"]
    assert (int(tree["level"].max()), caplog.records) == (140, [])


@pytest.mark.parametrize("name", [N0B, N0R, NCR, NST, DAA, GSM])
def test_a_product_cut_short_is_refused(name, tmp_path):
    content = sample(name)
    assert "bytes early" in refusal(content[: len(content) * 2 // 3], tmp_path)


@pytest.mark.parametrize(("name", "offset"), [(N0B, 5000), (NCR, 3000), (N0R, 150)])
def test_a_corrupt_product_is_refused(name, offset, tmp_path):
    assert "corrupt" in refusal(flipped(sample(name), offset), tmp_path)


def test_a_bomb_is_refused(tmp_path):
    content = bytearray(sample(N0B)[HEADING_BYTES:][:120] + bz2.compress(bytes(9 * 2**20)))
    struct.pack_into(">I", content, 8, len(content))
    assert "bomb" in refusal(content, tmp_path)


def test_no_other_kind_of_file_is_claimed():
    decoders = (Level2Decoder(), Level3Decoder(), GiniDecoder())
    claimed = set()
    for path in filter(lambda path: path.is_file(), shared("corpus").glob("*/*")):
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        for start in range(64):
            claimed |= {(path.parent.name, d.name) for d in decoders if d.recognises(head[start:])}
    assert claimed == {(decoder.name, decoder.name) for decoder in decoders}
