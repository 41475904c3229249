"""The GRIB decoder, which turns a file into fields, one at a time."""

from collections.abc import Iterator

from rainshed.decoders.contract import FormatSummary, Source
from rainshed.decoders.grib.messages import Message, holds_grib, read_messages
from rainshed.decoders.grib.values.expansion import ExpansionLimit
from rainshed.errors import BadInputError
from rainshed.fields import Field
from rainshed.findings import Finding


class GribDecoder:
    """The decoder of GRIB. It yields every readable field, and a finding for each other one."""

    name = "grib"
    format = FormatSummary("GRIB 1 and 2", "[fields, in a store per run](grib.md)", "ecCodes")

    def recognises(self, head: bytes) -> bool:
        return holds_grib(head)

    def decode(self, source: Source) -> Iterator[Field | Finding]:
        # ecCodes is slow to load, and is of no use for files in other formats.
        from rainshed.decoders.grib.fields import read_field

        position = 0
        warned_grids: set[str] = set()
        limit = source.expansion_limit or ExpansionLimit(source.path)
        with source.path.open("rb") as file:
            for message in read_messages(file):
                if not isinstance(message, Message):
                    yield message
                    continue
                try:
                    limit.check(message)
                    with source.part(message.label):
                        field, warning = read_field(message, position, source.name)
                except BadInputError as error:
                    yield error.finding("message", message.label, part=message.label)
                    continue
                yield field
                if warning and field.grid.name not in warned_grids:
                    warned_grids.add(field.grid.name)
                    yield Finding("warn", "grid", warning, position)
                position += 1
