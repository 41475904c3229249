"""The rule by which one file is a new version of another of its name and dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from rainshed.catalog.tables.files import SUBJECTS
from rainshed.catalog.tables.source_paths import SourcePath
from rainshed.errors import DataLostError
from rainshed.findings import Finding
from rainshed.metadata import Metadata
from rainshed.wording import listed

if TYPE_CHECKING:
    import xarray as xr

# The same coordinates, written in other units or in 32 bits, differ by less than these.
_TIME_MARGIN = timedelta(seconds=1)
_DEGREES_MARGIN = 1e-3


@dataclass(frozen=True)
class Version:
    """A file that is stored whole. `tree` opens its arrays, and is None if they cannot be read."""

    source: SourcePath
    kind: str | None
    metadata: Metadata
    failures: Sequence[Finding]
    tree: Callable[[], "xr.DataTree"] | None

    @property
    def variables(self) -> list[str]:
        return [quantity.name for quantity in self.metadata.variables]


def has_times(kind: str | None, metadata: Metadata) -> bool:
    """Tell whether a file's data has times of its own."""
    # An image's time is only that of its arrival.
    return kind != "image" and metadata.start is not None


def difference(new: Version, old: Version) -> str | None:
    """Say why `new` is not a new version of `old`, in a clause about `old`. None if it is one."""
    if new.kind != old.kind:
        return f"which is of another kind ({old.kind})"
    if new.source.is_in_another_folder_than(old.source):
        return "which came from another folder"
    if not has_times(old.kind, old.metadata) and new.source.parent != old.source.parent:
        return "which has no times and came from another path"
    is_timed = has_times(old.kind, old.metadata) or has_times(new.kind, new.metadata)
    missing = _missing_from_metadata(new, old) if is_timed else None
    if missing := missing or _missing_from_arrays(new, old, is_timed):
        return f"whose {missing} it does not have"
    return None


def new_failures(new: Version, old: Version) -> list[Finding]:
    """Return the checks that `new` failed on data for which `old` passed them."""
    added = set(new.variables) - set(old.variables)
    return [
        failure
        for failure in new.failures
        if failure.variable not in added
        and not any(_are_alike(failure, other) for other in old.failures)
    ]


def _are_alike(one: Finding, other: Finding) -> bool:
    """Tell whether two findings are of the same check and variable.

    A finding that was recorded without its variable's name is matched by position.
    """
    if one.variable and other.variable:
        return (one.check, one.variable) == (other.check, other.variable)
    return (one.check, one.position) == (other.check, other.position)


def _missing_from_metadata(new: Version, old: Version) -> str | None:
    ours, theirs = new.metadata, old.metadata
    if theirs.start and theirs.end:
        if not (ours.start and ours.end):
            return "times"
        if max(ours.start - theirs.start, theirs.end - ours.end) >= _TIME_MARGIN:
            return "times"
    if theirs.box and not (ours.box and ours.box.covers(theirs.box, _DEGREES_MARGIN)):
        return "place"
    present = set(new.variables)
    if absent := [name for name in old.variables if name not in present]:
        return f"variables ({listed(absent)})"
    for subject in SUBJECTS:
        values = {each.attributes.get(subject) for each in (ours, theirs)}
        if len(values - {None}) > 1:
            return f"{subject} ({theirs.attributes[subject]})"
    return None


def _missing_from_arrays(new: Version, old: Version, is_timed: bool) -> str | None:
    if not (new.tree and old.tree):
        return None
    from rainshed.store.trees.comparing import find_missing, misses_undecoded_times

    try:
        if not is_timed:
            return "times" if misses_undecoded_times(new.tree(), old.tree()) else None
        # A box stands for a grid, which a new version may refine.
        return find_missing(new.tree(), old.tree(), skip_grid=old.metadata.box is not None)
    except DataLostError:
        return None  # Sending a file again is how a damaged store is repaired.
