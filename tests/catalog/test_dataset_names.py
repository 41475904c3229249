"""A file's dataset, from its name."""

import pytest

from rainshed.catalog.dataset_names import dataset_by_name
from rainshed.catalog.safeguards.holds import Hold, place_hold
from rainshed.catalog.safeguards.tokens import create_token
from rainshed.names import dataset_from_file_name
from tests.support.archive_samples import zipped
from tests.support.arrivals import arrive, as_bytes, queue, sst

NAMES = {
    "air.2022.nc": "air",
    "air.sig995.2022.nc.gz": "air.sig995",
    "air.mon.ltm.1991-2020.nc": "air.mon.ltm",
    "20230101_sst.nc": "sst",
    "20230101_1200_sst_v2.nc": "sst",
    "2023_01_01_sst.nc": "sst",
    "2023-01-01T12:00:00Z_sst.nc": "sst",
    "20230101-20230131_sst.nc": "sst",
    "20230101_00z_sst.nc": "sst",
    "sst-2023-01-01.nc": "sst",
    "sst20230101.nc": "sst",
    "sst2023.nc": "sst",
    "sst.202301.nc": "sst",
    "sst.2023010112.nc": "sst",
    "sst.2023032.nc": "sst",
    "sst.31.01.2023.nc": "sst",
    "sst-Jan2023.nc": "sst",
    "sst.15jan2023.nc": "sst",
    "sst 2023-01-01.png": "sst",
    "sst.20230101.v2.nc": "sst.v2",
    "sst.20230101_v2.nc": "sst",
    "oisst-avhrr-v02r01.20230101.nc": "oisst-avhrr-v02r01",
    "20230101090000-JPL-L4_GHRSST-SSTfnd-MUR.nc": "JPL-L4",
    "20230101.nc": "unnamed",
    "air.1836.nc": "air",
    "2023-1-5_sst.nc": "sst",
    "2023_1_sst.nc": "sst",
    "2023Q1_sst.nc": "sst",
    "240305_rpts.nc": "rpts",
    "sst.January2023.nc": "sst",
    "3B-HHR.MS.MRG.3IMERG.20240101-S003000-E005959.0030.V07B.HDF5": "3B-HHR.MS.MRG.3IMERG.V07B",
    "air.2022.2m.nc": "air.2m",
    "topo2000m.nc": "topo2000m",
    "radar-2048x2048.png": "radar-2048x2048",
    "725300_obs.nc": "725300",
    "ice_20240102.nc": "ice",
    "hgt.1000.nc": "hgt.1000",
    "era5_t2m.nc": "era5",
    "72357_sounding.nc": "72357",
    "ecmf-128.nc": "ecmf-128",
}


@pytest.mark.parametrize(("name", "dataset"), NAMES.items())
def test_a_date_is_no_part_of_it(name, dataset):
    assert dataset_from_file_name(name) == dataset


def named(site, name="air.2022.nc"):
    return dataset_by_name(site.connection, site.settings, name)


def test_a_dataset_that_exists_keeps_its_files(site):
    arrive(site, sst(value=280), "air.2022.nc", dataset="air.2022")
    assert arrive(site, sst(value=281), "air.2022.nc")["dataset"] == "air.2022"
    assert arrive(site, sst(value=282), "air.2023.nc")["dataset"] == "air"


@pytest.mark.parametrize("typed", ["partner", "partenr"])
def test_members_do_not_escape_the_declared_dataset_of_their_archive(site, typed):
    toml = f'[[dataset]]\nname = "{typed}"\nrestricted = true\n[[dataset]]\nname = "ice"\n'
    packed = zipped({name: as_bytes(sst()) for name in ("data_0.nc", "ice_0.nc")})
    with site.restarted(toml) as declared:
        queue(declared, packed, "partner_2023.zip"), queue(declared, packed, "other_2023.zip")
        declared.work(), declared.route(), declared.work()
        assert list(declared.catalog.files()["dataset"][2:]) == ["partner", "ice", "data", "ice"]


PURGE = '[[purge]]\nkind = "file"\ndataset = "{}"\nversions = 3\n'
EXPECT = '[[expect]]\ndataset = "{}"\nmissing = 0.5\naction = "quarantine"\n'


def test_so_does_one_that_is_configured(site):
    for toml, dataset in [
        ('[[dataset]]\nname = "Air.2022"\nrestricted = true\n', "air.2022"),
        (PURGE.format("air.2022"), "air.2022"),
        (PURGE.format("air.20*"), "air.2022"),
        (PURGE.format("air*"), "air"),
    ]:
        with site.restarted(toml) as configured:
            assert named(configured) == dataset, toml
            assert named(configured, "air.1999.nc") == "air"

    (site.home / "rules/validation.toml").write_text(EXPECT.format("*.2001"))
    (site.home / "rules/ftp_events").write_text("air.2002 5 30 0\n")
    create_token(site.database, "provider", "upload", ["air.2003"])
    place_hold(site.connection, Hold("case", None, None, None, {"dataset": ["air.2004"]}))
    found = [named(site, f"air.{year}.nc") for year in range(2000, 2005)]
    assert found == ["air", "air.2001", "air.2002", "air.2003", "air.2004"]
