"""Checking an upload: its files are decoded and validated in another process, but not stored."""

import queue
import sys
from collections.abc import Sequence
from pathlib import Path

from rainshed.config.settings import Settings
from rainshed.db.database import Row
from rainshed.errors import RainshedError, ServiceError
from rainshed.feeds.uploads.faults import fault_row
from rainshed.feeds.uploads.intake import UploadBuilder
from rainshed.feeds.uploads.tables import Member
from rainshed.names import storable
from rainshed.processes.isolation import ProcessPool

MOST_AT_ONCE = 2
WAIT_SECONDS = 60

Files = Sequence[tuple[Member, Path]]


class DryRunPool(ProcessPool):
    """The processes that check uploads."""

    def __init__(self, settings: Settings) -> None:
        # Each decodes in a sandbox of its own, which enforces the memory limit.
        super().__init__(MOST_AT_ONCE, "rainshed.tasks.standalone.dry_run_process", sys.maxsize)
        self._settings = settings

    def outcomes(self, upload: UploadBuilder) -> list[Row]:
        """Return rows like those of `files_of_upload`, with the status `passed` or `failed`."""
        files = [(m, upload.local(m)) for m in upload.members if not m.refusal]
        checked = iter(self._check(files, upload.folder) if files else ())
        return [_row(m) | ({} if m.refusal else next(checked)) for m in upload.members]

    def _check(self, files: Files, folder: Path) -> list[Row]:
        try:
            with self.borrowed(WAIT_SECONDS) as process:
                return process.call(_check_in_child, self._settings, files, folder)
        except queue.Empty:
            raise ServiceError("Other files are being checked. Try again in a moment.") from None
        except (RainshedError, OSError) as error:
            raise ServiceError(f"The files cannot be checked now: {error}") from error


def _check_in_child(settings: Settings, files: Files, folder: Path) -> list[Row]:
    # The server itself must not load the decoders and Great Expectations.
    from rainshed.tasks.standalone.dry_run_process import check_files

    return list(check_files(settings, files, folder))


def _row(member: Member) -> Row:
    return {
        "id": None,
        "name": member.product.name,
        "packed_in": member.packed_in,
        "dataset": member.dataset,
        "kind": None,
        "status": "failed",
        "reason": member.refusal and storable(member.refusal.message),
        "size": member.product.size,
        "faults": [fault_row(member.refusal)] if member.refusal else [],
        "shared": {},
    }
