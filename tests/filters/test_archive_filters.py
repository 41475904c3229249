import bz2
import gzip
import io
import lzma
import re
import stat
import tarfile
import tracemalloc
import zipfile

import pytest

from rainshed.decoders import unpacking
from rainshed.errors import BadInputError
from rainshed.filters import members
from rainshed.filters.archives import archive, unpack

FILES = {"run/f000.grib2": b"GRIB" * 300, "météo.txt": b"rain", "inner.gz": gzip.compress(b"x")}


def tarred(files, **attributes):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        folder = tarfile.TarInfo(".")
        folder.type = tarfile.DIRTYPE
        tar.addfile(folder)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            for attribute, value in attributes.items():
                setattr(member, attribute, value)
            tar.addfile(member, io.BytesIO(content))
    return file.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED, **attributes):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as made:
        made.mkdir("run")
        for name, content in files.items():
            made.writestr(name, content)
            for attribute, value in attributes.items():
                setattr(made.getinfo(name), attribute, value)
    return file.getvalue()


PACKERS = {
    "tar": tarred,
    "tar.gz": lambda files: gzip.compress(tarred(files)),
    "tar.bz2": lambda files: bz2.compress(tarred(files)),
    "tar.xz": lambda files: lzma.compress(tarred(files)),
    "zip": zipped,
}


@pytest.mark.parametrize("kind", PACKERS)
def test_members_keep_their_folders_and_bytes(as_input, outputs_of, kind):
    outputs = outputs_of(unpack, as_input(PACKERS[kind](FILES)))
    assert [(output.name, output.content) for output in outputs] == list(FILES.items())


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_one_compressed_file(as_input, outputs_of, suffix, library):
    content = bytes(1024) + b"data"
    (output,) = outputs_of(unpack, as_input(library.compress(content), f"a.bin.{suffix}"))
    assert (output.name, output.content) == ("a.bin", content)


@pytest.mark.parametrize("pack", [tarred, zipped])
@pytest.mark.parametrize("name", ["/a", "../a", "a/../../b", "..\\a", "C:\\a"])
def test_a_path_that_leaves_the_archive_refuses_all_of_it(as_input, pack, name):
    with pytest.raises(BadInputError, match="outside the archive"):
        next(unpack(as_input(pack(FILES | {name: b"x"}))))


TWO = tarred({"a": b"x", "b": b"y"})
REFUSED = {
    "symlink": (tarred({"a": b""}, type=tarfile.SYMTYPE, linkname="b"), "link or a device"),
    "hard link": (tarred({"a": b""}, type=tarfile.LNKTYPE, linkname="b"), "link or a device"),
    "device": (tarred({"a": b""}, type=tarfile.CHRTYPE), "link or a device"),
    "zip link": (zipped({"a": b"b"}, external_attr=stat.S_IFLNK << 16), "link or a device"),
    "encrypted": (zipped(FILES, flag_bits=1), "encrypted"),
    "zip method": (zipped(FILES, zipfile.ZIP_BZIP2), "use deflate"),
    "zip checksum": (zipped(FILES, CRC=1), "damaged"),
    "zip understated": (zipped(FILES, file_size=2), "damaged"),
    "zip cut": (zipped(FILES)[:-30], "damaged"),
    "tar cut in a member": (TWO[:1025], "damaged"),
    "tar cut between members": (TWO[:1536], "damaged"),
    "tar cut in a header": (TWO[:1600], "damaged"),
    "tar header spoilt": (TWO[:1536] + b"?" + TWO[1537:], "damaged"),
    "gzip cut": (gzip.compress(TWO)[:-4], "ends early"),
    "xz cut": (lzma.compress(TWO)[:-4], "xz stream ends early"),
    "no files": (tarred({}), "no files"),
    "no archive": (b"rain", "not tar, zip"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(as_input, outputs_of, case):
    content, cause = REFUSED[case]
    with pytest.raises(BadInputError, match=cause):
        outputs_of(unpack, as_input(content))


@pytest.mark.parametrize("kind", ["tar.gz", "tar.xz", "zip"])
def test_a_bomb_by_size(as_input, monkeypatch, kind):
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED_BYTES", 2**20)
    with pytest.raises(BadInputError, match="archive bomb"):
        next(unpack(as_input(PACKERS[kind](dict.fromkeys("abc", bytes(2**19))))))


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_a_bomb_by_count(as_input, monkeypatch, pack):
    monkeypatch.setattr(members, "MOST_MEMBERS", 3)
    with pytest.raises(BadInputError, match="over 3 members"):
        next(unpack(as_input(pack(FILES))))


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_a_large_member_is_never_in_memory(as_input, kind):
    product = as_input(PACKERS[kind]({"large": bytes(2**26)}))
    tracemalloc.start()
    try:
        size = sum(len(block) for output in unpack(product) for block in output.content)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == 2**26
    assert peak < 2**23


@pytest.mark.parametrize("format", ["tar", "tar.gz", "zip"])
def test_every_product_is_kept_under_a_harmless_name(as_input, outputs_of, format):
    names = ["a", "a", "../../b c", "/run/d", "run", ".."]
    products = [as_input(b"%d" % number, name) for number, name in enumerate(names)]
    (output,) = outputs_of(archive, products, format=format)
    if format == "zip":
        with zipfile.ZipFile(io.BytesIO(output.content)) as made:
            held = {name: made.read(name) for name in made.namelist()}
    else:
        mode = "r:gz" if format == "tar.gz" else "r:"
        with tarfile.open(fileobj=io.BytesIO(output.content), mode=mode) as made:
            held = {member.name: made.extractfile(member).read() for member in made}
    assert list(held) == ["a", "a_2", "b-c", "run/d", "run_2", "unnamed"]
    assert list(held.values()) == [product.read() for product in products]
    assert re.fullmatch(rf"20240305T200000Z_[0-9a-f]{{12}}\.{format}", output.name)
    assert outputs_of(archive, products, format=format) == [output]
    assert outputs_of(archive, products[:-1], format=format)[0].name != output.name
