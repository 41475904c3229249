"""The real files and recorded answers in `../shared`, which are read where they lie."""

import json
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
CORPUS = SHARED / "corpus"


def lacking(what):
    """Skip for want of something that a laptop may lack and CI must have."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and under CI no test may skip")
    pytest.skip(f"{what} is missing")


def shared(relative):
    """The path of a shared file. Call it inside a test or a fixture."""
    if not SHARED.is_dir():
        lacking("the folder ../shared, with the real sample files,")
    return SHARED / relative


def recorded(relative, label, keep=lambda case: True):
    """The cases of a shared JSON list, for `parametrize`."""
    if not SHARED.is_dir() and not os.environ.get("CI"):
        return [pytest.param(None, marks=pytest.mark.skip(reason="../shared is missing"))]
    cases = json.loads((SHARED / relative).read_text())
    return [pytest.param(case, id=Path(case[label]).name[:40]) for case in cases if keep(case)]


def manifest(*kinds):
    """The corpus's entries of these kinds, for `parametrize`."""
    return recorded("corpus/manifest.json", "path", lambda entry: entry["kind"] in kinds)
