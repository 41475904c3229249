"""Reading and listing URLs: http, https, ftp, sftp, s3 and file.

Use the functions here. Each scheme has a module that implements `Scheme`, from `interface.py`.
BadInputError means that a request will never work or is not allowed, and PassingError that a retry
may succeed.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from urllib.parse import unquote

from rainshed.errors import BadInputError
from rainshed.feeds.remote import ftp, local, s3, sftp, web
from rainshed.feeds.remote.interface import (
    AbsentError,
    Body,
    ForbiddenError,
    ListingEntry,
    Login,
    Scheme,
    UnreachableError,
)
from rainshed.feeds.remote.places import AllowedPlaces, parse_url, without_secrets
from rainshed.feeds.remote.throttling import ThrottledError
from rainshed.feeds.source_files import SourceFile

__all__ = [
    "AbsentError",
    "AllowedPlaces",
    "Body",
    "ForbiddenError",
    "ListingEntry",
    "Login",
    "ThrottledError",
    "UnreachableError",
    "download",
    "files_at",
    "listing",
    "reading",
    "without_secrets",
]

_SCHEMES: dict[str, Scheme] = {
    "http": web,
    "https": web,
    "ftp": ftp,
    "sftp": sftp,
    "s3": s3,
    "file": local,
}


def download(
    url: str, allowed: AllowedPlaces | None = None, login: Login | None = None
) -> Iterator[bytes]:
    """Yield a file's bytes. Give `allowed` whenever the URL came from outside."""
    with reading(url, allowed=allowed, login=login) as body:
        yield from body.blocks


def reading(
    url: str,
    start: int = 0,
    stop: int | None = None,
    *,
    allowed: AllowedPlaces | None = None,
    login: Login | None = None,
) -> AbstractContextManager[Body]:
    """Open the bytes from `start` to before `stop`. The server may send more: see `Body.start`."""
    if allowed:
        allowed.check(url)
    return _scheme(url).reading(url, start, stop, login or Login(), allowed)


def listing(folder: str, prefix: str = "", login: Login | None = None) -> Iterator[ListingEntry]:
    """Yield the entries directly in a folder whose names start with `prefix`."""
    for entry in _scheme(folder).listing(folder.rstrip("/") + "/", prefix, login or Login()):
        is_name = entry.name not in ("", ".", "..") and not set(entry.name) & set("/\0\r\n")
        if is_name and entry.name.startswith(prefix):
            yield entry


def files_at(url: str, login: Login | None = None) -> tuple[list[SourceFile], bool]:
    """Return the files at a URL, and whether it names a folder. `login` is for downloading them."""
    read = partial(download, login=login)
    if _scheme(url) is s3:
        return s3.files_at(url, read)
    origin = without_secrets(url)
    name = unquote(origin.rstrip("/").rpartition("/")[2])
    folder = unquote("/".join(origin.rstrip("/").split("/")[3:-1]))
    return [SourceFile(name, origin, partial(read, url), folder)], False


def _scheme(url: str) -> Scheme:
    name = parse_url(url).scheme
    if name not in _SCHEMES:
        raise BadInputError(
            f"{name}:// is not supported; use a path, http(s)://, ftp://, sftp:// or s3://"
        )
    return _SCHEMES[name]
