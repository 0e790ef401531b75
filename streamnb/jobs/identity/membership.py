"""Which rows of some files a model has learned."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamnb.bayes.counter import Labels
from streamnb.execution.runner import Runner
from streamnb.jobs.identity.recognition import recognise
from streamnb.kernels.arrays import Flags, Ints
from streamnb.progress import log
from streamnb.sources.fields import Field
from streamnb.sources.files import InputFile
from streamnb.sources.planning import Partition
from streamnb.sources.rows import Keys, Rows
from streamnb.sources.selection import Selection
from streamnb.store.version import Version

_POSITION_BITS = 42
"""A row's place is one number: its file's number above its position in the file."""

_WHOLE_FILE = 0, (1 << _POSITION_BITS) - 1


@dataclass(frozen=True)
class Membership:
    ranges: dict[int, list[tuple[Selection, int, int]]]
    """For each file's number, how and between which positions it was learned."""

    @classmethod
    def of(
        cls, files: Sequence[InputFile], version: Version, selection: Selection, runner: Runner
    ) -> "Membership":
        """Files are numbered by their place in `files`."""
        ledger, numbers = version.ledger, {file.path: n for n, file in enumerate(files)}
        if not files or any(not entry.piece.format for entry in ledger.entries("learned")):
            log.warning(
                "Rows of frames and streams cannot be recognised. Any of these that the model "
                "has learned count as held out, which flatters it."
            )
        sightings, ranges = version.directory.sightings(), defaultdict(list)
        for seen in recognise(files, ledger, sightings, runner, among_themselves=False):
            for entry in seen.entries_in(ledger):
                how = entry.selection
                if entry.batch.status != "learned" or not how or how.text != selection.text:
                    continue
                if how.is_apart_from(selection.at(seen.file.path)):
                    continue
                start, end = (entry.piece.start, entry.piece.end) if seen.can_grow else _WHOLE_FILE
                ranges[numbers[seen.file.path]].append((how, start, end))
        return cls(dict(ranges))

    def within(self, partition: Partition) -> "Membership":
        numbers = {part.number for part in partition}
        return Membership({n: self.ranges[n] for n in numbers if n in self.ranges})

    def fields(self) -> list[Field]:
        """What must be read to tell."""
        ways = {how for spans in self.ranges.values() for how, _, _ in spans}
        fields = (field for how in ways for field in how.fields(not how.label.startswith("=")))
        return sorted({field._replace(flag=None) for field in fields if field.role == "key"})

    def learned_as(self, rows: Rows) -> Keys:
        """The label under which each row was learned, or None."""
        names: list[str | None] = [None]
        codes = np.zeros(len(rows), np.int64)
        bounds: dict[Selection, list[int]] = defaultdict(list)
        for number in np.unique(rows.files).tolist() if self.ranges else ():
            for how, start, end in self.ranges.get(number, ()):
                bounds[how] += [number << _POSITION_BITS | start, number << _POSITION_BITS | end]
        for how, edges in bounds.items():
            places: Ints = rows.files << _POSITION_BITS | rows.positions
            # Ranges never overlap, so a place is in one if an odd number of edges precede it.
            is_in_range = np.sort(edges).searchsorted(places, "right") % 2 == 1
            inside = is_in_range & rows.selected_by(how)
            from_path = Keys([how.label[1:] or None], np.zeros_like(codes))
            labels = from_path if how.label.startswith("=") else rows.keys[how.label]
            codes[inside] = labels.codes[inside] + len(names)
            names += labels.names
        return Keys(names, codes)

    def has_learned(self, rows: Rows, labels: Labels) -> Flags:
        """Whether each row was learned with the label that it has now."""
        learned = self.learned_as(rows)
        now = np.array(labels.names, object)[labels.codes]
        same: Flags = np.array(learned.names, object)[learned.codes] == now
        return same
