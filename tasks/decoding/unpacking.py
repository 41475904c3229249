"""Ingesting an archive: the filter `unpack` makes a product of each of its members."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

from rainshed.decoders.unpacking import limit_for_size
from rainshed.errors import PassingError, RuleError
from rainshed.filters.archives import unpack
from rainshed.filters.members import MOST_MEMBERS, require_depth
from rainshed.processes.cancellation import CANCELLED_REASON, is_cancelled
from rainshed.product import Status
from rainshed.routing.actions.filtering import FilterProcess, FilterRequest, built_in_filter
from rainshed.routing.tables import members, unrouted
from rainshed.rules.routing.table import UNPACK
from rainshed.store.staging import Decoded
from rainshed.tasks.batch import Batch, IngestItem
from rainshed.wording import counted

KIND = "archive"
# A compressed tar file gives nothing until all of it is uncompressed, and bzip2 is slow.
_SLOWEST_BYTES_A_SECOND = 10 * 2**20


def unpack_archive(batch: Batch, file: IngestItem) -> IngestItem:
    """Queue an archive's members, unless that was done before, and give it its outcome."""
    connection, archive_id = batch.lease.connection, file.job.product_id
    if members.members_of(connection, archive_id) is None:
        _unpack(batch, file)
    member_ids = members.members_of(connection, archive_id) or []
    members.ingest_skipped(connection, member_ids)
    reason = f"it holds {counted(len(member_ids), 'file')}"
    return replace(file, decoded=Decoded(KIND), outcome=(Status.UNPACKED, reason))


def _unpack(batch: Batch, file: IngestItem) -> None:
    site, connection, archive_id = batch.site, batch.lease.connection, file.job.product_id
    nesting = members.nesting_of(connection, archive_id)
    require_depth(nesting.depth)
    limit = limit_for_size(nesting.outermost_bytes)
    allowance = {
        "most_bytes": limit - nesting.unpacked_bytes,
        "most_files": MOST_MEMBERS - nesting.unpacked_files,
    }

    def require_space_and_no_cancellation() -> None:
        disk_space = site.store.disk_space
        if (
            why := CANCELLED_REASON
            if is_cancelled()
            else disk_space.shortage_for_filtering() or disk_space.shortage_for_work()
        ):
            raise PassingError(why)

    (scratch := batch.folder / "unpacking").mkdir(parents=True, exist_ok=True)
    of_route = _name_in_the_table(batch, archive_id)
    request = FilterRequest(
        of_route or UNPACK,
        built_in_filter(UNPACK, **(allowance if nesting.depth else {})),
        site.settings.rules,
        site.raw.location,
        [unrouted.arrived(connection, archive_id).product],
        scratch,
        file.path,
    )
    seconds = site.settings.routing.time_limit_seconds + limit / _SLOWEST_BYTES_A_SECOND
    made = _process().run(request, seconds, require_space_and_no_cancellation)
    unused = members.add_members(connection, request.name, archive_id, made, is_local=not of_route)
    site.raw.delete(*(product.raw_key for product in unused))


def _name_in_the_table(batch: Batch, archive_id: int) -> str | None:
    """Return the name of a route's filter that unpacks it too, which `made_by` must match."""
    with suppress(RuleError):
        for name in unrouted.filters_fired_for(batch.lease.connection, archive_id):
            if batch.site.routes.refreshed().runs(name, unpack):
                return name
    return None


@cache
def _process() -> FilterProcess:
    """Return the process that unpacks. It starts with a worker's first archive."""
    return FilterProcess()
