"""Reaching another site's server, and reading at any URL that the catalogue gives."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

import fsspec
import httpx
from fsspec.spec import AbstractBufferedFile

from rainshed import errors
from rainshed.errors import RainshedError, ServiceError
from rainshed.store.buckets import buckets

STORES = "/stores"

_TIMEOUT = httpx.Timeout(300, connect=10)
# By site. URLs are shown and kept, so they cannot carry their tokens.
_tokens: dict[str, str] = {}


def is_on_a_site(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def url_of(root: object, key: str) -> str:
    return f"{root}/{quote(key, safe='/+') if is_on_a_site(str(root)) else key}"


def files_at(url: str) -> tuple[Any, str]:
    """The fsspec file system of a path, an s3:// URL or a site's URL, and the path within it."""
    if is_on_a_site(url):
        base = _base_of(url)
        return _SiteFiles(base, _tokens.get(base)), unquote(url.removeprefix(base))
    if "://" in url:
        return buckets(), url
    return fsspec.filesystem("file"), url


class OtherSite:
    """Its refusals are raised as the errors that they name, and its silence as ServiceError."""

    def __init__(self, url: str, token: str | None) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise errors.SettingsError(f"The token for {url} is not one. Copy it again.")
        self.url = url
        self._token = token
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.url, self._token)

    def use_for_stores(self) -> None:
        """From now on, this process reads the site's stores with this token."""
        if self._token:
            _tokens[self.url] = self._token

    def ask(self, method: str, path: str, **given: Any) -> httpx.Response:
        with self.streaming(method, path, **given) as answer:
            answer.read()
            return answer

    @contextmanager
    def streaming(self, method: str, path: str, **given: Any) -> Iterator[httpx.Response]:
        headers = self._headers | given.pop("headers", {})
        try:
            with _client(self.url).stream(
                method, self.url + path, headers=headers, **given
            ) as answer:
                if not answer.is_success:
                    answer.read()
                    raise self._refusal(answer)
                yield answer
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ServiceError(
                f"Cannot reach {self.url} ({error or type(error).__name__}). Check the address, "
                "or try again later."
            ) from None

    def _refusal(self, answer: httpx.Response) -> RainshedError:
        if answer.request.method == "HEAD" and answer.status_code == 410:
            return errors.DataLostError(f"{answer.url} has changed or gone since it was indexed.")
        if answer.request.method == "HEAD" and answer.status_code == 404:
            return errors.NotFoundError("There is nothing at this address.")
        try:
            told = answer.json()
            kind = getattr(errors, told["error"])
            if issubclass(kind, RainshedError):
                error: RainshedError = kind(str(told["message"]))
                return error
        except (ValueError, TypeError, KeyError, AttributeError):
            pass
        place = answer.headers.get("location")
        remedy = f"It has moved to {place}" if place else "Check that it is a Rainshed site, and up"
        return ServiceError(
            f"{self.url} answered {answer.status_code} {answer.reason_phrase}. {remedy}."
        )


@cache
def _client(url: str) -> httpx.Client:
    is_near = httpx.URL(url).host in ("127.0.0.1", "localhost", "::1")
    return httpx.Client(
        timeout=_TIMEOUT,
        limits=httpx.Limits(max_keepalive_connections=32, keepalive_expiry=30),
        # A proxy cannot reach this host's loopback.
        mounts={"all://" + httpx.URL(url).netloc.decode(): None} if is_near else None,
        # Loading the certificates takes longer than a question does.
        verify=url.startswith("https://"),
    )


def _base_of(url: str) -> str:
    known = (base for base in _tokens if url.startswith(f"{base}{STORES}/"))
    return next(known, url.partition(f"{STORES}/")[0])


class _SiteFiles(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """Unlike fsspec's own for HTTP, it tells a site that is down from an object that has gone."""

    def __init__(self, base: str, token: str | None) -> None:
        super().__init__()
        self._site = OtherSite(base, token)

    def cat_file(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        if start is not None and end is not None and start >= end:
            return b""
        span = f"bytes={start or 0}-{'' if end is None else end - 1}"
        return self._ask("GET", path, {"Range": span} if start or end else {}).content

    def info(self, path: str) -> dict[str, Any]:
        headers = self._ask("HEAD", path, {}).headers
        size = int(headers["content-length"])
        return {"name": path, "type": "file", "size": size, "ETag": headers.get("etag")}

    def exists(self, path: str) -> bool:
        try:
            return bool(self.info(path))
        except FileNotFoundError:
            return False

    def isdir(self, path: str) -> bool:
        return False

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        return AbstractBufferedFile(self, path, mode)

    def _ask(self, method: str, path: str, headers: dict[str, str]) -> httpx.Response:
        try:
            return self._site.ask(method, quote(path), headers=headers)
        except errors.NotFoundError:
            raise FileNotFoundError(
                errno.ENOENT, "It is not there", self._site.url + path
            ) from None
