"""All the roots that hold a site's arrays, and the local space in which they are staged."""

import time
from collections.abc import Callable
from pathlib import Path

from rainshed.dataset_settings import Format
from rainshed.errors import RuleError
from rainshed.rules.stores import DEFAULT_ROOT, load_stores
from rainshed.settings import Settings
from rainshed.store.folder_root import FolderRoot
from rainshed.store.roots import Root, open_root

_TRUSTED_SECONDS = 5
_SHUNNED_SECONDS = 20


class Stores:
    def __init__(self, settings: Settings) -> None:
        self.composition = load_stores(settings)
        self.locations = settings.roots
        self._formats = {dataset.name: dataset.format for dataset in settings.dataset}
        self._roots: dict[str, Root] = {}
        self._probes: dict[str, tuple[float, str | None]] = {}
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

    def format_of(self, dataset: str) -> Format:
        return self._formats.get(dataset, "zarr")

    def fault_of(self, name: str, holds_data: Callable[[], bool]) -> str | None:
        """Why a root cannot be written, as far as was known a moment ago."""
        if time.monotonic() >= self._probes.get(name, (0, None))[0]:
            try:
                self[name].probe(should_hold_data=holds_data())
                self._probes[name] = time.monotonic() + _TRUSTED_SECONDS, None
            except OSError as error:
                fault = f"the store {self.locations[name]} is down: {error.strerror or error}"
                self._probes[name] = time.monotonic() + _SHUNNED_SECONDS, fault
        return self._probes[name][1]

    def doubt(self) -> None:
        """Probe each root again before its next use."""
        self._probes.clear()
