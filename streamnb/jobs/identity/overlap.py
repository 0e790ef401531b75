"""Find content that two models, trained apart, have both learned."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from streamnb.errors import ModelError, some
from streamnb.execution.runner import Runner
from streamnb.jobs.identity.originals import Originals
from streamnb.jobs.reading.per_file import run_for_files
from streamnb.sources.content import HEAD_BYTES, measure
from streamnb.sources.peeking import peek
from streamnb.store.ledger import Entry, Ledger

Pair = tuple[Entry, Entry]


def check_no_overlap(
    ledger: Ledger, origins: Mapping[str, int], originals: Originals, runner: Runner
) -> None:
    """`origins` tells which model each learned or forgotten batch came from."""
    if len(set(origins.values())) < 2:
        return
    learned = list(ledger.entries("learned"))
    logs = [e for e in ledger.entries("learned", "forgotten") if e.piece.format == "jsonl"]
    pairs = ledger.overlaps(learned, learned) + _same_logs(logs, origins, originals, runner)
    paths = defaultdict(set)
    for one, other in pairs:
        if origins[one.batch.id] != origins[other.batch.id]:
            n_learned = (one.batch.status, other.batch.status).count("learned")
            paths[n_learned].add(" and ".join(sorted({one.piece.path, other.piece.path})))
    if paths[2]:
        raise ModelError(
            f"More than one of the models has learned {some(sorted(paths[2]))}, in batches that "
            "are not identical, so merging would count it twice. Train them on files that do "
            "not overlap."
        )
    if paths[1]:
        raise ModelError(
            f"One of the models has learned {some(sorted(paths[1]))}, which another forgot when "
            "it had another length. Forget it in both, then merge."
        )


def _same_logs(
    logs: list[Entry], origins: Mapping[str, int], originals: Originals, runner: Runner
) -> list[Pair]:
    """One log learned at two lengths, by models that know nothing of each other's."""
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
            sizes = {entry.piece.size for entry in suspects}
            prefixes = measure(files[longer], sizes, whole=False).prefixes
            pairs += [(e, longer) for e in suspects if prefixes.get(e.piece.size) == e.piece.digest]
        else:  # With the file gone, the same first 4 kB must be taken as the same log.
            pairs += [(e, longer) for e in suspects if e.piece.size >= HEAD_BYTES]
    return pairs
