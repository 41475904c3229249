from datetime import timedelta

import pytest

from rainshed.feeds.pulls.by_hand import HandPull
from rainshed.feeds.pulls.plans import Plan
from rainshed.pull_settings import PullSettings
from tests.file_servers import http_server


@pytest.fixture
def mirror(tmp_path):
    (tmp_path / "mirror").mkdir()
    with http_server(tmp_path / "mirror") as server:
        yield server


@pytest.fixture
def plan(site, mirror):
    """Makes one whose only mirror, unless others are given, is that on loopback."""

    def make(preset="gfs", **keys):
        keys = {"name": "test", "mirrors": [mirror.url], "quiet_seconds": 0} | keys
        return Plan(site.settings, PullSettings(preset=preset, **keys))

    return make


@pytest.fixture
def pull(site, plan):
    """Pulls by hand, and gives the results in the order of their paths."""

    def run(preset="gfs", span=None, wait=0, again=False, dry_run=False, **keys):
        span = span if span is None or isinstance(span, tuple) else (span, span)
        patience = timedelta(seconds=wait)
        job = HandPull(site.settings, site.connection, plan(preset, **keys), span, patience, again)
        return sorted(job.results(dry_run=dry_run), key=lambda result: result.file.path)

    return run


@pytest.fixture
def kept(site):
    """The bytes that a result put in the raw store."""

    def read(result):
        assert result.product, result.reason
        return site.raw.read([result.product.raw_key])[result.product.raw_key]

    return read
