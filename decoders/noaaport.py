"""What NEXRAD, GINI and AREA files share: compression inside the format, and MetPy as a reader."""

import io
import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rainshed.errors import BadInputError
from rainshed.findings import Finding

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

_INPUT_BYTES = 2**14
_OPENING_BYTES = 256
_MAX_WARNINGS = 5
# NOAAPort repeats the heading inside the first frame, after a control block if there is one.
_INNER_HEADING = re.compile(
    rb"(?:\x40.{1,99}?)?[A-Z]{4}\d\d [A-Z0-9]{4} \d{6}(?: [A-Z]{3})?\r\r\n"
    rb"(?:(?P<awips_id>[A-Z0-9]{4,6}) *\r\r\n)?",
    re.DOTALL,
)
_metpy_warnings: ContextVar[list[str] | None] = ContextVar("metpy_warnings", default=None)


def product_start(head: bytes) -> bytes:
    """Return the first bytes of the product itself, whether or not it is in zlib frames."""
    if _starts_frame(head):
        try:
            head = zlib.decompressobj().decompress(head, _OPENING_BYTES)
        except zlib.error:
            return b""
    return _past_heading(head[:_OPENING_BYTES])[0]


def decompress_frames(content: bytes, limit: int) -> tuple[bytes, str | None]:
    """Return the product without its zlib frames, and the AWIPS id inside those.

    The caller checks that the product is complete.
    """
    plain, offset = bytearray(), 0
    while _starts_frame(content[offset : offset + 2]):
        frame = zlib.decompressobj()
        while not frame.eof and (piece := content[offset : offset + _INPUT_BYTES]):
            try:
                plain += frame.decompress(piece, limit + 1 - len(plain))
            except zlib.error as error:
                raise BadInputError(
                    f"a zlib frame in it is corrupt ({error})", remedy="send the file again"
                ) from None
            require_size_within(len(plain), limit)
            offset += len(piece) - len(frame.unused_data)
    return _past_heading(b"".join((plain, content[offset:])))


def png_rows(png: bytes, width: int, rows: int) -> bytes:
    """Return the rows that Unidata has compressed as a grey PNG. GINI's may add its end record."""
    from PIL.PngImagePlugin import PngImageFile

    try:
        PngImageFile(io.BytesIO(png)).verify()  # Loading checks no checksum of the pixels.
        with PngImageFile(io.BytesIO(png)) as image:
            if image.size not in ((width, rows), (width, rows + 1)) or image.mode != "L":
                raise BadInputError(
                    "its PNG image is not of the stated size", remedy="send the file again"
                )
            return image.tobytes()[: width * rows]
    except (OSError, SyntaxError, ValueError, EOFError, IndexError) as error:
        raise BadInputError(
            f"its PNG image is damaged ({error})", remedy="send the file again"
        ) from None


def require_size_within(size: int, limit: int) -> None:
    """Raise BadInputError if an unpacked size is over the limit."""
    if size > limit:
        raise BadInputError(
            f"it unpacks to more than {limit >> 20:,} MiB, which no real product of its kind does; "
            "it is corrupt or an archive bomb",
            remedy="check its source",
        )


@contextmanager
def metpy_reading() -> Iterator[list[str]]:
    """Gather the warnings that MetPy logs in this thread, and turn its errors into bad input."""
    for name in ("metpy.io.nexrad", "metpy.io.gini"):
        logger = logging.getLogger(name)
        logger.addFilter(_capture_warning)
        if not logger.isEnabledFor(logging.WARNING):
            logger.setLevel(logging.WARNING)
    logged: list[str] = []
    token = _metpy_warnings.set(logged)
    try:
        yield logged
    except (BadInputError, MemoryError):
        raise
    except Exception as error:  # MetPy fails with whatever the bad bytes happen to cause.
        cause = f"{type(error).__name__}: {error}".rstrip(": ")[:200]
        raise BadInputError(
            f"it is corrupt, or of a layout that MetPy cannot read ({cause})",
            remedy="send the file again",
        ) from error
    finally:
        _metpy_warnings.reset(token)


def as_findings(logged: list[str]) -> list[Finding]:
    """Return one finding that lists MetPy's warnings, or none if there are none."""
    distinct = list(dict.fromkeys(logged))
    if not distinct:
        return []
    more = len(distinct) - _MAX_WARNINGS
    listed = "; ".join(distinct[:_MAX_WARNINGS]) + (f"; and {more:,} more" if more > 0 else "")
    return [Finding("warn", "irregular", f"Part of it may be lacking, as MetPy reports: {listed}.")]


def _capture_warning(record: logging.LogRecord) -> bool:
    """Collect a warning of MetPy's during `metpy_reading`, and keep it out of the log."""
    logged = _metpy_warnings.get()
    if logged is not None and record.levelno >= logging.WARNING:
        logged.append(record.getMessage().removeprefix("No File: ")[:120].rstrip("."))
    return logged is None


def _starts_frame(head: bytes) -> bool:
    return head[:2] in (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")


def _past_heading(content: bytes) -> tuple[bytes, str | None]:
    if not (match := _INNER_HEADING.match(content)):
        return content, None
    return content[match.end() :], (match["awips_id"] or b"").decode() or None
