"""A root in an S3 bucket. Each object appears by one PUT, and requests are sent concurrently."""

import asyncio
import errno
import io
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar, cast

from fsspec.asyn import sync

from rainshed.store.roots.base import MARKER, Root
from rainshed.store.roots.s3 import (
    PAGE_KEYS,
    as_os_errors,
    download_object,
    listing_pages,
    path_exists,
    s3_filesystem,
)

_CONCURRENT_REQUESTS = 8
_BLOCK_BYTES = 8 * 2**20
# Objects this small wait for `sync`, so that they are sent concurrently.
_SMALL_BYTES = 2**18
_MAX_BUFFERED = 256

T = TypeVar("T")


class ListedObject(NamedTuple):
    key: str
    size: int
    modified: datetime


class BucketRoot(Root):
    def __init__(self, url: str) -> None:
        self.location = url.rstrip("/")
        self._s3 = s3_filesystem()
        self._waiting: dict[str, bytes] = {}

    def exists(self, key: str) -> bool:
        return path_exists(self._s3, self.url(key))

    def keys(self, prefix: str) -> list[str]:
        return [listed.key for page in self.pages(prefix) for listed in page]

    def pages(self, prefix: str) -> Iterator[list[ListedObject]]:
        """Yield pages of the objects below a prefix, in order, with keys relative to it."""
        url = f"{self.url(prefix).rstrip('/')}/"
        top = url.split("/", 3)[3]
        for page in listing_pages(self._s3, url):
            yield [
                ListedObject(each["Key"].removeprefix(top), each["Size"], each["LastModified"])
                for each in page.get("Contents", ())
            ]

    def read(self, keys: Iterable[str]) -> dict[str, bytes]:
        found = {}

        async def get(key: str) -> None:
            with suppress(FileNotFoundError), as_os_errors(self.url(key)):
                found[key] = await self._s3._cat_file(self.url(key))

        self._each(get, keys)
        return found

    @contextmanager
    def open(self, key: str) -> Iterator[BinaryIO]:
        with as_os_errors(self.url(key)), self._s3.open(self.url(key), "rb", _BLOCK_BYTES) as file:
            yield file

    def local(self, key: str, spare: Path) -> Path:
        return download_object(self._s3, self.url(key), spare)

    @contextmanager
    def creating(self, key: str) -> Iterator[BinaryIO]:
        with tempfile.NamedTemporaryFile() as spool:
            yield cast(BinaryIO, spool)
            if spool.seek(0, io.SEEK_END) > _SMALL_BYTES:
                spool.flush()
                self.copy({key: spool.name})
                return
            spool.seek(0)
            self._waiting[key] = spool.read()
        if len(self._waiting) >= _MAX_BUFFERED:
            self.sync()

    def write(self, objects: Mapping[str, bytes]) -> None:
        self._each(lambda key: self._s3._pipe_file(self.url(key), objects[key]), objects)

    def adopt(self, staged: Mapping[str, Path]) -> None:
        sources: dict[str, str] = {}
        for key, path in staged.items():
            below = [each for each in path.rglob("*") if each.is_file()]
            sources |= {f"{key}/{each.relative_to(path)}": str(each) for each in below}
            sources |= {} if path.is_dir() else {key: str(path)}
        self.copy(sources)

    def copy(self, sources: Mapping[str, str]) -> None:
        def send(key: str) -> Any:
            if sources[key].startswith("s3://"):
                return self._s3._cp_file(sources[key], self.url(key))
            return self._s3._put_file(sources[key], self.url(key), chunksize=2 * _BLOCK_BYTES)

        self._each(send, sources)

    def delete(self, *keys: str) -> None:
        for url, code in self.try_deleting(keys).items():
            raise OSError(errno.EIO, f"S3 failed (it was not deleted: {code})", url)

    def try_deleting(self, keys: Iterable[str]) -> dict[str, str]:
        """Delete what can be deleted, and return the URLs of the rest with S3's reasons."""
        refused = {}
        sent = iter([key for key in keys if self._waiting.pop(key, None) is None])
        while page := [self._s3.split_path(self.url(key)) for key in islice(sent, PAGE_KEYS)]:
            listed = {"Objects": [{"Key": key} for _, key, _ in page], "Quiet": True}
            with as_os_errors(self.location):
                answer = self._s3.call_s3("delete_objects", Bucket=page[0][0], Delete=listed)
            for refusal in answer.get("Errors", ()):
                refused[f"s3://{page[0][0]}/{refusal['Key']}"] = refusal["Code"]
        return refused

    def delete_tree(self, key: str) -> None:
        self.delete(key, *(f"{key}/{below}" for below in self.keys(key)))

    def sync(self) -> None:
        """Send the small objects that are buffered. Any that fail stay for the next call."""
        sending = self._waiting.copy()
        self.write(sending)
        for key in sending:
            self._waiting.pop(key, None)

    def probe(self, *, should_hold_data: bool) -> None:
        self.write({MARKER: b"\n"})

    def _each(self, request: Callable[[T], Awaitable[object]], items: Iterable[T]) -> None:
        """Make a request for each item, several at a time.

        After a failure it waits for those under way, so that none can later overwrite a newer
        object.
        """
        remaining, faults = iter(items), list[Exception]()

        async def work() -> None:
            while not faults and (item := next(remaining, None)) is not None:
                try:
                    await request(item)
                except Exception as fault:
                    faults.append(fault)

        async def work_concurrently() -> None:
            await asyncio.gather(*(work() for _ in range(_CONCURRENT_REQUESTS)))

        with as_os_errors(self.location):
            sync(self._s3.loop, work_concurrently)
            if faults:
                raise faults[0]
