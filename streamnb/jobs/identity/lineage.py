"""Record which logs start with which, where no learned or kept-out piece tells it."""

from collections.abc import Sequence

from streamnb.jobs.identity.recognition import Seen
from streamnb.sources.files import UNKNOWN_SIZE
from streamnb.store.draft import Draft
from streamnb.store.ledger import batch_id
from streamnb.store.records import Batch, Piece


def record_earlier_copies(files: Sequence[Seen], draft: Draft) -> None:
    """Put each unrecorded copy of a log in its place among the log's lengths.

    It is then known even when the log is gone, and a piece that names it as its parent still
    leads back to the log's start.
    """
    ledger = draft.ledger
    parents = {piece.parent for _, piece in ledger.entries()}
    for seen in sorted(files, key=lambda seen: seen.size or 0):
        if not seen.digest or not (seen.longer or seen.digest in parents):
            continue
        copy = seen.piece(0, UNKNOWN_SIZE)
        longer = [piece for _, piece in ledger.entries_of(seen.longer) if piece.size > copy.size]
        if copy.digest not in ledger.by_digest:
            _record(copy, draft)
        next_longer = min(longer, key=lambda piece: piece.size, default=None)
        if next_longer and copy.digest not in ledger.lineage(next_longer.digest):
            _record(next_longer.model_copy(update={"parent": copy.digest}), draft)


def _record(piece: Piece, draft: Draft) -> None:
    # An empty range holds no rows, and gives an id that no record of rows can have.
    pieces = (piece.cut(0, 0),)
    link = Batch(id=batch_id(pieces, None, None), name="", input=None, pieces=pieces)
    draft.keep_out(link, "superseded")
