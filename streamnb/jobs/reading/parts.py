"""The share of the input that one task reads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from streamnb import limits, progress
from streamnb.bayes.counter import Labels
from streamnb.errors import InputError
from streamnb.execution.prefetch import ahead_if_idle
from streamnb.execution.runner import Runner
from streamnb.execution.steps import Step
from streamnb.jobs.reading.account import Account
from streamnb.jobs.reading.inputs import Inputs
from streamnb.kernels.arrays import Flags
from streamnb.sources import frames
from streamnb.sources.planning import (
    SMALLEST_BYTES,
    Partition,
    Slice,
    bytes_in,
    partition_size,
    plan_partitions,
)
from streamnb.sources.reader import Request, read_partition
from streamnb.sources.reports import BadRow, report_by_file
from streamnb.sources.rows import Rows
from streamnb.sources.selection import Selection
from streamnb.store.checkpoints import key_of

T = TypeVar("T")

LARGE_BYTES = 640 * 2**20
"""For tasks whose results must be merged: the fewer the better."""

SMALL_BYTES = 48 * 2**20
"""For tasks whose rows go to the driver."""


@dataclass(frozen=True)
class Part:
    read: Callable[..., Iterator[tuple[Rows, int]]]
    slices: Partition
    n_bytes: int
    inputs: Sequence[Any] = ()
    """A Dask frame's partition, whose value is passed to `read`."""
    reads_ahead: bool = False
    """Whether a second thread is known to be free for reading."""

    @cached_property
    def key(self) -> str:
        """Changes if the files do."""
        return key_of(self.slices)

    def step(self, task: Callable[..., T]) -> Step[T]:
        """`task` is called with this part, and with its inputs' values."""
        return Step(partial(task, replace(self, inputs=())), self.inputs, self.n_bytes)

    def selected(
        self, request: Request, selection: Selection, account: Account, *inputs: Any
    ) -> Iterator[Rows]:
        advance = progress.advance.get()
        batches = self.read(*inputs, request=request, reports=account.reports)
        for rows, n_bytes in ahead_if_idle(batches, always=self.reads_ahead):
            advance(n_bytes)
            selected = rows.where(rows.selected_by(selection))
            account.not_selected += len(rows) - len(selected)
            account.documents += len(selected)
            account.without_text += _count_without_text(selected, selection)
            if len(selected):
                yield selected

    def labelled(
        self, request: Request, selection: Selection, account: Account, *inputs: Any
    ) -> Iterator[tuple[Rows, Labels]]:
        for selected in self.selected(request, selection, account, *inputs):
            rows = selected.where(selected.keys[selection.label].present())
            account.unlabelled += len(selected) - len(rows)
            account.documents -= len(selected) - len(rows)
            if len(rows):
                yield rows, _labels(rows, selection.label)


def _count_without_text(rows: Rows, selection: Selection) -> int:
    columns = rows.text_columns(selection)
    if not all(column.null_count for column in columns):
        return 0
    return int(np.all([np.asarray(column.is_null()) for column in columns], axis=0).sum())


def _labels(rows: Rows, column: str) -> Labels:
    keys = rows.keys[column]
    is_used: Flags = np.bincount(keys.codes, minlength=len(keys.names)) > 0
    names = [name for name, used in zip(keys.names, is_used.tolist(), strict=True) if used and name]
    if max(map(len, names)) > limits.LABEL_CHARACTERS:
        raise InputError(
            f"The label field '{column}' holds a value longer than the limit of "
            f"{limits.LABEL_CHARACTERS:,} characters, so it looks like free text. Check --label."
        )
    return Labels(names, (np.cumsum(is_used) - 1)[keys.codes])


def plan_files(
    slices: Sequence[Slice], megabytes: float | None, largest: int, runner: Runner
) -> list[Partition]:
    return plan_partitions(slices, partition_size(slices, megabytes, largest, runner.workers))


def file_parts(partitions: Sequence[Partition], runner: Runner) -> list[Part]:
    has_spare = not runner.is_local and len(partitions) < runner.workers
    return [
        Part(partial(read_partition, partition), partition, bytes_in(partition), (), has_spare)
        for partition in partitions
    ]


def parts_of(
    inputs: Inputs,
    slices: Sequence[Slice],
    request: Request,
    runner: Runner,
    megabytes: float | None,
    largest: int = LARGE_BYTES,
) -> tuple[list[Part], Runner]:
    """Also returns where to run them: what only this process has is worked on here."""
    if inputs.is_stdin:
        stream = (Slice(inputs.stdin_file, 0),)
        return [Part(partial(read_partition, stream), stream, 0, (), True)], runner.local()
    if inputs.frame is None:
        return file_parts(plan_files(slices, megabytes, largest, runner), runner), runner
    whole = (Slice(frames.FRAME, 0),)
    if frames.is_dask(inputs.frame):
        read = partial(frames.read_frame, first_row=0)
        return [Part(read, whole, 0, [lazy]) for lazy in inputs.frame.to_delayed()], runner
    table = frames.as_table(inputs.frame, request.fields)
    n_parts = min(
        table.nbytes // SMALLEST_BYTES, max(2 * runner.local_threads, table.nbytes // largest)
    )
    step = max(-(-len(table) // max(n_parts, 1)), 1)
    parts = [
        Part(
            partial(frames.read_frame, table[row : row + step], row),
            whole,
            table[row : row + step].nbytes,
        )
        for row in range(0, max(len(table), 1), step)
    ]
    return parts, runner.local()


def bad_rows_in(
    account: Account, parts: Sequence[Part], slices: Sequence[Slice], request: Request
) -> list[BadRow]:
    """`slices` are the uncut ones; a frame or a stream has none, and its parts stand in."""
    wholes = slices or (parts[0].slices if parts else ())
    reports = report_by_file(account.reports, wholes, request.fields)
    return [row for report in reports.values() for row in report.bad_rows]
