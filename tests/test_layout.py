"""The rules for the tests' own modules."""

import re
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
FORBIDDEN_IMPORT = re.compile(
    r"(?m)^ *(?:from|import) +(?:tests\b.*\b(?:test_|conftest\b)|_pytest\b|xdist\b).*"
)


def test_no_module_imports_from_a_test_module_or_from_inside_pytest():
    found = {
        str(file.relative_to(TESTS)): lines
        for file in TESTS.rglob("*.py")
        if (lines := FORBIDDEN_IMPORT.findall(file.read_text()))
    }
    assert not found, "Move what tests share to tests/support/, and use pytest's public hooks."


@pytest.mark.parametrize(
    "line",
    [
        "from tests.rules.test_schema import SMALL",
        "    from tests.rules import test_schema",
        "import tests.routing.conftest",
        "from xdist.scheduler import LoadScopeScheduling",
    ],
)
def test_each_form_of_such_an_import_is_noticed(line):
    assert FORBIDDEN_IMPORT.findall(f"import re\n{line}\n") == [line]
