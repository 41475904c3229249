"""Single GRIB2 messages, which fill one run after another, step by step."""

import gzip
import io
import struct
from collections.abc import Sequence
from datetime import datetime
from itertools import count
from typing import NamedTuple

import eccodes
import numpy as np
from PIL import Image

from benchmarks.harness.idd.product import IddProduct, framed
from benchmarks.harness.idd.radars import echoes
from benchmarks.harness.trial import corpus

MRMS = "grib/MRMS_PrecipFlag_00.00_20260219-042400.grib2.gz"
RUN_MINUTES = 2

_MRMS_SHAPE = (3500, 7000)
_MRMS_HEIGHTS = range(100, 20_001, 100)


class SampleField(NamedTuple):
    """A message, the offsets of its step and its reference value, and its name on the IDD."""

    message: bytes
    step_offset: int
    reference_offset: int
    label: str


class Model:
    """Makes a model's messages. `identifier` is a template, and a `heading` gives an envelope."""

    def __init__(
        self, kind: str, fields: Sequence[SampleField], identifier: str, heading: str = ""
    ) -> None:
        self._kind, self._fields = kind, fields
        self._identifier, self._heading = identifier, heading
        self._run: datetime | None = None
        self._numbers = count()

    def __call__(self, now: datetime) -> IddProduct:
        run = now.replace(minute=now.minute - now.minute % RUN_MINUTES, second=0, microsecond=0)
        if run != self._run:
            self._run, self._numbers = run, count()
        step, which = divmod(number := next(self._numbers), len(self._fields))
        field = self._fields[which]
        content = bytearray(field.message)
        struct.pack_into(">HBBBBB", content, 28, *run.timetuple()[:6])
        struct.pack_into(">I", content, field.step_offset, step)
        if step:
            (reference,) = struct.unpack_from(">f", content, field.reference_offset)
            struct.pack_into(">f", content, field.reference_offset, reference * (1 + step / 2**16))
        heading = f"{self._heading} {run:%d%H%M}"
        identifier = self._identifier.format(
            heading=heading, run=run, step=step, label=field.label, number=number
        )
        body = framed(heading, bytes(content), number) if self._heading else bytes(content)
        return IddProduct(self._kind, identifier, body, identifier)


def fields_of(sample: str) -> list[SampleField]:
    """Return a sample's fields, each as a message, but for its statistics over time."""
    fields = []
    eccodes.codes_grib_multi_support_on()
    try:
        with corpus(sample).open("rb") as file:
            eccodes.codes_grib_multi_support_reset_file(file)
            while handle := eccodes.codes_grib_new_from_file(file):
                if eccodes.codes_get(handle, "productDefinitionTemplateNumber") == 0:
                    field = _field(handle)
                    fields.append(field._replace(label=f"{field.label} {len(fields)}"))
                eccodes.codes_release(handle)
    finally:
        eccodes.codes_grib_multi_support_off()
    return fields


def levels_of(sample: str, **keys: int) -> list[SampleField]:
    """Return a sample's first field on 20 pressure levels."""
    with corpus(sample).open("rb") as file:
        handle = eccodes.codes_grib_new_from_file(file)
    eccodes.codes_set_key_vals(handle, {"productDefinitionTemplateNumber": 0, **keys})
    eccodes.codes_set(handle, "typeOfLevel", "isobaricInhPa")
    return _on_levels(handle, range(50, 1001, 50))


def composites(*, has_echoes: bool) -> list[SampleField]:
    """Return the MRMS sample at many heights. With echoes it is a rate of rain, and larger."""
    handle = eccodes.codes_new_from_message(gzip.decompress(corpus(MRMS).read_bytes()))
    if has_echoes:
        eccodes.codes_set(handle, "parameterNumber", 1)
        head = eccodes.codes_get_message(handle)[: eccodes.codes_get(handle, "offsetSection7")]
        eccodes.codes_release(handle)
        handle = eccodes.codes_new_from_message(_with_echoes(head))
    return _on_levels(handle, _MRMS_HEIGHTS)


def _with_echoes(head: bytes) -> bytes:
    """Return the sample's sections before its data, with three radars' echoes added to its own."""
    sample = gzip.decompress(corpus(MRMS).read_bytes())
    with Image.open(io.BytesIO(sample[sample.index(b"\x89PNG") :])) as image:
        numbers = np.array(image).reshape(_MRMS_SHAPE)
    rain = np.tile(echoes(), (3, 1))
    region = numbers[700 : 700 + rain.shape[0], 3000 : 3000 + rain.shape[1]]
    np.copyto(region, rain, where=rain > 3)
    Image.fromarray(numbers).save(png := io.BytesIO(), "png")
    data = struct.pack(">IB", 5 + png.tell(), 7) + png.getvalue() + b"7777"
    return head[:8] + struct.pack(">Q", len(head) + len(data)) + head[16:] + data


def _on_levels(handle: int, levels: Sequence[int]) -> list[SampleField]:
    fields = []
    for level in levels:
        eccodes.codes_set(handle, "level", level)
        fields.append(_field(handle))
    eccodes.codes_release(handle)
    return fields


def _field(handle: int) -> SampleField:
    name, level, surface = (
        eccodes.codes_get(handle, key) for key in ("shortName", "level", "typeOfLevel")
    )
    return SampleField(
        bytes(eccodes.codes_get_message(handle)),
        eccodes.codes_get_offset(handle, "forecastTime"),
        eccodes.codes_get(handle, "offsetSection5") + 11,
        f"{name.upper()}/{level} {surface}",
    )
