"""The program that `DryRunPool` runs. It decodes in a sandbox of its own, as a worker does."""

import atexit
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from rainshed.config.settings import Settings
from rainshed.db.database import Row
from rainshed.db.queue import SMALL_LANE, Job
from rainshed.decoders.contract import HEAD_BYTES
from rainshed.decoders.sidecars import is_note, sidecar_kind
from rainshed.errors import PassingError
from rainshed.feeds.uploads.faults import fault_row
from rainshed.feeds.uploads.tables import Member
from rainshed.filters.archives import plain_head_of
from rainshed.names import storable
from rainshed.processes.isolation import IDLE_SECONDS, serve
from rainshed.tasks.batch import IngestItem
from rainshed.tasks.decoding.placing import with_placement
from rainshed.tasks.record import reason_for
from rainshed.tasks.recording.upload_reviews import review
from rainshed.tasks.sandbox import DecodeRequest
from rainshed.tasks.site import Site
from rainshed.tasks.validate import validate_files

_FILES_AT_A_TIME = 64

# A server has one set of settings, so this holds one site once the first check has begun.
_sites: dict[Path, Site] = {}


def check_files(
    settings: Settings, members: Sequence[tuple[Member, Path]], folder: Path
) -> Iterator[Row]:
    """Decode and validate files in `folder`, and yield the outcome of each."""
    if not (site := _sites.get(settings.home)):
        site = _sites[settings.home] = Site(settings)
        atexit.register(site.close)
    for start in range(0, len(members), _FILES_AT_A_TIME):
        some = members[start : start + _FILES_AT_A_TIME]
        files = [_decoded(site, n, *file, folder / "trial") for n, file in enumerate(some)]
        for file in validate_files(site, files):
            faults, shared = review(file, site.rules().profiles)
            yield {
                "dataset": next(iter(file.datasets), file.job.given_dataset),
                "kind": file.decoded.kind,
                "status": "failed" if file.refusals else "passed",
                "reason": storable(reason_for(file)) if file.refusals else None,
                "faults": [*map(fault_row, faults)],
                "shared": shared,
            }


def _decoded(site: Site, number: int, member: Member, path: Path, folder: Path) -> IngestItem:
    product = member.product
    job = Job(
        file_id=number,
        product_id=0,  # It is not in the catalogue.
        name=product.name,
        given_dataset=member.dataset,
        given_decoder=None,
        size=product.size,
        checksum=product.checksum,
        raw_key=product.raw_key,
        quarantine_key=None,
        created=product.created,
        held=0,
        lane=SMALL_LANE,
        strikes=0,
        last_fault=None,
        folder=product.folder,
        created_from=product.created_from,
        modified=product.modified,
        filed_under=product.filed_under,
    )
    head = plain_head_of(path, HEAD_BYTES)
    if sidecar_kind(product.name, head) or (member.packed_in and is_note(product.name, head)):
        return IngestItem(job, path)
    source = job.source(path)
    order = DecodeRequest(
        source, folder / "store", folder / "file", site.settings.workers.stall_seconds
    )
    try:
        (answer,) = site.sandbox.decode([order])
        if isinstance(answer, PassingError):
            raise PassingError(f"{product.name}: {answer}.")
        return with_placement(site, site.rules().schema, IngestItem(job, path), answer)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    # So that the sandbox is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve(Connection(int(sys.argv[1])), IDLE_SECONDS)
