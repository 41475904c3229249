"""GIF, PNG and JPEG, which are checked and then kept as they are."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from rainshed.decoders.contract import FormatSummary, Item, Original, Source
from rainshed.errors import BadInputError
from rainshed.metadata import Metadata

if TYPE_CHECKING:
    import xarray as xr

_SIGNATURES = (b"GIF87a", b"GIF89a", b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")
_FORMATS = ("GIF", "PNG", "JPEG")
MAX_PIXELS = 2_000_000_000


class ImageDecoder:
    """The decoder of GIF, PNG and JPEG, which checks an image and yields the file itself."""

    name = "image"
    format = FormatSummary("GIF, PNG and JPEG", "the file itself", "Pillow")

    def recognises(self, head: bytes) -> bool:
        return head.startswith(_SIGNATURES)

    def decode(self, source: Source) -> Iterator[Item]:
        from PIL import Image, ImageSequence

        with reading_image(), Image.open(source.path, formats=_FORMATS) as image:
            image.verify()  # Loading checks no checksum of a PNG's pixels.
        with reading_image(), Image.open(source.path, formats=_FORMATS) as image:
            frames = 0
            for frames, frame in enumerate(ImageSequence.Iterator(image), 1):
                if frames * image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError(f"its frames exceed {MAX_PIXELS:,} pixels")
                frame.load()
            facts = {"format": image.format, "width": image.width, "height": image.height}
        attributes = {name: str(fact) for name, fact in (facts | {"frames": frames}).items()}
        # An image does not say when it is of, so the time that it was made stands in.
        metadata = Metadata(source.received, source.received, attributes=attributes)
        yield Original(source.path, f".{attributes['format'].lower()}", metadata)


@contextmanager
def reading_image() -> Iterator[None]:
    """Turn Pillow's errors for an image that is damaged or too large into BadInputError."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    except Image.DecompressionBombError as error:
        raise BadInputError(f"it is too large ({error})", remedy="send it in tiles") from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError) as error:
        if isinstance(error, OSError) and error.errno:  # An error of the disk.
            raise
        raise BadInputError(f"its image is damaged ({error})", remedy="send it again") from None


def open_image(stream: IO[bytes]) -> "xr.Dataset":
    """Return an image's pixels as RGB, or RGBA if it has transparency, by `frame` if several."""
    import numpy as np
    import xarray as xr
    from PIL import Image, ImageSequence

    with Image.open(stream, formats=_FORMATS) as image:
        bands = "RGBA" if image.has_transparency_data else "RGB"
        pixels = np.array([frame.convert(bands) for frame in ImageSequence.Iterator(image)])
    dataset = xr.Dataset({"image": (("frame", "y", "x", "band"), pixels)}, {"band": list(bands)})
    return dataset.isel(frame=0) if len(pixels) == 1 else dataset
