"""Reading the answers by which an HTTP or S3 server asks for fewer requests."""

from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from rainshed.errors import PassingError

# NOMADS answers an address that is over its limit with a 302 that leads nowhere.
THROTTLING_STATUSES = (302, 429)


class ThrottledError(PassingError):
    """The server at `url` wants fewer requests. `seconds` is its Retry-After, if it gave one."""

    def __init__(self, message: str, url: str = "", seconds: float | None = None) -> None:
        super().__init__(message)
        self.url, self.seconds = url, seconds


def failure_of(message: str, url: str, status: int, headers: Mapping[str, str]) -> PassingError:
    """Return the error for a failed response, after which a retry may succeed."""
    seconds = retry_after(headers)
    if seconds is None and status not in THROTTLING_STATUSES:
        return PassingError(message)
    return ThrottledError(message, url, seconds)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that Retry-After gives, as a number or as a date (RFC 9110, 10.2.3)."""
    text = headers.get("retry-after", "").strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    if not (until := http_time(text)):
        return None
    # The server's clock may differ from ours.
    now = http_time(headers.get("date", "")) or datetime.now(UTC)
    return max(0, (until - now).total_seconds())


def http_time(text: str) -> datetime | None:
    """Parse the date of an HTTP header, or return None if it is malformed."""
    try:
        time = parsedate_to_datetime(text)
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
