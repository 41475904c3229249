import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.corpus import lacking
from tests.support.faults import IN_A_NAMESPACE

pytestmark = pytest.mark.slow


def test_after_one_fault_of_each_kind_every_product_is_stored_once(tmp_path):
    if subprocess.run([*IN_A_NAMESPACE, "true"]).returncode:
        lacking("the right to make a mount namespace")
    command = [sys.executable, "-m", "tests.support.faults", "--faults", "14", "--folder", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
