"""One suite for both kinds of root."""

import os

import pytest

from rainshed.store.roots import open_root
from tests.support.file_systems import folder_on_another_file_system


@pytest.fixture(params=["folder", "bucket"])
def root(request, tmp_path):
    top = request.getfixturevalue("bucket") if request.param == "bucket" else tmp_path
    return open_root(f"{top}/some/root")


def test_several_pages_of_keys_are_listed_and_deleted(root, monkeypatch):
    for module in ("s3", "bucket"):
        monkeypatch.setattr(f"rainshed.store.roots.{module}.PAGE_KEYS", 4)
    objects = {f"a/{number % 3}/{number}": b"%d" % number for number in range(10)}
    root.write(objects | {"ab": b"a neighbour"})
    assert sorted(root.keys("a")) == sorted(key.removeprefix("a/") for key in objects)
    assert root.read(["a/1/1", "a/absent"]) == {"a/1/1": b"1"}
    assert (root.exists("a"), root.exists("a/1/1"), root.exists("b")) == (True, True, False)
    root.delete_tree("a")
    assert (root.keys("a"), root.exists("ab")) == ([], True)


@pytest.mark.parametrize("size", [0, 10, 3 * 2**20])
def test_what_is_created_is_there_after_a_sync_and_what_failed_is_not(root, size, tmp_path):
    content = os.urandom(size)
    with root.creating("whole") as stream:
        stream.write(content)
    with pytest.raises(ZeroDivisionError), root.creating("cut") as stream:
        stream.write(content * (1 // 0))
    root.sync()
    assert root.keys("") == ["whole"]
    assert root.local("whole", tmp_path / "spare").read_bytes() == content
    with root.open("whole") as stream:
        assert stream.read() == content
    with pytest.raises(FileNotFoundError):
        root.local("cut", tmp_path / "spare")


def test_files_and_folders_are_adopted_and_copied(root, tmp_path):
    (tmp_path / "tree/a").mkdir(parents=True)
    (tmp_path / "tree/a/c.0").write_bytes(b"chunk")
    (tmp_path / "file").write_bytes(b"file")
    root.adopt({"x.zarr": tmp_path / "tree", "y": tmp_path / "file"})
    root.copy({"z": root.url("y")})
    root.delete("y", "never there")
    assert root.read(root.keys("")) == {"x.zarr/a/c.0": b"chunk", "z": b"file"}


def test_a_folder_on_another_file_system_adopts_by_copying(tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/c.0").write_bytes(b"chunk")
    with folder_on_another_file_system(tmp_path) as elsewhere:
        root = open_root(elsewhere)
        root.adopt({"x.zarr": tmp_path / "tree"})
        assert root.read(root.keys("")) == {"x.zarr/c.0": b"chunk"}


def test_a_missing_bucket_is_a_fault_and_not_an_absent_object(buckets):
    with pytest.raises(OSError, match="S3 failed") as caught:
        open_root("s3://never-made/x").read(["a"])
    assert not isinstance(caught.value, FileNotFoundError)
