"""Converting images to PNG."""

import io
import re
from pathlib import Path
from typing import IO, TYPE_CHECKING

from rainshed.decoders import envelopes
from rainshed.decoders.image import reading_image
from rainshed.errors import BadInputError
from rainshed.filters.content import mapped
from rainshed.filters.contract import Input, Output
from rainshed.filters.sundew import split_extension

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow holds every frame of an animation while it writes one.
MAX_ANIMATED_PIXELS = 100_000_000

_SPELLINGS = {"GIF": "gif", "JPEG": "jpe?g", "TIFF": "tiff?", "BMP": "bmp", "PNG": "png"}
_SUFFIX = re.compile(rf"\.(?:{'|'.join(_SPELLINGS.values())})\Z", re.IGNORECASE)
_SIGNATURES = (b"GIF8", b"\xff\xd8\xff", b"II", b"MM", b"BM", b"\x89PNG")
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
_TIFF_BITS_PER_SAMPLE = 258


def to_png(product: Input) -> Output:
    """Convert a GIF, JPEG, TIFF or BMP to a PNG with the same pixels."""
    import PIL.Image

    with reading_image(), _without_envelope(product.path) as stream:
        try:
            image = PIL.Image.open(stream, formats=list(_SPELLINGS))
        except PIL.UnidentifiedImageError:
            cause = "it is not a GIF, JPEG, TIFF, BMP or PNG that can be read"
            raise BadInputError(cause, remedy="route only those here") from None
        name = _png_name(product.name, image.format or "")
        if image.format != "PNG":
            return Output(name, _encoded(image))
        # Written again, a PNG with 16-bit colour would come out with 8.
        image.verify()
        stream.seek(0)
        return Output(name, stream.read())


def _without_envelope(path: Path) -> IO[bytes]:
    with mapped(path) as content:
        head = content[:1024]
        # An image's comment may quote a heading, and a heading may begin as a signature does.
        is_bare = head.startswith(_SIGNATURES) and not re.match(rb"[A-Z]{4}\d{0,2} ", head)
        if is_bare or envelopes.preamble(head) is None:
            return path.open("rb")
        first, *others = envelopes.split(content)
        if others:
            raise BadInputError("it holds several bulletins; pass it through split_bulletins first")
        return io.BytesIO(content[first.start : first.end])


def _encoded(image: "Image") -> bytes:
    png = io.BytesIO()
    frame_count = getattr(image, "n_frames", 1)
    if frame_count == 1:
        _require_png_mode(image)
        image.save(png, "PNG", exif=image.info.get("exif"))
    elif image.format == "GIF":
        _write_animation(image, frame_count, png)
    else:
        raise BadInputError(
            f"it has {frame_count} pages, and a PNG has one", remedy="send each on its own"
        )
    return png.getvalue()


def _require_png_mode(image: "Image") -> None:
    if image.mode not in _PNG_MODES:
        raise BadInputError(
            f"a PNG cannot hold its pixels (mode {image.mode})",
            remedy="convert it with the command filter",
        )
    bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (8,))
    if max(bits) > 8 and not image.mode.startswith("I;16"):
        raise BadInputError(
            f"its {max(bits)}-bit colour would be cut to 8",
            remedy="convert it with the command filter",
        )


def _write_animation(image: "Image", frame_count: int, png: IO[bytes]) -> None:
    from PIL.ImageSequence import Iterator
    from PIL.PngImagePlugin import Disposal

    if frame_count * image.width * image.height > MAX_ANIMATED_PIXELS:
        raise BadInputError(
            f"its frames exceed {MAX_ANIMATED_PIXELS:,} pixels", remedy="send a shorter animation"
        )
    # GIF counts the repeats, and PNG the plays. To both, 0 is for ever.
    repeats = image.info.get("loop")
    plays = 1 if repeats is None else repeats and repeats + 1
    frames = [frame.convert("RGBA") for frame in Iterator(image)]
    # Pillow merges a frame with an equal one before it, unless their disposals differ.
    disposals = (Disposal.OP_NONE, Disposal.OP_BACKGROUND)
    frames[0].save(
        png,
        "PNG",
        save_all=True,
        append_images=frames[1:],
        duration=[frame.info.get("duration", 0) for frame in frames],
        disposal=[disposals[number % 2] for number in range(len(frames))],
        loop=plays,
    )


def _png_name(name: str, old_format: str) -> str:
    proper, extension = split_extension(name)
    field = rf"(?i)(?<=:){_SPELLINGS.get(old_format, 'png')}(?=:|\Z)"
    return f"{_SUFFIX.sub('', proper)}.png{re.sub(field, 'PNG', extension)}"
