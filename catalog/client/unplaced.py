"""Warnings that a search for files or datasets by box may have missed reports with no position."""

from collections.abc import Sequence
from dataclasses import replace

from rainshed.catalog.index import Index, ReportSearch, Row, Search
from rainshed.catalog.query.reports.positions import describe_unplaced
from rainshed.catalog.query.reports.zones import ZoneOutlines
from rainshed.wording import counted, listed

_REPORT_KINDS = {"bulletin", "bufr"}
_MAX_NAMED = 10


def unplaced_files_warnings(
    index: Index, search: Search, found_datasets: Sequence[Row] = ()
) -> list[str]:
    """Name the stations and zones of unknown place whose files a search by box may leave out.

    A file's box holds only those of its reports that can be placed. Nothing is missed if the
    other conditions rule out every dataset of reports, or if each is among `found_datasets`.
    """
    if not search.box:
        return []
    found = {row["name"] for row in found_datasets}
    anywhere = index.datasets(replace(search, box=None))
    kinds = {kind for row in anywhere if row["name"] not in found for kind in row["kinds"]}
    kinds &= _REPORT_KINDS & ({search.kind.lower()} if search.kind else _REPORT_KINDS)
    if not kinds:
        return []
    unplaced = ReportSearch(start=search.start, end=search.end, latest=True, unplaced=True)
    reports, zones = index.reports("observations", unplaced), []
    if "bulletin" in kinds:
        reports += index.reports("forecasts", unplaced)
        zones = _zones_without_outline(index, index.reports("statements", unplaced))
    warnings = [describe_unplaced("The box may leave out files with", reports)] if reports else []
    if zones:
        warnings.append(
            f"The box may leave out files with warnings for {counted(len(zones), 'zone')} with no "
            f"outline: {listed(zones, _MAX_NAMED)}. Add the NWS's outlines with "
            "`rainshed zones import FILE`."
        )
    return warnings


def _zones_without_outline(index: Index, statements: Sequence[Row]) -> list[str]:
    named = [(zone, row) for row in statements if not row["polygon"] for zone in row["zones"]]
    outlines = ZoneOutlines(index.zones, (zone for zone, _ in named))
    return sorted({zone for zone, row in named if not outlines.of(zone, row)})
