"""Working out what an upload's report will say of a file, while its header is in memory."""

from collections.abc import Sequence
from dataclasses import replace

from rainshed.db.database import Connection
from rainshed.feeds.uploads.tables import Review, record_reviews, uploaded_among
from rainshed.findings import Finding
from rainshed.metadata import Statistics
from rainshed.names import dataset_from_file_name
from rainshed.rules.validation.profile import Profiles
from rainshed.rules.validation.profile_checks import header_faults, shared_attributes
from rainshed.tasks.batch import IngestItem

MOST_FAULTS = 500


def review_uploaded(
    connection: Connection, files: Sequence[IngestItem], profiles: Profiles
) -> None:
    uploaded = uploaded_among(connection, [file.job.product_id for file in files])
    if reviews := {
        f.job.file_id: review(f, profiles) for f in files if f.job.product_id in uploaded
    }:
        record_reviews(connection, reviews)


def review(file: IngestItem, profiles: Profiles) -> Review:
    header, items = file.decoded.header, {item.position: item for item in file.decoded.statistics}
    faults = [
        _with_values(finding, None if finding.position is None else items.get(finding.position))
        for finding in sorted(file.findings, key=lambda finding: finding.severity != "quarantine")
        # The profile decides which attributes a header needs, and reports them itself.
        if not (header and finding.attribute)
    ]
    shared = {}
    if header:
        profile = profiles.of(next(iter(file.datasets), dataset_from_file_name(file.job.name)))
        data = {quantity.name for quantity in file.decoded.metadata.variables}
        faults += dict.fromkeys(header_faults(header, data, profile))
        shared = shared_attributes(header, profile)
    if rest := faults[MOST_FAULTS:]:
        more, remedy = f"{len(rest):,} more are not listed.", "Correct these, and send it again."
        faults[MOST_FAULTS:] = [Finding(rest[0].severity, rest[0].check, more, remedy=remedy)]
    return Review(faults, shared)


def _with_values(finding: Finding, item: Statistics | None) -> Finding:
    """Add the name and the values of the field or variable at fault."""
    value = None
    if item and finding.check == "missing":
        value = f"{item.missing:,} of {item.count:,} missing"
    elif item and item.minimum is not None:
        value = f"{item.minimum:g} to {item.maximum:g} {item.quantity.units or ''}".strip()
    return replace(finding, variable=item.quantity.name if item else None, value=value)
