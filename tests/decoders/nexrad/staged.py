"""A file through the decoders and the store, and back as a user gets it."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from rainshed.decoders.contract import Source
from rainshed.store.roots.folder import FolderRoot
from rainshed.store.staging import decode_file
from rainshed.store.whole_files import open_whole_file


def stage(content, folder, name="product"):
    """What the catalogue gets, and the tree if one was stored."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    (folder / "input").write_bytes(content)
    source = Source(folder / "input", name, datetime(2024, 1, 1, tzinfo=UTC))
    decoded = decode_file(source, FolderRoot(folder), folder / "x", lambda: None)
    return decoded, open_whole_file(str(decoded.file_store)) if decoded.file_store else None


def refusal(content, folder):
    decoded, tree = stage(content, folder)
    (finding,) = decoded.findings
    assert (tree, finding.severity, finding.check) == (None, "quarantine", "format")
    return finding.message


def assert_statistics(array, expected):
    values = np.asarray(array, np.float64)
    found = {
        "missing": np.isnan(values).sum(),
        "min": np.nanmin(values),
        "max": np.nanmax(values),
        "mean": np.nanmean(values),
    }
    assert found == pytest.approx(expected, rel=1e-6)


def flipped(content, offset):
    return content[:offset] + bytes([content[offset] ^ 0xFF]) + content[offset + 1 :]
