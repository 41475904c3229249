"""Every error that Rainshed raises on purpose. A message gives the cause and the remedy."""

import errno
from typing import Self

from rainshed.findings import Finding, SourceLocation
from rainshed.wording import with_remedy, without_remedy

# Transient faults of the machine, which say nothing about the file.
TRANSIENT_ERRNOS = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.ESTALE),
    *(errno.EACCES, errno.EMFILE, errno.ENFILE),
}


class RainshedError(Exception):
    """The base class of all of Rainshed's errors.

    Catch it to handle any of them. Commands print its message without a traceback.

    Parameters
    ----------
    message : str
        The cause.
    remedy : str, optional
        What to do about it. It is added to `message`, unless that already ends with it.
    location : SourceLocation, optional
        The file and line at fault, which the error's text then starts with.
    """

    def __init__(
        self,
        message: str = "",
        *,
        remedy: str | None = None,
        location: SourceLocation | None = None,
    ) -> None:
        self.message = with_remedy(message, remedy)
        self.remedy = remedy
        self.location = location
        super().__init__(f"{location}: {self.message}" if location else self.message)

    @property
    def problem(self) -> str:
        """The message without its remedy."""
        return without_remedy(self.message, self.remedy)

    def finding(self, check: str, subject: str = "", *, part: str | None = None) -> Finding:
        """Return the finding that quarantines a file for this error. `subject` starts its text."""
        message = f"{subject} {self}" if subject else str(self)
        return Finding("quarantine", check, message, remedy=self.remedy, part=part)


class SettingsError(RainshedError):
    """A setting or an argument is invalid.

    The message names the key of rainshed.toml, the environment variable or the argument.
    """


class RuleError(RainshedError):
    """A rule file is invalid, or has no rule for the data at hand.

    The message names the file, and the line if it is known. `rainshed check` lists all such faults.
    """


class ServiceError(RainshedError):
    """Postgres, Prefect, a worker or another site cannot be started or reached."""


class BadInputError(RainshedError):
    """A file is damaged or unsupported, so trying it again would not help.

    A decoder or a filter raises it to have the file quarantined. The message should give the cause
    and the remedy, and leave out the file's name, which the caller adds.

    Examples
    --------
    >>> def require_times(columns):
    ...     if "time" not in columns:
    ...         raise BadInputError("it has no column time", remedy="add one")
    """


class MemoryLimitError(BadInputError):
    """Decoding a file needed more memory than `workers.memory_limit` allows.

    The message continues a sentence that starts with the name of the input.
    """

    @classmethod
    def of(cls, limit: int) -> Self:
        """Make the error for a limit, which is given in bytes."""
        size = f"{limit >> 30} GiB" if limit % 2**30 == 0 else f"{limit >> 20:,} MiB"
        return cls(
            f"needs more than the limit of {size} of memory to decode",
            remedy="if the file is valid, raise workers.memory_limit",
        )


class PassingError(RainshedError):
    """A transient failure, such as a full disk or a store that is down.

    Nothing is wrong with the file, and a later try may succeed.
    """


class ActionError(RainshedError):
    """A route's command or filter failed on a product.

    The route's rules say whether it is tried again. `rainshed status` shows those given up.
    """


class BusyError(RainshedError):
    """Another process is already doing this work, such as a purge or a scour."""


class RequestError(RainshedError):
    """A request or a search is malformed, or is ambiguous where one answer is needed."""


class NotFoundError(RequestError):
    """Nothing in the catalogue matches the request."""


class LimitError(RequestError):
    """A request exceeds a limit on size or cost. Narrow it, or ask in parts."""


class AccessError(RainshedError):
    """A site refused the request, because it had no valid token or the token lacks the right."""


class DataLostError(RainshedError):
    """Data that the catalogue lists is missing from the store, or is damaged.

    `rainshed verify` finds such data.
    """
