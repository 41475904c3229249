"""A finding about an uploaded file, as a row of the table of faults in the upload's report."""

import re
from typing import Literal

from pydantic import BaseModel, Field

from rainshed.db.database import Row
from rainshed.findings import Finding
from rainshed.names import storable
from rainshed.wording import shortened

# Only these first words get a capital: any other may be a variable's name, whose case matters.
_ORDINARY_WORD = re.compile(r"^(?:it|its|the|message|bulletin|field)\b")


class UploadFault(BaseModel):
    file: str
    topic: Literal["packaging", "validation", "metadata"]
    severity: Literal["warn", "quarantine"] = Field(
        description="With warn, the file is stored all the same."
    )
    variable: str | None
    attribute: str | None
    value: str | None
    problem: str
    remedy: str


def fault_row(finding: Finding) -> Row:
    """Return the columns of an UploadFault, except `file`."""
    problem = _ORDINARY_WORD.sub(lambda word: word[0].capitalize(), finding.problem)
    remedy = finding.remedy or (
        "Correct the file, and send it again"
        if finding.severity == "quarantine"
        else "If this was not meant, correct the file and send it again"
    )
    return {
        "topic": finding.check if finding.check in ("packaging", "metadata") else "validation",
        "severity": finding.severity,
        "variable": finding.variable,
        "attribute": finding.attribute,
        "value": finding.value and storable(shortened(finding.value)),
        "problem": _with_full_stop(problem),
        "remedy": _with_full_stop(remedy[0].upper() + remedy[1:]),
    }


def _with_full_stop(text: str) -> str:
    return f"{storable(text).rstrip('.')}."
