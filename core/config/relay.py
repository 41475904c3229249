"""The sections of rainshed.toml that say what is relayed, and with whom."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from rainshed.config.sections import (
    Feed,
    Seconds,
    Section,
)
from rainshed.config.server import OtherSiteSettings

SITE_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,119}$"
LONGEST_PATTERN = 2000


def _site_name(name: str) -> str:
    if not re.fullmatch(SITE_NAME, name):
        raise ValueError("write it as a host's name, in at most 120 of A-Z, a-z, 0-9, ., _ and -")
    return name


class RelaySettings(Section):
    name: Annotated[str, AfterValidator(_site_name)] | None = None


class LinkSettings(OtherSiteSettings):
    """A `[[request]]` or a `[[send]]`."""

    feed: Feed = "ANY"
    pattern: str = Field("", max_length=LONGEST_PATTERN)
    backlog_minutes: Seconds = Field(60, le=10**7)


class PermitSettings(Section):
    """An `[[allow]]` or an `[[accept]]`. `token` is a token's name, and may hold `*`."""

    token: str
    feed: Feed = "ANY"
    pattern: str = ""
    unless: str | None = None


class ReportSettings(OtherSiteSettings):
    every_seconds: float = Field(60, ge=0.1, le=86400)
