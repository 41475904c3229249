"""Splitting a GRIB product into its messages."""

import re
from collections.abc import Iterator

from rainshed.decoders.grib.messages import Message, read_messages
from rainshed.errors import BadInputError
from rainshed.filters.content import uncompressed
from rainshed.filters.contract import Input, Output
from rainshed.filters.sundew import split_extension

_SUFFIXES = re.compile(r"(?:\.gri?b[12]?)?(?:\.gz|\.bz2)*\Z", re.IGNORECASE)


def split_grib(product: Input) -> Iterator[Output]:
    """Split a GRIB file into its messages, byte for byte."""
    for number, message in enumerate(messages_of(product, split_fields=False), 1):
        yield Output(grib_name(product, f"{number:06d}", message.edition), message.data)


def messages_of(product: Input, *, split_fields: bool) -> Iterator[Message]:
    """Yield each message. Raises BadInputError at any damage that ingest would quarantine."""
    is_grib = False
    with uncompressed(product.path) as path, path.open("rb") as file:
        for item in read_messages(file, split_fields=split_fields):
            if isinstance(item, Message):
                is_grib = True
                yield item
            elif item.severity == "quarantine":
                raise BadInputError(item.message)
    if not is_grib:
        raise BadInputError("it holds no GRIB message", remedy="route only GRIB here")


def grib_name(product: Input, label: str, edition: int) -> str:
    """Return the name for a GRIB file that is made of this product."""
    proper, extension = split_extension(product.name)
    return f"{_SUFFIXES.sub('', proper)}.{label}.grib{edition}{extension}"
