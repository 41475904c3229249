"""Reads NCEP's extension of GRIB1's first section, which names an ensemble's member or product."""

from rainshed.decoders.grib.handle import Handle
from rainshed.decoders.grib.models import NCEP
from rainshed.fields import Key

_ENSEMBLE_APPLICATION = 1
_CONTROL, _NEGATIVE, _POSITIVE, _CLUSTER = 1, 2, 3, 4
_HIGH_RESOLUTION, _FULL_FIELD = 1, 1
_DERIVED = {_FULL_FIELD: "mean", 2: "weighted-mean"}
_LABELS, _PROBABILITY = slice(40, 44), slice(45, 55)


def extension_key(handle: Handle) -> Key:
    """Return `ensemble`, `number` and `product`, or nothing if the message has no extension."""
    section = handle.message.sections[1]
    if handle.edition != 1 or handle.code("centre") != NCEP or len(section) <= _LABELS.stop:
        return {}
    application, kind, number, product = section[_LABELS]
    if application != _ENSEMBLE_APPLICATION or handle.has("mars.class"):
        return {}
    qualifiers = {
        "high-resolution": (kind, number) == (_CONTROL, _HIGH_RESOLUTION),
        "negative": kind == _NEGATIVE,
        f"cluster{number}": kind == _CLUSTER,
        # The parameter, the kind of probability and its two limits.
        f"probability-{section[_PROBABILITY].hex()}": any(section[_PROBABILITY]),
    }
    if kind in (_CONTROL, _NEGATIVE, _POSITIVE) and product == _FULL_FIELD:
        key = {"ensemble": "members", "number": "0" if kind == _CONTROL else str(number)}
    else:
        key = {"ensemble": _DERIVED.get(product, f"derived{product}")}
    words = "_".join(word for word, applies in qualifiers.items() if applies)
    return key | ({"product": words} if words else {})
