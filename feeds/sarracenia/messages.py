"""Sarracenia's messages: reading v03 and v02, and writing v03."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from rainshed.feeds.brokers import dates
from rainshed.feeds.brokers.announcements import (
    Announcement,
    InvalidMessage,
    Message,
    SkippedMessage,
)
from rainshed.feeds.brokers.following import OutgoingProduct
from rainshed.names import storable
from rainshed.product import LARGEST_PRODUCT_BYTES

LARGEST_MESSAGE_BYTES = 16 * 2**20
_LONGEST_URL = 4096
_LONGEST_TOPIC_BYTES = 255
_MOST_FIELD_BYTES = 2**16
_TIME = re.compile(r"([0-9]{8})T?([0-9]{6})(?:\.([0-9]*))?Z?")
# After the path: a status, a host, a user and the seconds taken.
_V02_REPORT = re.compile(r" [0-9]{3} \S+ \S+ [0-9.e-]+$")
# These fields describe one copy at one place. All others are passed on when it is published.
_OWN_FIELDS = {
    *("pubTime", "baseUrl", "relPath", "retrievePath", "retPath", "rename", "identity"),
    *("integrity", "size", "content", "fileOp", "blocks", "mtime", "atime", "mode"),
    *("sum", "parts", "topic", "subtopic", "exchange", "oldname", "newname", "link"),
    dates.FIELD,
}
_NO_DATA = {"remove", "directory", "link", "mkdir", "rmdir"}
_NO_DIGEST = {"cod", "random", "arbitrary", "md5name", ""}
_V02_METHODS = {"d": "md5", "s": "sha512", "n": "md5name", "0": "random", "a": "arbitrary"}
_V02_METHODS |= {"z": "cod", "R": "remove", "L": "link", "m": "mkdir", "r": "rmdir"}


def read(body: bytes, headers: Mapping[str, Any], accepts: Callable[[str], bool]) -> Message:
    """Parse a message. `accepts` is called with its URL as sr3's accept and reject see it."""
    name = "message"
    try:
        if len(body) > LARGEST_MESSAGE_BYTES:
            raise ValueError(f"it is over the limit of {LARGEST_MESSAGE_BYTES >> 20} MiB")
        if body.lstrip()[:1].isdigit():
            message = _from_v02(body.decode(), headers)
            body += b"\n" + json.dumps(headers, default=str).encode()
        elif not isinstance(message := json.loads(body), dict):
            raise ValueError("it is not a JSON object")
        path = _text(message, "relPath") or _text(message, "retrievePath")
        name = path.rpartition("/")[2] or name
        url = _joined(_text(message, "baseUrl"), path)
        if (extension := _text(message, "sundew_extension")) and url.count(":") < 3:
            url += f":{extension}"
        if not path or not _text(message, "baseUrl"):
            raise ValueError("it has no baseUrl or no relPath")
        return (
            _announced(body, message, path)
            if accepts(storable(url))
            else SkippedMessage("rejected")
        )
    except (ValueError, RecursionError) as error:
        cause = f"it is not a usable Sarracenia message ({str(error)[:200]}); tell its publisher"
        return InvalidMessage(body, storable(cause), storable(name))


def _announced(body: bytes, message: dict[str, Any], path: str) -> Message:
    identity = _object(message, "identity") or _object(message, "integrity")
    method = _text(identity, "method").lower()
    if "report" in message:
        return SkippedMessage("report")
    # A rename or a hard link leaves a file at relPath, which may be the first that we hear of it.
    if method in _NO_DATA or _NO_DATA & _object(message, "fileOp").keys():
        return SkippedMessage("without data")
    if len(_object(_object(message, "blocks"), "manifest")) > 1 or _is_a_part(message):
        raise ValueError("it is one block of a partitioned file, and only complete files are taken")
    if method not in _NO_DIGEST and (
        method not in hashlib.algorithms_guaranteed or method.startswith("shake")
    ):
        raise ValueError(f"its identity method {method!r} is unknown")
    digest = None if method in _NO_DIGEST else base64.b64decode(_text(identity, "value"))
    if digest is not None and len(digest) != hashlib.new(method, usedforsecurity=False).digest_size:
        raise ValueError(f"its identity value is not a {method} checksum in base64")
    renamed = _text(message, "rename")
    renamed += path.rpartition("/")[2] if renamed.endswith("/") else ""
    if not (parts := _parts(renamed or path)):
        raise ValueError("its relPath names no file")
    fields = {key: value for key, value in message.items() if key not in _OWN_FIELDS}
    if len(json.dumps(fields)) > _MOST_FIELD_BYTES:
        raise ValueError(f"its further fields are over the limit of {_MOST_FIELD_BYTES >> 10} KiB")
    return Announcement(
        message=body,
        name=parts[-1],
        folder="/".join(parts[:-1]),
        urls=(_url(message, path),),
        content=_content(_object(message, "content")),
        size=_size(message.get("size")),
        method=method if digest else None,
        digest=digest,
        time=_time(message.get("mtime")) or _time(message.get("pubTime")),
        fields=fields,
        dates=message.get(dates.FIELD),
    )


def _from_v02(line: str, headers: Mapping[str, Any]) -> dict[str, Any]:
    if len(words := line.strip().split(maxsplit=2)) < 3:
        raise ValueError("a line of v02 has a time, a URL and a path")
    base, path = (word.replace("%20", " ").replace("%23", "#") for word in words[1:3])
    message: dict[str, Any] = json.loads(json.dumps(headers, default=str))
    message |= {"pubTime": words[0], "baseUrl": base, "relPath": path}
    message |= {"report": {}} if _V02_REPORT.search(words[2]) else {}
    letter, _, value = _text(message, "sum").partition(",")
    if letter in ("d", "s"):
        value = base64.b64encode(bytes.fromhex(value)).decode()
    message["identity"] = {"method": _V02_METHODS.get(letter, letter), "value": value}
    if (parts := _text(message, "parts").split(","))[0] == "1" and parts[1:]:
        message["size"] = parts[1]
    if isinstance(message.get("content"), str):
        message["content"] = json.loads(message["content"])
    return message


def _is_a_part(message: Mapping[str, Any]) -> bool:
    blocks, parts = _object(message, "blocks"), _text(message, "parts").split(",")
    return blocks.get("count", 1) not in (1, "1") or parts[2:3] not in ([], ["1"])


def _text(message: Mapping[str, Any], key: str) -> str:
    if not isinstance(text := message.get(key) or "", str) or len(text) > _LONGEST_URL:
        raise ValueError(f"{key} is not text of up to {_LONGEST_URL} characters")
    return text


def _object(message: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(inner := message.get(key) or {}, dict):
        raise ValueError(f"{key} is not an object")
    return inner


def _size(given: object) -> int | None:
    if given is None:
        return None
    if not re.fullmatch(r"[0-9]{1,18}", str(given)) or int(str(given)) > LARGEST_PRODUCT_BYTES:
        raise ValueError(f"size is not a number of bytes up to {LARGEST_PRODUCT_BYTES >> 30} GiB")
    return int(str(given))


def _content(content: Mapping[str, Any]) -> bytes | None:
    """Return the inline content, or None if it cannot be decoded and must be downloaded."""
    encoding, value = str(content.get("encoding")).lower(), content.get("value")
    if not isinstance(value, str) or encoding not in ("base64", "utf-8", "iso-8859-1"):
        return None
    try:
        return base64.b64decode(value) if encoding == "base64" else value.encode(encoding)
    except ValueError:
        return None


def _time(given: object) -> datetime | None:
    if not (found := _TIME.fullmatch(str(given))):
        return None
    try:
        time = datetime.fromisoformat(f"{found[1]}T{found[2]}.{found[3] or 0}Z")
    except ValueError:
        return None
    return time if 1970 < time.year < 9000 else None


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".", "..")]


def _joined(base: str, path: str) -> str:
    return f"{base.removesuffix('/')}/{path.removeprefix('/')}"


def _url(message: Mapping[str, Any], path: str) -> str:
    """Return the URL to download.

    relPath is a plain path. retrievePath is a piece of a URL for HTTP, and may have a query.
    """
    base, other = (
        _text(message, "baseUrl"),
        _text(message, "retrievePath") or _text(message, "retPath"),
    )
    if base.lower().startswith("s3:"):
        return _joined(base, other or path)
    is_verbatim = other and _is_http(base)
    tail = quote(other or path, safe="/%?&=+:,;@!$'()*" if is_verbatim else "/+:,=@")
    if base.lower().startswith("file:"):
        return "file:///" + _joined(quote(base[5:]), tail).lstrip("/")
    return _joined(base, tail)


def _is_http(url: str) -> bool:
    return url.lower().startswith(("http:", "https:"))


def encode_message(outgoing: OutgoingProduct, prefix: str, source: str) -> tuple[str, bytes]:
    """Return the topic and body of a v03 message for a product.

    relPath says where to store the file, and retrievePath where to fetch it.
    """
    product, key = outgoing.product, outgoing.product.raw_key
    folders = _parts(product.folder)
    name = "".join(_parts(product.file_name or product.identifier.replace("/", "_"))) or "unnamed"
    message = {
        "source": source,
        **outgoing.fields,
        "pubTime": _stamp(datetime.now(UTC)),
        "baseUrl": f"{outgoing.base_url}/",
        "relPath": "/".join([*folders, name]),
        "retrievePath": quote(key) if _is_http(outgoing.base_url) else key,
        "size": product.size,
        "mtime": _stamp(product.created),
        dates.FIELD: dates.written_dates(product),
        "identity": {"method": "sha512", "value": base64.b64encode(outgoing.digest).decode()},
    }
    if outgoing.content is not None:
        value = base64.b64encode(outgoing.content).decode()
        message["content"] = {"encoding": "base64", "value": value}
    levels = [level.replace("#", "%23").replace("*", "%2A") for level in folders]
    while len((topic := ".".join(filter(None, [prefix, *levels]))).encode()) > _LONGEST_TOPIC_BYTES:
        levels.pop()
    return topic, json.dumps(message).encode()


def _stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y%m%dT%H%M%S.%f}"
