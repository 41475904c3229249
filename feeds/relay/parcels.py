"""The format of a parcel: a line of JSON that lists products, then their bytes in that order.

A parcel holds many small products, or one large one.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from rainshed.config.relay import SITE_NAME
from rainshed.config.sections import DatasetName, Feed
from rainshed.errors import BadInputError, PassingError
from rainshed.feeds.relay.link_table import LogPosition, MissedProduct
from rainshed.feeds.relay.log import PAGE, ProductIdentity
from rainshed.names import storable
from rainshed.product import LARGEST_PRODUCT_BYTES, LONGEST_NAME, CreatedFrom

RELAY = "/relay"
MEDIA_TYPE = "application/octet-stream"
SMALL_BYTES = 2**20
MOST_BYTES = 8 * 2**20

_LONGEST_MANIFEST = 32 * 2**20

Text = Annotated[str, Field(max_length=4096), AfterValidator(storable)]
Name = Annotated[str, Field(max_length=LONGEST_NAME), AfterValidator(storable)]
SiteName = Annotated[str, Field(pattern=SITE_NAME)]
Position = Annotated[int, Field(ge=0, lt=2**63)]


class ManifestEntry(BaseModel):
    """One product in a manifest. If `missed` is set, it gives the reason, and no bytes follow."""

    position: Position
    mark: AwareDatetime
    identifier: Name
    name: Name
    feed: Feed
    origin: Text
    created: AwareDatetime
    size: int = Field(ge=0, le=LARGEST_PRODUCT_BYTES)
    checksum: str = Field(pattern="^[0-9a-f]{64}$")
    sequence: Position
    folder: Text
    filters: list[Name] = Field(max_length=100)
    source: SiteName
    dataset: DatasetName | None
    missed: Text | None = None
    # A site that does not say may have had only its clock.
    created_from: CreatedFrom = "arrival"
    modified: AwareDatetime | None = None
    filed_under: Text = ""
    ldm_signature: str | None = Field(None, pattern="^[0-9a-f]{32}$")

    @property
    def identity(self) -> ProductIdentity:
        return ProductIdentity(self.checksum, self.created, self.identifier)

    @property
    def log_position(self) -> LogPosition:
        return LogPosition(self.position, self.mark)

    @property
    def is_large(self) -> bool:
        return self.size > SMALL_BYTES and not self.missed

    def miss(self, reason: str) -> MissedProduct:
        return MissedProduct(
            self.identifier, self.feed, self.created, self.checksum, self.size, reason
        )


class Manifest(BaseModel):
    """The first line of a parcel.

    `position` and `mark` are the link's position after the parcel. The first `offset` bytes of a
    large product are left out, as the downstream has them. On the wire, `entries` is `labels`.
    """

    model_config = ConfigDict(populate_by_name=True)

    site: SiteName
    position: Position
    mark: AwareDatetime | None
    has_more: bool
    entries: list[ManifestEntry] = Field(alias="labels", max_length=PAGE)
    offset: Position = 0
    forgotten_after: AwareDatetime | None = None

    @property
    def log_position(self) -> LogPosition:
        return LogPosition(self.position, self.mark)

    def line(self) -> bytes:
        return self.model_dump_json(by_alias=True).encode() + b"\n"


class ResumePoint(BaseModel):
    """What a downstream has so far: its position, and `offset` bytes of the product `partial`."""

    site: SiteName
    position: Position | None = None
    mark: AwareDatetime | None = None
    partial: str | None = None
    offset: Position = 0

    @property
    def log_position(self) -> LogPosition | None:
        return None if self.position is None else LogPosition(self.position, self.mark)


def forgotten(after: datetime) -> MissedProduct:
    """Return the record of a gap in the upstream's log."""
    reason = "the upstream has forgotten products that it received after this time"
    return MissedProduct.gap(after, reason)


class ParcelReader:
    """Reads a parcel from its blocks. Raises PassingError if it ends early."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = iter(blocks)
        self._rest = memoryview(b"")

    def manifest(self) -> Manifest:
        line = bytearray()
        while b"\n" not in (block := self._next()):
            line += block
            if len(line) > _LONGEST_MANIFEST:
                break
        end, _, rest = block.partition(b"\n")
        self._rest = memoryview(rest)
        try:
            manifest = Manifest.model_validate_json(line + end)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ")
            raise BadInputError(f"It is not a parcel of Rainshed's ({cause}).") from None
        carried = [entry for entry in manifest.entries if not entry.missed]
        if len(manifest.entries) > 1 and (
            any(entry.is_large for entry in carried)
            or sum(entry.size for entry in carried) > MOST_BYTES + SMALL_BYTES
        ):
            raise BadInputError("A parcel holds one large product, or a few MiB of small ones.")
        return manifest

    def blocks(self, size: int) -> Iterator[memoryview]:
        while size:
            block = self._rest or memoryview(self._next())
            block, self._rest = block[:size], block[size:]
            size -= len(block)
            yield block

    def _next(self) -> bytes:
        if (block := next(self._blocks, None)) is None:
            raise PassingError("The parcel was cut off.")
        return block
