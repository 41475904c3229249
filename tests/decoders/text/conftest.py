from datetime import UTC, datetime

import pytest

from rainshed.decoders.contract import Source
from rainshed.decoders.dispatch import Decoding
from rainshed.findings import Finding
from rainshed.reports import Forecast, Observation


@pytest.fixture
def decode(tmp_path):
    """Decode a file of 2024-03-05 to its reports and the messages of its findings."""

    def run(content):
        path = tmp_path / "sample"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        source = Source(path, path.name, datetime(2024, 3, 5, 12, tzinfo=UTC))
        items = list(Decoding(source, tmp_path, lambda: None))
        reports = [item for item in items if isinstance(item, Observation | Forecast)]
        return reports, [item.message for item in items if isinstance(item, Finding)]

    return run
