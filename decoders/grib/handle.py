"""A typed view of one message, through ecCodes."""

import os
import re
from decimal import Decimal
from typing import Any, Self

import eccodes
import numpy as np
from numpy.typing import NDArray

from rainshed.decoders.grib.messages import Message
from rainshed.errors import BadInputError

EccodesError: type[Exception] = eccodes.CodesInternalError

# ecCodes prints what it also raises. The file must stay open for as long as it may write to it.
_LOG = open(os.devnull, "w")  # noqa: PTH123, SIM115
eccodes.codes_context_set_logging(_LOG)

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")
_SIGN_BIT = 2**31


class Handle:
    """An open ecCodes handle. Its getters return None for a key that is absent or missing."""

    def __init__(self, message: Message) -> None:
        self.message = message
        self.edition = message.edition
        self.id: int = eccodes.codes_new_from_message(message.data)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        eccodes.codes_release(self.id)

    def has(self, key: str) -> bool:
        return bool(eccodes.codes_is_defined(self.id, key))

    def integer(self, key: str) -> int | None:
        if not self.has(key):
            return None
        value: int = eccodes.codes_get_long(self.id, key)
        return None if value == eccodes.CODES_MISSING_LONG else value

    def integers(self, key: str) -> list[int]:
        return eccodes.codes_get_long_array(self.id, key).tolist() if self.has(key) else []

    def code(self, key: str) -> int:
        """Return an integer that the message must have."""
        return int(eccodes.codes_get_long(self.id, key))

    def real(self, key: str) -> float:
        """Return a floating-point number that the message must have."""
        return float(eccodes.codes_get_double(self.id, key))

    def reals(self, key: str) -> NDArray[Any]:
        return np.asarray(eccodes.codes_get_double_array(self.id, key))

    def text(self, key: str) -> str | None:
        if not self.has(key):
            return None
        value: str = eccodes.codes_get_string(self.id, key).strip()
        return None if value in ("", "~", "unknown", "MISSING") else value

    def word(self, key: str) -> str | None:
        """Return a key's text, made safe for use in a path."""
        value = self.text(key)
        return value and _UNSAFE.sub("_", value)

    def scaled(self, quantity: str) -> Decimal | None:
        """Return the exact value of a GRIB2 pair, such as scaledValueOfX and scaleFactorOfX."""
        value = self.integer(f"scaledValueOf{quantity}")
        if value is None:
            return None
        # ecCodes reads some of these as unsigned, though producers set the sign bit.
        if value >= _SIGN_BIT:
            value = _SIGN_BIT - value
        return Decimal(value).scaleb(-(self.integer(f"scaleFactorOf{quantity}") or 0))


def undecodable(error: Exception) -> BadInputError:
    """Convert an error of ecCodes. The message follows the label of a GRIB message."""
    return BadInputError(
        "cannot be decoded: it is damaged, or uses a template that ecCodes does not know "
        f"({error})",
        remedy="send the file again, or upgrade ecCodes",
    )


def decimal_text(number: Decimal) -> str:
    """Format a number with no exponent and no trailing zeros."""
    return f"{number.normalize():f}"
