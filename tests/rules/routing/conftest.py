from datetime import UTC, datetime

import pytest

from rainshed.product import Product
from rainshed.rules.route_files import read_table

CREATED = datetime(2024, 3, 15, 12, 34, 56, tzinfo=UTC)
RECEIVED = datetime(2024, 4, 1, 0, 30, tzinfo=UTC)


@pytest.fixture
def table(tmp_path):
    def read(text, name="pqact.conf"):
        (tmp_path / name).write_bytes(text.encode())
        return read_table([tmp_path / name])

    return read


@pytest.fixture
def fire():
    """The actions that a table gives for an identifier."""

    def actions(table, identifier, feed="EXP", name=None, **more):
        assert not [remark for remark in table.remarks if remark.severity == "error"]
        product = Product(identifier, name or identifier, "", CREATED, 0, "", "", feed, **more)
        return [action for _, action in table.firings(product, RECEIVED)]

    return actions
