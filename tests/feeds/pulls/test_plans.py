"""What a pull's settings mean. Nothing here is fetched."""

import pytest

from rainshed.errors import RainshedError
from rainshed.feeds.pulls.plans import plan_of
from rainshed.settings import Settings
from rainshed.tasks.checking import check_site
from rainshed.times import parse_time


@pytest.fixture
def planned(tmp_path):
    def read(toml, presets=""):
        (tmp_path / "rainshed.toml").write_text(f"[[pull]]\n{toml}")
        settings = Settings.load(tmp_path)
        (settings.rules / "presets.toml").write_text(presets)
        return plan_of(settings, settings.pull[0])

    return read


@pytest.mark.parametrize(
    ("preset", "run", "count", "last"),
    [
        ("gfs", "2025-08-01T06", 209, "gfs.20250801/06/atmos/gfs.t06z.pgrb2.0p25.f384"),
        ("gfs", "2021-03-01T00", 209, "gfs.20210301/00/gfs.t00z.pgrb2.0p25.f384"),
        ("hrrr", "2025-08-01T05", 19, "hrrr.20250801/conus/hrrr.t05z.wrfsfcf18.grib2"),
        ("HRRR", "2025-08-01T06", 49, "hrrr.20250801/conus/hrrr.t06z.wrfsfcf48.grib2"),
        (
            "ecmwf",
            "2025-08-01T12",
            85,
            "20250801/12z/ifs/0p25/oper/20250801120000-360h-oper-fc.grib2",
        ),
        (
            "ecmwf",
            "2025-08-01T06",
            49,
            "20250801/06z/ifs/0p25/scda/20250801060000-144h-scda-fc.grib2",
        ),
        (
            "ecmwf",
            "2026-05-12T06",
            49,
            "20260512/06z/ifs/0p25/oper/20260512060000-144h-oper-fc.grib2",
        ),
    ],
)
def test_the_presets_know_each_runs_files(planned, preset, run, count, last):
    files = planned(f'preset = "{preset}"\nsteps = "all"').files_of(parse_time(run))
    assert (len(files), files[-1].path) == (count, last)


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
    assert (fault.severity, fault.place.line) == ("fault", 5)
    assert "Set ICE_PASSWORD" in fault.message
