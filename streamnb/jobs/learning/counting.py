"""Count parts of the input and merge the results in a tree, resuming from checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.bayes.counter import Counter
from streamnb.bayes.packed import PackedTable
from streamnb.bayes.sample import Sample
from streamnb.bayes.sampler import Sampler
from streamnb.bayes.speller import Speller
from streamnb.bayes.spellings import Spellings
from streamnb.bayes.table import CountTable
from streamnb.execution.steps import Step, halves
from streamnb.features.extraction import extract
from streamnb.jobs.reading.account import Account
from streamnb.jobs.reading.parts import Part
from streamnb.options.groups import FeatureOptions, InputOptions
from streamnb.sources.reader import Request
from streamnb.sources.selection import Selection
from streamnb.store.checkpoints import Checkpoints, Saved, key_of

_UNSAVED_MERGES = 16
_SMALL_TASK_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Counted:
    counts: PackedTable
    spellings: Spellings
    sample: Sample
    account: Account

    @cached_property
    def table(self) -> CountTable:
        return self.counts.unpack()

    def merge(self, other: "Counted") -> "Counted":
        merged = Counted(
            self.counts + other.counts,
            Spellings.union([self.spellings, other.spellings]).bounded(),
            Sample.union([self.sample, other.sample]),
            Account.total([self.account, other.account]),
        )
        pa.system_memory_pool().release_unused()  # Or a long job's heap grows around its results.
        return merged

    def to_saved(self) -> Saved:
        words = self.spellings.where(self.spellings.documents > 1)
        values = [self.counts.classes, self.sample.cutoff, self.account.to_json()]
        tables = {"rows": self.counts.rows}, vars(words), self.sample.unordered().to_arrow()
        return values, list(map(pa.table, tables))

    @classmethod
    def from_saved(cls, saved: Saved) -> "Counted":
        (classes, cutoff, account), (counts, words, sample) = saved
        return cls(
            PackedTable(classes, np.asarray(counts[0])),
            Spellings(words[0].combine_chunks(), np.asarray(words[1]), np.asarray(words[2])),
            Sample.from_arrow(sample, cutoff),
            Account.from_json(account),
        )


@dataclass(frozen=True)
class Counting:
    """Everything that a counting task needs besides its part."""

    input: InputOptions
    features: FeatureOptions
    keeps_words: bool
    samples: bool
    checkpoints: Checkpoints | None = None

    @property
    def request(self) -> Request:
        return Request.for_documents(self.input, self.features)

    def count(self, part: Part, *inputs: Any) -> Counted:
        selection, account = Selection.of(self.input), Account()
        expected = max(sum(piece.cost for piece in part.slices), part.n_bytes)
        counter, sampler = (
            Counter(self.features.hash_bits, expected),
            Sampler(self.features.hash_bits),
        )
        speller = Speller(self.features.hash_bits, is_small=part.n_bytes <= _SMALL_TASK_BYTES)
        for rows, labels in part.labelled(self.request, selection, account, *inputs):
            features = extract(rows.text_columns(selection), self.features)
            sighted = counter.add(features, labels, speller.milestones * self.keeps_words)
            if self.keeps_words:
                speller.add(features, sighted, rows.files)
            if self.samples:
                sampler.add(features, labels)
        return Counted(counter.finish(), speller.finish(), sampler.finish(), account)

    def tree(self, parts: Sequence[Part], done: set[str]) -> Step[Counted]:
        """One step whose result counts all the parts. `done` are the checkpoints at hand."""
        if self.checkpoints and self._key(parts) in done:
            return Step(partial(self._resume, parts))
        if len(parts) == 1:
            step = parts[0].step(self.count)
        else:
            step = Step(Counted.merge, [self.tree(half, done) for half in halves(parts)])
        # Saving every merge would double the cost; saving none would let leaves pile up.
        if not self.checkpoints or 1 < len(parts) <= _UNSAVED_MERGES:
            return step
        spent = [self._key(group) for group in _saved_below(parts)]
        return replace(step, function=partial(self._save, step.function, self._key(parts), spent))

    def _key(self, parts: Sequence[Part]) -> str:
        return key_of(replace(self, checkpoints=None), [part.key for part in parts])

    def _save(self, work: Any, key: str, spent: list[str], *inputs: Any) -> Counted:
        assert self.checkpoints
        counted: Counted = work(*inputs)
        self.checkpoints.save(key, *counted.to_saved())
        self.checkpoints.remove(spent)
        return counted

    def _resume(self, parts: Sequence[Part]) -> Counted:
        assert self.checkpoints
        if saved := self.checkpoints.load(self._key(parts)):
            return Counted.from_saved(saved)
        counted = self.count(parts[0])
        for part in parts[1:]:
            counted = counted.merge(self.count(part))
        return counted


def _saved_below(parts: Sequence[Part]) -> list[Sequence[Part]]:
    groups: list[Sequence[Part]] = []
    for half in halves(parts):
        groups += [half] if len(half) > _UNSAVED_MERGES else [[part] for part in half]
    return groups
