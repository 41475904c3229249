"""The `[ldm]` section of rainshed.toml."""

from pydantic import Field

from rainshed.config.sections import Seconds, Section

LDM_PORT = 388


class LdmSettings(Section):
    """All waits are multiples of `interval_seconds`, in the ratios that LDM has."""

    host: str = "127.0.0.1"
    port: int = Field(LDM_PORT, ge=0, le=65535)
    backlog_minutes: Seconds = Field(60, le=10**7)
    interval_seconds: float = Field(30, ge=0.01, le=3600)

    @property
    def reply_seconds(self) -> float:
        """The longest wait for a server to answer, and the longest pause before another try."""
        return 2 * self.interval_seconds

    @property
    def shift_seconds(self) -> float:
        """How long a link counts products before it decides between primary and alternate."""
        return 2 * self.interval_seconds

    @property
    def silence_seconds(self) -> float:
        """How long a link may carry nothing, not even a heartbeat, before it is closed."""
        return 10 * self.interval_seconds
