"""Count new input into batches of a draft. `train` and `update` share all of this."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import mmh3

from streamnb import locations
from streamnb.bayes.sample import Sample
from streamnb.bayes.table import CountTable, TooManyClassesError
from streamnb.errors import InputError, ModelError, UsageError
from streamnb.execution.runner import Runner
from streamnb.jobs.identity.originals import slice_of
from streamnb.jobs.learning.counting import Counted, Counting
from streamnb.jobs.learning.intake import New
from streamnb.jobs.learning.resuming import STARTED, start_checkpoints
from streamnb.jobs.reading.account import Account
from streamnb.jobs.reading.checks import check_unchanged, check_visible
from streamnb.jobs.reading.inputs import Inputs
from streamnb.jobs.reading.parts import LARGE_BYTES, Part, file_parts, parts_of, plan_files
from streamnb.options.commands import Learns
from streamnb.options.groups import InputOptions
from streamnb.progress import log
from streamnb.sources.files import UNKNOWN_SIZE
from streamnb.sources.planning import Slice
from streamnb.sources.reader import read_partition
from streamnb.sources.reports import BadRow, FileReport, report_by_file
from streamnb.store.checkpoints import FEWEST_PARTS_TO_RESUME, Checkpoints, key_of
from streamnb.store.draft import Draft, now
from streamnb.store.ledger import batch_id
from streamnb.store.records import Batch, Piece, Recipe

_FEWEST_SUSPICIOUS_CLASSES = 100


class _Heading(NamedTuple):
    name: str | None
    is_founding: bool
    """A correction of founding content is founding too, so that it never ages out."""


@dataclass
class Harvest:
    """What one run has learned so far."""

    batches: list[Batch]
    sample: Sample
    account: Account
    bad_rows: list[BadRow]


class Learner:
    """Outlives a draft, so that after a lost race the same files are not counted again."""

    def __init__(self, options: Learns, runner: Runner) -> None:
        self._options, self._runner = options, runner
        self._remembered: dict[str, list[Counted]] = {}
        self._checkpoints: list[Checkpoints] = []

    def learn_files(self, draft: Draft, new: Sequence[New], read_as: InputOptions) -> Harvest:
        harvest, counting = _empty_harvest(), _counting(draft.recipe, read_as)
        check_visible(self._runner, [item.seen.file.path for item in new])
        groups = self._grouped(new, draft.is_founding)
        slices = [[_slice(item, number) for number, item in enumerate(g)] for g in groups.values()]
        plans = [
            plan_files(group, self._options.partition_mb, LARGE_BYTES, self._runner)
            for group in slices
        ]
        parts = [file_parts(plan, self._runner) for plan in plans]
        counting = self._with_checkpoints(counting, parts, draft)
        results = self._count_groups(counting, parts, self._runner)
        for (heading, items), group, counted in zip(groups.items(), slices, results, strict=True):
            reports = report_by_file(counted.account.reports, group, counting.request.fields)
            pieces = [
                _piece(item, n, reports[n]) for n, item in enumerate(items) if reports[n].rows
            ]
            self._add(draft, harvest, heading, pieces, read_as, counted, reports)
        files = [part.file for group in slices for part in group]
        check_unchanged(files, {item.seen.file.path: item.seen.heads[-1] for item in new})
        return harvest

    def any_rows(self, new: Sequence[New], recipe: Recipe, read_as: InputOptions) -> bool:
        slices = tuple(_slice(item, number) for number, item in enumerate(new))
        return any(read_partition(slices, _counting(recipe, read_as).request, []))

    def count_stream(self, inputs: Inputs, recipe: Recipe) -> tuple[Counted, dict[int, FileReport]]:
        """Count a frame or standard input, once however often it is asked for."""
        counting = _counting(recipe, inputs.options)
        parts, runner = parts_of(inputs, (), counting.request, self._runner, None)
        if self._remembered and key_of(counting) not in self._remembered and inputs.is_stdin:
            raise ModelError("The model was replaced while standard input was read. Run again.")
        if key_of(counting) not in self._remembered:
            self._remembered = {key_of(counting): self._compute(counting, [parts], runner)}
        (counted,) = self._remembered[key_of(counting)]
        reports = report_by_file(counted.account.reports, parts[0].slices, counting.request.fields)
        return counted, reports

    def stream_piece(self, counted: Counted) -> Piece:
        """A frame's identity is its batch name and its counts."""
        name = self._options.batch or "founding"
        digest = mmh3.mmh3_x64_128_digest(f"{name!a} {counted.table.digest()}".encode()).hex()
        return Piece(path=f"frame:{name}", size=1, end=1, digest=digest)

    def learn_stream(self, draft: Draft, inputs: Inputs, corrects_founding: bool) -> Harvest:
        harvest, (counted, reports) = _empty_harvest(), self.count_stream(inputs, draft.recipe)
        pieces = [self.stream_piece(counted)]
        heading = _Heading(self._options.batch, draft.is_founding or corrects_founding)
        self._add(draft, harvest, heading, pieces, inputs.options, counted, reports)
        return harvest

    def discard_checkpoints(self) -> None:
        for checkpoints in self._checkpoints:
            checkpoints.clear()
            locations.remove_if_empty(checkpoints.location.rpartition("/")[0])

    def _grouped(self, new: Sequence[New], is_founding: bool) -> dict[_Heading, list[New]]:
        options, groups = self._options, defaultdict(list)
        if options.batch and options.batch_by:
            raise UsageError("--batch names one batch and --batch-by makes several. Give one.")
        for item in new:
            parts = item.seen.file.path.split("/")
            names = {
                None: options.batch,
                "file": "/".join(parts),
                "directory": "/".join(parts[:-1]),
            }
            heading = _Heading(names[options.batch_by], is_founding or item.corrects_founding)
            groups[heading].append(item)
        return groups

    def _with_checkpoints(
        self, counting: Counting, parts: list[list[Part]], draft: Draft
    ) -> Counting:
        every = [part for group in parts for part in group]
        if len(every) < FEWEST_PARTS_TO_RESUME or draft.dry_run:
            return counting
        # One folder for each job, so that one job's publishing leaves another's work alone.
        job = key_of(counting, [part.key for part in every])
        checkpoints = Checkpoints(draft.directory.path(f"checkpoints/{job}"))
        self._checkpoints.append(checkpoints)
        paths = [piece.file.path for part in every for piece in part.slices]
        can_resume = start_checkpoints(checkpoints, paths, self._runner)
        return replace(counting, checkpoints=checkpoints) if can_resume else counting

    def _count_groups(
        self, counting: Counting, groups: list[list[Part]], runner: Runner
    ) -> Iterator[Counted]:
        """A few batches at a time, so that memory does not grow with their number."""
        wave = 8 * runner.workers
        for start in range(0, len(groups), wave):
            some_groups = groups[start : start + wave]
            key = key_of(counting, [[part.key for part in parts] for parts in some_groups])
            if key not in self._remembered:
                self._remembered = {key: self._compute(counting, some_groups, runner)}
            yield from self._remembered[key]

    def _compute(
        self, counting: Counting, groups: list[list[Part]], runner: Runner
    ) -> list[Counted]:
        done = counting.checkpoints.keys() if counting.checkpoints else set()
        if done - {STARTED}:
            log.info("Resuming from the finished work of an earlier run.")
        try:
            return runner.compute("Counting", [counting.tree(parts, done) for parts in groups])
        except TooManyClassesError as error:
            raise _not_labels(counting.input, str(error)) from None

    def _add(
        self,
        draft: Draft,
        harvest: Harvest,
        heading: _Heading,
        pieces: list[Piece],
        read_as: InputOptions,
        counted: Counted,
        reports: dict[int, FileReport],
    ) -> None:
        harvest.account.add(counted.account)
        harvest.bad_rows += [row for report in reports.values() for row in report.bad_rows]
        if not counted.account.totals()["rows"]:
            return
        self._check_labels(counted.table, draft, read_as)
        harvest.sample = Sample.union([harvest.sample, counted.sample])
        identity = batch_id(pieces, read_as, draft.recipe.features)
        batch = Batch(
            id=identity,
            name=heading.name or f"{now()[:10]}-{identity[:6]}",
            founding=heading.is_founding,
            input=read_as,
            pieces=tuple(pieces),
        )
        spellings = counted.spellings.recurring(draft.table, draft.recipe.features.hash_bits)
        harvest.batches.append(draft.learn(batch, counted.table, spellings))

    def _check_labels(self, table: CountTable, draft: Draft, read_as: InputOptions) -> None:
        n_new = len(table.classes.keys() - draft.table.classes.keys())
        is_suspicious = n_new >= _FEWEST_SUSPICIOUS_CLASSES and n_new > 0.9 * table.n_documents
        if is_suspicious and not self._options.many_classes:
            error = _not_labels(read_as, f"{n_new:,} new values in {table.n_documents:,} documents")
            raise InputError(f"{error} If they really are classes, give --many-classes.")


def _not_labels(read_as: InputOptions, what: str) -> InputError:
    return InputError(
        f"The label field '{read_as.label}' has {what}, so it looks like an id or free text. "
        "Name the right field with --label."
    )


def _empty_harvest() -> Harvest:
    return Harvest([], Sample.empty(), Account(), [])


def _counting(recipe: Recipe, read_as: InputOptions) -> Counting:
    return Counting(read_as, recipe.features, recipe.keep_words, samples=True)


def _slice(item: New, number: int) -> Slice:
    end = None if item.end == UNKNOWN_SIZE else item.end
    if item.seen.file.format == "parquet":
        end = None
    is_measured = item.seen.digest is not None
    return slice_of(item.seen.finished, number, item.start, end, digested=not is_measured)


def _piece(item: New, number: int, report: FileReport) -> Piece:
    seen = item.seen
    measured = seen if seen.digest else replace(seen, size=report.size, digest=report.digest)
    return measured.piece(item.start, item.end, number)
