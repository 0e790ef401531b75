"""Local paths and fsspec URLs: naming, reading and listing, and writing files whole."""

from streamnb.locations.paths import absolute, ancestors, contains, explained, filesystem, is_local
from streamnb.locations.reading import Entry, entries, entry, names_in, open_file, read
from streamnb.locations.writing import (
    TEMPORARY_SUFFIX,
    check_exclusive_create,
    create,
    is_abandoned,
    remove,
    remove_abandoned,
    remove_if_empty,
    replacing,
    write,
)

__all__ = [
    "TEMPORARY_SUFFIX",
    "Entry",
    "absolute",
    "ancestors",
    "check_exclusive_create",
    "contains",
    "create",
    "entries",
    "entry",
    "explained",
    "filesystem",
    "is_abandoned",
    "is_local",
    "names_in",
    "open_file",
    "read",
    "remove",
    "remove_abandoned",
    "remove_if_empty",
    "replacing",
    "write",
]
