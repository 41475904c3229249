"""Listing what lies directly below a prefix of a root, in constant memory."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rainshed.store.roots.base import Root
from rainshed.store.roots.s3 import listing_pages, s3_filesystem


class Child(NamedTuple):
    """An object or a folder. `modified` is a Unix time, and None for a folder."""

    key: str
    modified: float | None


def children(root: Root, prefix: str = "") -> Iterator[Child]:
    """Yield what lies directly below a prefix, which is empty or ends in a slash.

    Links are listed as files, and are not followed.
    """
    if "://" in root.location:
        yield from _in_bucket(root, prefix)
        return
    with suppress(FileNotFoundError), os.scandir(Path(root.url(prefix))) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                is_folder = entry.is_dir(follow_symlinks=False)
                modified = None if is_folder else entry.stat(follow_symlinks=False).st_mtime
                yield Child(prefix + entry.name, modified)


def _in_bucket(root: Root, prefix: str) -> Iterator[Child]:
    top = root.url("").split("/", 3)[3]
    for page in listing_pages(s3_filesystem(), root.url(prefix), Delimiter="/"):
        for folder in page.get("CommonPrefixes", ()):
            yield Child(folder["Prefix"].removeprefix(top).removesuffix("/"), None)
        for each in page.get("Contents", ()):
            if not each["Key"].endswith("/"):
                yield Child(each["Key"].removeprefix(top), each["LastModified"].timestamp())
