"""Count batches of features into a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb import limits
from streamnb.bayes.table import CountTable, add_tables, check_class_count
from streamnb.bayes.tally import Tally
from streamnb.features.extraction import Features
from streamnb.kernels.arrays import Ints
from streamnb.kernels.counting import CLASS_BITS, stamp_features

_LABEL_BITS = limits.CLASSES.bit_length()
_MOST_PAIRS = 2**21 - 2**18
"""Past this the hash table is emptied into a sorted one, which takes far less memory."""


class Labels(NamedTuple):
    """Document i has the label `names[codes[i]]`."""

    names: Sequence[str]
    codes: Ints


class Counter:
    """Counts the documents of one task. Classes are numbered from 1, as they appear."""

    def __init__(self, hash_bits: int, expected_bytes: int) -> None:
        self._hash_bits = hash_bits
        self._stamp_bits = 64 - hash_bits - _LABEL_BITS
        # Heaps' law, fitted to English words. The table grows if there are more.
        self._expected_pairs = min(int(4 * expected_bytes**0.62), _MOST_PAIRS)
        self._numbers: dict[str, int] = {}
        self._tables: list[CountTable] = []
        self._start()

    def _start(self) -> None:
        self._tally = Tally(self._stamp_bits, self._expected_pairs)
        self._class_documents = np.zeros(limits.CLASSES + 1, np.int64)
        self._n_documents = self._n_features = 0

    def add(self, features: Features, labels: Labels, milestones: int = 0) -> Ints:
        """Returns the features whose documents in a class reached a milestone (see `Tally`)."""
        n_documents = len(labels.codes)
        if (
            len(self._tally) > _MOST_PAIRS
            or (self._n_documents + n_documents) >> self._stamp_bits
            or (self._n_features + len(features.hashes)) >> 32
        ):
            self._set_aside()
            self._start()
        numbers = [self._numbers.setdefault(name, len(self._numbers) + 1) for name in labels.names]
        check_class_count(len(self._numbers))
        classes = np.array(numbers, np.int64)[labels.codes]
        np.add.at(self._class_documents, classes, 1)
        stamps = np.arange(self._n_documents, self._n_documents + n_documents) + 1
        tags = (classes << self._stamp_bits | stamps).view(np.uint64)
        stamped = np.empty(len(features.hashes), np.uint64)
        stamp_features(features.hashes, features.offsets, tags, self._hash_bits, stamped)
        self._n_documents += n_documents
        self._n_features += len(stamped)
        return self._tally.add(stamped, milestones)[0]

    def finish(self) -> CountTable:
        self._set_aside()
        return add_tables(self._tables)

    def _set_aside(self) -> None:
        self._tables.append(self._sorted_table())
        self._expected_pairs = _MOST_PAIRS
        del self._tally
        while len(self._tables) > 1 and 2 * len(self._tables[-1]) > len(self._tables[-2]):
            self._tables.append(self._tables.pop() + self._tables.pop())

    def _sorted_table(self) -> CountTable:
        labels = sorted(c for c, number in self._numbers.items() if self._class_documents[number])
        numbers = np.array([self._numbers[label] for label in labels], np.int64)
        ranks = np.zeros(len(self._numbers) + 1, np.int64)
        ranks[numbers] = np.arange(len(labels))
        found = self._tally.keys().view(np.int64)
        keys = found >> _LABEL_BITS << CLASS_BITS | ranks.take(found & (1 << _LABEL_BITS) - 1)
        keys.sort()
        found = keys >> CLASS_BITS << _LABEL_BITS | numbers.take(keys & (1 << CLASS_BITS) - 1)
        classes = dict(zip(labels, self._class_documents[numbers].tolist(), strict=True))
        return CountTable(classes, keys, *self._tally.counts(found.view(np.uint64)))
