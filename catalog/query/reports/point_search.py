"""Finding the warning events that cover a point, by their polygons or their zones."""

from collections.abc import Sequence

from rainshed.catalog.index import Index, ReportSearch, Row
from rainshed.catalog.query.reports.vtec_events import Point, VtecEvent
from rainshed.catalog.query.reports.zones import ZoneOutlines, unplaced_events_warning


def events_at_point(
    index: Index, events: Sequence[tuple[VtecEvent, Row]], point: Point, search: ReportSearch
) -> tuple[list[tuple[VtecEvent, Row]], str | None]:
    """Return the events that cover a point, and a warning about any that cannot be placed."""
    zones = [event.without_polygon(row["zones"]) for event, row in events]
    outlines = ZoneOutlines(index.zones, (code for codes in zones for code in codes), point)
    found, unplaced = [], []
    for (event, row), codes in zip(events, zones, strict=True):
        known = {code: outlines.of(code, row) for code in codes}
        is_in_a_zone = any(zone["has_point"] for each in known.values() for zone in each)
        if is_in_a_zone or event.has_polygon_around(point, search.start, search.end):
            found.append((event, row))
        elif missing := [code for code in codes if not known[code]]:
            unplaced.append((row, missing))
    return found, unplaced_events_warning(unplaced) if unplaced else None
