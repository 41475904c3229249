"""Where a root is: a folder, or a place in a bucket."""

import re
from collections.abc import Mapping
from pathlib import Path


def checked_location(text: str) -> str:
    """As someone typed it, less what would make one place look like two."""
    scheme, is_url, rest = text.strip().partition("://")
    if not is_url:
        return str(Path(scheme))
    if scheme.lower() != "s3" or not re.fullmatch(r"[\w.-]+(/[^?*\[]*)?", rest):
        raise ValueError("give a folder or s3://bucket/prefix, with credentials in AWS_ variables")
    return f"s3://{rest.rstrip('/')}"


class Locations(dict[str, str]):
    """Each root's place, by name. A name that is not listed is a place itself.

    So a root that has left the configuration can still be read, and a relative one moves with
    its home.
    """

    def __init__(self, home: Path, named: Mapping[str, str]) -> None:
        self._home = home
        super().__init__({name: self.__missing__(place) for name, place in named.items()})

    def __missing__(self, place: str) -> str:
        return place if "://" in place else str((self._home / Path(place).expanduser()).resolve())

    def __reduce__(self) -> tuple[type["Locations"], tuple[Path, dict[str, str]]]:
        return Locations, (self._home, dict(self))
