"""The stores' S3 client. Its endpoint and credentials come from the usual AWS_ settings."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

# The most keys that S3 lists or deletes in one request.
PAGE_KEYS = 1000
# The queue tries again, and another lane may be waiting, so a dead server is given up soon.
_CLIENT_CONFIG = {"connect_timeout": 5, "read_timeout": 60, "retries": {"total_max_attempts": 3}}


def s3_filesystem() -> Any:
    """Return the s3fs file system."""
    import s3fs

    # With more concurrency, s3fs asks for the size of each object before it reads it.
    return s3fs.S3FileSystem(
        use_listings_cache=False, max_concurrency=1, config_kwargs=_CLIENT_CONFIG
    )


def listing_pages(files: Any, url: str, **options: Any) -> Iterator[dict[str, Any]]:
    """Yield S3's pages of the objects whose URLs start with this one, in order."""
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    options |= {"Bucket": bucket, "Prefix": prefix, "MaxKeys": PAGE_KEYS}
    while True:
        with as_os_errors(url):
            page = files.call_s3("list_objects_v2", **options)
        yield page
        if not page.get("IsTruncated"):
            return
        options["ContinuationToken"] = page["NextContinuationToken"]


def path_exists(files: Any, path: str) -> bool:
    """Tell whether a path exists. Unlike fsspec's `exists`, it raises if S3 fails."""
    with as_os_errors(path), suppress(FileNotFoundError):
        return bool(files.info(path))
    return False


def download_object(files: Any, path: str, spare: Path) -> Path:
    """Download an object to `spare`, and return that path."""
    spare.parent.mkdir(parents=True, exist_ok=True)
    with as_os_errors(path):
        files.get_file(path, str(spare))
    return spare


@contextmanager
def as_os_errors(url: str) -> Iterator[None]:
    """Turn S3's errors into OSError. Only a missing object raises FileNotFoundError."""
    if not url.startswith("s3://"):
        yield
        return
    from aiohttp import ClientError as ConnectionFault
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (OSError, BotoCoreError, ClientError, ConnectionFault) as error:
        is_absent = isinstance(error, FileNotFoundError) and "NoSuchBucket" not in str(
            error.__cause__
        )
        # An error with a file name is a local file's, or has already been converted.
        if is_absent or getattr(error, "filename", None):
            raise
        raise OSError(errno.EIO, f"S3 failed ({error})", url) from None
