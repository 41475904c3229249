"""Checking an upload: its files are decoded and validated in another process, but not stored."""

import queue
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rainshed.config.settings import Settings
from rainshed.db.database import Row
from rainshed.errors import RainshedError, ServiceError
from rainshed.feeds.uploads.faults import fault_row
from rainshed.feeds.uploads.intake import UploadBuilder
from rainshed.feeds.uploads.tables import Member
from rainshed.names import storable
from rainshed.processes.warm_process import WarmProcess

MOST_AT_ONCE = 2
WAIT_SECONDS = 60


class DryRun(NamedTuple):
    """The files of one upload to check, with a folder to work in."""

    settings: Settings
    files: Sequence[tuple[Member, Path]]
    folder: Path


class DryRunPool:
    """The processes that check uploads. Each starts when first needed, and ends when long idle."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._all = [
            WarmProcess("rainshed.tasks.standalone.dry_run_process") for _ in range(MOST_AT_ONCE)
        ]
        self._free = queue.LifoQueue[WarmProcess]()
        for process in self._all:
            self._free.put(process)

    def outcomes(self, gathering: UploadBuilder) -> list[Row]:
        """Return rows like those of `files_of_upload`, with the status `passed` or `failed`."""
        files = [(m, gathering.local(m)) for m in gathering.members if not m.refusal]
        tried = iter(self._run(DryRun(self._settings, files, gathering.folder)) if files else ())
        return [_row(m) | ({} if m.refusal else next(tried)) for m in gathering.members]

    def close(self) -> None:
        for process in self._all:
            process.stop()

    def _run(self, trial: DryRun) -> list[Row]:
        try:
            process = self._free.get(timeout=WAIT_SECONDS)
        except queue.Empty:
            raise ServiceError("Other files are being checked. Try again in a moment.") from None
        try:
            for _ in range(2):  # The process may have been about to end.
                with suppress(EOFError, OSError):
                    process.warm_up()
                    _, pipe = process.start()
                    pipe.send(trial)
                    answer: list[Row] | RainshedError = pipe.recv()
                    if isinstance(answer, RainshedError):
                        raise ServiceError(f"The files cannot be checked now: {answer}")
                    return answer
                process.stop()
        finally:
            self._free.put(process)
        raise ServiceError("The check ended early. Try again, or tell the operator.")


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
