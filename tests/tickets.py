"""Made-up documents, and ways to watch or disturb a job while it runs."""

import contextlib
import json
import random

import pyarrow.parquet as pq

from streamnb import progress

WORDS = {
    "billing": ["invoice", "refund", "charge", "card"],
    "bug": ["crash", "error", "freeze", "screen"],
    "shipping": ["parcel", "courier", "late", "box"],
    "account": ["password", "login", "email", "locked"],
}
EVERY_WORD = [word for words in WORDS.values() for word in words]


def tickets(count, first_id=0, labels=("billing", "bug", "shipping")):
    """Noisy enough that a changed model changes some labels."""
    rng = random.Random(first_id)
    rows = []
    for number in range(first_id, first_id + count):
        label = rng.choice(labels)
        words = rng.choices(WORDS[label], k=2) + rng.choices(EVERY_WORD, k=4)
        rows.append({"id": number, "label": label, "text": " ".join(words)})
    return rows


def read_rows(path):
    if path.suffix != ".jsonl":
        return pq.read_table(path).to_pylist()

    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in path.read_text().splitlines()]


def snapshot(folder):
    """Differs if anything in the folder was written, even with the same bytes."""
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


@contextlib.contextmanager
def during_job(action=None, share=0.0):
    """Call `action` once, when that share of the work is done. Gives each stage's total bytes."""
    totals, actions = [], [action] if action else []

    @contextlib.contextmanager
    def display(doing, total):
        totals.append(total)
        done = []

        def report(n_bytes):
            done.append(n_bytes)
            if actions and sum(done) >= share * total:
                actions.pop()()

        yield report

    token = progress.display.set(display)
    try:
        yield totals
    finally:
        progress.display.reset(token)
    assert not actions, "the job never came that far"
