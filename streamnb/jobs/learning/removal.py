"""Take pieces out of batches, exactly."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from streamnb.errors import ModelError, some
from streamnb.execution.runner import Runner
from streamnb.jobs.identity.originals import Originals
from streamnb.jobs.reading.checks import check_unchanged, check_visible
from streamnb.sources.planning import Slice, bytes_in
from streamnb.store.draft import Draft
from streamnb.store.ledger import Entry, batch_id, without
from streamnb.store.records import Batch, Piece, Status
from streamnb.store.version import Version

if TYPE_CHECKING:
    from streamnb.bayes.spellings import Spellings
    from streamnb.bayes.table import CountTable
    from streamnb.jobs.learning.counting import Counted

_CHEAP_BYTES = 256 * 2**20


class Division(NamedTuple):
    """A batch's pieces, cut into what stays and what goes."""

    batch: Batch
    staying: tuple[Piece, ...]
    going: tuple[Piece, ...]


def divide(going: Iterable[Entry]) -> dict[str, Division]:
    """By batch id. The entries may be parts of pieces, and may overlap."""
    batches, holes = {}, defaultdict(list)
    for batch, piece in going:
        batches[batch.id] = batch
        holes[batch.id, piece.path, piece.digest].append(piece.span)
    divisions = {}
    for batch in batches.values():
        stays, goes = list[Piece](), list[Piece]()
        for piece in batch.pieces:
            left = without([piece.span], holes.get((batch.id, piece.path, piece.digest), ()))
            stays += [piece.cut(*span) for span in left]
            goes += [piece.cut(*span) for span in without([piece.span], left)]
        divisions[batch.id] = Division(batch, tuple(stays), tuple(goes))
    return divisions


class Remover:
    def __init__(
        self, draft: Draft, runner: Runner, originals: Originals, others: Sequence[Version] = ()
    ) -> None:
        """The parent, or one of `others`, may already have what is left of a batch."""
        self._draft, self._runner, self._originals = draft, runner, originals
        self._versions = [*filter(None, [draft.parent]), *others]

    def take_out(self, entries: Iterable[Entry], status: Status) -> None:
        """Give these entries of the parent version a new status, subtracting any that it holds."""
        # Of two records of one content, that of the batch which holds it is the one to keep.
        divisions = sorted(divide(entries).values(), key=lambda d: d.batch.status != "learned")
        draft = self._draft
        # All go first, since a part of one batch may have the id of another.
        for batch, _, _ in divisions:
            if batch.status == "learned":
                draft.unlearn(batch)
            else:
                del draft.batches[batch.id]
        for division in divisions:
            batch, staying, going = division
            if not staying:
                draft.keep_out(batch, status)
                continue
            rest, gone = self._part_of(batch, staying), self._part_of(batch, going)
            if batch.status == "learned":
                self.bring_in_rest(division, draft.previous)
                n_gone = batch.documents - draft.batches[rest.id].documents
                gone = gone.model_copy(update={"documents": n_gone})
            else:
                draft.keep_out(rest, batch.status)
            draft.keep_out(gone, status)

    def bring_in_rest(self, division: Division, source: Version) -> None:
        """Learn what stays of a batch of `source`."""
        draft, rest = self._draft, self._part_of(division.batch, division.staying)
        if not rest.pieces or draft.has_learned(rest.id):
            return
        for version in self._versions:
            if version.has_learned(rest.id):
                draft.bring_in(version.ledger.batches[rest.id], version)
                return
        draft.learn(rest, *self._count_rest(division, source))

    def _count_rest(self, division: Division, source: Version) -> tuple["CountTable", "Spellings"]:
        import numpy as np

        batch, pieces = division.batch, (*division.staying, *division.going)
        found = self._originals.slices([Entry(batch, piece) for piece in pieces])
        staying, going = _all(found[: len(division.staying)]), _all(found[len(division.staying) :])
        # Counting what stays also gives its exact spellings, so it wins unless it is dear.
        if staying and (not going or bytes_in(staying) <= max(bytes_in(going), _CHEAP_BYTES)):
            counted = self._count(batch, staying)
            return counted.table, counted.spellings.where(counted.spellings.documents > 1)
        if not going:
            lost = {piece.path for piece, at_hand in zip(pieces, found, strict=True) if not at_hand}
            raise ModelError(
                f"Taking a file out of batch '{batch.name}' needs that file as it was, or all of "
                f"the batch's others, and these have changed or gone: {some(sorted(lost), 5)}. "
                "Bring them back, or drop the whole batch with "
                f"`streamnb forget {shlex.quote(batch.name)}`."
            )
        assert batch.counts
        taken, bits = self._count(batch, going).table, self._draft.recipe.features.hash_bits
        numbers = np.array([piece.number for piece in division.going])
        spellings = source.spellings([batch]).without_files(numbers, taken, bits)
        return source.sum_of([batch.counts]) - taken, spellings

    def _part_of(self, batch: Batch, pieces: tuple[Piece, ...]) -> Batch:
        identity = batch_id(pieces, batch.input, self._draft.recipe.features)
        return batch.model_copy(update={"id": identity, "pieces": pieces, "documents": 0})

    def _count(self, batch: Batch, slices: list[Slice]) -> "Counted":
        from streamnb.jobs.learning.counting import Counting
        from streamnb.jobs.reading.parts import LARGE_BYTES, file_parts, plan_files

        assert batch.input
        recipe, files = self._draft.recipe, [part.file for part in slices]
        check_visible(self._runner, [file.path for file in files])
        counting = Counting(batch.input, recipe.features, recipe.keep_words, samples=False)
        parts = file_parts(plan_files(slices, None, LARGE_BYTES, self._runner), self._runner)
        (counted,) = self._runner.compute("Recounting", [counting.tree(parts, set())])
        check_unchanged(files, {piece.path: piece.head for piece in batch.pieces})
        return counted


def _all(slices: list[Slice | None]) -> list[Slice]:
    """Nothing unless every one is there."""
    return [part for part in slices if part] if all(slices) else []
