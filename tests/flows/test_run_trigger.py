"""The flow of docs/tutorials/own-flow.md, served as the page says, beside a running site."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from rainshed.tasks import Archiver
from tests.support.docs import blocks
from tests.support.grib_samples import PATTERN, message
from tests.support.live_site import eventually

pytestmark = pytest.mark.slow


def test_a_complete_run_triggers_the_example_flow(live_site, tmp_path):
    site = live_site
    (script,) = blocks("own-flow.md", "python")
    (tmp_path / "mean_temperature.py").write_text(script.replace("synthetic-forecast", "declared"))
    environment = site.environment | {
        **site.prefect_environment,
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
    }
    command = [sys.executable, "mean_temperature.py"]
    serving = subprocess.Popen(command, env=environment, cwd=tmp_path)
    try:
        eventually(lambda: "rainshed.run.complete" in str(site.prefect("/automations/filter", {})))
        with Archiver(site.home, dataset="declared") as archiver:
            archiver.archive(message(0, value=270, time=600))
            assert archiver.flush()["flow_run"]
            archiver.archive(message(6, value=280, time=600))
        ours = {"flows": {"name": {"any_": ["mean-temperature"]}}}
        (run,) = eventually(lambda: site.prefect("/flow_runs/filter", ours))
        assert site.ended_run(run["id"])["state_type"] == "COMPLETED"
    finally:
        serving.terminate()
        serving.wait(60)
    assert "complete    declared 2024-01-01 06:00: 2 expected fields" in site.console.read_text()
    with xr.open_dataset(tmp_path / "declared-2024010106.nc") as mean:
        np.testing.assert_array_equal(mean["t"].squeeze(), 275 + PATTERN)
