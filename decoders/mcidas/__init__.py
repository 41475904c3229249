"""The decoder of McIDAS AREA files, plain or compressed with PNG as on the UNIWISC feed.

`area.py` reads the directory and the counts, and `navigation.py` places them on the Earth.
"""

import re
from collections.abc import Iterator

from rainshed.decoders.contract import FormatSummary, Item, Source

# The directory's first two words are 0 and 4, and its eleventh is 1, 2 or 4, in either byte order.
_DIRECTORY = re.compile(rb"\0{7}\x04.{32}\0{3}[\1\2\4]|\0{4}\x04\0{3}.{32}[\1\2\4]\0{3}", re.DOTALL)


class McidasDecoder:
    """The decoder of McIDAS AREA files."""

    name = "mcidas"
    format = FormatSummary(
        "McIDAS AREA, plain or with PNG", "[an image](satellite.md#mcidas-area)", "Pillow"
    )

    def recognises(self, head: bytes) -> bool:
        return bool(_DIRECTORY.match(head))

    def decode(self, source: Source) -> Iterator[Item]:
        from rainshed.decoders.mcidas.area import read_area

        yield from read_area(source.path)
