"""Bring predictions to the driver in input order, in bounded memory, resuming if possible."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa

from streamnb.execution.runner import Runner
from streamnb.execution.steps import Step
from streamnb.jobs.labelling.classification import Classification
from streamnb.jobs.labelling.predicting import Predicting
from streamnb.jobs.reading.account import Account
from streamnb.jobs.reading.checks import watching
from streamnb.jobs.reading.parts import SMALL_BYTES, Part, bad_rows_in, parts_of
from streamnb.outputs.writers import Write
from streamnb.progress import log
from streamnb.sources.planning import whole_slices
from streamnb.sources.reports import BadRow
from streamnb.store.checkpoints import FEWEST_PARTS_TO_RESUME, Checkpoints, key_of

MOST_HELD_BYTES = 96 * 2**20
"""Of one task's predictions. Only a compressed file or a huge row group should come to more."""


@dataclass
class _Scored:
    batches: list[pa.RecordBatch]
    account: Account
    rest: Iterator[pa.RecordBatch] | None = None
    """What was too much to hold. The account is complete once this is used up."""


def stream_predictions(
    job: Classification, predicting: Predicting, write: Write, checkpoints: Checkpoints | None
) -> tuple[Account, list[BadRow]]:
    slices = whole_slices(job.files)
    # A kept column may be the text itself, decompressed.
    largest = SMALL_BYTES // 3 if predicting.options.keep else SMALL_BYTES
    parts, runner = parts_of(
        job.inputs, slices, predicting.request, job.runner, job.options.partition_mb, largest
    )
    is_resumable = slices and len(parts) >= FEWEST_PARTS_TO_RESUME
    collector = _Collector(predicting, write, checkpoints if is_resumable else None)
    if job.inputs.is_stdin:
        predicting.warm_up()
        collector.score_here(parts[0])
    else:
        with watching(job.files):
            collector.collect(parts, runner)
    return collector.total, bad_rows_in(collector.total, parts, slices, predicting.request)


class _Collector:
    """Runs on the driver, which alone is sure to see the output, and so keeps the checkpoints."""

    def __init__(self, predicting: Predicting, write: Write, saved: Checkpoints | None) -> None:
        self._predicting, self._write, self._checkpoints = predicting, write, saved
        self._job_key = key_of(predicting.model.id, predicting.identity, predicting.passed)
        self.total = Account()

    def collect(self, parts: list[Part], runner: Runner) -> None:
        saved = self._checkpoints.keys() if self._checkpoints else set()
        if any(self._key(part) in saved for part in parts):
            log.info("Resuming from the finished work of an earlier run.")
        score = partial(_score, self._predicting, runner.is_local)
        steps = [Step(_nothing) if self._key(p) in saved else p.step(score) for p in parts]
        in_order = iter(parts)
        runner.each("Classifying", steps, lambda scored: self._take(next(in_order), scored))

    def score_here(self, part: Part) -> None:
        account = Account()
        self._pass_on(_Scored([], account, self._predicting.batches(part, account)))

    def _take(self, part: Part, scored: _Scored | None) -> None:
        if scored:
            self._save(part, scored)
            self._pass_on(scored)
        elif saved := self._load(part):
            self._pass_on(saved)
        else:
            self.score_here(part)

    def _pass_on(self, scored: _Scored) -> None:
        while scored.batches:
            self._write(scored.batches.pop(0))
        for batch in scored.rest or ():
            self._write(batch)
        self.total.add(scored.account)

    def _save(self, part: Part, scored: _Scored) -> None:
        if self._checkpoints and not scored.rest:
            alike = groupby(scored.batches, lambda batch: batch.schema)
            tables = [pa.Table.from_batches(batches) for _, batches in alike]
            self._checkpoints.save(self._key(part), scored.account.to_json(), tables)

    def _load(self, part: Part) -> _Scored | None:
        saved = self._checkpoints.load(self._key(part)) if self._checkpoints else None
        if not saved:
            return None
        account, tables = saved
        batches = [batch for table in tables for batch in table.to_batches()]
        return _Scored(batches, Account.from_json(account))

    def _key(self, part: Part) -> str:
        return key_of(self._job_key, part.key)


def _score(predicting: Predicting, is_local: bool, part: Part, *inputs: Any) -> _Scored | None:
    """With too much to hold, a thread pauses, and a cluster's worker leaves it to the driver."""
    scored, n_bytes = _Scored([], Account()), 0
    batches = predicting.batches(part, scored.account, *inputs)
    for batch in batches:
        scored.batches.append(batch)
        n_bytes += batch.get_total_buffer_size() if not inputs else 0  # A frame has to fit anyway.
        if n_bytes > MOST_HELD_BYTES:
            return _Scored(scored.batches, scored.account, batches) if is_local else None
    return scored


def _nothing() -> None:
    """Holds the place of a part that has a checkpoint."""
