"""What the step `notify` writes to Prefect's log."""

import logging

from rainshed.tasks.batch import claim, open_batch
from rainshed.tasks.notify import notify
from rainshed.tasks.pipeline import run_steps
from tests.support.server_samples import MARCH, metars


def test_the_log_counts_reports_by_their_own_names(site, caplog):
    site.queue(metars(*(f"KAA{letter}" for letter in "ABCDEFGHIJ")), "ten", received=MARCH)
    with open_batch(site, claim(site)) as claimed:
        recorded = run_steps(claimed)
    with caplog.at_level(logging.INFO, "prefect.bare"):
        assert notify(claimed, recorded) == {"stored": 1}
    assert "ten: stored: 10 METARs from 1 bulletin in metar" in caplog.messages
