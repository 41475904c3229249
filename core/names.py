"""Names that come from outside, made safe to use in paths and in the catalogue."""

import re
from collections.abc import Container
from itertools import count

from rainshed.errors import SettingsError

_LONGEST_BYTES = 120


def slug(text: str) -> str:
    """One harmless path component that still resembles `text`."""
    safe = re.sub(r"[^\w.+-]+", "-", text).lstrip("._-")
    return safe.encode()[:_LONGEST_BYTES].decode(errors="ignore") or "unnamed"


def unused(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3` ... that is not taken."""
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


def storable(text: str) -> str:
    """Text that Postgres accepts: NUL and bytes that are not UTF-8 are spelt out."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def checked_dataset(name: str) -> str:
    """A dataset's name as someone typed it."""
    if name != slug(name):
        raise SettingsError(
            f"{name!r} cannot name a dataset. Use letters, digits and . _ + -, "
            f"as in {slug(name)!r}."
        )
    return name


def dataset_from_file_name(name: str) -> str:
    """The name up to its first underscore or, if it has none, without its extensions."""
    stem = re.sub(r"(\.[A-Za-z][A-Za-z0-9]{0,4})?(\.gz|\.bz2)*$", "", name, count=1)
    return slug(stem.lstrip("_").partition("_")[0])


def station_id(text: str) -> str:
    """In capitals, and with the zeros that a spreadsheet takes off the front of a WMO number.

    A WIGOS identifier is known by its last part, as it is in BUFR.
    """
    text = re.sub(r"^\d+-\d+-\d+-", "", text)
    return text.zfill(5) if text.isdecimal() else text.upper()
