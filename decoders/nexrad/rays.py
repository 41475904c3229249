"""The layout of the two messages that hold a Level II ray: 31, and 1 in volumes before 2008.

Consecutive rays nearly always have the same layout. So it is read from the first of them, and the
values of them all are views of one array, which has a row of bytes for each message.
The offsets are those of the interface control document (2620002), as in MetPy's `Level2File`.
"""

import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Messages = NDArray[np.uint8]

DEGREES_PER_STEP = 360 / 2**16
_DAY_MILLISECONDS = 86_400_000
_NYQUIST_STEP = 0.01
# The low four bits of a ray's status.
_STARTS_SWEEP = np.isin(np.arange(16), (0, 3, 5))
_ENDS_SWEEP, _ENDS_VOLUME = 2, 4
# A real ray has at most ten.
_MAX_BLOCKS = 255


def _fields(**fields: tuple[str, int]) -> np.dtype[Any]:
    """Return a structured type from the type and the offset of each field."""
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets})


_HEADER = _fields(
    milliseconds=(">u4", 4),
    day=(">u2", 8),
    number=(">u2", 10),
    azimuth=(">f4", 12),
    status=("u1", 21),
    elevation=(">f4", 24),
)
_LEGACY_HEADER = _fields(
    milliseconds=(">u4", 0),
    day=(">u2", 4),
    azimuth=(">u2", 8),
    number=(">u2", 10),
    status=("u1", 13),
    elevation=(">u2", 14),
)
_NYQUIST, _LEGACY_NYQUIST = 16, 60
_LEGACY_LAYOUT = struct.Struct(">16xH2h4H6x5H")
_LEGACY_VELOCITY_SCALES = {2: 2.0, 4: 1.0}
_LAYOUT = struct.Struct(">4s12xB5xB7xH")
_VOLUME_BLOCK = struct.Struct(">8x2fhH20xH2x")
_MOMENT_BLOCK = struct.Struct(">x3s4x3H5xB2f")


class Coding(NamedTuple):
    """The gates and packing of a moment, whose value is (level - offset) / scale."""

    first: int
    width: int
    scale: float
    offset: float
    bits: int


class VolumeConstants(NamedTuple):
    """The radar's position in degrees and metres, as it was sent, and its coverage pattern."""

    latitude: float
    longitude: float
    site_altitude: int
    feedhorn_height: int
    pattern: int


class RayHeaders(NamedTuple):
    """What each ray says of itself. `time` is in milliseconds since 1970."""

    time: NDArray[np.int64]
    number: NDArray[np.int64]
    status: NDArray[np.uint8]
    azimuth: NDArray[np.float64]
    elevation: NDArray[np.float64]
    nyquist: NDArray[np.float64]

    @property
    def starts_sweep(self) -> bool:
        return bool(_STARTS_SWEEP[self.status[0]])

    @property
    def ends_sweep(self) -> bool:
        return self.status[-1] in (_ENDS_SWEEP, _ENDS_VOLUME)

    @property
    def ends_volume(self) -> bool:
        return bool(self.status[-1] == _ENDS_VOLUME)


@dataclass(slots=True)
class Rays:
    """Consecutive rays of one sweep with one layout. A moment has a row of levels for each."""

    cut: int
    headers: RayHeaders
    moments: dict[str, tuple[Coding, NDArray[Any]]]
    pattern: int = 0
    radar: bytes = b""
    constants: VolumeConstants | None = None
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.headers.time)


def read_rays(messages: Messages) -> Rays:
    """Read the first message 31, and those after it that have its layout.

    Raises ValueError or struct.error if the first is corrupt.
    """
    first = messages[0].data
    radar, is_compressed, cut, count = _LAYOUT.unpack_from(first)
    if count > _MAX_BLOCKS:
        raise ValueError("too many blocks")
    pointers = struct.unpack_from(f">{count}I", first, _LAYOUT.size)
    warnings = ["a ray says that it is compressed"] if is_compressed else []
    if absent := pointers.count(0):
        warnings.append(f"a ray has only {count - absent} of its {count} blocks")

    layout = [16, 22, *range(30, _LAYOUT.size + 4 * count)]
    constants, nyquist, moments = None, None, {}
    for start in filter(None, pointers):
        kind = bytes(first[start : start + 4])
        layout += range(start, start + len(kind))
        if kind == b"RVOL":
            constants = VolumeConstants(*_VOLUME_BLOCK.unpack_from(first, start))
        elif kind == b"RRAD":
            nyquist = _values(messages, start + _NYQUIST, 1, 16)
        elif kind.startswith(b"D"):
            name, gates, near, width, bits, scale, offset = _MOMENT_BLOCK.unpack_from(first, start)
            end = start + _MOMENT_BLOCK.size
            layout += (*range(start + 8, start + 14), *range(start + 19, end))
            moments[name.strip().decode("ascii", "replace")] = (
                Coding(near, width, scale, offset, bits),
                _values(messages, end, gates, bits),
            )
        elif kind != b"RELV":
            what = f"of the unknown type {kind.decode('latin-1')!a}" if kind else "beyond its end"
            warnings.append(f"a ray has a block {what}")

    headers = _headers(messages, layout, _HEADER, 1, nyquist)
    moments = _of_first(len(headers.time), moments)
    return Rays(cut, headers, moments, 0, radar, constants, warnings)


def read_legacy_rays(messages: Messages) -> Rays:
    """Read the first message 1, and those after it that have its layout.

    Raises ValueError if the first is corrupt.
    """
    (cut, near, doppler_near, width, doppler_width, gates, doppler_gates, *rest) = (
        _LEGACY_LAYOUT.unpack_from(messages[0].data)
    )
    reflectivity, velocity, spectrum_width, resolution, pattern = rest
    moments = {}
    if gates and reflectivity:
        moments["REF"] = Coding(near, width, 2.0, 66.0, 8), _values(messages, reflectivity, gates)
    for name, start, scale in (
        ("VEL", velocity, _LEGACY_VELOCITY_SCALES.get(resolution & 0b111)),
        ("SW", spectrum_width, 2.0),
    ):
        if doppler_gates and start:
            if scale is None:
                raise ValueError("unknown velocity resolution")
            coding = Coding(doppler_near, doppler_width, scale, 129.0, 8)
            moments[name] = coding, _values(messages, start, doppler_gates)

    layout, nyquist = [*range(16, 30), *range(36, 44)], _values(messages, _LEGACY_NYQUIST, 1, 16)
    headers = _headers(messages, layout, _LEGACY_HEADER, DEGREES_PER_STEP, nyquist)
    return Rays(cut, headers, _of_first(len(headers.time), moments), pattern)


def count_alike(messages: Messages, columns: list[int]) -> int:
    """Count the messages up to the first that differs from the rest in one of these bytes."""
    compared = messages[:, columns]
    return _count_before((compared[1:] != compared[0]).any(axis=1))


def _count_before(is_different: NDArray[Any]) -> int:
    """Count the first message, and the later ones before the first that `is_different`."""
    return 1 + (int(is_different.argmax()) if is_different.any() else len(is_different))


def _headers(
    messages: Messages,
    layout: list[int],
    fields: np.dtype[Any],
    degrees_per_step: float,
    nyquist: NDArray[Any] | None,
) -> RayHeaders:
    """Return the headers of the rays up to a change in the `layout` bytes, or to a new sweep."""
    sent = messages[: count_alike(messages, layout), : fields.itemsize].view(fields)[:, 0]
    status = sent["status"] & 0x0F
    count = _count_before(_STARTS_SWEEP[status[1:]])
    sent = sent[:count]
    return RayHeaders(
        (sent["day"].astype(np.int64) - 1) * _DAY_MILLISECONDS + sent["milliseconds"],
        sent["number"].astype(np.int64),
        status[:count],
        sent["azimuth"].astype(np.float64) * degrees_per_step,
        sent["elevation"].astype(np.float64) * degrees_per_step,
        np.zeros(count) if nyquist is None else nyquist[:count, 0] * _NYQUIST_STEP,
    )


def _values(messages: Messages, start: int, count: int, bits: int = 8) -> NDArray[Any]:
    """Return a view of `count` unsigned numbers in each message."""
    size = bits // 8
    if size not in (1, 2, 4, 8) or start + count * size > messages.shape[1]:
        raise ValueError("values of no known size, or beyond the message")
    return messages[:, start : start + count * size].view(f">u{size}")


def _of_first(
    count: int, moments: dict[str, tuple[Coding, NDArray[Any]]]
) -> dict[str, tuple[Coding, NDArray[Any]]]:
    return {name: (coding, levels[:count]) for name, (coding, levels) in moments.items()}
