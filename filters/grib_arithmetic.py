"""Finding GRIB fields that belong together, and packing what is computed from them."""

import io
import os
import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any

import eccodes
import numpy as np
from numpy.typing import NDArray

from rainshed.decoders.grib.handle import EccodesError, Handle, undecodable
from rainshed.decoders.grib.levels import level_of
from rainshed.decoders.grib.messages import Message, read_messages
from rainshed.decoders.grib.models import model_key
from rainshed.decoders.grib.products import member_key, product_key
from rainshed.decoders.grib.times.validity import period_of
from rainshed.decoders.grib.values.unpacking import check_sizes, read_values
from rainshed.errors import BadInputError
from rainshed.filters.contract import Input
from rainshed.filters.grib import messages_of

_BITS_PER_VALUE = 16
_MISSING = 1e30
_STATISTIC = re.compile("probability|percentile|quantile|error|climatology|statistic")


def paired_fields(product: Input, partners: Mapping[str, str]) -> Iterator[tuple[Message, Message]]:
    """Yield the fields of each name and its partner that share run, time, level, member and grid.

    Statistics and spectral fields are left out: arithmetic point by point is wrong for them.
    """
    firsts = {second: first for first, second in partners.items()}
    others = {**partners, **firsts}
    # One parameter may come at every step and level before the other, so they wait on disk.
    waiting: dict[Hashable, tuple[str, int, int]] = {}
    with TemporaryFile() as spool:
        for message in messages_of(product, split_fields=True):
            with _opened(message) as handle:
                name = handle.text("shortName") or ""
                if name not in others or not _holds_plain_values(handle):
                    continue
                place = _place(handle)
            if partner := waiting.pop((others[name], place), None):
                earlier = _reread(spool, *partner)
                yield (message, earlier) if name in partners else (earlier, message)
            else:
                offset = spool.seek(0, os.SEEK_END)
                waiting[name, place] = message.label, offset, spool.write(message.data)


def values_of(message: Message) -> NDArray[np.float32]:
    """Return a field's values in the order of the message, with NaN where missing."""
    with _opened(message) as handle:
        check_sizes(handle)
        return read_values(handle)


def repack(message: Message, values: NDArray[Any], **keys: int) -> bytes:
    """Return a copy of a message with other values, and with these ecCodes keys changed."""
    is_missing = ~np.isfinite(values)
    packing = {
        "missingValue": _MISSING,
        "packingType": "grid_simple",
        "bitmapPresent": int(is_missing.any()),
        "decimalScaleFactor": 0,
        "bitsPerValue": _BITS_PER_VALUE,
    }
    with _opened(message) as handle:
        for key, value in (packing | keys).items():
            eccodes.codes_set(handle.id, key, value)
        eccodes.codes_set_values(handle.id, np.where(is_missing, _MISSING, values.astype(float)))
        return bytes(eccodes.codes_get_message(handle.id))


@contextmanager
def _opened(message: Message) -> Iterator[Handle]:
    try:
        with Handle(message) as handle:
            yield handle
    except BadInputError as error:
        raise BadInputError(f"{message.label} {error}") from None
    except (EccodesError, UnicodeError) as error:
        raise BadInputError(f"{message.label} {undecodable(error)}") from None


def _holds_plain_values(handle: Handle) -> bool:
    key = product_key(handle)
    return (
        handle.text("stepType") == "instant"
        and handle.text("gridType") != "sh"
        and "ensemble" not in key
        and not _STATISTIC.search(key.get("product", ""))
    )


def _place(handle: Handle) -> Hashable:
    """Return all that tells a field from others in the catalogue, except its parameter."""
    key = model_key(handle) | level_of(handle)[0] | product_key(handle) | member_key(handle)
    key |= period_of(handle).key()
    return handle.edition, handle.text("md5GridSection"), frozenset(key.items())


def _reread(spool: IO[bytes], label: str, offset: int, length: int) -> Message:
    spool.seek(offset)
    (message,) = read_messages(io.BytesIO(spool.read(length)))
    assert isinstance(message, Message)
    return Message(label, message.data, message.sections)
