import pickle

import pytest

from rainshed.errors import BadInputError, RuleError
from rainshed.findings import Finding, SourceLocation


@pytest.mark.parametrize(
    ("problem", "remedy", "message"),
    [
        ("it is empty", "send it again", "it is empty; send it again"),
        ("It is empty.", "Send it again.", "It is empty. Send it again."),
        ("it says 'a; use b'", None, "it says 'a; use b'"),
    ],
)
def test_a_remedy_ends_the_message_and_stays_apart(problem, remedy, message):
    error = pickle.loads(pickle.dumps(BadInputError(problem, remedy=remedy)))
    assert (str(error), error.problem, error.remedy) == (message, problem, remedy)
    finding = error.finding("format", "line 2:")
    assert (finding.message, finding.problem) == (f"line 2: {message}", f"line 2: {problem}")


def test_an_error_names_its_place_once():
    place = SourceLocation("pqact.conf", 3)
    error = pickle.loads(pickle.dumps(RuleError("It is wrong.", location=place)))
    assert str(error) == "pqact.conf, line 3: It is wrong."
    assert str(error.location.error(error.message)) == str(error)


def test_a_stored_finding_has_its_documented_keys():
    assert Finding("warn", "range", "t is low", 2, "t", remedy="check it").as_row() == {
        "severity": "warn",
        "check": "range",
        "message": "t is low; check it",
        "position": 2,
        "variable": "t",
    }
