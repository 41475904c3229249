"""Decoding a file again for `verify --repair`, as the steps `fetch` and `decode` would."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rainshed.db.queue import Job
from rainshed.errors import DataLostError, PassingError
from rainshed.maintenance.verify.repair import StoreRepairer
from rainshed.store.roots.folder import FolderRoot
from rainshed.store.staging import Decoded
from rainshed.tasks.batch import open_batch
from rainshed.tasks.fetch import fetch
from rainshed.tasks.sandbox import DecodeRequest
from rainshed.tasks.site import Site


class Repairer(StoreRepairer):
    """Repairs a site's stores, and decodes in the site's sandbox."""

    def __init__(self, site: Site) -> None:
        super().__init__(site.lease().connection, site.settings, site.store)
        self._site = site

    @contextmanager
    def _decode(self, job: Job) -> Iterator[tuple[Decoded, FolderRoot]]:
        with open_batch(self._site, [job]) as batch:
            (file,) = fetch(batch).files
            if not file.path:
                raise DataLostError(
                    f"the raw copy of {job.name} has gone or changed. Put the original at "
                    f"{self._site.raw.url(job.raw_key)}, and repair again"
                )
            # A scratch folder of its own, since the site's copy of a grid may be what is damaged.
            scratch = FolderRoot(batch.folder / "scratch")
            request = DecodeRequest(
                job.source(file.path),
                scratch.folder,
                batch.folder / str(job.file_id),
                self._site.settings.workers.stall_seconds,
            )
            (decoded,) = self._site.sandbox.decode([request])
            if isinstance(decoded, PassingError):
                raise decoded
            yield decoded, scratch

    def _convert_to_hdf5(self, tree: Path, target: Path) -> None:
        from rainshed.store.hdf5.trees import tree_to_hdf5

        self._site.sandbox.call(tree_to_hdf5, tree, target)
