"""Grow labelled documents into a corpus of any size and shape.

Each pass over the sources is shuffled and spells one pair of letters in a new way, so the
vocabulary keeps growing as real text's does. Documents repeat: use it for speed, never accuracy.
"""

import argparse
import itertools
import math
import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.peers.arrow_io import batches
from benchmarks.peers.job import CORES

FORMATS = ("parquet", "jsonl", "jsonl.gz")
_PAIRS = ("ck", "ph", "rr", "ff", "gg", "ub", "ok", "nc", "ip", "ob", "ки", "ст")
_NEW_LETTERS = list("bcdfgkmpvz")
_SHORTEST_LINE = 20
_SCHEMA = pa.schema({"label": pa.string(), "text": pa.string()})


@dataclass(frozen=True)
class Shape:
    """Sizes are in megabytes of text."""

    mb: float = 1000
    file_mb: float = 128
    group_mb: float = 32
    format: str = "parquet"
    codec: str = "snappy"
    classes: int = 0
    join: int = 1
    lines: bool = False
    copies: int = 1
    seed: int = 0


def grow(out: Path, sources: Sequence[Path], shape: Shape) -> None:
    """`out` appears only once it is whole."""
    source = _documents(sources, shape)
    n_rows = max(round(shape.mb * 1e6 / _mean_bytes(source)), 1)
    n_files = min(math.ceil(round(shape.mb / shape.file_mb, 6)), n_rows)
    staged = out.with_name(f"{out.name}.partial")
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    tables = (
        table
        for copy in range(shape.copies)
        for table in _cut(_passes(source, shape.seed, copy), n_rows, n_files)
    )
    with ThreadPoolExecutor(CORES) as pool:
        writing = deque[Future[None]]()
        for number, table in enumerate(tables):
            path = staged / f"part-{number:05}.{shape.format}"
            writing.append(pool.submit(_write, table, path, shape))
            if len(writing) > CORES:
                writing.popleft().result()
        for write in writing:
            write.result()
    staged.rename(out)


def _documents(sources: Sequence[Path], shape: Shape) -> pa.Table:
    read = (batch for path in sources for batch in batches([(str(path), None)], _SCHEMA.names))
    table = pa.Table.from_batches([batch.select(_SCHEMA.names).cast(_SCHEMA) for batch in read])
    table = table.drop_null().combine_chunks()
    if shape.lines:
        lines = pc.split_pattern_regex(table["text"], r"[.!?]\s+|\n")
        labels = table["label"].take(pc.list_parent_indices(lines))
        table = pa.table([labels, pc.list_flatten(lines)], schema=_SCHEMA)
        table = table.filter(pc.binary_length(pc.field("text")) >= _SHORTEST_LINE)
    if shape.join > 1:
        table = table.append_column("run", [np.arange(len(table)) // shape.join])
        runs = table.group_by(["label", "run"], use_threads=False).aggregate([("text", "list")])
        table = pa.table([runs["label"], pc.binary_join(runs["text_list"], "\n")], schema=_SCHEMA)
    if shape.classes:
        labels = pa.array(np.arange(len(table)) % shape.classes).cast(pa.string())
        table = table.set_column(0, "label", pc.binary_join_element_wise("c", labels, ""))
    return table.combine_chunks()


def _mean_bytes(table: pa.Table) -> float:
    return pc.mean(pc.binary_length(table["text"])).as_py()


def _passes(source: pa.Table, seed: int, copy: int) -> Iterator[pa.Table]:
    """Copies have the same text under other ids, or streamnb would skip their files."""
    random = np.random.default_rng(seed)
    for number in itertools.count():
        order = pa.array(random.permutation(len(source)))
        label, text = source.take(order).columns
        if number:
            spelling = "".join(random.choice(_NEW_LETTERS, 3))
            text = pc.replace_substring(text, _PAIRS[number % len(_PAIRS)], spelling)
        ids = pc.binary_join_element_wise(f"{copy}-{number}", order.cast(pa.string()), "-")
        yield pa.table({"id": ids, "label": label, "text": text})


def _cut(passes: Iterator[pa.Table], n_rows: int, n_files: int) -> Iterator[pa.Table]:
    left = next(passes)
    for size in np.diff(np.arange(n_files + 1) * n_rows // n_files):
        while len(left) < size:
            left = pa.concat_tables([left, next(passes)])
        yield left.slice(0, size)
        left = left.slice(size)


def _write(table: pa.Table, path: Path, shape: Shape) -> None:
    if shape.format == "parquet":
        n_groups = max(round(len(table) * _mean_bytes(table) / 1e6 / shape.group_mb), 1)
        n_rows = math.ceil(len(table) / n_groups)
        # A dictionary of texts would make a small source far cheaper to read than real text is.
        pq.write_table(
            table, path, row_group_size=n_rows, compression=shape.codec, use_dictionary=["label"]
        )
        return
    import polars as pl

    codec = "gzip" if shape.format.endswith(".gz") else "uncompressed"
    pl.DataFrame(table).write_ndjson(path, compression=codec)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.corpus", description=__doc__)
    add = parser.add_argument
    add("out", type=Path, help="a new directory")
    add("sources", type=Path, nargs="+", help="Parquet or JSONL files with `label` and `text`")
    add("--mb", type=float, help="megabytes of text in all (1000)")
    add("--file-mb", type=float, help="at most, in each file (128)")
    add("--group-mb", type=float, help="in each Parquet row group (32)")
    add("--format", choices=FORMATS)
    add("--codec", help="Parquet compression (snappy)")
    add("--classes", type=int, help="deal the documents out to this many labels")
    add("--join", type=int, help="make one document of this many")
    add("--lines", action="store_true", help="make a document of each line or sentence")
    add("--copies", type=int, help="write the same text this many times over")
    add("--seed", type=int)
    given = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
    out, sources = given.pop("out"), given.pop("sources")
    if out.exists():
        parser.error(f"{out} exists")
    if missing := [str(path) for path in sources if not path.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    grow(out, sources, Shape(**given))


if __name__ == "__main__":
    main()
