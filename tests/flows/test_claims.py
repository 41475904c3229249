"""Who claims the jobs of a run of `ingest`: its worker, or else the run itself."""

from unittest.mock import Mock

import pytest

from rainshed.db.queue import Lease
from rainshed.flows import ingest as flow
from rainshed.tasks.batch import claim, handing_over
from tests.support.grib_samples import message


@pytest.fixture
def files(site, monkeypatch):
    monkeypatch.setattr(flow, "current_site", lambda: site)
    return [site.queue(message(step)) for step in range(2)]


def test_a_workers_run_claims_nothing_and_its_retry_repeats_nothing(site, files, monkeypatch):
    with handing_over(site, claim(site)):
        with monkeypatch.context() as patch:
            patch.setattr(Lease, "claim", Mock(side_effect=AssertionError))
            assert flow.ingest.fn(files=files) == {"stored": 2}
        assert flow.ingest.fn(files=files) == {}


def test_the_jobs_of_a_run_that_never_started_go_to_no_other_run_unasked(site, files):
    with handing_over(site, claim(site)):
        pass
    assert flow.ingest.fn(files=files[1:]) == {"stored": 1}
    assert site.statuses() == ["waiting", "stored"]
    assert flow.ingest.fn() == {"stored": 1}


def test_jobs_that_were_handed_over_end_with_their_session(site, files):
    with handing_over(site, claim(site)):
        site.connection.close()
        assert flow.ingest.fn(files=files) == {}
    site.reclaim_from_the_dead()
    assert flow.ingest.fn(files=files) == {"stored": 2}
