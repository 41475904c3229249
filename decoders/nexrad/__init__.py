"""The decoders of NEXRAD and TDWR radar data: Level II volumes and Level III products.

For Level II start with `volume.py`, which gathers the rays from `archive.py` into `sweeps.py`.
`rays.py` has their layout.
For Level III start with `product.py`, which reads it with `packets.py`, and then uses `arrays.py`,
`annotations.py` and `codes.py`.
`model.py` and `bzip2.py` have what both share.
"""

import re
from collections.abc import Iterator

from rainshed.decoders.contract import FormatSummary, Item, Source
from rainshed.decoders.noaaport import product_start

# A volume's header, whose date starts with zeros, or a real-time chunk, which has none.
_LEVEL2 = re.compile(rb"(?:AR2V\d{4}|ARCHIVE2)\....\0\0|[\0\xff]...BZh[1-9]1AY&SY", re.DOTALL)
# The code, the date, the time, the length, two ids, the count of blocks and a divider;
# then the code again, or a status block.
_LEVEL3 = re.compile(
    rb"(\x00[\x10-\xff]|\x01.)..\x00[\x00\x01]..\x00.{7}\x00.\xff\xff.{10}\1"
    rb"|\x00\x02..\x00[\x00\x01]..\x00\x00.{8}\xff\xff\x00",
    re.DOTALL,
)


class Level2Decoder:
    """The decoder of Level II volumes and real-time chunks."""

    name = "nexrad2"
    format = FormatSummary("NEXRAD and TDWR Level II", "[a tree of sweeps](radar.md)", "NumPy")

    def recognises(self, head: bytes) -> bool:
        return bool(_LEVEL2.match(head))

    def decode(self, source: Source) -> Iterator[Item]:
        from rainshed.decoders.nexrad.volume import decode_volume

        return decode_volume(source)


class Level3Decoder:
    """The decoder of Level III products."""

    name = "nexrad3"
    format = FormatSummary(
        "NEXRAD and TDWR Level III", "[a product in physical units](radar.md)", "MetPy"
    )

    def recognises(self, head: bytes) -> bool:
        return bool(_LEVEL3.match(product_start(head)))

    def decode(self, source: Source) -> Iterator[Item]:
        from rainshed.decoders.nexrad.product import decode_product

        return decode_product(source)
