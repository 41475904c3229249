"""Choosing what may be published of a file that has been validated."""

from dataclasses import replace

from rainshed.catalog.write.candidates import Candidate
from rainshed.catalog.write.publishing import PublishResult
from rainshed.catalog.write.replacement.checks import failed_checks
from rainshed.tasks.batch import IngestItem

# These checks concern one bulletin among several, so they do not keep the file's arrays out.
_OF_OTHER_PARTS = ("bulletin", "mixture", "month")


def candidate_of(file: IngestItem) -> Candidate:
    """Choose the parts of a file that may be published.

    If the decoder could not read one part, the others may be. A failed expectation keeps out the
    entire file, unless it is about one GRIB field.
    """
    if file.job.is_in_place:
        return _candidate_in_place(file)
    decoded, refusals = file.decoded, file.refusals
    refused = {f.position for f in refusals if f not in decoded.findings or f.position is not None}
    fields = [] if None in refused else [f for f in file.fields if f.staged.position not in refused]
    is_rest_refused = bool(refused - {staged.position for staged in decoded.fields})
    is_tree_refused = is_rest_refused or any(f.check not in _OF_OTHER_PARTS for f in refusals)
    file_store = None if is_tree_refused else decoded.file_store
    return Candidate(
        file.job,
        file.datasets,
        not refusals,
        decoded.kind,
        decoded.metadata,
        failed_checks(file.findings),
        fields,
        file_store,
        decoded.file_store_items if file_store else 0,
        None if is_rest_refused else decoded.reports,
    )


def _candidate_in_place(file: IngestItem) -> Candidate:
    """Offer all of the file or none, since readers get it as it is. Only netCDF has an outline."""
    decoded = file.decoded
    described = (decoded.kind, decoded.metadata, failed_checks(file.findings))
    if file.refusals:
        return Candidate(file.job, file.datasets, False, *described)
    items = len(decoded.fields) + decoded.file_store_items
    items += decoded.reports.items if decoded.reports else 0
    outlined = decoded.file_store if decoded.kind == "netcdf" else None
    return Candidate(
        file.job, file.datasets, True, *described, file_store=outlined, file_store_items=items
    )


def after_publishing(
    file: IngestItem, candidate: Candidate | None, published: PublishResult
) -> IngestItem:
    """Return the file with the result of publishing it."""
    if candidate is None:
        return file
    refusals = published.refusals.get(file.job.file_id, [])
    # A refusal repeats the warning that it comes from.
    repeated = {(each.check, each.position) for each in refusals}
    findings = [each for each in file.findings if (each.check, each.position) not in repeated]
    return replace(
        file,
        findings=[*findings, *refusals],
        items=candidate.without(refusals).items,
        duplicate_of=published.duplicates.get(file.job.file_id),
    )
