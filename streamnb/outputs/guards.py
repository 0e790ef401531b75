"""Refuse to write over a file that streamnb did not write."""

import re

from streamnb import locations
from streamnb.errors import OutputError
from streamnb.outputs.writers import read_metadata

REPORT_MARK = b'<meta name="generator" content="streamnb">'

_OUR_LAST_LINE = re.compile(rb', "model_id": "[^"]+", "model_version": \d+}\n\Z')


def check_replaceable(location: str, overwrite: bool) -> None:
    """streamnb replaces its own files freely, and others' only when told to."""
    if locations.names_in(location):
        raise OutputError(f"The output {location} is a directory. Give a file another name.")
    entry = locations.entry(location)
    if entry and entry.size and not overwrite and not _is_ours(location, entry.size):
        raise OutputError(
            f"{location} exists, and streamnb did not write it. To replace it, give --overwrite."
        )


def _is_ours(location: str, size: int) -> bool:
    if location.lower().endswith(".parquet"):
        return read_metadata(location) is not None
    with locations.open_file(location) as file:
        start = file.read(4096)
        file.seek(max(size - 256, 0))
        end = file.read()
    if location.lower().endswith((".jsonl", ".ndjson")):
        return bool(_OUR_LAST_LINE.search(end))
    return REPORT_MARK in start
