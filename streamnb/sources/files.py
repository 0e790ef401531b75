"""An input file, and what its name tells."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from streamnb.options.groups import Format

_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("jsonl", "ndjson", "json", "jsonlines"), "jsonl"),
    "csv": "csv",
    "tsv": "tsv",
}
_COMPRESSIONS = {
    "gz": "gzip",
    "gzip": "gzip",
    "zst": "zstd",
    "zstd": "zstd",
    "bz2": "bz2",
    "xz": "xz",
}
_ROTATED = re.compile(r"[.-][\d_-]+$")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

STDIN = "-"

UNKNOWN_SIZE = 2**62
"""Stands for the end of content that has not been measured."""


@dataclass(frozen=True, slots=True)
class InputFile:
    path: str
    size: int
    stamp: str
    format: Format
    encoding: str = "utf-8"
    origin: str | None = None
    """Where it was when it was learned, if it has moved: labels in the path come from there."""

    @property
    def name(self) -> str:
        """For messages."""
        return "stdin" if self.path == STDIN else self.path

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(self.path.rpartition(".")[2].lower())

    @property
    def is_plain(self) -> bool:
        """Whether its content is its bytes, so that it can be read from any offset."""
        return self.format == "parquet" or (self.encoding == "utf-8" and not self.compression)

    @property
    def content_size(self) -> int:
        return self.size if self.is_plain else UNKNOWN_SIZE

    @property
    def is_splittable(self) -> bool:
        """A newline in a CSV file may be inside quotes, so only the start is a known place."""
        return self.is_plain and self.format in ("parquet", "jsonl")


def format_of(name: str) -> Format | None:
    """By suffix, looking through compression and through rotation as in `log.jsonl.2.gz`."""
    stem, _, suffix = name.lower().rpartition(".")
    if suffix in _FORMATS:
        return _FORMATS[suffix] if stem else None
    inner = _ROTATED.sub("", stem if suffix in _COMPRESSIONS else name.lower())
    return _FORMATS.get(inner.rpartition(".")[2]) if "." in inner else None


def path_values(path: str) -> dict[str, str | None]:
    """The `key=value` directories of a path, as Hive and Spark write them."""
    if "=" not in path:
        return {}
    pairs = (part.split("=", 1) for part in path.split("/")[:-1] if "=" in part)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}
