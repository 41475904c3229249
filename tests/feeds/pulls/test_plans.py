"""What a pull's settings mean. Nothing here is fetched."""

import pytest

from rainshed.config.settings import Settings
from rainshed.errors import RainshedError
from rainshed.feeds.pulls.plans import pull_plan
from rainshed.tasks.standalone.check import check_site
from rainshed.times import parse_time


@pytest.fixture
def planned(tmp_path):
    def read(toml, presets=""):
        (tmp_path / "rainshed.toml").write_text(f"[[pull]]\n{toml}")
        settings = Settings.load(tmp_path)
        (settings.rules / "presets.toml").write_text(presets)
        return pull_plan(settings, settings.pull[0])

    return read


# A preset with any option, a run, how many files it has, and the last. The paths are Herbie's.
RUNS = """
gfs 2025-08-01T06 209 gfs.20250801/06/atmos/gfs.t06z.pgrb2.0p25.f384
gfs 2021-03-01T00 209 gfs.20210301/00/gfs.t00z.pgrb2.0p25.f384
hrrr 2025-08-01T05 19 hrrr.20250801/conus/hrrr.t05z.wrfsfcf18.grib2
HRRR 2025-08-01T06 49 hrrr.20250801/conus/hrrr.t06z.wrfsfcf48.grib2
hrrr 2019-08-01T06 37 hrrr.20190801/conus/hrrr.t06z.wrfsfcf36.grib2
hrrr:product=subh 2025-08-01T06 19 hrrr.20250801/conus/hrrr.t06z.wrfsubhf18.grib2
gefs 2025-08-01T00 5611 gefs.20250801/00/atmos/pgrb2ap5/gep30.t00z.pgrb2a.0p50.f840
gefs:product=pgrb2b 2025-08-01T06 3255 gefs.20250801/06/atmos/pgrb2bp5/gep30.t06z.pgrb2b.0p50.f384
gefs:product=pgrb2s 2025-08-01T00 2511 gefs.20250801/00/atmos/pgrb2sp25/gep30.t00z.pgrb2s.0p25.f240
nam 2025-08-01T06 53 nam.20250801/nam.t06z.awphys84.tm00.grib2
nam:product=conusnest 2025-08-01T06 61 nam.20250801/nam.t06z.conusnest.hiresf60.tm00.grib2
nbm 2025-08-01T12 100 blend.20250801/12/core/blend.t12z.core.f264.co.grib2
nbm 2025-08-01T17 99 blend.20250801/17/core/blend.t17z.core.f259.co.grib2
nbm:region=ak 2026-08-01T01 108 blend.20260801/01/core/blend.t01z.core.f263.ak.grib2
ecmwf 2023-07-04T00 65 20230704/00z/0p4-beta/oper/20230704000000-240h-oper-fc.grib2
ecmwf 2024-01-31T18 31 20240131/18z/0p4-beta/scda/20240131180000-90h-scda-fc.grib2
ecmwf 2024-02-28T00 65 20240228/00z/0p25/oper/20240228000000-240h-oper-fc.grib2
ecmwf:stream=wave 2024-02-28T06 31 20240228/06z/ifs/0p25/scwv/20240228060000-90h-scwv-fc.grib2
ecmwf 2024-11-12T00 65 20241112/00z/ifs/0p25/oper/20241112000000-240h-oper-fc.grib2
ecmwf 2024-11-12T06 49 20241112/06z/ifs/0p25/scda/20241112060000-144h-scda-fc.grib2
ecmwf 2024-11-12T12 85 20241112/12z/ifs/0p25/oper/20241112120000-360h-oper-fc.grib2
ecmwf 2026-05-12T06 49 20260512/06z/ifs/0p25/oper/20260512060000-144h-oper-fc.grib2
ecmwf-ens 2023-07-04T00 85 20230704/00z/0p4-beta/enfo/20230704000000-360h-enfo-ef.grib2
ecmwf-ens 2025-08-01T06 49 20250801/06z/ifs/0p25/enfo/20250801060000-144h-enfo-ef.grib2
aifs 2024-06-11T06 61 20240611/06z/aifs/0p25/oper/20240611060000-360h-oper-fc.grib2
aifs 2025-02-25T00 61 20250225/00z/aifs-single/0p25/experimental/oper/20250225000000-360h-oper-fc.grib2
aifs-ens 2025-08-01T06 122 20250801/06z/aifs-ens/0p25/enfo/20250801060000-360h-enfo-pf.grib2
"""  # noqa: E501


@pytest.mark.parametrize(
    ("preset", "run", "count", "last"), [line.split() for line in RUNS.strip().splitlines()]
)
def test_the_presets_know_each_runs_files(planned, preset, run, count, last):
    preset, _, option = preset.partition(":")
    option = option and 'options.{} = "{}"'.format(*option.split("="))
    files = planned(f'preset = "{preset}"\nsteps = "all"\n{option}').files_of(parse_time(run))
    assert (len(files), files[-1].path) == (int(count), last)


@pytest.mark.parametrize(("steps", "hours"), [("0/to/384/by/6", 8), ("390", 30), ("all", 30)])
def test_gefs_is_due_later_only_if_its_extended_steps_are_wanted(planned, steps, hours):
    plan = planned(f'preset = "gefs"\nsteps = "{steps}"')
    runs = parse_time("2025-08-01T00"), parse_time("2025-08-01T06")
    assert [(plan.due(run) - run).total_seconds() / 3600 for run in runs] == [hours, 8]


def test_member_may_still_be_an_option_of_a_path(planned):
    toml = 'name = "a"\nurl = "/data"\npath = "%Y%m%d/{member}"\ncycles = 0\noptions.member = "x,y"'
    files = planned(toml).files_of(parse_time("2025-08-01"))
    assert [file.path for file in files] == ["20250801/x", "20250801/y"]


@pytest.mark.parametrize(
    "wishes",
    [
        'param = "t,u"\nlevels = "500,850"\nsteps = "0/to/12/by/6"',
        'params = ["u", "t"]\nlevels = [850.0, 500]\nsteps = [0, 6, 12]',
        'param = "t/u"\nlevels = "500/850"\nsteps = "0 / TO / 6 / BY / 6, 12h"',
        'param = "t u"\nlevels = "500 hPa, 850mb"\nsteps = "0 6 12"\ncycles = "00z"',
    ],
)
def test_wishes_may_be_written_in_many_ways(planned, wishes):
    plan = planned(f'preset = "gfs"\n{wishes}')
    assert (set(plan.choice.params), set(plan.choice.levels)) == ({"t", "u"}, {"500", "850"})
    assert [file.step / 3600 for file in plan.files_of(parse_time("2025-08-01"))] == [0, 6, 12]


def test_a_site_changes_a_preset_or_adds_its_own(planned):
    presets = """
        [gfs]
        mirrors = "http://127.0.0.1:9/gfs"
        options = { resolution = "1p00" }
        [ours]
        mirrors = ["/data"]
        path = "%Y%m%d%H/{step:02}.grib2"
        cycles = [3]
        steps = "0/to/2"
    """
    run = parse_time("2025-08-01T03")
    (file,) = planned('preset = "gfs"', presets).files_of(run)
    assert (list(file.versions), file.path[-15:]) == (["http://127.0.0.1:9/gfs"], "pgrb2.1p00.f000")
    (file,) = planned('preset = "ours"\nsteps = 2', presets).files_of(run)
    assert file.path == "2025080103/02.grib2"


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ("", "give a preset"),
        ('preset = "gsf"', "There is no preset 'gsf'. They are: gfs, "),
        ('preset = "gfs"\nsteps = 121', "No run has step 121"),
        ('preset = "gfs"\nsteps = "0-48"', "Cannot read steps '0-48'"),
        ('preset = "gfs"\nsteps = "0/to/999999999"', "Cannot read steps"),
        ('preset = "gefs"\nmembers = 31', "There is no member 31. Choose from 0/to/30"),
        ('preset = "nbm"\nsteps = 0', "No run has step 0"),
        ('preset = "gfs"\ncycles = 3', "No run starts at hour 3"),
        ('preset = "gfs"\nbbox = [1, 2, 3]', "is not a box"),
        ('preset = "gfs"\noptions = { resolutoin = 1 }', "Write resolution"),
        ('preset = "gfs"\n[[pull]]\npreset = "gfs"', "Another has the same name"),
        ('preset = "nexrad"', "It needs a site"),
        ('preset = "goes"\nparam = "t"', "only from GRIB files with an index"),
        ('preset = "goes"\nbbox = "0,0,1,1"', "Only GRIB can be cropped"),
        ('url = "ftp://127.0.0.1:9"', "give it a name"),
        ('name = "a"\nurl = "gopher://me:secret@127.0.0.1:9"', "is not a place to fetch from"),
        ('name = "a"\nurl = "/data"\npath = "%Q/*"', "'%Q' in '%Q/*' is not understood"),
        ('name = "a"\nurl = "/data"\npattern = "*.nc"', 'path = "*.nc"'),
        ('name = "a"\nurl = "/data/%Y/%m"', "Put the time and any * in path"),
    ],
)
def test_a_fault_is_explained(planned, toml, complaint):
    with pytest.raises(RainshedError, match=r"rainshed\.toml") as caught:
        planned(toml)
    assert complaint in str(caught.value)
    assert "secret" not in str(caught.value)


def test_check_reports_on_each_pull_at_its_line(tmp_path):
    (tmp_path / "rainshed.toml").write_text(
        '[[pull]]\npreset = "gfs"\nmirrors = "ftp://me:secret@127.0.0.1:9"\nparam = "t"\n'
        '[[pull]]\nname = "ice"\nurl = "/data"\npassword_variable = "ICE_PASSWORD"\n'
    )
    note, fault = check_site(Settings.load(tmp_path))[0]
    assert note.message == (
        "The pull gfs takes only step 0 of 4 runs a day from ftp://127.0.0.1:9, every 2 min."
    )
    assert (fault.severity, fault.place.line) == ("error", 5)
    assert "Set ICE_PASSWORD" in fault.message
