"""Gather the tuning sample while documents stream by."""

import numpy as np

from streamnb.bayes.counter import Labels
from streamnb.bayes.sample import MOST_FEATURES, MOST_TEXTS, Sample, gather
from streamnb.features.extraction import Features
from streamnb.kernels.arrays import (
    Flags,
    Ints,
)

_MOST_FEATURES_IN_TEXT = 100_000


class Sampler:
    def __init__(self, hash_bits: int) -> None:
        self._mask = (1 << hash_bits) - 1
        self._sample, self._waiting = Sample.empty(), list[Sample]()
        self._n_texts = self._n_features = 0

    def add(self, features: Features, labels: Labels, learned: Flags | None = None) -> None:
        """With no `learned`, every document is."""
        keys = (features.bag_keys() >> 2).view(np.int64)
        sizes = features.offsets[1:] - features.offsets[:-1]
        (chosen,) = ((keys < self._sample.cutoff) & (sizes <= _MOST_FEATURES_IN_TEXT)).nonzero()
        if not len(chosen):
            return
        names = np.array(labels.names, object)[labels.codes[chosen]]
        ones, keys = np.ones(len(chosen), np.int64), keys[chosen]
        n_learned = ones if learned is None else ones * learned[chosen]
        if len(self._sample) and len(chosen) > MOST_TEXTS // 10:
            new = self._count_copies(keys, names, n_learned)
            chosen, keys, names, ones, n_learned = (
                column[new] for column in (chosen, keys, names, ones, n_learned)
            )
        sizes = sizes[chosen]
        buckets = gather(features.hashes, features.offsets[chosen], sizes, self._mask)
        self._waiting.append(Sample(keys, names, ones, n_learned, sizes, buckets))
        self._n_texts += len(chosen) + 1
        self._n_features += len(buckets)
        if self._n_texts > MOST_TEXTS or self._n_features > MOST_FEATURES // 2:
            self.finish()

    def finish(self) -> Sample:
        self._sample, self._waiting = Sample.union([self._sample, *self._waiting]), []
        self._n_texts = self._n_features = 0
        return self._sample

    def _count_copies(self, keys: Ints, names: np.ndarray, n_learned: Ints) -> Ints:
        """Count those that the sample has already, which in logs may be most. Returns the rest."""
        sample = self._sample
        rows = sample.keys[:-1].searchsorted(keys)
        is_copy = (sample.keys[rows] == keys) & (sample.labels[rows] == names)
        np.add.at(sample.copies, rows[is_copy], 1)
        np.add.at(sample.learned, rows[is_copy], n_learned[is_copy])
        return np.flatnonzero(~is_copy)
