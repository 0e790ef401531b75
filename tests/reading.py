"""Read files the way jobs do, into plain Python values."""

from itertools import pairwise
from typing import NamedTuple

from streamnb.options.groups import InputOptions
from streamnb.sources.fields import Field
from streamnb.sources.listing import find_files
from streamnb.sources.planning import Slice
from streamnb.sources.reader import Request, read_partition
from streamnb.sources.reports import report_by_file
from streamnb.sources.selection import Selection


class Read(NamedTuple):
    pairs: list
    """(label, text) of each row."""
    positions: list
    bad: list
    """(line or row, cause) of each skipped row."""
    n_rows: int


def batches_of(path, **options):
    _, wholes, request = _plan(path, options)
    return (rows for rows, _ in read_partition(tuple(wholes), request, []))


def read(path, cuts=(), **options):
    """`cuts` are the offsets at which a single file is split among tasks."""
    selection, wholes, request = _plan(path, options)
    slices, reports, pairs, positions = wholes, [], [], []
    if cuts:
        edges = sorted({0, *cuts, wholes[0].file.size})
        slices = [
            Slice(wholes[0].file, 0, start, end, starts_line=not start)
            for start, end in pairwise(edges)
        ]
    for rows, _ in read_partition(tuple(slices), request, reports):
        keys = rows.keys[selection.label]
        labels = [keys.names[code] for code in keys.codes]
        pairs += zip(labels, rows.texts[selection.text[0]].to_pylist(), strict=True)
        positions += rows.positions.tolist()
    files = report_by_file(reports, wholes, request.fields).values()
    bad = [(row.line or row.row, row.cause) for file in files for row in file.bad_rows]
    return Read(pairs, positions, bad, sum(file.rows for file in files))


def _plan(path, given):
    options = InputOptions(**given)
    selection = Selection.of(options)
    files = find_files([str(path)], options).files
    fields = [*selection.fields(labelled=True), Field("id", "value", None)]
    wholes = [Slice(file, number) for number, file in enumerate(files)]
    return selection, wholes, Request.of(options, fields)


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
