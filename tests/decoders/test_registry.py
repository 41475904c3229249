import lzma

import pytest

from rainshed.decoders.contract import HEAD_BYTES
from rainshed.decoders.registry import decoder_for, installed
from rainshed.errors import BadInputError
from tests.support.corpus import manifest, shared
from tests.support.grib_samples import message
from tests.support.plugins import install

DECODER = """
    class Mine:
        name = "mine"
        def recognises(self, head): return {test}
        def decode(self, source): yield from ()
"""


@pytest.fixture
def kind_of(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()

    def choose(content):
        (tmp_path / "misleading.nc").write_bytes(content)
        return decoder_for(
            (tmp_path / "misleading.nc").read_bytes()[:HEAD_BYTES], name="misleading.nc"
        ).name

    yield choose
    installed.cache_clear()


@pytest.mark.parametrize("entry", manifest("grib", "netcdf"))
def test_content_decides(entry):
    path = shared("corpus") / entry["path"]
    if path.suffix == ".gz":
        with pytest.raises(BadInputError, match="format is unknown"):
            decoder_for(path.read_bytes()[:HEAD_BYTES])
    else:
        assert decoder_for(path.read_bytes()[:HEAD_BYTES]).name == entry["kind"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"<html>", "a web page; it may be a server's error message"),
        (b'<?xml version="1.0"?>\n<Error><Code>NoSuchKey', "XML; it may be a server's error"),
        (b"PK\x03\x04\x14\0", "a zip archive; unpack it"),
        (lzma.compress(b"x"), "a file compressed with xz; decompress it"),
        (bytes(600), "a run of zero bytes; it may not have been written"),
        (b"time,rain\r\n1,2", "text with no WMO heading, starting 'time,rain'; .*netcdf, .*grib"),
        (bytes(range(256)), "binary data; send a format that Rainshed reads"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_an_unknown_format_is_described_with_a_remedy(kind_of, content, expected):
    with pytest.raises(BadInputError, match=f"^its format is unknown: it looks like {expected}"):
        kind_of(content)


def test_a_plug_in_can_take_over_a_special_case(kind_of, tmp_path):
    install(tmp_path, "special", DECODER.format(test="head.endswith(b'!')"), mine="Mine")
    assert [kind_of(message() + b"!"), kind_of(message())] == ["mine", "grib"]


@pytest.mark.parametrize(
    ("module", "source", "cause"),
    [
        ("needs_more", "import a_library_that_is_absent", "a_library_that_is_absent"),
        ("exits", "raise SystemExit('no licence')", "no licence"),
        ("has_no_class", "", "AttributeError"),
        ("is_half_done", "class Mine:\n name = 'mine'\n recognises = bool", "decode()"),
        ("trips", DECODER.format(test="1 / 0"), "ZeroDivisionError"),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_a_broken_plug_in_is_named_and_stops_no_other(module, source, cause, kind_of, tmp_path):
    install(tmp_path, module, source, mine="Mine")
    assert kind_of(message()) == "grib"
    with pytest.raises(BadInputError, match="the decoder mine") as refusal:
        kind_of(b"something else")
    assert cause in str(refusal.value)
