"""What a job was given to read: files, a frame, or standard input."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from streamnb import locations
from streamnb.errors import ClusterError, InputError, UsageError, some
from streamnb.execution.runner import Runner
from streamnb.options.commands import TakesInput
from streamnb.options.groups import InputOptions
from streamnb.progress import log
from streamnb.sources.files import STDIN, InputFile
from streamnb.sources.listing import Listing, check_outside_inputs, find_files
from streamnb.sources.peeking import peek
from streamnb.sources.reports import BadRow
from streamnb.sources.selection import Selection
from streamnb.store.records import Recipe
from streamnb.strings import counted

COLUMNS = ("text", "label", "id", "split_shares", "format")
"""The input options that every command takes from the model's training."""

_FILES_CHECKED_ON_WORKERS = 20


def input_options(given: InputOptions, recipe: Recipe, also: Sequence[str] = ()) -> InputOptions:
    inherited = {name: getattr(recipe.input, name) for name in (*COLUMNS, *also)}
    return InputOptions.within(given, inherited)


@dataclass
class Inputs:
    options: InputOptions
    paths: list[str] = field(default_factory=list)
    frame: Any = None
    is_stdin: bool = False

    @classmethod
    def of(cls, given: Any, options: InputOptions) -> "Inputs":
        if isinstance(given, str | os.PathLike):
            given = [given]
        if not isinstance(given, list | tuple) and not hasattr(given, "__next__"):
            # A Polars LazyFrame is computed once, here.
            return cls(options, frame=given.collect() if hasattr(type(given), "collect") else given)
        items = list(given)
        if not items:
            raise UsageError("INPUT is required: a file, a directory or a glob.")
        if not all(isinstance(item, str | os.PathLike) and os.fspath(item) for item in items):
            raise UsageError("Inputs are paths, or else one pandas, Polars, Arrow or Dask frame.")
        if STDIN in items and len(items) > 1:
            raise UsageError("Standard input (-) cannot be read together with files.")
        if STDIN in items:
            return cls(options, is_stdin=True)
        return cls(options, [os.fspath(item) for item in items])

    def read_as(self, options: InputOptions) -> "Inputs":
        return replace(self, options=options)

    @property
    def stdin_file(self) -> InputFile:
        if self.options.format == "parquet":
            raise UsageError("Parquet cannot be read from standard input. Give its path.")
        return InputFile(STDIN, 0, "", self.options.format or "jsonl", self.options.encoding)

    def find(self, may_be_empty: bool = False) -> Listing:
        """Less the files that `--where` rules out by their path."""
        listing = find_files(self.paths, self.options, may_be_empty)
        selection = Selection.of(self.options)
        listing.files = [file for file in listing.files if selection.allows(file.path)]
        return listing

    def check_apart(self, what: str, location: str) -> None:
        check_outside_inputs(what, location, self.paths)


def check_visible(runner: Runner, paths: Sequence[str]) -> None:
    sample = paths[:: max(len(paths) // _FILES_CHECKED_ON_WORKERS, 1)]
    if blind := runner.blind_workers([*sample, *paths[-1:]]):
        lacking = some(f"{worker} lacks {file}" for worker, file in blind.items())
        raise ClusterError(
            f"Some workers cannot see the files: {lacking}. "
            "Use a shared file system or an object store."
        )


def check_unchanged(files: Sequence[InputFile], heads: dict[str, str]) -> None:
    """A log may have grown while it was read, since only its listed length was."""
    now = locations.entries(file.path for file in files)
    for file in files:
        entry = now[file.path]
        if entry and entry.stamp == file.stamp:
            continue
        is_longer = entry and _may_grow(file) and entry.size > file.size
        if not (is_longer and heads.get(file.path) in peek(file, False).heads):
            raise InputError(f"{file.path} changed while it was being read. Run again.")


@contextlib.contextmanager
def watching(files: Sequence[InputFile]) -> Iterator[None]:
    """Fail at the end of the block if a file changed, other than by growing as a log does."""
    files = [file for file in files if file.size]
    # An object in a store is replaced, never appended to, so it is not worth a request.
    logs = (file for file in files if _may_grow(file) and locations.is_local(file.path))
    heads = {file.path: head for file in logs for head in peek(file, False).heads[-1:]}
    yield
    check_unchanged(files, heads)


def _may_grow(file: InputFile) -> bool:
    return file.format == "jsonl" and file.is_plain


def list_bad_rows(rows: Sequence[BadRow], options: TakesInput, default: str | None) -> str | None:
    """Returns where they were written; with nowhere to write, they are logged."""
    location = locations.absolute(options.bad_rows) if options.bad_rows else default
    if not rows:
        return None
    if location is None:
        for row in rows:
            log.warning(f"Skipped {row}.")
        return None
    lines = (
        json.dumps({k: v for k, v in vars(row).items() if v is not None}) + "\n" for row in rows
    )
    locations.write(location, "".join(lines).encode(), durable=False)
    log.warning(
        f"Skipped {counted(len(rows), 'bad row')}, listed in {location}. The first is {rows[0]}."
    )
    return location
