"""Lets ecCodes read NCEP's staggered grids, whose templates it lacks.

Each is laid out as a latitude-longitude grid is, with its centre in place of its last point.
"""

from rainshed.decoders.grib.handle import Handle
from rainshed.decoders.grib.messages import Message
from rainshed.decoders.grib.models import NCEP

E_GRID, B_GRID = "ncep_e_grid", "ncep_b_grid"
# By edition and template number.
_GRID_TYPES = {(1, 203): E_GRID, (1, 205): B_GRID, (2, 32768): E_GRID}


class _Relabelled(Handle):
    """A handle on a copy of the message that has grid template 0."""

    def __init__(self, message: Message, template: slice, grid_type: str) -> None:
        data = bytearray(message.data)
        data[template] = bytes(template.stop - template.start)
        super().__init__(Message(message.label, bytes(data), message.sections))
        self._grid_type = grid_type

    def text(self, key: str) -> str | None:
        return self._grid_type if key == "gridType" else super().text(key)


def handle_for(message: Message) -> Handle:
    """Open a message of one field for reading. The handle must not be written out."""
    sections = message.sections
    if message.edition == 1:
        centre, start = sections[1][4], 8 + len(sections[1]) + 5
        template = slice(start, start + (2 in sections))
    else:
        centre = int.from_bytes(sections[1][5:7])
        start = 16 + len(sections[1]) + len(sections.get(2, b"")) + 12
        template = slice(start, start + 2)
    grid_type = _GRID_TYPES.get((message.edition, int.from_bytes(message.data[template])))
    if grid_type and centre == NCEP:
        return _Relabelled(message, template, grid_type)
    return Handle(message)
