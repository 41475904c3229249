"""One file, from bytes to staged chunks. No array leaves here: only what is known of them."""

import errno
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import xarray as xr

from rainshed.decoders.cf import describe
from rainshed.decoders.contract import Item, Source
from rainshed.decoders.registry import decoder_for
from rainshed.decoders.unpacking import unpacked
from rainshed.errors import BadInputError, PassingError
from rainshed.fields import Field
from rainshed.findings import Finding
from rainshed.geography import enclosing
from rainshed.metadata import Metadata, Statistics
from rainshed.store.roots import Root, flush
from rainshed.store.runs.staging import FieldStager, StagedField, statistics_of
from rainshed.store.trees import write_tree

# Faults of the machine, which say nothing about the file.
_PASSING_ERRNOS = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.ESTALE),
    *(errno.EACCES, errno.EMFILE, errno.ENFILE),
}


@dataclass
class Decoded:
    """Staged fields, or a staged store in `tree`. `dataset` is what the content suggests."""

    kind: str | None = None
    dataset: str | None = None
    metadata: Metadata = field(default_factory=Metadata)
    statistics: list[Statistics] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    fields: list[StagedField] = field(default_factory=list)
    tree: Path | None = None


def refused(check: str, message: str, kind: str | None = None) -> Decoded:
    return Decoded(kind, findings=[Finding("quarantine", check, message)])


def decode_file(source: Source, store: Root, folder: Path, progress: Callable[[], None]) -> Decoded:
    """Whatever is wrong with the file becomes a finding. Raises PassingError if the disk fails."""
    decoded = Decoded()
    try:
        folder.mkdir(parents=True)
        source = replace(source, path=unpacked(source.path, folder, progress))
        decoder = decoder_for(source.path)
        decoded.kind = decoder.name
        stager = FieldStager(store, folder)
        for item in decoder.decode(source):
            _stage(item, decoded, stager, folder, progress)
            progress()
        flush(chunk for staged in decoded.fields for chunk in staged.chunks)
        flush([*decoded.tree.rglob("*"), decoded.tree] if decoded.tree else ())
        store.sync()
    except BadInputError as error:
        return refused("format", str(error), decoded.kind)
    except PassingError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _PASSING_ERRNOS:
            raise PassingError(f"it could not be staged ({error})") from error
        message = f"the {decoded.kind} decoder failed on it ({error!r}); it may be corrupt"
        return refused("decoder", message, decoded.kind)
    if not decoded.statistics and not any(f.severity == "quarantine" for f in decoded.findings):
        decoded.findings.append(Finding("quarantine", "format", "it holds no data; send it again"))
    quantities = dict.fromkeys(statistics.quantity for statistics in decoded.statistics)
    if decoded.fields:
        decoded.metadata = replace(decoded.metadata, variables=tuple(quantities))
    return decoded


def _stage(
    item: Item, decoded: Decoded, stager: FieldStager, folder: Path, progress: Callable[[], None]
) -> None:
    if isinstance(item, Finding):
        decoded.findings.append(item)
    elif isinstance(item, Field) and not decoded.tree:
        decoded.fields.append(stager.stage(item))
        decoded.statistics.append(statistics_of(item))
        decoded.metadata = _including(decoded.metadata, item)
    elif isinstance(item, xr.Dataset | xr.DataTree) and not decoded.tree and not decoded.fields:
        tree = item if isinstance(item, xr.DataTree) else xr.DataTree(item)
        decoded.dataset = item.encoding.get("dataset")
        decoded.tree = folder / "tree"
        decoded.statistics, storing = write_tree(tree, decoded.tree, progress)
        decoded.metadata, describing = describe(tree)
        decoded.findings += [*storing, *describing]
    else:
        raise TypeError("a decoder must yield one Dataset or DataTree, or else fields")


def _including(metadata: Metadata, field: Field) -> Metadata:
    institution = field.attributes.get("institution")
    return Metadata(
        start=min(metadata.start or field.start, field.start),
        end=max(metadata.end or field.end, field.end),
        box=enclosing(box for box in (metadata.box, field.grid.box) if box),
        attributes=metadata.attributes or ({"institution": institution} if institution else {}),
    )
