"""Bytes to xarray. A decoder of your own needs only the names exported here."""

from rainshed.decoders.contract import Decoder, Source
from rainshed.errors import BadInputError
from rainshed.findings import Finding

__all__ = ["BadInputError", "Decoder", "Finding", "Source"]
