"""EDEX's distribution files. Each pattern is an entry that ingests."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from rainshed.errors import RuleError
from rainshed.rules.files import collecting_faults
from rainshed.rules.routing.actions import Ingest
from rainshed.rules.routing.patterns import Pattern, java
from rainshed.rules.routing.table import Entry, RoutingTable
from rainshed.rules.xml import parse_xml


def parse_distribution(texts: Mapping[Path, str]) -> RoutingTable:
    """Parse distribution files. Those that name the same plugin share their exclusions."""
    table = RoutingTable()
    exclusions = defaultdict[str, list[Pattern]](list)
    for file, text in texts.items():
        if not (root := parse_xml(text, file, "requestPatterns", table.remarks)):
            continue
        plugin = root.attributes.get("plugin", file.stem)
        for element in root.children:
            with collecting_faults(element.place, table.remarks):
                if element.tag not in ("regex", "regexExclude"):
                    raise RuleError(f"<{element.tag}> is unknown. Use <regex> or <regexExclude>.")
                if not element.text.strip():
                    raise RuleError(f"<{element.tag}> is empty. Write .* to match everything.")
                if "\n" in element.text:
                    warning = "EDEX takes the line break for a part of the pattern. Use one line."
                    table.remarks.append(element.place.warning(warning))
                pattern = java(element.text.strip() if "\n" in element.text else element.text)
                if element.tag == "regex":
                    entry = Entry(element.place, pattern, [Ingest()], exclusions=exclusions[plugin])
                    table.entries.append(entry)
                else:
                    exclusions[plugin].append(pattern)
    return table
