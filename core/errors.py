"""Every error that Rainshed raises on purpose. A message gives the cause and the remedy."""

import errno
from typing import Self

# Faults of the machine, which say nothing about the file.
PASSING_ERRNOS = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.ESTALE),
    *(errno.EACCES, errno.EMFILE, errno.ENFILE),
}


class RainshedError(Exception):
    """The root: commands print these without a traceback."""


class SettingsError(RainshedError):
    """A setting or an argument cannot be used."""


class RuleError(RainshedError):
    """A rule file cannot be read, or has no rule for the case at hand."""


class ServiceError(RainshedError):
    """Postgres, Prefect or a worker cannot be started or reached."""


class BadInputError(RainshedError):
    """A file will never be stored as it is. The caller adds the file's name to the message."""


class MemoryLimitError(BadInputError):
    """Decoding passed the memory limit. The text continues a sentence that names the input."""

    @classmethod
    def of(cls, limit: int) -> Self:
        size = f"{limit >> 30} GiB" if limit % 2**30 == 0 else f"{limit >> 20:,} MiB"
        return cls(
            f"needs more than the limit of {size} of memory to decode; "
            "if the file is valid, raise workers.memory_limit"
        )


class PassingError(RainshedError):
    """A file could not be handled this time, and another try may succeed."""


class ActionError(RainshedError):
    """A route's command or filter failed on a product. It is tried a few times more."""


class BusyError(RainshedError):
    """Another process is doing this work."""


class RequestError(RainshedError):
    """A question to the catalogue is malformed, or has more than one answer."""


class NotFoundError(RequestError):
    """The catalogue holds nothing that answers the question."""


class LimitError(RequestError):
    """A request is past a stated limit of size or cost."""


class AccessError(RainshedError):
    """A site wants a token, or one that may do more."""


class DataLostError(RainshedError):
    """The catalogue lists data that the store does not hold, or holds damaged."""
