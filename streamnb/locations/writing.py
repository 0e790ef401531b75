"""Writing files so that they appear whole or not at all, and deleting them."""

import contextlib
import errno
import fcntl
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import IO

from streamnb.errors import MissingFileError, StorageError
from streamnb.locations.paths import ancestors, explained, filesystem, is_local
from streamnb.locations.reading import names_in, read

TEMPORARY_SUFFIX = ".streamnb-tmp"
_NAME_BYTES = 100
_TRIES = 5


def write(location: str, *chunks: bytes, durable: bool = True) -> None:
    """Write a whole file, over any that is there. `durable` waits for the disk."""
    with explained("write", location):
        if is_local(location):
            with _staged(location, durable, os.replace) as file:
                for chunk in chunks:
                    file.write(chunk)
        else:
            system, path = filesystem(location)
            system.pipe_file(path, b"".join(chunks))


@contextlib.contextmanager
def replacing(location: str, durable: bool = True) -> Iterator[IO[bytes]]:
    """As `write`, for content that may not fit in memory."""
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


def create(location: str, data: bytes) -> bool:
    """Write a whole file only if it is absent. `data` must be unique to this writer."""
    with explained("write", location):
        if not is_local(location):
            return _create_remotely(location, data)
        try:
            with _staged(location, True, _link) as file:
                file.write(data)
        except FileExistsError:
            if not os.path.isfile(location):
                raise
            # NFS says this of our own link too, when the first reply was lost.
            return read(location) == data
        return True


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        raise StorageError(
            f"Cannot write {target}: its file system has no hard links, without which two "
            "writers could lose each other's work. Use another disk, or a bucket by its URL."
        ) from error


def _create_remotely(location: str, data: bytes, tries: int = _TRIES) -> bool:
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


def remove(location: str) -> None:
    with contextlib.suppress(MissingFileError), explained("delete", location):
        if is_local(location):
            os.unlink(location)
        else:
            system, path = filesystem(location)
            system.rm_file(path)


def remove_if_empty(*directories: str) -> None:
    for directory in filter(is_local, directories):
        with contextlib.suppress(OSError):
            os.rmdir(directory)


def remove_abandoned(directory: str, name: str = "") -> None:
    """Delete what killed writers of files that start with `name` left."""
    if not is_local(directory):
        return
    for other in names_in(directory):
        is_staged = other.startswith(_staged_prefix(name)) and other.endswith(TEMPORARY_SUFFIX)
        if is_staged and is_abandoned(f"{directory}/{other}"):
            remove(f"{directory}/{other}")


def is_abandoned(temporary: str) -> bool:
    """Whether a temporary file's writer is known to be dead. A live one holds a lock."""
    if not is_local(temporary):
        return False
    try:
        with open(temporary, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stat = os.fstat(file.fileno())
    except OSError:
        return False
    may_be_locked_soon = not stat.st_size and time.time() - stat.st_mtime < 60
    return not may_be_locked_soon


def _staged_prefix(name: str) -> str:
    """Cut in bytes, which is how file systems limit a name."""
    return "." + os.fsencode(name)[:_NAME_BYTES].decode(errors="ignore")


@contextlib.contextmanager
def _staged(
    path: str, durable: bool, put_in_place: Callable[[str, str], None]
) -> Iterator[IO[bytes]]:
    directory, name = os.path.split(path)
    temporary = f"{directory}/{_staged_prefix(name)}.{secrets.token_hex(4)}{TEMPORARY_SUFFIX}"
    changed = _changed_directories(directory) if durable else []
    try:
        with _open_new(temporary) as file:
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
    for parent in changed:
        _sync_directory(parent)


def _open_new(path: str, tries: int = _TRIES) -> IO[bytes]:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return open(path, "xb")
    except (FileNotFoundError, FileExistsError):
        # Another process may have just tidied the empty directory away.
        if tries == 1:
            raise
        return _open_new(path, tries - 1)


def _changed_directories(directory: str) -> list[str]:
    """Those that gain an entry when a file is put in `directory`, which may not exist yet."""
    changed = []
    for parent in ancestors(directory):
        changed.append(parent)
        if os.path.isdir(parent):
            break
    return changed


def _sync_directory(directory: str) -> None:
    # The file is already visible, so a file system that cannot do this must not fail the write.
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
