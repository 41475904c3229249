"""One changed bit in anything that is stored is an error."""

import io
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from PIL import Image

from rainshed.errors import DataLostError
from rainshed.store import tombstones
from rainshed.store.roots.folder import FolderRoot
from rainshed.store.zarr_format import decode_chunk, encode_chunk, with_checksum
from tests.support.grib_samples import message
from tests.support.netcdf_files import sea_ice
from tests.support.recovery import verify


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def flip(path, byte):
    path.write_bytes(flipped(path.read_bytes(), byte * 8))


@pytest.mark.parametrize("length", range(40, 48))
def test_every_bit_of_a_chunk_is_covered(length):
    values = np.random.default_rng(length).integers(0, 256, length, np.uint8)
    chunk = encode_chunk(values, [length])
    for form in (chunk, with_checksum(chunk, False)):
        np.testing.assert_array_equal(decode_chunk(form, [length], np.uint8), values)
    for bit in range(8 * len(chunk)):
        with pytest.raises(ValueError, match=r"checksum|size"):
            decode_chunk(flipped(chunk, bit), [length], np.uint8)


@pytest.mark.parametrize("form", ["zarr", "hdf5"])
def test_a_changed_bit_fails_every_reader_until_it_is_repaired(new_site, form):
    toml = "".join(f'[[dataset]]\nname = "{n}"\nformat = "{form}"\n' for n in ("gfs", "ice"))
    with new_site(toml) as site:
        run, ice = site.ingest(message(6))["url"], site.ingest(sea_ice(1), "ice_1.nc")["url"]
        group = site.catalog.fields()["group"].item()
        for url, name in ((run, f"{group}/t"), (ice, "ice")):
            if form == "zarr":
                flip(*Path(url, name).glob("c.*"), 20)
            else:
                with h5py.File(url) as file:
                    assert file[name].fletcher32
                    start = file[name].id.get_chunk_info(0).byte_offset
                flip(Path(url), start + 4)
            with pytest.raises((ValueError, OSError), match=r"checksum|filter returned failure"):
                xr.load_datatree(url, engine="zarr" if form == "zarr" else "h5netcdf")
        with pytest.raises(DataLostError, match=r"/t.*checksum.*verify --repair"):
            site.catalog.retrieve(param="t").load()
        with pytest.raises(DataLostError, match=r"ice_1\.nc.*checksum.*verify --repair"):
            site.catalog.open(file="ice_1.nc").load()
        assert [(f.kind, f.mended) for f in verify(site, repair=True)] == [("damaged", True)] * 2
        assert site.catalog.retrieve(param="t")["t"].min() == 280


def test_verify_finds_a_changed_bit_outside_the_chunks(new_site):
    with new_site('[[dataset]]\nname = "h5"\nformat = "hdf5"\n') as site:
        Image.new("RGB", (3, 2), "red").save(picture := io.BytesIO(), "GIF")
        image = Path(site.ingest(picture.getvalue(), "webcam_1.gif")["url"])
        ice = Path(site.ingest(sea_ice(1), "ice_1.nc")["url"])
        run = Path(site.ingest(message(6))["url"])
        part = Path(site.ingest(message(6), dataset="h5")["url"])
        reference_time = np.datetime64("2024-01-01", "s").astype("<i8").tobytes()
        for path, text in [
            (image, b"\xff\0\0"),
            (ice / "zarr.json", b"2024-01-01"),
            (ice / "time/zarr.json", b"2024-01-01"),
            (run / "zarr.json", b"hPa"),
            (part, reference_time),
        ]:
            place = path.read_bytes().index(text)
            flip(path, place)
            assert {fault.kind for fault in verify(site)} == {"damaged"}, path
            flip(path, place)
        assert verify(site) == []


@pytest.mark.parametrize("has_links", [True, False])
def test_a_tombstone_raises_where_folders_cannot_be_exchanged(tmp_path, monkeypatch, has_links):
    monkeypatch.setattr(tombstones, "_RENAMEAT2", None)
    if not has_links:
        monkeypatch.setattr(tombstones, "_link_over", lambda file: False)
    # With Blosc and no checksum, as in layout 1.
    encoding = {"t": {"compressors": {"name": "blosc", "configuration": {"cname": "zstd"}}}}
    store = tmp_path / "old.zarr"
    xr.Dataset({"t": ("x", [1.0, 2.0])}).to_zarr(store, encoding=encoding, consolidated=False)
    reader = xr.open_zarr(store, consolidated=False)
    for _ in range(2):
        tombstones.tombstone_store(FolderRoot(tmp_path), store.name)
    assert tombstones.is_tombstone(FolderRoot(tmp_path), store.name)
    with pytest.raises(OSError if has_links else RuntimeError):
        reader.load()
