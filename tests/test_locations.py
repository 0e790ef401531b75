"""The same promises on a disk, in memory and on S3."""

import errno
import os
import secrets
import time

import pytest

from streamnb import locations
from streamnb.errors import MissingFileError, StorageError, UsageError
from tests.s3 import s3_bucket  # noqa: F401


@pytest.fixture(params=["local", "memory", "s3"])
def root(request, tmp_path):
    if request.param == "s3":
        return f"{request.getfixturevalue('s3_bucket')}/root"
    place = tmp_path if request.param == "local" else f"memory://{secrets.token_hex(4)}"
    return locations.absolute(f"{place}/root")


@pytest.mark.parametrize("name", ["plain", "a [1] é*.jsonl", "長" * 80])
def test_a_file_is_written_listed_read_and_removed(root, name):
    path = f"{root}/folder/{name}"
    assert locations.entry(path) is None and locations.names_in(f"{root}/folder") == []
    locations.write(path, b"one ", b"two")
    assert locations.read(path) == b"one two"
    assert locations.names_in(root) == ["folder"]
    assert locations.names_in(f"{root}/folder") == [name]
    assert locations.entry(f"{root}/folder") is None
    entry = locations.entry(path)
    assert entry.size == 7 and abs(entry.modified - time.time()) < 600
    assert locations.entries([path, f"{path}-not"]) == {path: entry, f"{path}-not": None}
    with locations.replacing(path) as file:
        file.write(b"three")
    assert locations.read(path) == b"three"
    assert locations.entry(path).stamp != entry.stamp
    locations.remove(path)
    locations.remove(path)
    with pytest.raises(MissingFileError, match="folder"):
        locations.read(path)


def test_only_the_first_writer_creates_a_name(root):
    assert locations.create(f"{root}/name", b"first")
    assert not locations.create(f"{root}/name", b"second")
    assert locations.read(f"{root}/name") == b"first"
    locations.check_exclusive_create(root)
    assert locations.names_in(root) == ["name"]


def test_a_write_that_is_interrupted_changes_nothing(root):
    locations.write(f"{root}/name", b"old")
    with pytest.raises(KeyboardInterrupt), locations.replacing(f"{root}/name") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert locations.read(f"{root}/name") == b"old"
    assert locations.names_in(root) == ["name"]


def test_a_link_whose_reply_was_lost_is_still_ours(tmp_path, monkeypatch):
    link = os.link
    monkeypatch.setattr(os, "link", lambda *paths: [link(*paths), link(*paths)])
    assert locations.create(f"{tmp_path}/name", b"ours")


def test_a_disk_without_hard_links_is_named_as_such(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(StorageError, match="no hard links"):
        locations.create(f"{tmp_path}/name", b"data")
    assert os.listdir(tmp_path) == []


def test_only_a_dead_writers_temporary_file_is_removed(tmp_path):
    dead = tmp_path / f".name.0123abcd{locations.TEMPORARY_SUFFIX}"
    dead.write_text("half")
    with locations.replacing(f"{tmp_path}/name") as file:
        file.write(b"live")
        file.flush()
        locations.remove_abandoned(str(tmp_path), "name")
    assert os.listdir(tmp_path) == ["name"]


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/path",
        "s3://key:hunter2/+@bucket/path",
        "simplecache::s3://key:hunter2@bucket/path",
        "https://hunter2@127.0.0.1/path",
        "https://127.0.0.1/path?signature=hunter2",
        "simplecache::https://127.0.0.1/path?signature=hunter2",
    ],
)
def test_credentials_in_a_url_are_refused_and_not_repeated(url):
    with pytest.raises(UsageError, match="credentials") as raised:
        locations.absolute(url)
    assert "hunter2" not in str(raised.value)


def test_an_unknown_protocol_is_named():
    with pytest.raises(StorageError, match="nothing://here"):
        locations.absolute("nothing://here")


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("/a/b", ["/a/b", "/a"]),
        ("s3://bucket/a", ["s3://bucket/a", "s3://bucket"]),
        ("memory:///a/b", ["memory:///a/b", "memory:///a"]),
    ],
)
def test_ancestors_stop_at_the_root(location, expected):
    assert list(locations.ancestors(location)) == expected
