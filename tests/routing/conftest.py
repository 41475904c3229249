import pytest

from rainshed.feeds import Inserter
from rainshed.routing import dispatcher, service
from tests.support.routed_site import Routed


@pytest.fixture
def routed(site, monkeypatch):
    monkeypatch.setattr(dispatcher, "_CHECK_SECONDS", 0.1)
    monkeypatch.setattr(service, "_LONGEST_SLEEP_SECONDS", 0.05)
    with Inserter(site.home) as inserter:
        yield Routed(site, inserter)
