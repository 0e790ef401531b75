"""Find content that two models, trained apart, have both learned."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from streamnb.errors import ModelError, some
from streamnb.execution.runner import Runner
from streamnb.jobs.originals import Originals
from streamnb.jobs.recognition import run_for_files
from streamnb.sources.content import HEAD_BYTES, measure
from streamnb.sources.peeking import peek
from streamnb.store.ledger import Entry, Ledger

Pair = tuple[Entry, Entry]


def check_no_overlap(
    ledger: Ledger, origins: Mapping[str, int], originals: Originals, runner: Runner
) -> None:
    """`origins` tells which model each learned batch came from."""
    learned = list(ledger.entries("learned"))
    if len(set(origins.values())) < 2:
        return
    pairs = ledger.overlaps(learned, learned) + _same_logs(learned, origins, originals, runner)
    paths = {
        " and ".join(sorted({one.piece.path, other.piece.path}))
        for one, other in pairs
        if origins[one.batch.id] != origins[other.batch.id]
    }
    if paths:
        raise ModelError(
            f"More than one of the models has learned {some(sorted(paths))}, in batches that are "
            "not identical, so merging would count it twice. Train them on files that do not overlap."
        )


def _same_logs(
    learned: list[Entry], origins: Mapping[str, int], originals: Originals, runner: Runner
) -> list[Pair]:
    """One log learned at two lengths, by models that know nothing of each other's."""
    logs = [entry for entry in learned if entry.piece.format == "jsonl"]
    by_head: dict[str, list[Entry]] = defaultdict(list)
    for entry in logs:
        by_head[entry.piece.head].append(entry)
    files = {e: found.file for e, found in zip(logs, originals.slices(logs), strict=True) if found}
    files = {e: replace(f, size=e.piece.size) if f.is_plain else f for e, f in files.items()}
    # A head shorter than the longest kind can only be matched by looking at the other file.
    looked_at = list(files) if any(entry.piece.size < HEAD_BYTES for entry in logs) else []
    calls = [partial(peek, files[entry], False) for entry in looked_at]
    peeks = run_for_files(calls, [files[entry] for entry in looked_at], runner, reads_whole=False)
    heads = {entry: found.heads for entry, found in zip(looked_at, peeks, strict=True)}
    pairs = []
    for longer in logs:
        suspects = [
            shorter
            for head in heads.get(longer, [longer.piece.head])
            for shorter in by_head.get(head, ())
            if origins[shorter.batch.id] != origins[longer.batch.id]
            and shorter.piece.size < longer.piece.size
            and shorter.shares_rows_with(longer)
        ]
        if suspects and longer in files:
            prefixes = measure(
                files[longer], {e.piece.size for e in suspects}, whole=False
            ).prefixes
            pairs += [(e, longer) for e in suspects if prefixes.get(e.piece.size) == e.piece.digest]
        else:  # With the file gone, the same first 4 kB must be taken as the same log.
            pairs += [(e, longer) for e in suspects if e.piece.size >= HEAD_BYTES]
    return pairs
