import json
import os
import subprocess
import sys
from pathlib import Path

import eccodes
import numpy as np
import pytest

from rainshed.decoders.grib.streams import split_stream
from rainshed.errors import BadInputError
from rainshed.tasks import Archiver
from rainshed.tasks import site as site_module
from tests.support.docs import blocks
from tests.support.grib_samples import PATTERN, message
from tests.support.live_site import SCRIPTS

GRID = {"latitude": [-10, 0, 10, 20], "longitude": np.arange(-20, 20, 5)}
KEY = {"param": "t", "date": "2024-01-01", "time": 6, "levtype": "pl", "levelist": 850}
VALUES = np.random.default_rng(1).uniform(250, 300, (4, 8))


@pytest.fixture
def archiver(site, monkeypatch):
    site.sandbox.start()
    monkeypatch.setattr(site_module, "Sandbox", lambda _: site.sandbox)
    monkeypatch.setattr(site.sandbox, "stop", lambda: None)
    with Archiver(site.home, dataset="model") as archiver:
        yield archiver


def test_fields_show_at_the_flush_and_the_later_of_a_key_stays(site, archiver):
    assert archiver.archive(message(value=250) + message(6)) == 2
    archiver.archive(message(value=260))
    assert site.catalog.files().empty
    row = archiver.flush()
    assert (row["status"], row["items"], archiver.superseded) == ("stored", 2, 1)
    np.testing.assert_array_equal(site.catalog.retrieve(step=0)["t"].squeeze(), 260 + PATTERN)
    assert archiver.flush() is None


@pytest.mark.slow
def test_a_refusal_raises_with_its_reason_and_spares_the_rest(site, archiver):
    with pytest.raises(BadInputError, match="message 2 ends 9 bytes early"):
        archiver.archive(message() + message(6)[:-9])
    (site.home / "rules/validation.toml").write_text(
        '[[expect]]\ndataset = "*"\nvariables = "t"\nrange = [200, 300]\naction = "quarantine"'
    )
    archiver.archive(message(12, value=400))
    with pytest.raises(BadInputError, match=r"(?s)archive-.*passed \(1 field\) is stored"):
        archiver.flush()
    assert list(site.catalog.fields()["step"]) == ["0"]


@pytest.mark.slow
def test_an_exception_or_a_death_leaves_nothing(site):
    before = set(site.home.rglob("*"))
    with pytest.raises(ZeroDivisionError), Archiver(site.home) as archiver:
        archiver.archive(message()) / 0
    code = "a = Archiver(sys.argv[1]); a.archive(sys.stdin.buffer.read()); os._exit(9)"
    command = [sys.executable, "-c", f"import os, sys; from rainshed.tasks import Archiver; {code}"]
    assert subprocess.run([*command, site.home], input=message()).returncode == 9
    assert site.catalog.files().empty
    assert set(site.home.rglob("*")) == before


def test_arrays_are_exact_in_their_raw_copy_and_have_their_keys(site, archiver):
    holed = np.where(PATTERN == 1, np.nan, VALUES)
    archiver.archive(holed, KEY, **GRID)
    raw = eccodes.codes_new_from_message(Path(archiver.flush()["raw"]).read_bytes())
    eccodes.codes_set(raw, "missingValue", -1)
    np.testing.assert_array_equal(eccodes.codes_get_values(raw), np.nan_to_num(holed, nan=-1).flat)
    stored = site.catalog.retrieve(**KEY)["t"].squeeze()
    np.testing.assert_array_equal(stored, holed.astype(np.float32))
    np.testing.assert_array_equal(stored["latitude"], GRID["latitude"])
    np.testing.assert_array_equal(stored["longitude"] % 360, GRID["longitude"] % 360)

    run = {"date": 20240102, "time": "1230"}
    keys = [
        {"param": "2t", "step": "90m"},
        {"param": "tp", "step": "6-12", "number": 3},
        {"param": "max_t", "step": "0-6", "statistic": "max", "levtype": "pl", "levelist": 0.5},
        {"param": 130, "levtype": "ml", "levelist": 137, "number": 0, "step": 384},
        {"param": "t", "levtype": "depthBelowLandLayer", "levelist": "0.1-0.4"},
        {"param": "2t", "class": "rd", "stream": "oper", "type": "fc", "expver": "abcd"},
    ]
    for key in keys:
        archiver.archive(np.full((4, 8), 280, np.float32), run | key, **GRID)
    archiver.archive(VALUES, run | {"param": "2d", "levtype": "sfc"}, **GRID)
    assert archiver.flush()["items"] == len(keys) + 1
    assert [len(site.catalog.fields(**run, **key)) for key in keys] == [1] * len(keys)


@pytest.mark.parametrize("sample", ["reduced_gg_pl_32_grib2", "reduced_gg_pl_32_grib1"])
def test_a_template_gives_any_other_grid(site, archiver, sample):
    handle = eccodes.codes_grib_new_from_samples(sample)
    values = np.linspace(250, 300, eccodes.codes_get_size(handle, "values"), dtype=np.float32)
    archiver.archive(values, KEY, template=eccodes.codes_get_message(handle))
    archiver.flush()
    np.testing.assert_array_equal(site.catalog.retrieve(**KEY)["t"].squeeze(), values)


@pytest.mark.parametrize(
    ("values", "key", "grid", "cause"),
    [
        (VALUES, KEY, {}, "needs a grid"),
        (VALUES.T, KEY, GRID, "a row for each latitude"),
        (VALUES, KEY, GRID | {"latitude": [0, 1, 2, 4]}, "not evenly spaced"),
        (VALUES, {"param": "t"}, GRID, "lacks date and time"),
        (VALUES, KEY | {"param": "nonsense"}, GRID, "cannot hold shortName=nonsense"),
        (VALUES, KEY | {"param": "2t"}, GRID, "would become"),
        (VALUES, KEY | {"step": "0/6"}, GRID, "one value"),
        (VALUES, KEY | {"number": 70000}, GRID, "cannot hold"),
        (VALUES * np.inf, KEY, GRID, "infinite"),
        (VALUES[1:], KEY, {"template": message()}, "template's 32"),
        (VALUES, KEY, {"template": b"rubbish"}, "not GRIB"),
        (b"rubbish", None, {}, "no GRIB"),
    ],
)
def test_bad_input_is_named(tmp_path, values, key, grid, cause):
    with Archiver(tmp_path, dataset="model") as archiver, pytest.raises(BadInputError, match=cause):
        archiver.archive(values, key, **grid)


def test_the_example_archives_two_steps(site, archiver, monkeypatch):
    monkeypatch.setenv("RAINSHED_HOME", str(site.home))
    exec(blocks("runs.md", "python")[-1], {})
    stored = site.catalog.retrieve(dataset="my-model")["t"].squeeze()
    np.testing.assert_array_equal(stored, np.full((2, 73, 144), 280.5))


def test_a_stream_is_cut_only_between_messages():
    ours, theirs = os.pipe()
    pieces, first, second = split_stream(ours, 0), message(0), message(6)
    os.write(theirs, first + second[:50])
    assert [next(pieces), next(pieces)] == [first, None]
    os.write(theirs, second[50:])
    assert [next(pieces), next(pieces)] == [second, None]
    os.write(theirs, bytes(8))
    os.close(theirs)
    assert list(pieces) == []
    os.close(ours)


@pytest.mark.slow
def test_four_processes_write_one_run(site):
    with (site.home / "rainshed.toml").open("a") as settings:
        settings.write('[[dataset]]\nname = "model"\nsteps = [0, 6]\nmembers = "0/to/3"\n')
    command = [SCRIPTS / "rainshed", "archive", "-", "--dataset", "model", "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    members = [subprocess.Popen([*command, "--home", site.home], **pipes) for _ in range(4)]
    try:
        for step in (6, 0):
            for number, member in enumerate(members):
                member.stdin.write(message(step, number=number, value=250 + step + number))
                member.stdin.flush()
            # Each has flushed at the pause, with its input still open.
            assert [json.loads(m.stdout.readline())["status"] for m in members] == ["stored"] * 4
            assert len(site.catalog.fields(step=step)) == 4
    finally:
        rest = [member.communicate(timeout=120)[0] for member in members]
    assert (rest, [member.returncode for member in members]) == ([b""] * 4, [0] * 4)
    stored = site.catalog.retrieve()["t"].squeeze().transpose("step", "number", ...)
    np.testing.assert_array_equal(stored[..., 0, 0], 250 + np.add.outer([0, 6], range(4)))
    assert [run.status for run in site.catalog.subscribe_runs(after=0, timeout=0)] == ["complete"]
