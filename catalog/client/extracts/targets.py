"""Checks an export's path and format, and makes the output appear atomically."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rainshed.errors import RequestError
from rainshed.store.roots.flushing import flush

# A callback that gets the number of parts done, and their total.
Progress = Callable[[int, int], None]

_FORMATS = {
    **dict.fromkeys(("netcdf", "netcdf4", "nc", "nc4"), "netcdf"),
    **dict.fromkeys(("grib", "grib1", "grib2", "grb", "grb1", "grb2"), "grib"),
    "zarr": "zarr",
    "csv": "csv",
}


class ExportTarget(NamedTuple):
    path: Path
    format: str


def parse_target(path: str | os.PathLike[str], format: str | None) -> ExportTarget:
    """Resolve a path and its format. Raises RequestError if it cannot be written there."""
    if "://" in str(path):
        raise RequestError(f"{path} is a URL. Write to a local path, and copy it from there.")
    given = Path(path).expanduser()
    named = _FORMATS.get((format or given.suffix).strip().lstrip(".").lower())
    if named is None:
        cause = f"{format!r} is not a format" if format else f"{path} does not name its format"
        raise RequestError(
            f"{cause}. End the name in .nc, .zarr, .csv or .grib, or give the format: "
            "netcdf, zarr, csv or grib."
        )
    target = ExportTarget(given.resolve(), named)
    if not target.path.parent.is_dir():
        raise RequestError(f"There is no folder {target.path.parent}. Make it first.")
    _require_replaceable(target)
    return target


@contextmanager
def atomic_output(target: ExportTarget) -> Iterator[Path]:
    """Yield a path in a temporary folder, and rename it to the target if the block succeeds."""
    try:
        with tempfile.TemporaryDirectory(prefix=".rainshed-", dir=target.path.parent) as scratch:
            draft, former = Path(scratch, "draft"), Path(scratch, "former")
            yield draft
            flush([*draft.rglob("*"), draft])
            _require_replaceable(target)
            try:
                if target.path.is_dir():
                    target.path.rename(former)
                draft.replace(target.path)
            except BaseException:
                if former.exists() and not target.path.exists():
                    former.rename(target.path)
                raise
    except OSError as error:
        raise RequestError(f"{target.path} was not written: {error}") from error


def _require_replaceable(target: ExportTarget) -> None:
    path = target.path
    if not path.exists() or (path.is_file() and target.format != "zarr"):
        return
    documents = [path / name for name in ("zarr.json", ".zgroup") if (path / name).is_file()]
    if not documents or target.format != "zarr":
        wanted = "a Zarr store" if target.format == "zarr" else "a plain file"
        raise RequestError(f"{path} exists and is not {wanted}. Remove it or choose another name.")
    if b'"rainshed_layout"' in documents[0].read_bytes():
        raise RequestError(f"{path} is one of Rainshed's own stores. Choose another name.")
