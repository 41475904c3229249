"""What scour and purge report, one thing at a time."""

from enum import StrEnum
from typing import NamedTuple


class Fate(StrEnum):
    """In a dry run, DELETED is what would be."""

    DELETED = "deleted"
    HELD = "held"
    LOGGED = "only logged"
    FAILED = "failed"


class Removal(NamedTuple):
    """`what` is a path or a version, and `of` its folder or its group. `rule` starts file:line.

    For a failure, `what` says what went wrong and what to do.
    """

    of: str
    what: str
    rule: str
    items: int = 1
    size: int = 0
    fate: Fate = Fate.DELETED
