"""HTTP and HTTPS."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from email.message import Message
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit

from rainshed import http_client
from rainshed.errors import BadInputError, PassingError
from rainshed.feeds.remote.interface import (
    AbsentError,
    Body,
    ForbiddenError,
    ListingEntry,
    Login,
    UnreachableError,
)
from rainshed.feeds.remote.places import AllowedPlaces
from rainshed.feeds.remote.throttling import (
    THROTTLING_STATUSES,
    ThrottledError,
    failure_of,
    http_time,
)
from rainshed.http_client import Response
from rainshed.streams import BLOCK_BYTES

_LARGEST_PAGE = 64 * 2**20
_DATE_AND_SIZE = re.compile(r"\d{2,4}-\w{2,3}-\d{2,4} +\d\d:\d\d(:\d\d)?\s+[\d.]+\w?")


@contextmanager
def reading(
    url: str, start: int, stop: int | None, login: Login, allowed: AllowedPlaces | None
) -> Iterator[Body]:
    is_part = start or stop is not None
    headers = {"Range": f"bytes={start}-{stop - 1 if stop else ''}"} if is_part else {}
    with _request("GET", url, headers, login, allowed) as response:
        blocks = _blocks(response)
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
        if response.status == 200:
            yield Body(blocks, 0, _length(response), _modified(response))
        elif response.status == 416:
            yield Body(iter(()), start, None)
        elif is_part and part and int(part[1]) <= start:
            size = None if part[2] == "*" else int(part[2])
            yield Body(blocks, int(part[1]), size, _modified(response))
        else:
            raise PassingError("the server sent another part of the file than was asked for")


def _blocks(response: Response) -> Iterator[bytes]:
    """Yield the body as it was sent, so that it is uncompressed only under the decoder's limits."""
    while block := response.read(BLOCK_BYTES, decode_content=False):
        yield block
    # A response that breaks off among its headers looks like an empty one of no stated length.
    is_chunked = response.headers.get("Transfer-Encoding", "").lower() == "chunked"
    if not response.tell() and _length(response) is None and not is_chunked:
        raise PassingError("the download failed (the response was cut off)")


def _modified(response: Response) -> datetime | None:
    return http_time(response.headers.get("Last-Modified", ""))


def listing(folder: str, prefix: str, login: Login) -> Iterator[ListingEntry]:
    """Yield the links of a folder's page that lead to something directly in that folder."""
    page = _LinkParser()
    with _request("GET", folder, {}, login, None) as response:
        base, content = urlsplit(str(response.url)), response.read(_LARGEST_PAGE + 1)
    if len(content) > _LARGEST_PAGE:
        raise BadInputError("its listing is over 64 MiB; name a folder further down")
    page.feed(_text(content, response))
    page.close()
    here, entries = unquote(base.path).rpartition("/")[0], {}
    for link, beside in page.links:
        try:
            target = urlsplit(urljoin(base.geturl(), link))
        except ValueError:
            continue
        parent, _, name = unquote(target.path).removesuffix("/").rpartition("/")
        if target.hostname == base.hostname and parent == here and not target.query:
            shown = _DATE_AND_SIZE.search(" ".join(beside))
            version = " ".join(shown[0].split()) if shown else None
            entries[name] = ListingEntry(name, target.path.endswith("/"), None, version)
    yield from entries.values()


def _text(content: bytes, response: Response) -> str:
    header = Message()
    header["Content-Type"] = response.headers.get("Content-Type", "")
    try:
        return content.decode(header.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):
        return content.decode(errors="replace")


def describe_file(url: str, login: Login) -> ListingEntry:
    """Request a file's exact size and version, which a page of links does not give."""
    try:
        with _request("HEAD", url, {}, login, None) as response:
            response.read()
    except (AbsentError, ThrottledError):
        raise
    except (BadInputError, PassingError):
        with _request("GET", url, {}, login, None) as response:  # Not all servers know HEAD.
            pass
    marks = [response.headers.get(name, "") for name in ("Content-Length", "Last-Modified", "ETag")]
    return ListingEntry(url.rpartition("/")[2], False, _length(response), " ".join(marks))


class _LinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[tuple[str, list[str]]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (link := dict(attrs).get("href")):
            self.links.append((link, []))

    def handle_data(self, data: str) -> None:
        if self.links:
            self.links[-1][1].append(data)


def _length(response: Response) -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


@contextmanager
def _request(
    method: str, url: str, headers: dict[str, str], login: Login, allowed: AllowedPlaces | None
) -> Iterator[Response]:
    """Send a request and yield its response. Each redirect is checked and rate-limited too."""

    def before_request(url: str) -> None:
        if allowed:
            allowed.check(url)
        login.wait_for_rate_limit(url)

    basic = login.user and http_client.basic_auth(f"{login.user}:{login.password or ''}")
    try:
        with http_client.request_with_redirects(
            method, url, headers=headers, authorization=basic, before_request=before_request
        ) as response:
            _check_status(response, "Range" in headers)
            yield response
    except http_client.UrlError as error:
        raise BadInputError(f"{error}; {error.remedy}") from None
    except http_client.CertificateError as error:
        raise UnreachableError(f"{error}; {error.remedy}") from None
    except http_client.HttpError as error:
        kind = UnreachableError if isinstance(error, http_client.ConnectError) else PassingError
        raise kind(f"the download failed ({error})") from None


def _check_status(response: Response, is_part: bool) -> None:
    status = response.status
    if status == 200 or (is_part and status in (206, 416)):
        return
    answer = f"the server answered {status} {response.reason}"
    if status >= 500 or status in (408, *THROTTLING_STATUSES):
        raise failure_of(answer, str(response.url), status, response.headers)
    kinds = {401: ForbiddenError, 403: ForbiddenError, 404: AbsentError, 410: AbsentError}
    raise kinds.get(status, BadInputError)(f"{answer}; check the URL")
