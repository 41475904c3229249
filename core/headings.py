"""WMO abbreviated headings, the file names that carry them, and their times without a month."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

_WMO_NAME = re.compile(
    r"A_([A-Z]{4}\d\d)([A-Z0-9]{4})(\d{6})([A-Z]{3})?_C_[A-Z0-9]{4}_", re.IGNORECASE
)
_SUNDEW_NAME = re.compile(
    r"([A-Z]{4}\d\d)_([A-Z0-9]{4})_(\d{6})(?:_([A-Z]{3}))?(?![A-Z0-9])", re.IGNORECASE
)
_IDENTIFIER = re.compile(r"([A-Z]{4}\d{0,2}) ([A-Z0-9]{4}) (\d{6})(?: ([A-Z][A-Z0-9]{2})\b)?")
_TIME_IN_NAME = re.compile(
    r"^[ATWZ]_[^_]*_C_[A-Z0-9]{4}_(\d{14})|^[A-Z]{4}\d\d_[^:]*:.*:(\d{14})(?::|$)", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Heading:
    """A WMO heading, `TTAAii CCCC YYGGgg BBB`, and the AWIPS id from the line below it."""

    designator: str
    centre: str
    stamp: str
    indicator: str | None = None
    awips_id: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.designator, self.centre, self.stamp, self.indicator)))

    @property
    def identifier(self) -> str:
        """The product identifier that LDM gives a bulletin with this heading."""
        return f"{self} /p{self.awips_id}" if self.awips_id else str(self)

    @property
    def correction(self) -> int:
        """The number of the correction: 1 for CCA, 2 for CCB and so on, or 0 for an original."""
        if self.indicator and self.indicator.startswith("CC"):
            return max(1, ord(self.indicator[2]) - ord("A") + 1)
        return int(self.indicator == "COR")


def heading_in_name(name: str) -> Heading | None:
    """Return the heading in a WMO or Sundew file name, if it has one."""
    match = _WMO_NAME.match(name) or _SUNDEW_NAME.match(name)
    if not match:
        return None
    designator, centre, stamp, indicator = (part.upper() for part in match.groups(""))
    return Heading(designator, centre, stamp, indicator or None)


def heading_in_identifier(identifier: str) -> Heading | None:
    """Return the heading in an LDM product identifier or a file name, if it has one."""
    match = _IDENTIFIER.match(identifier)
    return Heading(*match.groups()) if match else heading_in_name(identifier)


def time_in_name(name: str) -> datetime | None:
    """Return the creation time in a WMO or Sundew file name, if it has one."""
    if match := _TIME_IN_NAME.match(name):
        with suppress(ValueError):
            return datetime.strptime(match[1] or match[2], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    return None


def resolve_day_time(stamp: str, reference: datetime, days_ahead: int = 1) -> datetime:
    """Return the latest time with this DDHH[MM] at most `days_ahead` dates past `reference`.

    Raises ValueError if no month has such a time.
    """
    return _resolve_day_time(stamp, reference.date(), days_ahead)


@lru_cache(maxsize=4096)
def _resolve_day_time(stamp: str, reference: date, days_ahead: int) -> datetime:
    day, hour, minute = int(stamp[:2]), int(stamp[2:4]), int(stamp[4:] or 0)
    if not (1 <= day <= 31 and minute < 60 and (hour, minute) <= (24, 0)):
        raise ValueError(f"{stamp} is not a day and a time")
    latest = reference + timedelta(days=days_ahead)
    while latest.day < day:
        latest = latest.replace(day=1) - timedelta(days=1)
    midnight = datetime(latest.year, latest.month, day, tzinfo=UTC)
    return midnight + timedelta(hours=hour, minutes=minute)
