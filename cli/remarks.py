"""Printing what a check of the rule files found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from rainshed.cli.common import err, out, print_json, printable
from rainshed.findings import Finding, SourceLocation
from rainshed.wording import counted, listed

# In the order in which they are printed.
_STYLES = {"error": "red", "warn": "yellow", "note": "dim"}
_NOUNS = {"error": "error", "warn": "warning", "note": "note"}


def print_remarks(remarks: Sequence[Finding], json: bool) -> None:
    """Print errors, then warnings, then notes. Only JSON repeats a message for each place."""
    order = list(_STYLES)
    remarks = sorted(
        dict.fromkeys(remarks),
        key=lambda each: (order.index(each.severity), Path(each.place.file), each.place.line or 0),
    )
    if json:
        for remark in remarks:
            place = {"file": str(remark.place.file), "line": remark.place.line}
            print_json(place | {"severity": remark.severity, "message": remark.message})
        return
    repeats = defaultdict(list)
    for remark in remarks:
        repeats[remark.severity, remark.message].append(remark)
    for (severity, _), (first, *others) in repeats.items():
        also = _also_at([each.place for each in others], first.place) if others else ""
        out.print(printable(f"{_NOUNS[severity]}: {first}{also}"), style=_STYLES[severity])
    if remarks:
        counts = Counter[str](remark.severity for remark in remarks)
        err.print(", ".join(counted(counts[each], _NOUNS[each]) for each in order) + ".")


def _also_at(places: Sequence[SourceLocation], first: SourceLocation) -> str:
    if all(place.file == first.file and place.line for place in places):
        lines = listed(str(place.line) for place in places)
        return f" (Also on line{'s' * (len(places) > 1)} {lines}.)"
    return f" (Also in {listed(place.brief for place in places)}.)"
