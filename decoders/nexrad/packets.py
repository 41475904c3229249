"""MetPy's reader of Level III, without the steps that make a Python number of every gate."""

from typing import Any

import numpy as np
from metpy.io.nexrad import Level3File, Level3XDRParser
from numpy.typing import NDArray

# A byte has the length of a run in its high four bits, and the data level in its low four.
_RUNS = [bytes([byte & 0x0F]) * (byte >> 4) for byte in range(256)]
_GENERIC_PACKET = 28


class _GenericParser(Level3XDRParser):  # type: ignore[misc]
    def unpack_int_array(self) -> NDArray[Any]:
        return np.asarray(self._buf.read_array(self.unpack_uint(), ">i4"))


class Level3Reader(Level3File):  # type: ignore[misc]
    """A `Level3File` whose rows of data levels are bytearrays or arrays, and not lists."""

    @staticmethod
    def _unpack_rle_data(data: bytes) -> bytearray:
        return bytearray().join([_RUNS[byte] for byte in data])

    def _unpack_generic(self, code: int, in_sym_block: bool) -> Any:
        if self._buffer.read_int(2, "big", signed=True):
            raise ValueError("a reserved halfword is not zero")
        size = self._buffer.read_int(4, "big", signed=True)
        return _GenericParser(self._buffer.read(size))(code)

    packet_map = Level3File.packet_map | {_GENERIC_PACKET: _unpack_generic}
