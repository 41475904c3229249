"""The CPU time of each of the two S3 clients at its own job, against the other client at that job.

Downloads use botocore, and the stores use s3fs.
"""

import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any
from unittest.mock import patch

from fsspec.asyn import sync

from benchmarks.harness.figures import Figure
from benchmarks.harness.trial import Trial, require
from rainshed.feeds import remote
from rainshed.store.roots import open_root
from rainshed.store.roots.s3 import s3_filesystem
from rainshed.streams import BLOCK_BYTES
from tests.support.s3_server import CREDENTIALS, running_s3

ROUNDS = 7
FILE_MEGABYTES = 100
CHUNKS, CHUNK_BYTES = 300, 50_000
# As many as a root keeps in progress.
THREADS = 8


def measure(trial: Trial) -> Iterator[Figure]:
    with running_s3(trial.folder("s3")) as (host, port):
        server = {"AWS_ENDPOINT_URL": f"http://{host}:{port}", "AWS_EC2_METADATA_DISABLED": "true"}
        with patch.dict(os.environ, CREDENTIALS | server):
            yield from _compare(trial)


def _compare(trial: Trial) -> Iterator[Figure]:
    files, root = s3_filesystem(), open_root("s3://bench")
    megabytes, keys = trial.scaled(FILE_MEGABYTES), [*map(str, range(trial.scaled(CHUNKS)))]
    files.mkdir("bench")
    root.write({"file": random.Random(0).randbytes(10**6) * megabytes})
    root.write(dict.fromkeys(keys, random.Random(1).randbytes(CHUNK_BYTES)))

    def download(key: str) -> int:
        return sum(map(len, remote.download(root.url(key))))

    def read_by_threads() -> int:
        with ThreadPoolExecutor(THREADS) as threads:
            return sum(threads.map(download, keys))

    ours, theirs = _milliseconds(
        trial, megabytes * 10**6, lambda: download("file"), lambda: _stream(files, "file")
    )
    yield Figure(f"CPU to download {megabytes} MB with botocore", "ms", ours, "s3fs", theirs)
    ours, theirs = _milliseconds(
        trial,
        len(keys) * CHUNK_BYTES,
        lambda: sum(map(len, root.read(keys).values())),
        read_by_threads,
    )
    yield Figure(f"CPU to read {len(keys)} chunks with s3fs", "ms", ours, "botocore", theirs)


def _stream(files: Any, key: str) -> int:
    """Read an object with one request, and hand it to this thread in blocks, as a download does."""

    async def read_block() -> int:
        size = 0
        while size < BLOCK_BYTES and (part := await body.read(BLOCK_BYTES - size)):
            size += len(part)
        return size

    with closing(files.call_s3("get_object", Bucket="bench", Key=key)["Body"]) as body:
        return sum(iter(lambda: sync(files.loop, read_block), 0))


def _milliseconds(trial: Trial, size: int, *reads: Callable[[], int]) -> list[list[float]]:
    """Time each way of reading in turn. The first round, which connects, is left out."""
    times: list[list[float]] = [[] for _ in reads]
    for _ in range(trial.scaled(ROUNDS) + 1):
        for read, taken in zip(reads, times, strict=True):
            started = time.process_time()
            require(read() == size, "Not all the bytes were read.")
            taken.append(1000 * (time.process_time() - started))
    return [taken[1:] for taken in times]
