"""The `[server]` section of rainshed.toml."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, ByteSize, Field, SecretStr, model_validator

from rainshed.config.sections import Count, Section, secret_of
from rainshed.config.sizes import Size


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def checked_site_url(url: str) -> str:
    scheme, _, rest = url.strip().rstrip("/").partition("://")
    if scheme.lower() not in ("http", "https") or not re.fullmatch(r"[^\s/@?#]+(/[^\s?#]*)?", rest):
        raise ValueError("it must look like https://weather.example, with no password or query")
    return f"{scheme.lower()}://{rest}"


SiteUrl = Annotated[str, AfterValidator(checked_site_url)]


class ServerSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(8420, ge=0, le=65535)
    url: SiteUrl | None = None
    title: str = "Rainshed"
    public: bool | None = None
    certificate: Path | None = None
    private_key: Path | None = None
    most_upload: Size = ByteSize(16 * 2**30)
    most_subset: Size = ByteSize(2 * 2**30)
    query_seconds: Count = 30

    @property
    def scheme(self) -> str:
        return "https" if self.certificate else "http"

    @property
    def is_open(self) -> bool:
        """Whether reading needs no token. A `url` tells that others reach it through a proxy."""
        return is_loopback(self.host) and not self.url if self.public is None else self.public

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if self.private_key and not self.certificate:
            raise ValueError("private_key needs certificate")
        return self


class OtherSiteSettings(Section):
    url: SiteUrl
    token: SecretStr | None = None
    token_variable: str | None = None

    def secret(self) -> str | None:
        token = secret_of(self.token, self.token_variable, f"token for {self.url}")
        return token and token.strip()
