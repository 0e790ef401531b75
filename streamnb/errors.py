"""Errors that say where, what was found and what to do."""

from collections.abc import Iterable
from itertools import islice


class StreamnbError(Exception):
    """The base of every error that streamnb raises on purpose."""

    exit_status = 1


class UsageError(StreamnbError):
    """An option is unknown, out of range, or at odds with another."""

    exit_status = 2


class StorageError(StreamnbError):
    """A file system refused to read, write or list."""


class MissingFileError(StorageError):
    """A file is not there."""


class InputError(StreamnbError):
    """An input is missing or cannot be read as documents."""


class ModelError(StreamnbError):
    """A model is missing, or refuses the change that was asked for."""


class DamagedModelError(ModelError):
    """A file of a model is missing or fails its checksum."""


class OutputError(StreamnbError):
    """An output cannot be written, or writing it would destroy something."""


class ClusterError(StreamnbError):
    """The Dask cluster cannot run the job."""


class CheckFailedError(StreamnbError):
    """An update lowered accuracy on the holdout, so nothing was published."""

    exit_status = 3


def some(names: Iterable[object], limit: int = 10) -> str:
    """Join names for a message, cutting a long list short."""
    remaining = iter(names)
    shown = ", ".join(str(name) for name in islice(remaining, limit))
    more = sum(1 for _ in remaining)
    return f"{shown} and {more:,} more" if more else shown or "none"


def reason(error: BaseException) -> str:
    """The first line of what a library said."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text.strip().splitlines()[0].rstrip(".")[:300]
