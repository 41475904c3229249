"""The HTTP client, which holds the policy on timeouts, TLS, proxies and redirects.

It is built on urllib3, since a request through httpx takes twice as long. It never retries: callers
do, with `Backoff`. Prefect and the S3 libraries bring their own clients.
"""

import base64
import logging
import os
import ssl
import string
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from http.cookiejar import CookieJar
from typing import Any
from urllib.parse import quote, unquote, urljoin
from urllib.request import Request, getproxies, proxy_bypass

import certifi
import urllib3
from urllib3 import exceptions
from urllib3.util import Url

from rainshed.config.server import is_loopback

Response = urllib3.BaseHTTPResponse

CONNECT_SECONDS = 15
TIMEOUT_SECONDS = 60
_MOST_REDIRECTS = 10
_IDLE_CONNECTIONS = 32
_HEADERS = {"User-Agent": "Rainshed", "Accept": "*/*"}
_PORTS = {"http": 80, "https": 443}
_CONNECTING_ERRORS = (exceptions.ConnectTimeoutError, exceptions.ProxyError, exceptions.SSLError)

# This warning has a traceback, and the URL's query, which may hold a secret.
logging.getLogger("urllib3.connection").addFilter(
    lambda record: not str(record.msg).startswith("Failed to parse headers")
)


class HttpError(Exception):
    """A request got no complete response. The message is the cause, and holds no secret."""

    remedy = "check the address, or try again later"


class ConnectError(HttpError):
    """No connection to the server could be made."""


class CertificateError(ConnectError):
    """The server's certificate is not trusted."""

    remedy = "use the name that it was issued for; SSL_CERT_FILE names a private authority"


class UrlError(HttpError):
    """The URL cannot be requested, or its redirects never end."""

    remedy = "check the URL"


def basic_auth(login: str) -> str:
    """Return the value of an Authorization header for `USER:PASSWORD`."""
    return f"Basic {base64.b64encode(os.fsencode(login)).decode()}"


@contextmanager
def request(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes | Iterable[bytes] | None = None,
    json: Any = None,
    timeout: float = TIMEOUT_SECONDS,
    is_own_server: bool = False,
) -> Iterator[Response]:
    """Send one request and yield its unread response, whatever its status.

    A failure, also while reading, raises HttpError. `timeout` limits each wait for the server. This
    machine's own server needs no proxy, and its certificate, which is for another name, is not
    checked.
    """
    response = None
    try:
        response = _pool_for(url, is_own_server).request(
            method,
            url,
            body=body,
            json=json,
            headers={**_HEADERS, **(headers or {})},
            timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, timeout), read=timeout),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        yield response
    except exceptions.HTTPError as error:
        raise _translated(error, is_connecting=response is None) from None
    finally:
        if response is not None:
            response.close()  # One that was read to its end has given its connection back.
            response.release_conn()


@contextmanager
def request_with_redirects(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    authorization: str | None = None,
    timeout: float = TIMEOUT_SECONDS,
    before_request: Callable[[str], object] = lambda url: None,
) -> Iterator[Response]:
    """Send a GET or HEAD like `request`, and follow its redirects with the cookies that they set.

    `before_request` is called with each URL as it will be sent, and may wait or raise.
    `authorization`, or else a password in the URL, is not sent on to another server.
    """
    target, cookies = _parse(url), CookieJar()
    for _ in range(_MOST_REDIRECTS):
        before_request(target.url)
        authorization = authorization or _authorization_in(target)
        # The cookie jar reads and writes headers only through the standard library's Request.
        sent = Request(bare := target._replace(auth=None).url, headers=dict(headers or {}))
        cookies.add_cookie_header(sent)
        if authorization:
            sent.add_header("Authorization", authorization)
        with request(method, bare, headers=dict(sent.header_items()), timeout=timeout) as got:
            if not (location := got.get_redirect_location()):
                got.url = bare
                yield got
                return
            cookies.extract_cookies(got, sent)  # type: ignore[arg-type]
        # Headers are decoded as Latin-1, so this escapes the bytes that the server sent.
        following = _parse(quote(location, string.punctuation, "latin-1"), base=target.url)
        if not _is_same_server(target, following):
            authorization = None
        target = following
    raise UrlError(f"it was redirected {_MOST_REDIRECTS} times")


def _parse(url: str, base: str = "") -> Url:
    try:
        parsed = urllib3.util.parse_url(urljoin(base, url))
    except ValueError:
        raise UrlError("its address is malformed") from None
    if parsed.scheme not in _PORTS or not parsed.host:
        raise UrlError("it does not lead to an http:// or https:// address")
    return parsed


def _authorization_in(url: Url) -> str | None:
    user, _, password = (url.auth or "").partition(":")
    return basic_auth(unquote(f"{user}:{password}")) if url.auth else None


def _is_same_server(before: Url, after: Url) -> bool:
    """Tell whether a redirect stays on its server, or only moves from HTTP to HTTPS there."""
    old, new = ((url.scheme, url.port or _PORTS[str(url.scheme)]) for url in (before, after))
    return before.host == after.host and (old == new or (old, new) == tuple(_PORTS.items()))


def _translated(error: exceptions.HTTPError, *, is_connecting: bool) -> HttpError:
    if isinstance(error, exceptions.LocationValueError):
        return UrlError("its address is malformed")
    cause = error.__cause__ or error.args[-1]
    if isinstance(cause, ssl.SSLCertVerificationError):
        return CertificateError(f"its certificate is not trusted ({cause.verify_message})")
    kind = ConnectError if is_connecting and isinstance(error, _CONNECTING_ERRORS) else HttpError
    if isinstance(error, exceptions.ProxyError):
        return kind(f"the proxy failed ({error.original_error})")
    if isinstance(cause, exceptions.IncompleteRead):
        return kind("the response was cut off")
    return kind(getattr(cause, "strerror", None) or str(cause) or type(cause).__name__)


def _pool_for(url: str, is_own_server: bool) -> urllib3.PoolManager:
    tls = None
    if url[:6].lower() == "https:":
        authorities = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
        tls = _unverified_tls() if is_own_server else _tls(*authorities)
    return _pool("/".join(url.split("/", 3)[:3]), tls, is_own_server, os.getpid())


@lru_cache(64)
def _pool(
    server: str, tls: ssl.SSLContext | None, is_direct: bool, process: int
) -> urllib3.PoolManager:
    """Return the connections to a server. They are cached by process, since forks cannot share."""
    options: dict[str, Any] = {"maxsize": _IDLE_CONNECTIONS}
    if tls:
        options |= {"ssl_context": tls, "cert_reqs": tls.verify_mode}
    if is_direct or not (proxy := _proxy_for(_parse(server))):
        return urllib3.PoolManager(**options)
    login = {"Proxy-Authorization": value} if (value := _authorization_in(proxy)) else {}
    return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=login, **options)


def _proxy_for(server: Url) -> Url | None:
    """Return the proxy that the environment names for a server. Loopback never has one."""
    if is_loopback(str(server.host).strip("[]")) or proxy_bypass(str(server.netloc)):
        return None
    proxies = getproxies()
    # all_proxy often names a SOCKS proxy, which is meant for other programs.
    general = "" if proxies.get("all", "").startswith("socks") else proxies.get("all")
    if not (proxy := proxies.get(str(server.scheme)) or general):
        return None
    try:
        return _parse(proxy if "://" in proxy else f"http://{proxy}")
    except UrlError:
        raise ConnectError(f"{server.scheme}_proxy does not name an HTTP proxy") from None


@cache
def _tls(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Return a context that trusts the environment's authorities, or else the usual ones."""
    context = ssl.create_default_context()  # It reads both variables itself.
    if not (file or folder):
        # Some builds of Python do not find the system's.
        context.load_verify_locations(certifi.where())
    return context


@cache
def _unverified_tls() -> ssl.SSLContext:
    urllib3.disable_warnings(exceptions.InsecureRequestWarning)
    return urllib3.util.create_urllib3_context(cert_reqs=ssl.CERT_NONE)
