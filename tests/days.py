"""Small files of daily documents, and what a model of them must hold."""

import functools
import os
import random
import tempfile
from pathlib import Path

import mmh3
import pyarrow.parquet as pq

import streamnb
from tests.support import write_rows

LONG = os.environ.get("STREAMNB_LONG_TESTS") == "1"
ROWS_A_DAY = 30


def own_word(day):
    """In every document of one day, and in no other."""
    return f"onlyonday{day}x"


def rows_of(day):
    chance = random.Random(day)
    for number in range(ROWS_A_DAY):
        label = "abc"[number % 3]
        words = [f"{chance.choice([label, 'w'])}{chance.randrange(40)}" for _ in range(8)]
        yield {"id": f"{day}-{number}", "label": label, "text": " ".join([*words, own_word(day)])}


def write_day(folder, day):
    return write_rows(folder / f"day-{day}.jsonl", rows_of(day))


@functools.cache
def digest_of(*days):
    """The counts of one fresh training on these days."""
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for day in days for row in rows_of(day)]
        source = write_rows(Path(folder, "all.jsonl"), rows)
        return streamnb.train(source, Path(folder, "model"), tune=False).counts_digest


def grow_model(model, files):
    """One version for each file."""
    streamnb.train(files[0], model, tune=False)
    for file in files[1:]:
        streamnb.update(file, model)
    return model


def files_in(model):
    return sorted(path for path in model.rglob("*") if path.is_file())


def traces_of(day, model):
    """The files of a local model that hold the count or the spelling of a day's own word."""
    word = own_word(day)
    bucket = mmh3.hash(word, 0, signed=False) & (2**24 - 1)
    traces = []
    for path in files_in(model):
        data = path.read_bytes()
        if data.startswith(b"PAR1"):
            # A table cut short cannot be read, and may hold anything.
            if not data.endswith(b"PAR1") or {word, bucket} & set(
                pq.read_table(path)[0].to_pylist()
            ):
                traces.append(path)
        elif word.encode() in data or ".checkpoint" in path.name:
            traces.append(path)
    return traces
