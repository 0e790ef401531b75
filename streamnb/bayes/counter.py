"""Count batches of features into a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb import limits
from streamnb.bayes.packed import PackedTable
from streamnb.bayes.table import check_class_count, class_moves, stack_table
from streamnb.bayes.tally import Tally
from streamnb.features.extraction import Features
from streamnb.kernels.arrays import Ints, UInt64s
from streamnb.kernels.counting import stamp_features
from streamnb.kernels.packing import LABEL_BITS, renumber_rows

_MOST_PAIRS = 2**20 - 1
"""Short of this the hash table is emptied into a packed one, which takes far less memory."""

_GOLDEN_RATIO = 0x9E3779B97F4A7C15


class Labels(NamedTuple):
    """Document i has the label `names[codes[i]]`."""

    names: Sequence[str]
    codes: Ints


class Counter:
    """Counts the documents of one task. Classes are numbered from 1, as they appear."""

    def __init__(self, hash_bits: int, expected_bytes: int) -> None:
        self._hash_bits = hash_bits
        self._stamp_bits = 64 - hash_bits - LABEL_BITS
        # Heaps' law, fitted to English words. The table grows if there are more.
        self._tally = Tally(self._stamp_bits, min(int(4 * expected_bytes**0.62), _MOST_PAIRS))
        self._numbers: dict[str, int] = {}
        self._tables: list[PackedTable] = []
        self._class_documents = np.zeros(limits.CLASSES + 1, np.int64)
        self._n_documents = self._n_features = self._n_new_pairs = 0

    def add(self, features: Features, labels: Labels, milestones: int = 0) -> Ints:
        """Returns the features whose documents in a class reached a milestone (see `Tally`)."""
        n_documents = len(labels.codes)
        if (
            len(self._tally) + 2 * self._n_new_pairs > _MOST_PAIRS
            or (self._n_documents + n_documents) >> self._stamp_bits
            or (self._n_features + len(features.hashes)) >> 32
        ):
            stack_table(self._tables, self._drain())
        numbers = [self._numbers.setdefault(name, len(self._numbers) + 1) for name in labels.names]
        check_class_count(len(self._numbers))
        classes = np.array(numbers, np.int64)
        np.add.at(self._class_documents, classes, np.bincount(labels.codes, minlength=len(classes)))
        tags = self._class_tags(classes).take(labels.codes)
        tags += np.arange(
            self._n_documents + 1, self._n_documents + n_documents + 1, dtype=np.uint64
        )
        stamped = np.empty(len(features.hashes), np.uint64)
        stamp_features(features.hashes, features.offsets, tags, self._hash_bits, stamped)
        self._n_documents += n_documents
        self._n_features += len(stamped)
        n_pairs, reached = len(self._tally), self._tally.add(stamped, milestones)[0]
        self._n_new_pairs = len(self._tally) - n_pairs
        return reached

    def finish(self) -> PackedTable:
        total = self._drain()
        del self._tally
        while self._tables:
            total += self._tables.pop()
        # Until here classes went by their numbers, so that no merge had to compare labels.
        labels = sorted(self._numbers)
        classes = {label: int(self._class_documents[self._numbers[label]]) for label in labels}
        rows = total.rows
        renumber_rows(rows, np.append(0, class_moves(self._numbers, labels) - 1), rows)
        rows.sort()
        return PackedTable(classes, rows)

    def _class_tags(self, numbers: Ints) -> UInt64s:
        """An odd factor spreads a bucket's classes over the tally, and keeps low bits distinct."""
        factor = (_GOLDEN_RATIO >> self._stamp_bits | 1) << self._stamp_bits
        return numbers.view(np.uint64) * np.uint64(factor)

    def _drain(self) -> PackedTable:
        numbers = np.arange(len(self._numbers) + 1)
        tags, moves = self._class_tags(numbers), np.zeros(1 << LABEL_BITS, np.uint64)
        plain = numbers.view(np.uint64) << self._stamp_bits
        moves[(tags >> self._stamp_bits) % len(moves)] = plain - tags
        rows = self._tally.drain(moves, self._n_features)
        self._n_documents = self._n_features = 0
        return PackedTable({}, rows)
