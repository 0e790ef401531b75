"""Local paths and fsspec URLs: reading, listing, and writing so that files appear whole."""

import contextlib
import fcntl
import os
import re
import secrets
import tempfile
import time
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, cast

from streamnb.errors import MissingFileError, StorageError, StreamnbError, UsageError, reason

TEMPORARY_SUFFIX = ".streamnb-tmp"
_CREATE_TRIES = 5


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
        time = next((info[k] for k in ("LastModified", "mtime", "created") if info.get(k)), 0.0)
        modified = time.timestamp() if hasattr(time, "timestamp") else float(time)
        # With nothing to go by, a file always counts as touched.
        stamp = info.get("ETag") or info.get("etag") or modified or secrets.token_hex(8)
        return cls(info["size"], str(stamp).strip('"'), modified)


def is_local(location: str) -> bool:
    return "://" not in location


def absolute(location: str) -> str:
    """The form in which a location is stored, printed and sent to workers."""
    location = location.removeprefix("file://")
    if is_local(location):
        return os.path.abspath(os.path.expanduser(location))
    if re.match(r"[^/]*://[^/]*:[^@]*@|https?://.*\?", location):
        raise UsageError(
            "A URL must not carry credentials, since locations are stored and printed. "
            "Give them in the environment or in fsspec's configuration."
        )
    with explained("open", location):
        system, path = filesystem(location)
    # The path leaves out the host for some protocols, and then the URL stays as it was given.
    url = cast(str, system.unstrip_protocol(path.rstrip("/")))
    return url if location.startswith("memory://") else location.rstrip("/")


def filesystem(location: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    try:
        # A cached listing would hide what other writers publish.
        return cast(tuple[Any, str], url_to_fs(location, use_listings_cache=False))
    except ImportError as error:
        advice = "install streamnb's s3 extra" if location.startswith("s3") else reason(error)
        raise StorageError(f"Cannot open {location}: {advice}.") from None


@contextlib.contextmanager
def explained(verb: str, location: str) -> Iterator[None]:
    """Name the location in whatever its file system raises."""
    try:
        yield
    except (StreamnbError, BrokenPipeError, MemoryError):
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise MissingFileError(f"Cannot {verb} {location}: no such file or directory.") from error
    except Exception as error:
        if is_local(location) and not isinstance(error, OSError):
            raise
        raise StorageError(f"Cannot {verb} {location}: {reason(error)}.") from error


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


def remove(location: str) -> None:
    with contextlib.suppress(MissingFileError), explained("delete", location):
        if is_local(location):
            os.unlink(location)
        else:
            system, path = filesystem(location)
            system.rm_file(path)


def remove_abandoned(directory: str, name: str = "") -> None:
    """Delete what killed writers of files that start with `name` left. A live one holds a lock."""
    for other in names_in(directory) if is_local(directory) else ():
        is_staged = other.startswith(f".{name[:100]}") and other.endswith(TEMPORARY_SUFFIX)
        if is_staged and _is_abandoned(f"{directory}/{other}"):
            remove(f"{directory}/{other}")


def _is_abandoned(path: str) -> bool:
    try:
        with open(path, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stat = os.fstat(file.fileno())
    except OSError:
        return False
    return bool(stat.st_size) or time.time() - stat.st_mtime > 1  # It may not be locked yet.


def remove_if_empty(*directories: str) -> None:
    for directory in filter(is_local, directories):
        with contextlib.suppress(OSError):
            os.rmdir(directory)


@contextlib.contextmanager
def replacing(location: str, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write a file that appears whole on success, and not at all on failure."""
    with explained("write", location):
        if is_local(location):
            with _staged(location, durable, os.replace) as file:
                yield file
            return
        # An object store keeps a partial upload whose writer raised, so stage it locally.
        with tempfile.NamedTemporaryFile() as staged:
            yield staged
            staged.flush()
            system, path = filesystem(location)
            system.put_file(staged.name, path)


def write(location: str, data: bytes, durable: bool = True) -> None:
    with replacing(location, durable) as file:
        file.write(data)


def create(location: str, data: bytes) -> bool:
    """Write a whole file only if it is absent. `data` must be unique to this writer."""
    with explained("write", location):
        if not is_local(location):
            return _create_remotely(location, data)
        try:
            with _staged(location, True, os.link) as file:
                file.write(data)
        except FileExistsError:
            if not os.path.isfile(location):
                raise
            return False
        return True


def _create_remotely(location: str, data: bytes, tries: int = _CREATE_TRIES) -> bool:
    system, path = filesystem(location)
    try:
        system.pipe_file(path, data, mode="create")
    except OSError:
        # Our own write may have landed with its reply lost, so only the content can tell.
        with contextlib.suppress(FileNotFoundError):
            return bool(system.cat_file(path) == data)
        if tries == 1:
            raise
        return _create_remotely(location, data, tries - 1)
    return True


def check_exclusive_create(directory: str) -> None:
    """Refuse a store that would let two writers both create one name."""
    if is_local(directory):
        return
    probe = f"{directory}/.{secrets.token_hex(8)}{TEMPORARY_SUFFIX}"
    created = [create(probe, data) for data in (b"first", b"second")]
    remove(probe)
    if created[1]:
        raise StorageError(
            f"{directory} is on a store without conditional writes, where two writers could "
            "lose each other's work. Use a local path, or a store that honours If-None-Match."
        )


@contextlib.contextmanager
def _staged(path: str, durable: bool, put_in_place: Any) -> Iterator[IO[bytes]]:
    directory, name = os.path.split(path)
    temporary = f"{directory}/.{name[:100]}.{secrets.token_hex(4)}{TEMPORARY_SUFFIX}"
    os.makedirs(directory, exist_ok=True)
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
            put_in_place(temporary, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
    if durable:
        _sync_directory(directory)


def _sync_directory(directory: str) -> None:
    # The file is already visible, so a file system that cannot do this must not fail the write.
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def contains(outer: str, inner: str) -> bool:
    """Whether `inner` is `outer` or lies inside it, also by way of a link."""
    forms = [(outer, inner)]
    if is_local(outer) and is_local(inner):
        forms.append((os.path.realpath(outer), os.path.realpath(inner)))
    return any(f"{path}/".startswith(f"{root.rstrip('/')}/") for root, path in forms)
