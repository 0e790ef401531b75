"""A model that is updated daily stays small, and keeps the spellings of its words."""

import random

import pyarrow.parquet as pq
import pytest

import streamnb
from streamnb.store.version import Version
from tests.days import LONG, files_in
from tests.support import corpus, write_rows

# A corpus, its days after the founding one, a day's documents, and the most that the directory
# may be over its batches' tables. Very small days are outweighed by their manifests.
YEARS = [("20newsgroups", 365, 51, 3), ("imdb", 365, 136, 3), ("sentence_polarity", 365, 29, 5)]
MONTH = [("20newsgroups", 30, 51, 3)]


def size_of(paths):
    return sum(path.stat().st_size for path in paths)


def share_spelt(model, top):
    rows = streamnb.words(model=model, top=top).words
    assert len(rows) == top
    return sum(row.word is not None for row in rows) / top


@pytest.mark.parametrize(("name", "n_days", "rows_a_day", "most"), YEARS if LONG else MONTH)
def test_daily_updates_keep_the_model_small_and_spelt(tmp_path, name, n_days, rows_a_day, most):
    table = pq.read_table(corpus(f"{name}.parquet"), columns=["label", "text"])
    order = random.Random(0).sample(range(len(table)), (n_days + 1) * rows_a_day)
    model, days = tmp_path / "model", tmp_path / "days"
    for day in range(n_days + 1):
        rows = table.take(order[day * rows_a_day : (day + 1) * rows_a_day]).to_pylist()
        write_rows(days / f"{day:03}.jsonl", rows)
        learn = streamnb.update if day else streamnb.train
        learn(days, model)

    batches = Version.open(str(model)).ledger.learned()
    assert len(batches) == n_days + 1
    ratio = size_of(files_in(model)) / size_of(model / batch.counts.file for batch in batches)
    spelt = [share_spelt(model, top) for top in (20, 1000)]
    folders = {folder.name: size_of(files_in(folder)) for folder in model.iterdir()}
    day_bytes = size_of(files_in(days)) // (n_days + 1)
    print(f"{name}: {day_bytes:,} bytes a day, ratio {ratio:.2f}, spelt {spelt}, {folders}")
    assert ratio <= most
    assert min(spelt) >= 0.99
