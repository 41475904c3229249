"""Sizes as people type them."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, ByteSize

_FORM = re.compile(r"\s*\d*\.?\d+\s*[a-z]*\s*", re.IGNORECASE | re.ASCII)


def _whole(given: Any) -> Any:
    """Pydantic stops at what it cannot read, and so takes "1,500GB" for one byte."""
    if isinstance(given, bool) or (isinstance(given, str) and not _FORM.fullmatch(given)):
        raise ValueError(f'{given!r} is not a size. Write one number and a unit, as in "1.5TB"')
    return given


Size = Annotated[ByteSize, BeforeValidator(_whole)]
