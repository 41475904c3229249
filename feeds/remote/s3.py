"""S3. Unless a login says otherwise, the endpoint and credentials are the usual AWS_ settings.

This uses botocore and not the stores' s3fs, which follows any HTTP redirect and needs twice the CPU
time for a download. `benchmarks/s3_clients.py` measures that.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from rainshed.errors import BadInputError, PassingError
from rainshed.feeds.remote.interface import (
    AbsentError,
    Body,
    ForbiddenError,
    ListingEntry,
    Login,
    UnreachableError,
    body_of,
)
from rainshed.feeds.remote.places import AllowedPlaces, parse_url
from rainshed.feeds.remote.throttling import failure_of
from rainshed.feeds.source_files import SourceFile
from rainshed.http_client import CONNECT_SECONDS, TIMEOUT_SECONDS

_ABSENT = "there is no such bucket or object; check the URL"
_CREATION_LOCK = threading.Lock()


@contextmanager
def reading(
    url: str, start: int, stop: int | None, login: Login, allowed: AllowedPlaces | None
) -> Iterator[Body]:
    bucket, key = _split(url)
    part = {"Range": f"bytes={start}-{stop - 1 if stop else ''}"} if start or stop else {}
    login.wait_for_rate_limit(url)
    with _errors(url):
        client = _client(login)
        try:
            answer = client.get_object(Bucket=bucket, Key=key, **part)
        except client.exceptions.ClientError as error:
            if error.response["Error"].get("Code") != "InvalidRange":
                raise
            yield Body(iter(()), start, None)
            return
        with closing(answer["Body"]) as stream:
            if sent := answer.get("ContentRange"):
                # Past `stop` comes the end of the answer, which frees the connection for the next.
                body = body_of(stream.read, start, None, None)
                body = body._replace(size=int(sent.rpartition("/")[2]))
            else:
                body = body_of(stream.read, 0, None, answer.get("ContentLength"))
            yield body._replace(modified=answer.get("LastModified"))


def listing(folder: str, prefix: str, login: Login) -> Iterator[ListingEntry]:
    bucket, key = _split(folder)
    for page in _pages(login, Bucket=bucket, Prefix=key + prefix, Delimiter="/"):
        for each in page.get("CommonPrefixes", ()):
            yield ListingEntry(each["Prefix"][len(key) : -1], True)
        for each in page.get("Contents", ()):
            version = f"{each['Size']} {each.get('ETag') or each['LastModified']}"
            yield ListingEntry(each["Key"][len(key) :], False, each["Size"], version)


def files_at(url: str, read: Callable[[str], Iterator[bytes]]) -> tuple[list[SourceFile], bool]:
    """List an object or all below a folder, and tell whether it is a folder."""
    bucket, key = _split(url)

    def file(key: str, facts: dict[str, Any]) -> SourceFile:
        origin, (folder, _, name) = f"s3://{bucket}/{key}", key.rpartition("/")
        return SourceFile(name, origin, partial(read, origin), folder, facts.get("LastModified"))

    if key and not key.endswith("/"):
        with suppress(AbsentError), _errors(url):
            return [file(key, _client(Login()).head_object(Bucket=bucket, Key=key))], False
        key += "/"
    pages = _pages(Login(), Bucket=bucket, Prefix=key)
    objects = [each for page in pages for each in page.get("Contents", ())]
    if key and not objects:
        raise AbsentError(_ABSENT)
    return [file(each["Key"], each) for each in objects if not each["Key"].endswith("/")], True


def _split(url: str) -> tuple[str, str]:
    parts = parse_url(url)
    return parts.host, parts.path[1:]


def _pages(login: Login, **question: str) -> Iterator[Any]:
    url = f"s3://{question['Bucket']}"
    login.wait_for_rate_limit(url)
    with _errors(url):
        for page in _client(login).get_paginator("list_objects_v2").paginate(**question):
            yield page
            if page.get("IsTruncated"):
                login.wait_for_rate_limit(url)


def _client(login: Login) -> Any:
    variables = frozenset(each for each in os.environ.items() if each[0].startswith("AWS_"))
    # botocore's own retries would not be counted, and do not wait for Retry-After.
    attempts = 1 if login.before_request else 2
    with _CREATION_LOCK:
        return _cached_client(replace(login, before_request=None), attempts, variables)


@lru_cache(32)
def _cached_client(login: Login, attempts: int, variables: object) -> Any:
    import botocore.session
    from botocore.config import Config

    session = botocore.session.get_session()
    # The open weather buckets take unsigned requests, so they need no account.
    is_unsigned = login.anonymous or not (login.user or session.get_credentials())
    return session.create_client(
        "s3",
        endpoint_url=login.endpoint,
        aws_access_key_id=login.user,
        aws_secret_access_key=login.password,
        config=Config(
            signature_version=botocore.UNSIGNED if is_unsigned else None,
            connect_timeout=CONNECT_SECONDS,
            read_timeout=TIMEOUT_SECONDS,
            retries={"total_max_attempts": attempts},
        ),
    )


@contextmanager
def _errors(url: str) -> Iterator[None]:
    from botocore import exceptions
    from urllib3.exceptions import HTTPError

    try:
        yield
    except exceptions.ClientError as error:
        answer = error.response.get("ResponseMetadata", {})
        status, headers = answer.get("HTTPStatusCode", 0), answer.get("HTTPHeaders", {})
        if status == 404:
            raise AbsentError(_ABSENT) from None
        if status in (401, 403):
            raise ForbiddenError("access was denied; check the AWS credentials") from None
        raise failure_of(f"S3 failed ({error})", url, status, headers) from None
    except exceptions.ParamValidationError:
        raise BadInputError("it does not name a bucket and an object; check the URL") from None
    except exceptions.ConnectionError as error:
        raise UnreachableError(f"S3 failed ({error})") from None
    except (exceptions.BotoCoreError, HTTPError) as error:
        raise PassingError(f"S3 failed ({error})") from None
