import itertools
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from rainshed.filters import Input, Output


@pytest.fixture(scope="session")
def as_input(tmp_path_factory):
    """Makes an Input of bytes, or of a file where it lies."""
    folder, numbers = tmp_path_factory.mktemp("inputs"), itertools.count()

    def make(content, name=None, identifier=None):
        if isinstance(content, Path):
            path, name = content, name or content.name
        else:
            path, name = folder / str(next(numbers)), name or "sample"
            path.write_bytes(content)
        return Input(path, name, identifier or name, "EXP", datetime(2024, 3, 5, 20, tzinfo=UTC))

    return make


@pytest.fixture(scope="session")
def outputs_of():
    """Runs a filter, and reads each output into bytes before it asks for the next."""

    def whole(content):
        if isinstance(content, Path):
            return content.read_bytes()
        return content if isinstance(content, bytes) else b"".join(content)

    def run(function, given, **options):
        result = function(given, **options)
        outputs = [result] if isinstance(result, Output) else result
        return [replace(output, content=whole(output.content)) for output in outputs]

    return run
