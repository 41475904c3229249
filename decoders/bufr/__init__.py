"""The BUFR decoder: every subset of every message becomes an observation.

`messages.py` finds the messages, and `observations.py`, the place to start, converts each.
`subsets.py` unpacks it, `identity.py` finds station, place and time, `quantities.py` fills the
columns, and `profiles.py` finds the levels of a sounding.
"""

from collections.abc import Iterator

from rainshed.decoders.bufr.messages import BufrMessage, holds_bufr, read_messages
from rainshed.decoders.contract import FormatSummary, Source
from rainshed.errors import BadInputError
from rainshed.findings import Finding
from rainshed.reports import Observation


class BufrDecoder:
    """The decoder of BUFR. It reads every valid message, and yields a finding for each other."""

    name = "bufr"
    format = FormatSummary("BUFR 3 and 4", "[observations and soundings](bufr.md)", "ecCodes")

    def recognises(self, head: bytes) -> bool:
        return holds_bufr(head)

    def decode(self, source: Source) -> Iterator[Observation | Finding]:
        # ecCodes is slow to load, and is of no use for files in other formats.
        from rainshed.decoders.bufr.observations import read_observations

        with source.path.open("rb") as file:
            for message in read_messages(file):
                if not isinstance(message, BufrMessage):
                    yield message
                    continue
                try:
                    with source.part(message.label):
                        items = read_observations(message, source)
                except BadInputError as error:
                    yield error.finding("message", message.label)
                    continue
                yield from items
