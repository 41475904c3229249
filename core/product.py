"""A product, which is one arrival of bytes, and the statuses that its file can have."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal, TypedDict

LARGEST_PRODUCT_BYTES = 64 * 2**30
LONGEST_NAME = 255

# Where a creation time came from: `--received`, a WMO or Sundew name, a feed, or the clock.
CreatedFrom = Literal["stated", "name", "feed", "arrival"]
# How a product arrived. `feed` covers `insert`, LDM's stream, a relay and a filter's outputs.
WayIn = Literal["folder", "pull", "subscription", "feed"]


class Dates(TypedDict):
    """The fields of a product that tell the month of its bulletins, as `keep` takes them."""

    created: datetime
    created_from: CreatedFrom
    modified: datetime | None
    filed_under: str


@dataclass(frozen=True)
class Product:
    """Bytes as they arrived, held under `raw_key` in the raw store. `checksum` is SHA-256.

    `folder` is where it lay below a watched folder, or in an archive. Repeats have the same
    `signature`. `filters` are those that it and its ancestors came out of, the earliest first.
    `source` is the site that it was first relayed from, if any. `ldm_signature` is the one that it
    had in an LDM, if it came from one.

    `modified` is its file's modification time. `filed_under` is a path that stands above `folder`
    and may hold a date: the folder given to `ingest`, a pull's period, or an archive's name.
    One that ends in a slash includes `folder`.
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
    created_from: CreatedFrom = "arrival"
    modified: datetime | None = None
    filed_under: str = ""
    ldm_signature: str | None = None

    def inherited_dates(self, modified: datetime | None = None, folder: str = "") -> Dates:
        """Return the dates of a product made from this one, which may have its own `modified`."""
        return {
            "created": self.created,
            "created_from": self.created_from,
            "modified": modified or self.modified,
            "filed_under": filed_within(self.filed_under, self.folder, self.file_name, folder),
        }

    @property
    def file_name(self) -> str:
        """The name as a file's. LDM's identifiers hold slashes, which are not folders."""
        return self.name.replace("/", "_")

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.file_name}" if self.folder else self.file_name


def filing_path(filed_under: str, folder: str) -> str:
    """Return the whole path above a file, in which a date may stand."""
    return (filed_under if filed_under.endswith("/") else f"{filed_under}/{folder}").strip("/")


def filed_within(filed_under: str, folder: str, name: str, inner_folder: str) -> str:
    """Return `filed_under` for what was made of a file. The last slash says that it is complete."""
    parts = filter(None, [filing_path(filed_under, folder), name, inner_folder])
    return "/".join(parts) + "/"


class Status(StrEnum):
    """The status of a file in the catalogue."""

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
