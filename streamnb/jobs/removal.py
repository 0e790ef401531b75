"""Take pieces out of batches, exactly."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from streamnb.errors import ModelError, some
from streamnb.execution.runner import Runner
from streamnb.jobs.inputs import check_unchanged, check_visible
from streamnb.jobs.originals import Originals
from streamnb.sources.planning import Slice, bytes_in
from streamnb.store.draft import Draft
from streamnb.store.ledger import Entry, batch_id
from streamnb.store.records import Batch, Piece, Status
from streamnb.store.version import Version

if TYPE_CHECKING:
    from streamnb.jobs.counting import Counted

_CHEAP_BYTES = 256 * 2**20


def by_batch(entries: Iterable[Entry]) -> list[tuple[Batch, set[Piece]]]:
    batches, pieces = {}, defaultdict(set)
    for batch, piece in entries:
        batches[batch.id] = batch
        pieces[batch.id].add(piece)
    return [(batch, pieces[batch.id]) for batch in batches.values()]


class Remover:
    def __init__(
        self, draft: Draft, runner: Runner, originals: Originals, others: Sequence[Version] = ()
    ) -> None:
        """The parent, or one of `others`, may already have what is left of a batch."""
        self._draft, self._runner, self._originals = draft, runner, originals
        self._versions = [*filter(None, [draft.parent]), *others]

    def take_out(self, entries: Iterable[Entry], status: Status) -> None:
        """Give these pieces of the parent version a new status, subtracting any that it holds."""
        draft = self._draft
        for batch, gone in by_batch(entries):
            staying = tuple(piece for piece in batch.pieces if piece not in gone)
            if batch.status == "learned":
                assert draft.parent
                draft.unlearn(batch)
                if staying:
                    self.bring_in_without(batch, gone, draft.parent)
            else:
                del draft.batches[batch.id]
                if staying:
                    draft.keep_out(part_of(batch, staying, draft), batch.status)
            going = tuple(piece for piece in batch.pieces if piece in gone)
            draft.keep_out(part_of(batch, going, draft) if staying else batch, status)

    def bring_in_without(self, batch: Batch, gone: set[Piece], source: Version) -> None:
        """Learn what is left of a batch of `source`."""
        draft = self._draft
        rest = part_of(batch, tuple(piece for piece in batch.pieces if piece not in gone), draft)
        if not rest.pieces or draft.has_learned(rest.id):
            return
        for version in self._versions:
            if version.has_learned(rest.id):
                draft.bring_in(version.ledger.batches[rest.id], version)
                return
        found = self._originals.slices([Entry(batch, piece) for piece in batch.pieces])
        sources = dict(zip(batch.pieces, found, strict=True))
        staying = _all([sources[piece] for piece in rest.pieces])
        going = _all([sources[piece] for piece in gone])
        # Counting what stays also gives its exact spellings, so it wins unless it is dear.
        if staying and (not going or bytes_in(staying) <= max(bytes_in(going), _CHEAP_BYTES)):
            counted = self._count(batch, staying)
            table, spellings = counted.table, counted.spellings
            spellings = spellings.where(spellings.documents > 1)
        elif going:
            import numpy as np

            assert batch.counts
            taken = self._count(batch, going).table
            table = source.sum_of([batch.counts]) - taken
            numbers = np.array([piece.number for piece in gone])
            spellings = source.spellings([batch]).without_files(
                numbers, taken, draft.recipe.features.hash_bits
            )
        else:
            lost = some((piece.path for piece in batch.pieces if not sources[piece]), 5)
            raise ModelError(
                f"Taking a file out of batch '{batch.name}' needs that file as it was, or all of "
                f"the batch's others, and these have changed or gone: {lost}. Bring them back, or "
                f"drop the whole batch with `streamnb forget {batch.name}`."
            )
        draft.learn(rest, table, spellings)

    def _count(self, batch: Batch, slices: list[Slice]) -> "Counted":
        from streamnb.jobs.counting import Counting
        from streamnb.jobs.parts import LARGE_BYTES, file_parts, plan_files

        assert batch.input
        recipe, files = self._draft.recipe, [part.file for part in slices]
        check_visible(self._runner, [file.path for file in files])
        counting = Counting(batch.input, recipe.features, recipe.keep_words, samples=False)
        parts = file_parts(plan_files(slices, None, LARGE_BYTES), self._runner)
        (counted,) = self._runner.compute("Recounting", [counting.tree(parts, set())])
        check_unchanged(files, {piece.path: piece.head for piece in batch.pieces})
        return counted


def part_of(batch: Batch, pieces: Sequence[Piece], draft: Draft) -> Batch:
    identity = batch_id(pieces, batch.input, draft.recipe.features)
    return batch.model_copy(update={"id": identity, "pieces": pieces, "documents": 0})


def _all(slices: list[Slice | None]) -> list[Slice]:
    """Nothing unless every one is there."""
    return [part for part in slices if part] if all(slices) else []
