"""The error for data that the catalogue lists, but that is missing or damaged in the store."""

from collections.abc import Iterator
from contextlib import contextmanager

from rainshed.errors import DataLostError


class DamagedFileError(Exception):
    """The bytes are not those that were written."""


@contextmanager
def reporting_loss(what: str) -> Iterator[None]:
    """Turn the errors of reading a missing or damaged object into DataLostError."""
    try:
        yield
    except (FileNotFoundError, DamagedFileError, ValueError) as error:
        state = "has gone" if isinstance(error, FileNotFoundError) else f"is damaged ({error})"
        raise DataLostError(
            f"{what} {state}.",
            remedy="If its file was replaced or purged, ask for it again; "
            "if not, run `rainshed verify --repair` or `rainshed retry NAME`.",
        ) from None
