"""DuckDB counts in SQL. To classify, it hashes the words and SciPy scores them."""

import duckdb

from benchmarks.peers.job import BUCKETS, CORES, Job, run


def _connect(job: Job) -> duckdb.DuckDBPyConnection:
    settings = {
        "threads": CORES,
        "preserve_insertion_order": False,
        "temp_directory": str(job.converted),
        "autoinstall_known_extensions": False,
    }
    database = duckdb.connect(config=settings)
    database.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
    files = ", ".join("'" + file.replace("'", "''") + "'" for file in job.files)
    columns = "{id: 'VARCHAR', label: 'VARCHAR', text: 'VARCHAR'}"
    as_json = f"read_ndjson([{files}], columns = {columns})"
    source = f"read_parquet([{files}])" if job.is_parquet else as_json
    database.execute(f"CREATE VIEW documents AS FROM {source}")
    return database


def _split(text: str) -> str:
    """Words, with empty and one-letter strings among them. Faster than extracting matches."""
    return rf"string_split(regexp_replace(lower({text}), '[^\pL\pN_ ]+', ' ', 'g'), ' ')"


def _bucket(hashed: str) -> str:
    return f"({hashed} & {BUCKETS - 1})::INT"


def _word_and_its_runs(job: Job) -> str:
    """The buckets of `word` and of its character n-grams."""
    run_bucket = _bucket("hash(substring('<' || word || '>', start, {size}))")
    runs = (
        f"[{run_bucket.format(size=size)} FOR start IN range(1, length(word) + {4 - size})]"
        for size in job.char_sizes
    )
    return " || ".join([f"[{_bucket('hash(word)')}]", *runs])


def _bucket_lists(job: Job, column: str) -> str:
    """A query for the column and each document's `buckets`."""
    split = _split("coalesce(text, '')")
    words = f"list_filter({split}, lambda word: length(word) > 1)"
    if job.ngrams == 2:
        pair = _bucket("xor(pair[1] >> 24, pair[2] >> 44)")
        return f"""
            SELECT {column}, [{_bucket("h")} FOR h IN hashes]
                || [{pair} FOR pair IN list_zip(hashes[:-2], hashes[2:])] AS buckets
            FROM (SELECT {column}, [hash(word) FOR word IN {words}] AS hashes FROM documents)"""
    if job.char_sizes:
        buckets = f"flatten([{_word_and_its_runs(job)} FOR word IN {words}])"
    else:
        buckets = f"[if(length(word) > 1, {_bucket('hash(word)')}, {BUCKETS}) FOR word IN {split}]"
    return f"SELECT {column}, {buckets} AS buckets FROM documents"


def _word_counts(job: Job) -> str:
    """Group what lies between spaces first, so that the regex sees each distinct chunk once.

    A marker at the end of each text counts the documents, and saves parsing JSONL twice.
    """
    bucket = f"unnest({_word_and_its_runs(job)})" if job.char_sizes else _bucket("hash(word)")
    return f"""
        WITH chunks AS MATERIALIZED (
            SELECT label, chunk, count(*) AS n FROM (
                SELECT label, unnest(string_split(text || ' ' || chr(1), ' ')) AS chunk
                FROM documents)
            GROUP BY ALL),
        words AS (SELECT label, unnest({_split("chunk")}) AS word, n FROM chunks)
        SELECT label, bucket, sum(n)::BIGINT AS n
        FROM (SELECT label, {bucket} AS bucket, n FROM words WHERE length(word) > 1) GROUP BY ALL
        UNION ALL SELECT label, -1, n FROM chunks WHERE chunk = chr(1)"""


def _bigram_counts(job: Job) -> str:
    return f"""
        SELECT label, bucket, count(*) AS n
        FROM (SELECT label, unnest(buckets) AS bucket FROM ({_bucket_lists(job, "label")}))
        GROUP BY ALL
        UNION ALL SELECT label, -1, count(*) FROM documents GROUP BY label"""


def train(job: Job) -> None:
    query = _bigram_counts(job) if job.ngrams == 2 else _word_counts(job)
    _connect(job).execute(f"COPY ({query}) TO ?", [str(job.model / "counts.parquet")])


def classify(job: Job) -> None:
    from benchmarks.peers.arrow_io import write_part
    from benchmarks.peers.weights import Weights

    weights, database = Weights(job.model / "counts.parquet"), _connect(job)
    database.execute("SET streaming_buffer_size = '64MB'")
    hashed = database.sql(_bucket_lists(job, "id")).to_arrow_reader(8192)
    write_part(map(weights.predict_lists, hashed), job.output, 0)


if __name__ == "__main__":
    run(train, classify)
