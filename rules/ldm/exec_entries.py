"""The EXEC entries of ldmd.conf. One of pqact loads its table, and no other is run."""

import getopt
import os
import shlex
from pathlib import Path, PurePath
from typing import NamedTuple

from rainshed.errors import RuleError
from rainshed.feed_types import ANY, feed_mask
from rainshed.findings import Finding, SourceLocation
from rainshed.rules.routing.patterns import Pattern, posix
from rainshed.rules.routing.templates import placeholder_warnings

_PQACT_OPTIONS = "vxel:d:f:q:o:p:i:t:"
_INSTEAD = {
    "rtstats": "Nothing is reported to its collector. `rainshed stats` shows the same counts.",
    "edexBridge": "Rainshed ingests the products of FILE -edex itself.",
}


class PqactRun(NamedTuple):
    """A table, with pqact's -f and -p that choose its products, and its -d."""

    place: SourceLocation
    table: Path
    feed: int = ANY
    pattern: Pattern | None = None
    folder: str = ""


def pqact_run(
    command: str, ldmd_conf: Path, place: SourceLocation, findings: list[Finding]
) -> PqactRun | None:
    """Return what a command loads, or None if it is not pqact."""
    try:
        program, *arguments = shlex.split(command)
        if (name := Path(program).name) != "pqact":
            instead = _INSTEAD.get(name, "If you need it, run it as a service of its own.")
            findings.append(place.note(f"EXEC {name} is not run. {instead}"))
            return None
        given, tables = getopt.gnu_getopt(arguments, _PQACT_OPTIONS)
    except (ValueError, getopt.GetoptError) as error:
        raise RuleError(f"The command {command!r} cannot be read ({error}). Correct it.") from None
    options = dict(given)
    if unfilled := placeholder_warnings(options.get("-d", "")):
        raise RuleError(unfilled[0])
    if len(tables) > 1:
        raise RuleError(f"pqact takes one table, not {' and '.join(tables)}. Quote any spaces.")
    if "-q" in options:
        findings.append(place.warning("-q is ignored: the table gets all products. Use -f or -p."))
    etc = ldmd_conf.resolve().parent
    return PqactRun(
        place,
        _table(Path(os.path.expanduser(tables[0] if tables else "etc/pqact.conf")), etc),  # noqa: PTH111
        feed_mask(options.get("-f", "ANY")),
        posix(options["-p"]) if "-p" in options else None,
        _folder(os.path.expanduser(options["-d"]), etc) if "-d" in options else "",  # noqa: PTH111
    )


def _table(named: Path, etc: Path) -> Path:
    """Prefer a copy beside ldmd.conf, so that a copy of LDM's etc/ stands by itself."""
    below = PurePath(f"/{named}".rpartition("/etc/")[2]) if "etc" in named.parts[:-1] else named
    # An LDM runs its commands in its home, which is the folder above etc/.
    return etc / below if os.path.lexists(etc / below) else etc.parent / named


def _folder(named: str, etc: Path) -> str:
    # Above a copy of ldmd.conf lies Rainshed's home, where the data was never meant to go.
    if not PurePath(named).is_absolute() and etc.name != "etc":
        raise RuleError(f"-d {named} starts from LDM's home, which is unknown. Give its full path.")
    return str(etc.parent / named)
