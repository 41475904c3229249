"""The GRIB decoder: a file becomes fields, one at a time."""

from collections import Counter
from collections.abc import Iterator

from rainshed.decoders.contract import Source
from rainshed.decoders.grib.messages import Message, holds_grib, read_messages
from rainshed.errors import BadInputError
from rainshed.fields import Field
from rainshed.findings import Finding


class GribDecoder:
    """Keeps every whole field of a file, and names each one that it cannot read."""

    name = "grib"

    def recognises(self, head: bytes) -> bool:
        return holds_grib(head)

    def decode(self, source: Source) -> Iterator[Field | Finding]:
        # ecCodes is slow to load, and is of no use for files in other formats.
        from rainshed.decoders.grib.fields import read_field

        position = 0
        copies: Counter[str] = Counter()
        cautioned: set[str] = set()
        with source.path.open("rb") as file:
            for message in read_messages(file):
                if not isinstance(message, Message):
                    yield message
                    continue
                try:
                    with source.part(message.label):
                        field, caution = read_field(message, position)
                except BadInputError as error:
                    yield Finding("quarantine", "message", f"{message.label} {error}")
                    continue
                repeat = _number_repeat(field, copies)
                yield field
                if repeat:
                    yield repeat
                if caution and field.grid.name not in cautioned:
                    cautioned.add(field.grid.name)
                    yield Finding("warn", "grid", caution, position)
                position += 1


def _number_repeat(field: Field, copies: Counter[str]) -> Finding | None:
    """Give the field a key of its own if an earlier one has the same."""
    # The store files a field under `param`, so `paramid` does not keep two apart.
    identity = ",".join(f"{word}={text}" for word, text in field.key.items() if word != "paramid")
    copies[identity] += 1
    if copies[identity] == 1:
        return None
    field.key["repeat"] = str(copies[identity])
    return Finding(
        "warn",
        "repeat",
        f"field {field.position} ({field.key['param']}, step {field.key['step']}) has the same "
        f"key as an earlier field; both are kept, this one under repeat={copies[identity]}",
        field.position,
    )
