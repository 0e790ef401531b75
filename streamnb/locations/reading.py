"""Reading and listing files."""

import contextlib
import os
import secrets
from collections.abc import Iterable
from typing import IO, Any, NamedTuple, cast

from streamnb.errors import MissingFileError
from streamnb.locations.paths import explained, filesystem, is_local


class Entry(NamedTuple):
    size: int
    stamp: str
    """Changes whenever the content may have."""
    modified: float

    @classmethod
    def of_stat(cls, stat: os.stat_result) -> "Entry":
        return cls(stat.st_size, f"{stat.st_mtime_ns:x}-{stat.st_ctime_ns:x}", stat.st_mtime)

    @classmethod
    def of_info(cls, info: dict[str, Any]) -> "Entry":
        time = info.get("LastModified") or info.get("mtime") or info.get("created") or 0.0
        modified = time.timestamp() if hasattr(time, "timestamp") else float(time)
        # With nothing to go by, a file always counts as touched.
        stamp = info.get("ETag") or info.get("etag") or modified or secrets.token_hex(8)
        return cls(info["size"], str(stamp).strip('"'), modified)


def open_file(location: str, read_ahead: bool = False) -> IO[bytes]:
    with explained("read", location):
        if is_local(location):
            return open(location, "rb")
        system, path = filesystem(location)
        cache = {"block_size": 2**24} if read_ahead else {"cache_type": "none"}
        return cast(IO[bytes], system.open(path, "rb", **cache))


def read(location: str) -> bytes:
    with explained("read", location):
        if is_local(location):
            with open(location, "rb", buffering=0) as file:
                return file.read()
        system, path = filesystem(location)
        return cast(bytes, system.cat_file(path))


def entry(location: str) -> Entry | None:
    """None unless a file is there."""
    with contextlib.suppress(MissingFileError), explained("read", location):
        if is_local(location):
            return Entry.of_stat(os.stat(location)) if os.path.isfile(location) else None
        system, path = filesystem(location)
        info = system.info(path)
        return Entry.of_info(info) if info["type"] == "file" else None
    return None


def names_in(directory: str) -> list[str]:
    """Sorted; none if the directory is not there."""
    with contextlib.suppress(MissingFileError), explained("list", directory):
        if is_local(directory):
            return sorted(os.listdir(directory))
        system, path = filesystem(directory)
        found = (name.rstrip("/") for name in system.ls(path, detail=False))
        return sorted(name.rpartition("/")[2] for name in found if name != path)
    return []


def entries(paths: Iterable[str]) -> dict[str, Entry | None]:
    """As `entry`, with one request for each remote directory instead of each file."""
    found = {path: entry(path) if is_local(path) else None for path in paths}
    for directory in {path.rpartition("/")[0] for path in found if not is_local(path)}:
        with contextlib.suppress(MissingFileError), explained("list", directory):
            system, inner = filesystem(directory)
            for info in system.ls(inner, detail=True):
                path = f"{directory}/{info['name'].rpartition('/')[2]}"
                if path in found and info["type"] == "file":
                    found[path] = Entry.of_info(info)
    return found
