"""Settle which input columns are copied to the output, and as what types."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from streamnb.jobs.reading.inputs import Inputs
from streamnb.outputs.column_types import widest
from streamnb.outputs.columns import NarrowColumnError, Passed
from streamnb.sources import frames
from streamnb.sources.columns import TEXT
from streamnb.sources.fields import Field
from streamnb.sources.files import InputFile
from streamnb.sources.planning import Slice
from streamnb.sources.reader import Request, read_partition
from streamnb.sources.rows import Rows
from streamnb.sources.selection import Selection

T = TypeVar("T")

_FILES_PROBED = 4


def passed_columns(
    inputs: Inputs, files: Sequence[InputFile], keep: Sequence[str], is_id_given: bool
) -> Passed:
    """Find from the start of a few files whether there is an id, and what types to plan for."""
    identifier = Field(inputs.options.id or "id", "value", "--id" if is_id_given else None)
    kept = tuple(
        Field(name, "value", "--keep") for name in dict.fromkeys(keep) if name != identifier.name
    )
    is_id_wanted = is_id_given or identifier.name in keep
    if inputs.is_stdin:  # It cannot be read twice, so plan for anything.
        types = {field.name: TEXT for field in (identifier, *kept)}
        return Passed(identifier, kept, types, None if is_id_wanted else identifier)
    kinds = defaultdict[str, set[pa.DataType]](set)
    for rows in _first_batches(inputs, files, [identifier, *kept]):
        for name, column in rows.values.items():
            if column.null_count < len(column):
                kinds[name].add(column.type)
    passed = Passed(
        None, kept, {field.name: widest(kinds[field.name]) for field in kept}, identifier
    )
    if is_id_wanted or kinds[identifier.name]:
        return passed.widened(identifier.name, widest(kinds[identifier.name]))
    return passed


def _first_batches(inputs: Inputs, files: Sequence[InputFile], fields: list[Field]) -> list[Rows]:
    text = Selection.of(inputs.options).fields(labelled=False)[0]
    request = Request((text, *fields), skips_bad_rows=True)
    if inputs.frame is not None:
        readers = [frames.read_frame(frames.example_of(inputs.frame), 0, request, [])]
    else:
        filled = [file for file in files if file.size]
        step = max(len(filled) // _FILES_PROBED, 1)
        probed = dict.fromkeys([*filled[::step][:_FILES_PROBED], *filled[-1:]])
        readers = [read_partition((Slice(file, 0),), request, []) for file in probed]
    return [rows for reader in readers for rows, _ in islice(reader, 1)]


def widening(passed: Passed, job: Callable[[Passed], T]) -> T:
    """Run a job again whenever a file proves a column's type too narrow."""
    while True:
        try:
            return job(passed)
        except NarrowColumnError as error:
            passed = passed.widened(error.name, error.wider)
