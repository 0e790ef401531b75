"""Turn files, directories and globs into a list of input files."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from streamnb import locations
from streamnb.errors import InputError, OutputError, some
from streamnb.locations import Entry
from streamnb.options.groups import InputOptions
from streamnb.progress import log
from streamnb.sources.files import InputFile, format_of

_NEVER_DATA = re.compile(
    r"(readme|licen[cs]e|notice)(\..*)?|.*\.(md|rst|crc|py|sh|toml|ya?ml)", re.I
)
_WORK_IN_PROGRESS = re.compile(r"(^|/)(_temporary|_spark_metadata|\.git|\._[^/]*)(/|$)")
_HIDDEN = re.compile(r"(^|/)(\.|_(?![^/]*=[^/]*/))")


@dataclass
class Listing:
    files: list[InputFile] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    """Files that may be data but are not read."""
    listed_twice: list[str] = field(default_factory=list)


def find_files(inputs: Sequence[str], options: InputOptions, may_be_empty: bool = False) -> Listing:
    """Files come in the order of `inputs`, and by path within each."""
    listing, seen = Listing(), set[str]()
    for given in inputs:
        files = _files_of(locations.absolute(given), options, listing.passed_over)
        if not files and not may_be_empty:
            others = f" ({some(listing.passed_over, 3)} may be data; name its --format)"
            raise InputError(
                f"No Parquet, JSONL or CSV files in {given}{others if listing.passed_over else ''}."
            )
        for file in files:
            if file.path in seen:
                listing.listed_twice.append(file.path)
            else:
                seen.add(file.path)
                listing.files.append(file)
    if listing.passed_over:
        log.warning(
            f"Not read, being hidden or of no known format: {some(listing.passed_over, 5)}. "
            "To read a hidden file, name it; for the others, give --format."
        )
    return listing


def _files_of(location: str, options: InputOptions, passed_over: list[str]) -> list[InputFile]:
    if entry := locations.entry(location):
        if file := _describe(location, entry, options):
            return [file]
        raise InputError(f"Cannot tell the format of {location}. Name it with --format.")
    files = []
    root, found = _search(location)
    for path, entry in sorted(found):
        below = path[len(root) + 1 :]
        name = below.rpartition("/")[2]
        if "_delta_log/" in below:
            raise InputError(
                f"{location} holds a Delta table, whose folder also keeps deleted rows. "
                "Export its current rows to plain Parquet first."
            )
        if _HIDDEN.search(below):
            if format_of(name) and not _WORK_IN_PROGRESS.search(below):
                passed_over.append(path)
        elif not format_of(name) and _NEVER_DATA.fullmatch(name):
            continue
        elif file := _describe(path, entry, options):
            files.append(file)
        else:
            passed_over.append(path)
    return files


def _describe(path: str, entry: Entry, options: InputOptions) -> InputFile | None:
    if not path.isascii() and re.search("[\ud800-\udfff]", path):
        raise InputError(f"The name of {path!a} is not UTF-8. Rename the file.")
    kind = format_of(path.rpartition("/")[2]) or options.format
    return kind and InputFile(path, entry.size, entry.stamp, kind, options.encoding)


def _glob_root(location: str) -> str:
    return re.split(r"[*?[]", location)[0].rpartition("/")[0]


def _search(location: str) -> tuple[str, list[tuple[str, Entry]]]:
    """Every file in a directory or matching a glob, and the directory that was searched."""
    with locations.explained("list", location):
        if not locations.is_local(location):
            root, found = _search_remotely(location)
        elif os.path.isdir(location):
            return location, list(_walk(location, set()))
        elif os.path.exists(location):
            raise InputError(f"{location} is not a regular file. To read a pipe, give - as input.")
        else:
            root = _glob_root(location)
            matches = glob.glob(location, recursive=True, include_hidden=True)
            found = list({path: entry for m in matches for path, entry in _walk(m, set())}.items())
    if not found:
        what = "No file matches" if glob.has_magic(location) else "No such file or directory:"
        raise InputError(f"{what} {location}.")
    return root, found


def _walk(path: str, parents: set[str]) -> Iterator[tuple[str, Entry]]:
    """Follows links, but not in a circle."""
    if not os.path.isdir(path):
        yield path, Entry.of_stat(os.stat(path))
    elif (real := os.path.realpath(path)) not in parents:
        for child in os.scandir(path):
            try:
                if child.is_dir():
                    yield from _walk(child.path, parents | {real})
                else:
                    yield child.path, Entry.of_stat(child.stat())
            except OSError as error:
                if not _HIDDEN.match(child.name):
                    raise InputError(f"Cannot read {child.path}: {error.strerror}.") from error


def _search_remotely(location: str) -> tuple[str, list[tuple[str, Entry]]]:
    system, path = locations.filesystem(location)
    prefix, root = location.removesuffix(path), location
    found = system.find(path, detail=True)
    if not found and glob.has_magic(path):
        root, found = _glob_root(location), system.glob(path, detail=True)
        for directory in [name for name, info in found.items() if info["type"] == "directory"]:
            found |= system.find(directory, detail=True)
    return root, [
        (prefix + name, Entry.of_info(info))
        for name, info in found.items()
        if info["type"] == "file" and not name.endswith("/")
    ]


def check_outside_inputs(what: str, location: str, inputs: Sequence[str]) -> None:
    """Refuse to write over an input, or where the next run would read it as one."""
    location = locations.absolute(location)
    for given in inputs:
        source = locations.absolute(given)
        overlaps = locations.contains(source, location) or locations.contains(location, source)
        if not overlaps and glob.has_magic(source):
            from fsspec.utils import glob_translate

            pattern, parts = re.compile(glob_translate(source)), location.split("/")
            paths = ["/".join(parts[: n + 1]) for n in range(len(parts))]
            inner = [f"{location}/part.parquet"] if not format_of(parts[-1]) else []
            overlaps = any(map(pattern.match, paths + inner))
        if overlaps:
            raise OutputError(
                f"The {what} {location} overlaps the input {given}. Put it elsewhere."
            )
