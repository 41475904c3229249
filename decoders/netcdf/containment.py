"""HDF5 can take its values from other files, which would be this machine's and not the sender's."""

from pathlib import Path

import h5py
from h5py import h5d, h5l, h5o

from rainshed.errors import PASSING_ERRNOS, BadInputError


def require_self_contained(path: Path) -> None:
    try:
        with h5py.File(path, "r", locking=False) as file:
            links: list[tuple[bytes, int]] = []
            file.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
            outward = next((name for name, sort in links if _leads_out(file, name, sort)), None)
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        if isinstance(error, OSError) and error.errno in PASSING_ERRNOS:
            raise
        raise BadInputError(
            f"the netCDF header cannot be read (HDF error: {error}): the file is truncated or "
            "corrupt. Send it again."
        ) from error
    if outward is not None:
        raise BadInputError(
            f"its variable or group {outward.decode(errors='replace')!r} lies in another file; "
            "send one that holds its own values, as nccopy makes"
        )


def _leads_out(file: h5py.File, name: bytes, sort: int) -> bool:
    if sort != h5l.TYPE_HARD:
        return bool(sort != h5l.TYPE_SOFT)
    if not isinstance(target := h5o.open(file.id, name), h5d.DatasetID):
        return False
    made = target.get_create_plist()
    if made.get_layout() == h5d.VIRTUAL:
        return any(made.get_virtual_filename(n) != "." for n in range(made.get_virtual_count()))
    return bool(made.get_external_count())
