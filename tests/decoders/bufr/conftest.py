from datetime import UTC, datetime

import eccodes
import pytest

from rainshed.decoders.contract import Source
from rainshed.decoders.dispatch import Decoding

RECEIVED = datetime(2025, 6, 1, tzinfo=UTC)


@pytest.fixture
def decode(tmp_path):
    """The items of a file, or of these bytes."""

    def run(content):
        path = content
        if isinstance(content, bytes):
            path = tmp_path / "made"
            path.write_bytes(content)
        return list(Decoding(Source(path, path.name, RECEIVED), tmp_path, lambda: None))

    return run


@pytest.fixture
def build():
    """A message from ecCodes' sample. Keyword arguments are keys of its header."""

    def run(descriptors, values=None, sample="BUFR4", **header):
        handle = eccodes.codes_bufr_new_from_samples(sample)
        defaults = {"masterTablesVersionNumber": 31, "dataCategory": 0, "compressedData": 0}
        for key, value in (defaults | header | {"unexpandedDescriptors": descriptors}).items():
            put(handle, key, value)
        for key, value in (values or {}).items():
            put(handle, key, value)
        eccodes.codes_set(handle, "pack", 1)
        message = eccodes.codes_get_message(handle)
        eccodes.codes_release(handle)
        return message

    def put(handle, key, value):
        setter = eccodes.codes_set_array if isinstance(value, list) else eccodes.codes_set
        setter(handle, key, value)

    return run
