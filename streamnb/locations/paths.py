"""What a location is, and which file system it belongs to."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any, cast

from streamnb.errors import MissingFileError, StorageError, StreamnbError, UsageError, reason

# A password before the host; or, in a web address, a token there or a signed query.
_CREDENTIALS = re.compile(r"[^/]*://[^/]*:[^@]*@|([^/]*::)?https?://([^/]*@|.*\?)")


def is_local(location: str) -> bool:
    return "://" not in location


def absolute(location: str) -> str:
    """The form in which a location is stored, printed and sent to workers."""
    location = location.removeprefix("file://")
    if is_local(location):
        return os.path.abspath(os.path.expanduser(location))
    if _CREDENTIALS.match(location):
        raise UsageError(
            "A URL must not carry credentials, since locations are stored and printed. "
            "Give them in the environment or in fsspec's configuration."
        )
    with explained("open", location):
        system, path = filesystem(location)
    # The path leaves out the host for some protocols, and then the URL stays as it was given.
    url = cast(str, system.unstrip_protocol(path.rstrip("/")))
    return url if location.startswith("memory://") else location.rstrip("/")


def ancestors(location: str) -> Iterator[str]:
    """An absolute location, then each directory above it, as far as the bucket or the root."""
    while location and not location.endswith("/"):
        yield location
        location = location.rpartition("/")[0]


def contains(outer: str, inner: str) -> bool:
    """Whether `inner` is `outer` or lies inside it, also by way of a link."""
    forms = [(outer, inner)]
    if is_local(outer) and is_local(inner):
        forms.append((os.path.realpath(outer), os.path.realpath(inner)))
    return any(f"{path}/".startswith(f"{root.rstrip('/')}/") for root, path in forms)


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
