"""Expands a message's descriptors, or says which table is lacking for that."""

from rainshed.decoders.bufr.handle import EccodesError, Handle
from rainshed.decoders.bufr.messages import Message
from rainshed.errors import BadInputError

_BLOCK_NUMBER = 1001  # Every master table has it.
_MOST_TRIED = 200
_REMEDY = (
    "add them to a folder that ECCODES_EXTRA_DEFINITION_PATH names, or upgrade ecCodes, "
    "and send the file again"
)


def expand(message: Message, handle: Handle) -> list[int]:
    try:
        return handle.integers("expandedCodes")
    except EccodesError as error:
        if lacking := _lacking(message, handle):
            raise BadInputError(
                f"needs BUFR tables that are missing: {lacking}; {_REMEDY}"
            ) from error
        raise


def _lacking(message: Message, handle: Handle) -> str | None:
    master = f"master table version {handle.integer('masterTablesVersionNumber')}"
    if number := handle.integer("masterTableNumber"):
        master += f" of discipline {number}"
    if not _is_known(message, _BLOCK_NUMBER):
        return f"{master} is not installed"
    # Replications and operators are in no table.
    listed = [code for code in dict.fromkeys(message.descriptors) if code // 100_000 in (0, 3)]
    for descriptor in listed[:_MOST_TRIED]:
        if not _is_known(message, descriptor):
            return (
                f"descriptor {descriptor:06} is not in {master}, nor in local table version "
                f"{handle.integer('localTablesVersionNumber')} of centre "
                f"{handle.integer('bufrHeaderCentre')}, "
                f"sub-centre {handle.integer('bufrHeaderSubCentre')}"
            )
    return None


def _is_known(message: Message, descriptor: int) -> bool:
    """ecCodes names an unknown descriptor only in its log, so each is tried alone."""
    try:
        with Handle(message.describing(descriptor)) as handle:
            return bool(handle.integers("expandedCodes"))
    except EccodesError:
        return False
