import hashlib
import json
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainshed.feeds.brokers.announcements import Announcement, InvalidMessage, SkippedMessage
from rainshed.feeds.brokers.following import OutgoingProduct
from rainshed.feeds.sarracenia.messages import LARGEST_MESSAGE_BYTES, encode_message, read
from rainshed.product import Product
from tests.support.corpus import shared

BASE = {"pubTime": "20240101T120000.5", "baseUrl": "https://data.example/", "relPath": "a/b"}
V02 = "20240101120000.5 https://data.example/ /a/b%20%23c"


def reading(body, headers=None, accepts=lambda url: True):
    body = json.dumps(BASE | body) if isinstance(body, dict) else body
    return read(body.encode() if isinstance(body, str) else body, headers or {}, accepts)


@pytest.mark.parametrize(
    ("kind", "name"),
    [("file", "SAUS70_KWBC_050300___00001"), ("inline", "FTUS80_KWBC_050300___00002")],
)
def test_the_samples(kind, name):
    data = shared(f"conformance/messages/{name}").read_bytes()
    told = reading(shared(f"conformance/messages/sarracenia-v03-{kind}.json").read_bytes())
    assert (told.folder, told.name, told.size) == ("bulletins", name, len(data))
    assert (told.method, told.digest) == ("sha512", hashlib.sha512(data).digest())
    assert told.content == (data if kind == "inline" else None)
    assert told.urls == (f"http://127.0.0.1:43180/bulletins/{name}",)
    assert told.time == datetime(2026, 12, 25, 16, 24, 1, 313423, UTC)
    assert told.fields == {"source": "tester"}


@pytest.mark.parametrize(
    ("told", "url", "path"),
    [
        ({"relPath": "/a/b #?%.txt"}, "https://data.example/a/b%20%23%3F%25.txt", "a/b #?%.txt"),
        ({"retrievePath": "get?id=1%2F2"}, "https://data.example/get?id=1%2F2", "a/b"),
        ({"retPath": "old", "rename": "../x/"}, "https://data.example/old", "x/b"),
        ({"baseUrl": "file:", "relPath": "/srv/b"}, "file:///srv/b", "srv/b"),
        ({"baseUrl": "s3://bucket", "relPath": "a/b c"}, "s3://bucket/a/b c", "a/b c"),
        ({"fileOp": {"rename": "a/b.tmp"}}, "https://data.example/a/b", "a/b"),
        (V02, "https://data.example/a/b%20%23c", "a/b #c"),
        (f"{V02} d\r\n", "https://data.example/a/b%20%23c%20d", "a/b #c d"),
    ],
)
def test_where_a_file_is_and_what_it_is_called(told, url, path):
    announced = reading(told)
    assert (announced.urls, f"{announced.folder}/{announced.name}") == ((url,), path)


def test_the_headers_of_v02():
    digest = hashlib.md5(b"data").digest()
    told = reading(V02, {"sum": f"d,{digest.hex()}", "parts": "1,4,1,0,0", "flow": "x"})
    assert (told.method, told.digest, told.size, told.fields) == ("md5", digest, 4, {"flow": "x"})
    assert reading(V02, {"sum": "z,s"}).method is None
    assert reading(V02, {"sum": "R,00"}) == SkippedMessage("without data")
    assert reading(f"{V02} 201 host user 0.1") == SkippedMessage("report")
    assert "partitioned" in reading(V02, {"parts": "i,4,3,0,1"}).reason


def test_patterns_see_the_sundew_extension():
    seen = []
    assert reading({"sundew_extension": "ncp1:CWAO"}, accepts=seen.append) == SkippedMessage(
        "rejected"
    )
    assert seen == ["https://data.example/a/b:ncp1:CWAO"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "Expecting value"),
        (b"[]", "not a JSON object"),
        (b"1 2", "a time, a URL and a path"),
        ({"baseUrl": None}, "no baseUrl"),
        ({"relPath": "../"}, "names no file"),
        ({"size": -1}, "size is not"),
        ({"size": 2**40}, "up to 64 GiB"),
        ({"identity": {"method": "crc"}}, "'crc' is unknown"),
        ({"identity": {"method": "sha512", "value": "AAAA"}}, "not a sha512 checksum"),
        ({"blocks": {"manifest": {"0": {}, "1": {}}}}, "partitioned"),
        pytest.param(b"[" * 10**5, "recursion", id="deep"),
        pytest.param(bytes(LARGEST_MESSAGE_BYTES + 1), "16 MiB", id="large"),
    ],
)
def test_what_cannot_be_used_says_why(body, cause):
    assert cause in reading(body).reason


VALUES = st.recursive(
    st.none() | st.integers() | st.text("a/.:%\0\ud800 1,") | st.sampled_from(["md5", "base64"]),
    lambda inner: st.dictionaries(st.sampled_from(["method", "value", "encoding"]), inner),
    max_leaves=4,
)
KEYS = [*BASE, "identity", "content", "size", "mtime", "rename", "retrievePath", "fileOp", "blocks"]


@given(st.dictionaries(st.sampled_from([*KEYS, "sum", "parts"]), VALUES, max_size=3), st.booleans())
def test_any_message_has_an_outcome_that_can_be_kept(fields, is_v02):
    told = reading(V02, fields) if is_v02 else reading(fields)
    assert isinstance(told, Announcement | InvalidMessage | SkippedMessage)
    if isinstance(told, Announcement):
        assert Announcement.unpacked(told.packed()) == told


NAMES = st.text("aé #*?%+:", min_size=1, max_size=60)


@given(st.lists(NAMES, max_size=8), NAMES, st.binary(min_size=1, max_size=9))
def test_what_is_written_is_read_back(folders, name, data):
    created, digest = datetime(2024, 1, 1, tzinfo=UTC), hashlib.sha512(data).digest()
    product = Product("", name, "", created, len(data), "", "01/a+b", folder="/".join(folders))
    outgoing = OutgoingProduct(1, product, "https://site.example/raw", digest, data, {"flow": [1]})
    topic, body = encode_message(outgoing, "v03", "us")
    told = reading(body)
    assert (told.folder, told.name, told.time) == (product.folder, name, created)
    assert (told.content, told.digest, told.fields["flow"]) == (data, digest, [1])
    assert unquote(urlsplit(told.urls[0]).path) == "/raw/01/a+b"
    assert len(topic.encode()) <= 255
    assert not set(topic) & set("#*")
