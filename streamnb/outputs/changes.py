"""Find the documents whose label differs between two runs, in bounded memory.

Both runs are spread over temporary files by a hash of each document's identity, and the
files are then compared pair by pair.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamnb import locations
from streamnb.features.texts import Texts
from streamnb.kernels.arrays import Ints, owners_of, run_offsets
from streamnb.outputs.column_types import as_text
from streamnb.outputs.run_directory import Plan, RunDirectory
from streamnb.outputs.writers import Write
from streamnb.sources.columns import TEXT

ROWS_IN_MEMORY = 500_000
_MOST_FILES = 400
_BY_ID, _UNMATCHED = -1, -2
"""In place of a file's number, for documents whose file only one of the runs has."""


@dataclass
class Differences:
    moves: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)
    unchanged: int = 0
    added: int = 0
    removed: int = 0


@dataclass(frozen=True)
class Run:
    directory: RunDirectory
    plan: Plan

    @property
    def n_documents(self) -> int:
        return sum(part.account["documents"] for part in self.plan.parts if part.account)

    def schema(self) -> pa.Schema:
        with locations.open_file(self.directory.path(self.plan.parts[0].name)) as file:
            return pq.read_schema(file)

    def batches(self) -> Iterator[pa.RecordBatch]:
        ids = [self.plan.id_column] if self.plan.id_column else []
        columns = [*ids, "source", "position", "prediction", "probability"]
        for part in self.plan.parts:
            with locations.open_file(self.directory.path(part.name)) as file:
                parquet = pq.ParquetFile(file, read_dictionary=["source"])
                yield from parquet.iter_batches(2**17, columns=columns, use_threads=False)


def changes_schema(current: Run) -> pa.Schema:
    ids = [current.schema().field(current.plan.id_column)] if current.plan.id_column else []
    names = {"source": TEXT, "position": pa.int64(), "previous": TEXT, "prediction": TEXT}
    return pa.schema([*ids, *names.items(), ("probability", pa.float64())])


def compare_runs(previous: Run, current: Run, write: Write) -> Differences:
    pairings = _pair_files(previous.plan, current.plan)
    n_files = min(max(previous.n_documents, current.n_documents) // ROWS_IN_MEMORY + 1, _MOST_FILES)
    differences, schema = Differences(), changes_schema(current)
    with tempfile.TemporaryDirectory(prefix="streamnb-") as folder:
        for side, run, pairing in zip("ab", (previous, current), pairings, strict=True):
            _spread(run, pairing, [f"{folder}/{side}{number}" for number in range(n_files)])
        for number in range(n_files):
            before, after = (_read_spread(f"{folder}/{side}{number}") for side in "ab")
            for batch in _compare(before, after, differences, schema):
                write(batch)
    return differences


def _pair_files(previous: Plan, current: Plan) -> tuple[dict[str, int], dict[str, int]]:
    """Number the files whose content both runs have; of copies, those at one path pair up."""
    waiting = defaultdict[str, dict[str, None]](dict)
    for number, file in previous.files.items():
        waiting[previous.digests[number]][file.path] = None
    paths = {file.path: current.digests[number] for number, file in current.files.items()}
    before, after = dict[str, int](), dict[str, int]()
    for path in sorted(paths, key=lambda path: path not in waiting[paths[path]]):
        if twins := waiting[paths[path]]:
            twin = path if path in twins else next(iter(twins))
            before[twin] = after[path] = len(after)
            del twins[twin]
    return before, after


def _spread(run: Run, pairing: dict[str, int], paths: list[str]) -> None:
    with ExitStack() as stack:
        writers: dict[int, pa.ipc.RecordBatchStreamWriter] = {}
        for batch in run.batches():
            keyed = _keyed(batch, run.plan.id_column, pairing)
            targets = _hash_identities(keyed) % len(paths)
            order = np.argsort(targets, kind="stable")
            keyed, runs = keyed.take(order), run_offsets(targets[order])
            for start, end in zip(runs[:-1].tolist(), runs[1:].tolist(), strict=True):
                target = int(targets[order[start]])
                if target not in writers:
                    writers[target] = stack.enter_context(
                        pa.ipc.new_stream(paths[target], keyed.schema)
                    )
                writers[target].write_batch(keyed[start:end])


def _hash_identities(keyed: pa.RecordBatch) -> Ints:
    """Neighbours in a paired file stay together, which keeps the writes large."""
    ids = Texts.from_arrow(keyed["_id"]).hashes(0).astype(np.int64)
    hashes: Ints = ids + keyed["_position"].to_numpy() // 1024 + keyed["_file"].to_numpy()
    return hashes


def _keyed(batch: pa.RecordBatch, id_column: str | None, pairing: dict[str, int]) -> pa.RecordBatch:
    """Add the identity: a paired file and a position, or else the id."""
    sources = batch["source"]
    numbers = [pairing.get(path, _BY_ID) for path in sources.dictionary.to_pylist()]
    files = np.array(numbers, np.int64)[sources.indices.to_numpy()]
    ids = pa.nulls(len(batch), TEXT)
    if id_column and (files < 0).any():
        ids = pc.if_else(files < 0, as_text(batch[id_column]), None)
    files[(files < 0) & ids.is_null().to_numpy(zero_copy_only=False)] = _UNMATCHED
    positions = np.where(files == _BY_ID, 0, batch["position"].to_numpy())
    keys = {"_file": files, "_position": positions, "_id": ids.fill_null("")}
    return pa.record_batch({**dict(zip(batch.schema.names, batch.columns, strict=True)), **keys})


def _read_spread(path: str) -> pa.Table | None:
    return pa.ipc.open_stream(path).read_all().combine_chunks() if locations.entry(path) else None


def _compare(
    before: pa.Table | None, after: pa.Table | None, differences: Differences, schema: pa.Schema
) -> list[pa.RecordBatch]:
    old, new = _match(before, after) if before and after else (np.zeros(0, np.int64),) * 2
    differences.removed += (len(before) if before else 0) - len(old)
    differences.added += (len(after) if after else 0) - len(new)
    if not before or not after:
        return []
    previous, prediction = before["prediction"].take(old), after["prediction"].take(new)
    differs = pc.not_equal(previous.fill_null(""), prediction.fill_null(""))
    changed = after.take(new[np.asarray(differs)]).append_column(
        "previous", previous.filter(differs)
    )
    differences.unchanged += len(new) - len(changed)
    differences.moves.update(
        zip(changed["previous"].to_pylist(), changed["prediction"].to_pylist(), strict=True)
    )
    batches: list[pa.RecordBatch] = changed.select(schema.names).cast(schema).to_batches()
    return batches


def _match(before: pa.Table, after: pa.Table) -> tuple[Ints, Ints]:
    """The rows of each that pair up, in the order of `after`. Repeats of an id pair in order."""
    both = pa.concat_tables(
        table.select(["_file", "_position", "_id"]) for table in (before, after)
    )
    files = both["_file"].to_numpy()
    ids = both["_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    places = np.where(files == _BY_ID, ids, both["_position"].to_numpy())
    order = np.lexsort((places, files))
    order = order[files[order] != _UNMATCHED]
    if not len(order):
        return order, order
    runs = run_offsets(files[order], places[order])
    owners, is_old = owners_of(runs), order < len(before)
    n_old = np.bincount(owners, is_old).astype(np.int64)[owners]
    # The sort is stable, so within a run the old rows come first.
    rank = np.arange(len(order)) - runs[owners] - n_old
    new = np.flatnonzero(~is_old & (rank < n_old))
    new = new[np.argsort(order[new], kind="stable")]
    return order[new - n_old[new]], order[new] - len(before)
