"""Files behind http(s):// and s3:// URLs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote

from rainshed.errors import BadInputError, PassingError
from rainshed.feeds.offers import Offer
from rainshed.store.raw import BLOCK_BYTES, blocks_of

_TIMEOUT_SECONDS = 60


def without_secrets(source: str) -> str:
    """A URL less its user, password and query. A path is left as it is."""
    if not source.lower().startswith(("http://", "https://")):
        return re.sub(r"://[^/]*@", "://", source, count=1)
    return re.sub(r"://.*@", "://", re.split(r"[?#]", source)[0], count=1)


def offers_at(url: str) -> tuple[list[Offer], bool]:
    """The files at a URL, and whether it names a folder of them."""
    scheme = url.partition("://")[0].lower()
    if scheme in ("http", "https"):
        origin = without_secrets(url)
        name = unquote(origin.rstrip("/").rpartition("/")[2])
        folder = unquote("/".join(origin.rstrip("/").split("/")[3:-1]))
        return [Offer(name, origin, partial(_download, url), folder)], False
    if scheme == "s3":
        return _bucket_offers(url.partition("://")[2])
    raise BadInputError(f"{scheme}:// is not supported; use a path, http(s):// or s3://")


def _download(url: str) -> Iterator[bytes]:
    import httpx

    try:
        with httpx.stream(
            "GET",
            url,
            headers={"Accept-Encoding": "identity"},
            follow_redirects=True,
            timeout=_TIMEOUT_SECONDS,
        ) as response:
            if response.status_code != httpx.codes.OK:
                may_pass = response.is_server_error or response.status_code in (408, 429)
                answer = f"the server answered {response.status_code} {response.reason_phrase}"
                raise (
                    PassingError(answer) if may_pass else BadInputError(f"{answer}; check the URL")
                )
            # Raw, so that anything compressed is unpacked under the decoder's limits.
            yield from response.iter_raw(BLOCK_BYTES)
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects) as error:
        raise BadInputError(f"{type(error).__name__}; check the URL") from None
    except httpx.TransportError as error:
        raise PassingError(f"the download failed ({error or type(error).__name__})") from None


def _bucket_offers(path: str) -> tuple[list[Offer], bool]:
    import botocore.session
    import s3fs

    with _bucket_errors():
        # The open weather buckets take unsigned requests, so they need no account.
        anonymous = botocore.session.get_session().get_credentials() is None
        buckets = s3fs.S3FileSystem(anon=anonymous, use_listings_cache=False)
        is_folder = buckets.info(path)["type"] == "directory"
        keys = [key for key in buckets.find(path) if not key.endswith("/")] if is_folder else [path]
    offers = [
        Offer(name, f"s3://{key}", partial(_read_object, buckets, key), "/".join(folders))
        for key in keys
        for _, *folders, name in [key.split("/")]
    ]
    return offers, is_folder


def _read_object(buckets: Any, key: str) -> Iterator[bytes]:
    with _bucket_errors(), buckets.open(key, block_size=16 * BLOCK_BYTES) as stream:
        yield from blocks_of(stream)


@contextmanager
def _bucket_errors() -> Iterator[None]:
    from aiohttp import ClientError
    from botocore.exceptions import BotoCoreError

    try:
        yield
    except FileNotFoundError:
        raise BadInputError("there is no such bucket or object; check the URL") from None
    except PermissionError:
        raise BadInputError("access was denied; check the AWS credentials") from None
    except (OSError, BotoCoreError, ClientError) as error:
        raise PassingError(f"S3 failed ({error})") from None
