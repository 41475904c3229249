import pytest

from rainshed.feeds.uploads.faults import fault_row
from rainshed.findings import Finding


@pytest.mark.parametrize(
    ("message", "remedy", "shown"),
    [
        ("it ends early", "upgrade ecCodes", ("It ends early.", "Upgrade ecCodes.")),
        ("t is 'a; use b'", None, ("t is 'a; use b'.", "Correct the file, and send it again.")),
    ],
)
def test_a_report_shows_only_the_remedy_that_was_given(message, remedy, shown):
    row = fault_row(Finding("quarantine", "format", message, remedy=remedy))
    assert (row["problem"], row["remedy"]) == shown
