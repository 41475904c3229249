"""The `[[subscribe]]` and `[[publish]]` sections of rainshed.toml."""

from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, ByteSize, Field, SecretStr, model_validator

from rainshed.config.sections import DatasetName, Feed, Seconds, Section, Texts, secret_of
from rainshed.config.sizes import SmallSize
from rainshed.errors import SettingsError

_PORTS = {"amqp": 5672, "amqps": 5671, "mqtt": 1883, "mqtts": 8883}
# Of S3 events: a bucket, a queue's name, or a queue's URL.
_PORTS |= {"s3": 443, "sqs": 443, "https": 443, "http": 80}


def _broker_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in _PORTS and parts.hostname and parts.port != 0 and not parts.query:
            return parts.geturl()
    except ValueError:
        pass
    raise ValueError("it must look like amqps://user@broker.example or mqtts://user@broker.example")


def _base_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if not parts.scheme or parts.password or parts.query:
        raise ValueError("it must look like https://data.example/raw, with no password or query")
    return url.strip().rstrip("/")


class BrokerSettings(Section):
    """The connection to a broker. The URL's scheme picks the protocol.

    Any password is moved out of the URL, so the URL may be shown.
    """

    url: Annotated[str, AfterValidator(_broker_url)] = ""
    password: SecretStr | None = None
    password_variable: str | None = None
    ca_file: Path | None = None
    # Only for Sarracenia.
    exchange: str | None = Field(None, min_length=1, max_length=200)
    topic_prefix: str = Field("v03", max_length=100)

    @model_validator(mode="before")
    @classmethod
    def _take_out_password(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("url"), str):
            return given
        scheme, _, rest = given["url"].partition("://")
        login, _, place = rest.rpartition("@")
        user, has_password, password = login.partition(":")
        if not has_password:
            return given
        return {"password": unquote(password), **given, "url": f"{scheme}://{user}@{place}"}

    @property
    def protocol(self) -> str:
        """The protocol: `amqp`, `mqtt`, `sqs` or `s3`."""
        scheme = self.url.partition(":")[0][:4]
        return {"": "amqp", "http": "sqs"}.get(scheme, scheme)

    @property
    def is_secure(self) -> bool:
        return urlsplit(self.url).scheme.endswith("s")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        parts = urlsplit(self.url)
        return parts.port or _PORTS[parts.scheme]

    @property
    def path(self) -> str:
        return unquote(urlsplit(self.url).path[1:])

    @property
    def user(self) -> str | None:
        return unquote(urlsplit(self.url).username or "") or None

    def secret(self) -> str | None:
        return secret_of(self.password, self.password_variable, f"password for {self.url}")


class SubscribeSettings(BrokerSettings):
    """A `[[subscribe]]`. `queue` names the queue in which the broker keeps our messages."""

    topics: Texts = ()
    queue: str | None = Field(None, min_length=1, max_length=200)
    fetch_from: Texts = ()
    feed: Feed | None = None
    dataset: DatasetName | None = None
    anonymous: bool = False
    downloads: int = Field(4, ge=1, le=64)
    retry_minutes: Seconds = Field(24 * 60, le=10**6)
    # Only for Sarracenia.
    config: Path | None = None
    accept: Texts = ()
    reject: Texts = ()
    expire_minutes: Seconds = Field(24 * 60, le=10**6)

    @property
    def name(self) -> str:
        what = self.queue or self.config or " ".join(self.topics)
        return " ".join(str(part) for part in (self.url, self.exchange, what) if part)

    @model_validator(mode="before")
    @classmethod
    def _fetch_from_own_bucket(cls, given: Any) -> Any:
        is_bucket = isinstance(given, dict) and str(given.get("url")).strip().startswith("s3://")
        return {"fetch_from": given["url"], **given} if is_bucket else given

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.protocol == "mqtt" and not (self.topics and all(self.topics)):
            raise ValueError('give topics, such as "cache/a/wis2/+/data/core/weather/#"')
        if self.protocol == "sqs" and not self.fetch_from:
            raise ValueError('give the buckets in fetch_from, such as "s3://noaa-goes19"')
        if not self.url and not self.config:
            raise ValueError("give the broker's url, or config, the path of an sr3 file")
        return self


class PublishSettings(BrokerSettings):
    """A `[[publish]]`. `feed`, `pattern` and `dataset` choose the products to announce.

    `base_url` is where the raw store is served.
    """

    feed: Feed = "ANY"
    pattern: str = Field("", max_length=2000)
    dataset: DatasetName | None = None
    base_url: Annotated[str, AfterValidator(_base_url)] | None = None
    inline: SmallSize = Field(ByteSize(0), le=2**20)
    backlog_minutes: Seconds = Field(60, le=10**7)
    # Only for WIS2.
    topic: str | None = Field(None, max_length=250, pattern=r"^[^#+]+$")
    metadata_id: str | None = Field(None, max_length=250)

    @property
    def name(self) -> str:
        return " ".join(
            part for part in (self.url, self.topic or self.exchange, self.dataset) if part
        )

    def require_address(self, server_url: str | None) -> None:
        if not (self.base_url or server_url):
            raise SettingsError(
                f"What is announced to {self.url} needs an address. Set server.url, or give "
                "base_url if another server serves the raw store."
            )

    @model_validator(mode="after")
    def _check_broker(self) -> Self:
        if not self.url:
            raise ValueError("give the broker's url")
        if self.protocol not in ("amqp", "mqtt"):
            raise ValueError("only amqp(s):// and mqtt(s):// brokers can be published to")
        if self.protocol == "mqtt" and not self.topic:
            raise ValueError('give a topic, such as "origin/a/wis2/CENTRE/data/core/weather/..."')
        return self
