"""A product, and what can become of it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

LARGEST_PRODUCT_BYTES = 64 * 2**30


@dataclass(frozen=True)
class Product:
    """Bytes as they arrived, held under `raw_key` in the raw store. `checksum` is SHA-256."""

    identifier: str
    origin: str
    created: datetime
    size: int
    checksum: str
    raw_key: str
    feed: str = "EXP"


class Status(StrEnum):
    WAITING = "waiting"
    STORED = "stored"
    DUPLICATE = "duplicate"
    REPLACED = "replaced"
    QUARANTINED = "quarantined"
