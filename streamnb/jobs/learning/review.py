"""Judge an update before it is published."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamnb.bayes.classifier import Classifier
from streamnb.bayes.leave_out import LeaveOut
from streamnb.bayes.sample import Sample
from streamnb.bayes.table import CountTable
from streamnb.bayes.trial import Trial
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.errors import InputError, UsageError
from streamnb.execution.runner import Runner
from streamnb.execution.steps import merge_tree
from streamnb.features.extraction import extract
from streamnb.jobs.identity.recognition import recognise
from streamnb.jobs.reading.account import Account
from streamnb.jobs.reading.inputs import Inputs, input_options
from streamnb.jobs.reading.parts import SMALL_BYTES, Part, file_parts, plan_files
from streamnb.jobs.summaries import NewClass
from streamnb.kernels.arrays import Flags, Ints, UInt32s
from streamnb.model import Model
from streamnb.options.commands import UpdateOptions
from streamnb.options.groups import FeatureOptions, InputOptions
from streamnb.options.settings import Settings
from streamnb.sources.planning import whole_slices
from streamnb.sources.reader import Request
from streamnb.sources.selection import Selection
from streamnb.store.draft import Draft

_MOST_SCORES = 2_000_000


def _hits(classifier: Classifier, hashes: UInt32s, offsets: Ints, labels: np.ndarray) -> Flags:
    best = np.concatenate([found.best for _, found in classifier.posteriors(hashes, offsets)])
    hits: Flags = np.array([*classifier.labels, None], object)[best] == labels
    return hits


def _with_labels(sample: Sample, labels: Iterable[str]) -> Sample:
    wanted = set(labels)
    return sample[np.array([label in wanted for label in sample.labels], np.bool_)]


def previous_accuracy(draft: Draft, sample: Sample) -> float | None:
    """A day of bad labels shows here."""
    labels = draft.previous.table.labels
    rows = _with_labels(sample, labels)[: _MOST_SCORES // max(len(labels), 1)]
    if not len(rows):
        return None
    hits = _hits(Model.of(draft.previous).classifier, rows.buckets, rows.offsets, rows.labels)
    return float(np.average(hits, weights=rows.copies))


def new_classes(draft: Draft, sample: Sample | None) -> dict[str, NewClass]:
    table, settings = draft.table, draft.recipe.settings
    new = [label for label in table.labels if label not in draft.previous.table.classes]
    recalls = _recalls(table, settings, _with_labels(sample, new)) if new and sample else {}
    return {label: NewClass(table.classes[label], recalls.get(label)) for label in new}


def _recalls(table: CountTable, settings: Settings, sample: Sample) -> dict[str, float]:
    """Leave-one-out, for each class in the sample."""
    vocabulary = Vocabulary.of(table, settings.min_documents)
    trial, model = Trial.of(sample, vocabulary), LeaveOut(vocabulary, settings)
    best = np.zeros(len(trial), np.int64)
    for block, found in model.posteriors(trial.bags, trial.copies):
        best[block] = found.best
    hits = np.bincount(trial.truth, best[trial.texts] == trial.truth)
    cases = np.bincount(trial.truth)
    return {table.labels[c]: float(hits[c] / cases[c]) for c in np.flatnonzero(cases)}


@dataclass(frozen=True)
class _Comparison:
    input: InputOptions
    features: FeatureOptions
    classifiers: list[Classifier | None]

    def count_hits(self, part: Part) -> Ints:
        """Each classifier's hits, then the number of documents."""
        selection, totals = Selection.of(self.input), np.zeros(len(self.classifiers) + 1, np.int64)
        request = Request.for_documents(self.input, self.features)
        for rows, labels in part.labelled(request, selection, Account()):
            features = extract(rows.text_columns(selection), self.features)
            truth = np.array(labels.names, object)[labels.codes]
            for number, classifier in enumerate(self.classifiers):
                if classifier:
                    hits = _hits(classifier, features.hashes, features.offsets, truth)
                    totals[number] += hits.sum()
            totals[-1] += len(rows)
        return totals


def holdout_accuracies(draft: Draft, options: UpdateOptions, runner: Runner) -> tuple[float, float]:
    """Before and after the update, on every labelled row of the holdout."""
    read_as = input_options(options, draft.recipe).model_copy(update={"where": (), "split": "all"})
    files, local = Inputs.of(options.check, read_as).find().files, runner.local()
    ledger = draft.ledger
    for seen in recognise(files, ledger, {}, local, among_themselves=False):
        for batch, piece in seen.entries_in(ledger):
            if batch.status == "learned":
                raise UsageError(
                    f"The holdout {seen.file.path} holds the content of {piece.path}, which the "
                    "model learns, so the check would mean nothing. Use other documents."
                )
    bits = draft.recipe.features.hash_bits
    states = (draft.previous.table, draft.previous.recipe), (draft.table, draft.recipe)
    classifiers = [Classifier(t, r.settings, bits) if t.classes else None for t, r in states]
    comparison = _Comparison(read_as, draft.recipe.features, classifiers)
    partitions = plan_files(whole_slices(files), None, SMALL_BYTES, local)
    # The new weights are not published, so only this process has them.
    steps = [part.step(comparison.count_hits) for part in file_parts(partitions, local)]
    before, after, total = local.compute("Checking", [merge_tree(steps, operator.add)])[0].tolist()
    if not total:
        raise InputError(f"The holdout {options.check[0]} has no labelled rows.")
    return before / total, after / total
