"""A typed view of one message, through ecCodes."""

import ctypes
from collections.abc import Iterator
from typing import Self

import eccodes
import numpy as np
from gribapi import gribapi  # type: ignore[import-untyped]

# Importing this also keeps ecCodes' log off stderr.
from rainshed.decoders.grib.handle import EccodesError

__all__ = ["BufrHandle", "EccodesError", "Value"]

Value = int | float | str | None

# An element is an integer times a power of ten. Any further digits are the product's error.
_DIGITS = 14
_free = ctypes.CDLL(None).free
_free.argtypes, _free.restype = [ctypes.c_void_p], None


class BufrHandle:
    """An open ecCodes handle on one BUFR message."""

    def __init__(self, data: bytes) -> None:
        self._id: int = eccodes.codes_new_from_message(data)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        eccodes.codes_release(self._id)

    def integer(self, key: str) -> int:
        return int(eccodes.codes_get_long(self._id, key))

    def integers(self, key: str) -> list[int]:
        return [int(number) for number in eccodes.codes_get_long_array(self._id, key)]

    def unpack(self, with_units: bool) -> None:
        eccodes.codes_set(self._id, "skipExtraKeyAttributes", int(not with_units))
        eccodes.codes_set(self._id, "unpack", 1)

    def units(self, key: str) -> str:
        return str(eccodes.codes_get_string(self._id, f"{key}->units"))

    def keys(self) -> Iterator[str]:
        """Yield every key in order. An element's is `#rank#name`, and its attributes follow."""
        iterator = eccodes.codes_bufr_keys_iterator_new(self._id)
        # The wrappers cost more than the calls, of which a file needs hundreds of thousands.
        pointer, library = gribapi.get_bufr_keys_iterator(iterator), gribapi.lib
        try:
            while library.codes_bufr_keys_iterator_next(pointer):
                name = library.codes_bufr_keys_iterator_get_name(pointer)
                yield gribapi.ffi.string(name).decode("latin-1")
        finally:
            eccodes.codes_bufr_keys_iterator_delete(iterator)

    def is_text(self, key: str) -> bool:
        return eccodes.codes_get_native_type(self._id, key) is str

    def values(self, key: str) -> list[Value]:
        """Return all the values of a key, with None for missing."""
        native = eccodes.codes_get_native_type(self._id, key)
        if native is str:
            return [_text(octets) for octets in self._strings(key)]
        numbers = np.asarray(eccodes.codes_get_double_array(self._id, key)).tolist()
        exact = {number: _exact(number, native is int) for number in set(numbers)}
        return [exact[number] for number in numbers]

    def _strings(self, key: str) -> list[bytes]:
        """Return a key's strings. ecCodes' wrapper fails on non-ASCII bytes, and leaks."""
        ffi, count = gribapi.ffi, eccodes.codes_get_size(self._id, key)
        pointers, size = ffi.new("char*[]", count), ffi.new("size_t*", count)
        handle = gribapi.get_handle(self._id)
        gribapi.GRIB_CHECK(gribapi.lib.grib_get_string_array(handle, key.encode(), pointers, size))
        strings = []
        for pointer in pointers[0 : size[0]]:
            strings.append(ffi.string(pointer) if pointer else b"")
            _free(int(ffi.cast("uintptr_t", pointer)))
        return strings


def _exact(number: float, is_integer: bool) -> int | float | None:
    if number == eccodes.CODES_MISSING_DOUBLE or not np.isfinite(number):
        return None
    if is_integer and number.is_integer():
        return int(number)
    return float(f"{number:.{_DIGITS}g}")


def _text(octets: bytes) -> str | None:
    octets = octets.strip(b"\xff")
    try:
        return octets.decode().strip() or None
    except UnicodeDecodeError:
        return octets.decode("latin-1").strip() or None
