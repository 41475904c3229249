"""All the roots that hold a site's arrays, and the local space in which they are staged."""

import errno
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rainshed.config.datasets import Format
from rainshed.config.settings import Settings
from rainshed.errors import RainshedError, RuleError
from rainshed.rules.remote_stores import other_sites
from rainshed.rules.stores import DEFAULT_ROOT, load_stores
from rainshed.store.inventory import open_repository
from rainshed.store.roots import MARKER, Root, open_root
from rainshed.store.roots.folder import FolderRoot
from rainshed.store.sites import SiteClient
from rainshed.store.space import DiskSpace

_CACHE_SUCCESS_SECONDS = 5
_CACHE_FAILURE_SECONDS = 20
_PROBE_SECONDS = 10


class WriteFailure(NamedTuple):
    """The reason why a root cannot be written. If it `is_full`, reading and deleting still work."""

    text: str
    is_full: bool


class Stores:
    """A site's roots by name, with the cached result of probing each."""

    def __init__(self, settings: Settings) -> None:
        self.composition = load_stores(settings)
        self.sites = other_sites(self.composition)
        self.locations = settings.roots
        self.disk_space = DiskSpace(settings)
        self._settings = settings
        self._formats = {dataset.name: dataset.format for dataset in settings.dataset}
        self._roots: dict[str, Root] = {}
        self._probes: dict[str, tuple[float, WriteFailure | None]] = {}
        default = self.locations[DEFAULT_ROOT]
        # Beside the default store if it can be, so that publishing is a rename.
        self.scratch = FolderRoot(settings.home / "store" if "://" in default else Path(default))
        self.staging = self.scratch.folder / ".staging"
        for name in self.composition.roots:
            for watched in settings.watched:
                if Path(self.locations[name]).is_relative_to(watched.path):
                    raise RuleError(f"The root {name} is in the watched {watched.path}. Move it.")

    def __getitem__(self, name: str) -> Root:
        if name not in self._roots:
            self._roots[name] = open_root(self.locations[name])
        return self._roots[name]

    @cached_property
    def repository(self) -> Root:
        return open_repository(self._settings)

    def site(self, name: str) -> SiteClient:
        return SiteClient(name, self.sites[name].secret())

    def format_of(self, dataset: str) -> Format:
        return self._formats.get(dataset, "zarr")

    def fault_of(self, name: str, holds_data: Callable[[], bool]) -> WriteFailure | None:
        """Return why a root cannot be written, if it cannot. The answer is cached for seconds."""
        until, fault = self._probes.get(name, (0, None))
        # A disk may go at any moment, and asking is cheap.
        has_gone = not fault and "://" not in self.locations[name] and not self[name].exists(MARKER)
        if has_gone or time.monotonic() >= until:
            try:
                self._probe(name, holds_data())
                self._probes[name] = time.monotonic() + _CACHE_SUCCESS_SECONDS, None
            except OSError as error:
                text = f"the store {self.locations[name]} is down: {error.strerror or error}"
                fault = WriteFailure(text, error.errno in (errno.ENOSPC, errno.EDQUOT))
                self._probes[name] = time.monotonic() + _CACHE_FAILURE_SECONDS, fault
        shortage = self.disk_space.shortage_at(self.locations[name])
        return self._probes[name][1] or (WriteFailure(shortage, True) if shortage else None)

    def forget_probes(self) -> None:
        """Probe each root again before its next use."""
        self._probes.clear()

    def forget_site_probes(self) -> None:
        """Probe the other sites again, except those that are down, which are slow to probe."""
        for name in self.sites:
            if not self._probes.get(name, (0, None))[1]:
                self._probes.pop(name, None)

    def _probe(self, name: str, should_hold_data: bool) -> None:
        if name not in self.sites:
            self[name].probe(should_hold_data=should_hold_data)
            return
        try:
            self.site(name).ask("POST", "/api/index/last-event", timeout=_PROBE_SECONDS)
        except RainshedError as error:
            raise OSError(errno.EHOSTDOWN, str(error).rstrip(".")) from None
