"""sr3's credentials.conf: a URL with its user and password on each line, and maybe options."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from pydantic import SecretStr

from rainshed.config.brokers import BrokerSettings
from rainshed.errors import RuleError
from rainshed.rules.sarracenia.files import CREDENTIALS, lines_of, sr3_folder_of

_PORTS = {"amqp": 5672, "amqps": 5671, "http": 80, "https": 443, "ftp": 21, "sftp": 22}


@dataclass(frozen=True)
class Credential:
    """The login for one server. `server` is a scheme, a host and a port."""

    server: tuple[str, str | None, int | None]
    user: str | None
    password: str | None = field(repr=False)
    key_file: Path | None = None


class Credentials:
    def __init__(self, config: Path) -> None:
        self.file = sr3_folder_of(config) / CREDENTIALS
        self._known = list(_read(self.file)) if self.file.exists() else []

    def completing(self, broker: BrokerSettings) -> BrokerSettings:
        """Return the broker with its user and password, if it has none and the file does."""
        known = self.of(broker.url)
        if broker.password or not (known and known.user and known.password):
            return broker
        login = "" if broker.user else f"{quote(known.user, safe='')}@"
        url = broker.url.replace("://", f"://{login}", 1)
        return broker.model_copy(update={"url": url, "password": SecretStr(known.password)})

    def of(self, url: str) -> Credential | None:
        """Return the first login for a URL's server, and for its user if it names one."""
        if not (asked := _credential(url)):
            return None
        fitting = (each for each in self._known if each.server == asked.server)
        return next((each for each in fitting if asked.user in (None, each.user)), None)


def _read(file: Path) -> Iterator[Credential]:
    for line, (url, *options) in lines_of(file):
        # sr3 lets a password hold characters that would end a URL's host.
        scheme, _, rest = url.partition("://")
        login, _, place = rest.rpartition("@")
        user, _, password = map(unquote, login.partition(":"))
        key = re.search(r"ssh_keyfile=([^,\s]+)", " ".join(options))
        key_file = Path(os.path.expanduser(key[1])) if key else None  # noqa: PTH111
        bare = _credential(f"{scheme}://{place}")
        if not bare or not bare.server[0]:
            raise RuleError(
                "It is not a URL. Write it as amqps://user:password@host/.", location=line
            )
        yield Credential(bare.server, user or None, password or None, key_file)


def _credential(url: str) -> Credential | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        server = parts.scheme, parts.hostname, parts.port or _PORTS.get(parts.scheme)
        return Credential(server, unquote(parts.username or "") or None, None)
    return None
