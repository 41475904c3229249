"""S3. Unless a login says otherwise, the endpoint and credentials are the usual AWS_ settings."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import lru_cache
from typing import Any

from rainshed.errors import BadInputError, PassingError
from rainshed.feeds.remote.contract import (
    CONNECT_SECONDS,
    TIMEOUT_SECONDS,
    AbsentError,
    Body,
    Entry,
    Login,
    body_of,
)
from rainshed.feeds.remote.places import Allowed, parts_of

_ABSENT = "there is no such bucket or object; check the URL"
_MAKING = threading.Lock()


@contextmanager
def reading(
    url: str, start: int, stop: int | None, login: Login, allowed: Allowed | None
) -> Iterator[Body]:
    bucket, key = _split(url)
    part = {"Range": f"bytes={start}-{stop - 1 if stop else ''}"} if start or stop else {}
    with _errors():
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


def listing(folder: str, prefix: str, login: Login) -> Iterator[Entry]:
    bucket, key = _split(folder)
    for page in _pages(login, Bucket=bucket, Prefix=key + prefix, Delimiter="/"):
        for each in page.get("CommonPrefixes", ()):
            yield Entry(each["Prefix"][len(key) : -1], True)
        for each in page.get("Contents", ()):
            version = f"{each['Size']} {each.get('ETag') or each['LastModified']}"
            yield Entry(each["Key"][len(key) :], False, each["Size"], version)


def keys_at(url: str) -> tuple[dict[str, datetime | None], bool]:
    """List an object or all below a folder, and tell whether it is a folder.

    Each key comes after its bucket, with its modification time.
    """
    bucket, key = _split(url)
    if key and not key.endswith("/"):
        try:
            with _errors():
                head = _client(Login()).head_object(Bucket=bucket, Key=key)
            return {f"{bucket}/{key}": head.get("LastModified")}, False
        except AbsentError:
            key += "/"
    pages = _pages(Login(), Bucket=bucket, Prefix=key)
    objects = (each for page in pages for each in page.get("Contents", ()))
    keys = {f"{bucket}/{each['Key']}": each.get("LastModified") for each in objects}
    if key and not keys:
        raise AbsentError(_ABSENT)
    return {each: time for each, time in keys.items() if not each.endswith("/")}, True


def _split(url: str) -> tuple[str, str]:
    parts = parts_of(url)
    return parts.host, parts.path[1:]


def _pages(login: Login, **question: str) -> Iterator[Any]:
    with _errors():
        yield from _client(login).get_paginator("list_objects_v2").paginate(**question)


def _client(login: Login) -> Any:
    variables = frozenset(each for each in os.environ.items() if each[0].startswith("AWS_"))
    with _MAKING:
        return _client_under(login, variables)


@lru_cache(32)
def _client_under(login: Login, variables: object) -> Any:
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
            retries={"total_max_attempts": 2},
        ),
    )


@contextmanager
def _errors() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
    from urllib3.exceptions import HTTPError

    try:
        yield
    except ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if status == 404:
            raise AbsentError(_ABSENT) from None
        if status in (401, 403):
            raise BadInputError("access was denied; check the AWS credentials") from None
        raise PassingError(f"S3 failed ({error})") from None
    except ParamValidationError:
        raise BadInputError("it does not name a bucket and an object; check the URL") from None
    except (BotoCoreError, HTTPError) as error:
        raise PassingError(f"S3 failed ({error})") from None
