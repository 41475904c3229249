"""Choosing a decoder by a file's content."""

import logging
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points

from rainshed.decoders.bufr import BufrDecoder
from rainshed.decoders.contract import Decoder
from rainshed.decoders.envelopes import is_text
from rainshed.decoders.gini import GiniDecoder
from rainshed.decoders.grib.decoder import GribDecoder
from rainshed.decoders.image import ImageDecoder
from rainshed.decoders.lightning import NldnDecoder, UalfDecoder, UsplnDecoder
from rainshed.decoders.mcidas import McidasDecoder
from rainshed.decoders.netcdf import NetcdfDecoder
from rainshed.decoders.nexrad import Level2Decoder, Level3Decoder
from rainshed.decoders.text import BulletinDecoder
from rainshed.decoders.undecoded import UNDECODED_KINDS, UndecodedKind
from rainshed.decoders.unknown import describe_unknown
from rainshed.errors import BadInputError
from rainshed.headings import Heading

ENTRY_POINT_GROUP = "rainshed.decoders"
_BULLETINS = BulletinDecoder()
# Those with a signature at a fixed place come first. GRIB's is searched for.
BUILT_IN = (
    NetcdfDecoder(),
    ImageDecoder(),
    BufrDecoder(),
    Level2Decoder(),
    McidasDecoder(),
    NldnDecoder(),
    UsplnDecoder(),
    UalfDecoder(),
    GiniDecoder(),
    Level3Decoder(),
    GribDecoder(),
    _BULLETINS,
)

_log = logging.getLogger(__name__)


@cache
def installed() -> tuple[list[Decoder], list[str]]:
    """Return the decoders in the order in which they are asked, and why any did not load.

    Other packages' come first, so that one can take over a special case of a built-in format.
    """
    decoders: list[Decoder] = []
    faults = []
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        try:
            decoder = point.load()()
            if not isinstance(decoder, Decoder) or not isinstance(decoder.name, str):
                raise TypeError("a decoder needs a name, recognises() and decode()")
            decoders.append(decoder)
        except (Exception, SystemExit) as error:
            faults.append(f"the decoder {point.name} did not load ({error!r})")
            _log.warning("%s", faults[-1])
    return [*decoders, *BUILT_IN], faults


def decoder_by_name(name: str) -> Decoder:
    """Return the decoder with this lower-case name, or raise BadInputError."""
    decoders, faults = installed()
    if found := next((decoder for decoder in decoders if decoder.name.lower() == name), None):
        return found
    known = ", ".join(decoder.name for decoder in decoders)
    raise BadInputError(
        "; ".join([f"no decoder is called {name}", *faults]), remedy=f"name one of {known}"
    )


def is_for_a_plugin(head: bytes, named: str | None) -> bool:
    """Tell whether another package's decoder is named for this file, or recognises it."""
    plugins = [decoder for decoder in installed()[0] if decoder not in BUILT_IN]
    if named or not plugins:
        return any(decoder.name.lower() == named for decoder in plugins)
    for decoder in plugins:
        with suppress(Exception, SystemExit):  # `decoder_for` reports it.
            if decoder.recognises(head):
                return True
    return False


def decoder_for(
    head: bytes, heading: Heading | None = None, name: str = ""
) -> Decoder | UndecodedKind:
    """Return the first decoder that recognises a file, or else its kind if that is known.

    Other text with a heading is a bulletin.
    """
    if not head and not heading:
        raise BadInputError("it is empty", remedy="send it again")
    decoders, load_faults = installed()
    faults = list(load_faults)
    for decoder in decoders:
        try:
            if decoder.recognises(head):
                return decoder
        except (Exception, SystemExit) as error:
            faults.append(f"the decoder {decoder.name} failed to look at it ({error!r})")
            _log.warning("%s", faults[-1])
    if kind := next((each for each in UNDECODED_KINDS if each.fits(head, heading, name)), None):
        return kind
    if heading and is_text(head):
        return _BULLETINS
    look, remedy = describe_unknown(head)
    known = ", ".join(decoder.name for decoder in decoders)
    remedy = remedy or f"send a format that Rainshed reads ({known}), or install a decoder for it"
    cause = f"its format is unknown: it looks like {look}"
    raise BadInputError("; ".join([cause, *faults]), remedy=remedy)
