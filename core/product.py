"""A product, and what can become of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

LARGEST_PRODUCT_BYTES = 64 * 2**30
LONGEST_NAME = 255


@dataclass(frozen=True)
class Product:
    """Bytes as they arrived, held under `raw_key` in the raw store. `checksum` is SHA-256.

    `folder` is where it lay below a watched folder, or in an archive. Repeats have the same
    `signature`. `filters` are those that it and its forebears came out of, the earliest first.
    `source` is the site that it was first relayed from, if any.
    """

    identifier: str
    name: str
    origin: str
    created: datetime
    size: int
    checksum: str
    raw_key: str
    feed: str = "EXP"
    sequence: int = 0
    folder: str = ""
    signature: str | None = None
    filters: Sequence[str] = ()
    source: str = ""

    @property
    def file_name(self) -> str:
        """A product of LDM's is named by its identifier, whose slashes are not folders."""
        return self.name.replace("/", "_")

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.file_name}" if self.folder else self.file_name


class Status(StrEnum):
    WAITING = "waiting"
    STORED = "stored"
    DUPLICATE = "duplicate"
    REPLACED = "replaced"
    QUARANTINED = "quarantined"
    PURGED = "purged"
    WIPED = "wiped"
    WITHDRAWN = "withdrawn"
    VANISHED = "vanished"
    ROUTED = "routed"
    UNMATCHED = "unmatched"
    UNPACKED = "unpacked"
    JOINED = "joined"
    KEPT = "kept"
