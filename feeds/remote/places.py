"""Parsing URLs, and checking that one lies in a place that the operator allows."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from rainshed.errors import BadInputError, SettingsError

_PORTS = {"http": 80, "https": 443, "ftp": 21, "sftp": 22, "s3": 0, "file": 0}


class UrlParts(NamedTuple):
    """The parts of a URL, with escapes decoded. An S3 key or a bare path is taken literally."""

    scheme: str
    host: str
    port: int
    path: str
    user: str | None = None
    password: str | None = None


def without_secrets(source: str) -> str:
    """Return a URL without its user, password and query. A path is returned as it is."""
    # A password may have been pasted with a bare /, ? or # in it.
    source = re.sub(r"^(\w+://)[^/:@\[]*:(?!\d*(?:[/?#]|$))[^@]*@", r"\1", source)
    if not source.lower().startswith(("http://", "https://")):
        return re.sub(r"://[^/]*@", "://", source, count=1)
    return re.sub(r"://.*@", "://", re.split(r"[?#]", source)[0], count=1)


def parse_url(url: str) -> UrlParts:
    if re.search("[\0-\x1f\x7f\ud800-\udfff]", url + unquote(url)):
        raise BadInputError("its address holds a control character; check the URL")
    if url.startswith("/"):
        return UrlParts("file", "", 0, url)
    if url[:5].lower() == "s3://":
        bucket, _, key = url[5:].partition("/")
        return UrlParts("s3", bucket, 0, f"/{key}")
    try:
        split = urlsplit(url)
        port = split.port or _PORTS.get(split.scheme, 0)
    except ValueError:
        raise BadInputError("its host or port is malformed; check the URL") from None
    host = split.hostname or ""
    if split.scheme == "file" and host in ("", "localhost"):
        return UrlParts("file", "", 0, "/" + unquote(split.path).lstrip("/"))
    if not host or not split.scheme or split.scheme == "file" or "\\" in split.netloc:
        raise BadInputError("it is not a complete address; check the URL")
    user, password = (part and unquote(part) for part in (split.username, split.password))
    return UrlParts(split.scheme, host, port, unquote(split.path) or "/", user, password)


class AllowedPlaces:
    """The places that may be fetched from.

    Examples are https://a.example, https://*.b.example, sftp://c/in, s3://d and /a/folder.
    """

    def __init__(self, places: Sequence[str]) -> None:
        self._places = [_place(each.strip()) for each in places]

    def __contains__(self, url: str) -> bool:
        try:
            asked = parse_url(url)
        except BadInputError:
            return False
        return any(_is_within(asked, place) for place in self._places)

    def check(self, url: str) -> None:
        if url not in self:
            raise BadInputError(
                f"{without_secrets(url)[:300]} is outside the places that may be fetched from; "
                "if it is wanted, add its place to the settings"
            )


def _place(text: str) -> UrlParts:
    try:
        place = parse_url(str(Path(text).expanduser()) if text.startswith("~") else text)
        if place.scheme in _PORTS:
            return place
    except (BadInputError, RuntimeError):
        pass
    raise SettingsError(
        f"{without_secrets(text)} is not a place to fetch from. Write an absolute folder, or a "
        "URL that starts with http://, https://, ftp://, sftp:// or s3://."
    )


def _is_within(asked: UrlParts, place: UrlParts) -> bool:
    is_host = asked.host == place.host or (
        place.host.startswith("*.") and asked.host.endswith(place.host[1:])
    )
    if not is_host or (asked.scheme, asked.port) != (place.scheme, place.port):
        return False
    if asked.scheme == "file":
        try:
            return Path(asked.path).resolve().is_relative_to(Path(place.path).resolve())
        except (OSError, RuntimeError):
            return False
    folder = posixpath.normpath("/" + place.path.lstrip("/")).rstrip("/") + "/"
    # Servers differ on escaped and backward slashes, so below a folder no `..` is trusted.
    if folder != "/" and re.search(r"(^|[/\\])\.\.($|[/\\;])", asked.path):
        return False
    return (posixpath.normpath("/" + asked.path.lstrip("/")) + "/").startswith(folder)
