"""What a job was given to read: files, a frame, or standard input."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from streamnb.errors import UsageError
from streamnb.options.groups import InputOptions
from streamnb.sources.files import STDIN, InputFile
from streamnb.sources.listing import Listing, check_outside_inputs, find_files
from streamnb.sources.selection import Selection
from streamnb.store.records import Recipe

COLUMNS = ("text", "label", "id", "split_shares", "format")
"""The input options that every command takes from the model's training."""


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
