"""Polars counts on its streaming engine. To classify, it hashes the words and SciPy scores them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from benchmarks.peers.job import BUCKETS, CORES, Job, run

_LOWER = pl.col("text").fill_null("").str.to_lowercase()
_SPLIT = _LOWER.str.replace_all(r"[^\w ]+", " ").str.split(" ")
"""Words, with empty and one-letter strings among them. Faster than extracting matches."""
_WORD = pl.col("word")


def _bucket(hashed: pl.Expr) -> pl.Expr:
    return (hashed & (BUCKETS - 1)).cast(pl.Int32)


def _words(documents: pl.LazyFrame, column: str) -> pl.LazyFrame:
    return documents.select(column, word=_SPLIT).explode("word").filter(_WORD.str.len_chars() > 1)


def _words_and_runs(words: pl.LazyFrame, sizes: range, *columns: str) -> pl.LazyFrame:
    """A row with a `bucket` for each word and each of its character n-grams."""
    frames = [words.select(*columns, bucket=_bucket(_WORD.hash()))]
    marked = words.with_columns(word="<" + _WORD + ">")
    for size in sizes:
        starts = pl.int_ranges(_WORD.str.len_chars().cast(pl.Int32) - size + 1, dtype=pl.Int32)
        runs = marked.with_columns(start=starts).explode("start").drop_nulls("start")
        hashed = _WORD.str.slice(pl.col("start"), size).hash()
        frames.append(runs.select(*columns, bucket=_bucket(hashed)))
    return pl.concat(frames)


def _bucket_lists(documents: pl.LazyFrame, job: Job, column: str) -> pl.LazyFrame:
    item = pl.element()
    if job.ngrams == 2:
        hashes = pl.col("hashes")
        n_pairs = (hashes.list.len().cast(pl.Int64) - 1).clip(0)
        pairs = hashes.list.head(n_pairs) + hashes.list.slice(1) * 31
        hashed = documents.select(
            column, hashes=_LOWER.str.extract_all(r"\w\w+").list.eval(item.hash())
        )
        return hashed.select(column, buckets=pl.concat_list(hashes, pairs).list.eval(_bucket(item)))
    if job.char_sizes:
        numbered = documents.with_row_index("row")
        features = _words_and_runs(_words(numbered, "row"), job.char_sizes, "row")
        lists = features.group_by("row").agg(buckets="bucket")
        joined = numbered.select("row", column).join(lists, on="row", how="left")
        return joined.select(column, pl.col("buckets").fill_null([]))
    bucket = pl.when(item.str.len_chars() > 1).then(_bucket(item.hash())).otherwise(BUCKETS)
    return documents.select(column, buckets=_SPLIT.list.eval(bucket))


def _counts(documents: pl.LazyFrame, job: Job) -> pl.LazyFrame:
    if job.char_sizes:  # Cut up each distinct word once.
        words = _words(documents, "label").group_by("label", "word").len("n")
        features = _words_and_runs(words, job.char_sizes, "label", "n")
        return features.group_by("label", "bucket").agg(pl.sum("n"))
    if job.ngrams == 2:
        lists = _bucket_lists(documents, job, "label")
        features = lists.explode("buckets").drop_nulls("buckets").rename({"buckets": "bucket"})
    else:
        features = _words(documents, "label").select("label", bucket=_bucket(_WORD.hash()))
    return features.group_by("label", "bucket").len("n")


def train(job: Job) -> None:
    if job.is_parquet:
        documents = pl.scan_parquet(job.files)
    else:
        documents = pl.scan_ndjson(job.files, schema={"label": pl.String, "text": pl.String})
    documents = documents.with_columns(pl.col("label").cast(pl.Categorical))
    sizes = documents.group_by("label").len("n").select("label", bucket=pl.lit(-1), n="n")
    queries = [_counts(documents, job), sizes]
    if job.is_parquet:  # Reading the labels again is cheaper than sharing the scan.
        tables = [query.collect(engine="streaming") for query in queries]
    else:
        tables = pl.collect_all(queries, engine="streaming")
    pl.concat(tables).write_parquet(job.model / "counts.parquet", compression="lz4")


def classify(job: Job) -> None:
    from benchmarks.peers.arrow_io import BATCH_BYTES, Piece, batches, shares, write_part
    from benchmarks.peers.weights import Weights

    weights = Weights(job.model / "counts.parquet")

    def frames(share: list[Piece]) -> Iterator[pl.DataFrame]:
        if job.is_parquet:
            yield from map(pl.DataFrame, batches(share, ["id", "text"]))
            return
        for path, _ in share:
            frame = pl.read_ndjson(path, schema={"id": pl.String, "text": pl.String})
            yield from frame.iter_slices(len(frame) * BATCH_BYTES // frame.estimated_size() + 1)

    def label(number: int, share: list[Piece]) -> None:
        queries = (_bucket_lists(frame.lazy(), job, "id") for frame in frames(share))
        tables = (query.collect(engine="streaming").rechunk().to_arrow() for query in queries)
        hashed = (batch for table in tables for batch in table.to_batches())
        write_part(map(weights.predict_lists, hashed), job.output, number)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(label, range(CORES), shares(job.files)))


if __name__ == "__main__":
    run(train, classify)
