"""The scheduled job: what is due, whose label changed, and which runs are kept."""

import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import streamnb
from streamnb.errors import InputError, OutputError
from streamnb.outputs import changes
from tests.support import cli_json, write_rows
from tests.tickets import WORDS, during_job, read_rows, snapshot, tickets


def check_against_brute_force(result, before, after):
    """`before` and `after` map each document's id to its label."""
    changed = {
        id: (before[id], after[id]) for id in after if before.get(id, after[id]) != after[id]
    }
    listed = read_rows(Path(result.changes_file))
    assert len(listed) == result.changed == len(changed) > 0
    assert {row["id"]: (row["previous"], row["prediction"]) for row in listed} == changed
    assert {(m.previous, m.prediction): m.documents for m in result.moves} == Counter(
        changed.values()
    )
    assert result.added == len(after.keys() - before.keys())
    assert result.removed == len(before.keys() - after.keys())
    assert result.unchanged == len(before.keys() & after.keys()) - len(changed)


@pytest.mark.parametrize("rows_in_memory", [changes.ROWS_IN_MEMORY, 100])
def test_three_weeks(tmp_path, monkeypatch, rows_in_memory):
    monkeypatch.setattr(changes, "ROWS_IN_MEMORY", rows_in_memory)
    days, model, runs = tmp_path / "days", tmp_path / "model", tmp_path / "runs"
    streamnb.train(write_rows(tmp_path / "first.jsonl", tickets(60, 90_000)), model)
    documents, before = {}, None
    for day in range(1, 22):
        labels = list(WORDS)[: 4 if day >= 10 else 3]  # A new class in the second week.
        rows = documents[day] = tickets(60, 100 * day, labels)
        if day == 13:
            rows = [{**row, "label": "bug"} for row in rows]
        write_rows(days / f"{day:02}.{'parquet' if day % 3 else 'jsonl'}", rows)
        assert streamnb.update(days, model, batch=f"day-{day}").learned == 60
        if day == 5:
            assert streamnb.update(days, model, batch=f"day-{day}").learned == 0
        if day == 16:
            streamnb.forget("day-13", model)
            (days / "01.parquet").unlink()
            del documents[1]
            (days / "02.parquet").rename(days / "02-moved.parquet")
            documents[3] = [*tickets(5, 80_000), *reversed(documents[3][10:])]
            write_rows(tmp_path / "rewritten/03.jsonl", documents[3])
            (days / "03.jsonl").unlink()
        if day % 7:
            continue
        inputs = [days, *tmp_path.glob("rewritten")]
        result = streamnb.reclassify(inputs, model, runs, min_probability=0.5, partition_mb=0.1)
        every = [row for rows in documents.values() for row in rows]
        loaded, texts = streamnb.load(model), [row["text"] for row in every]
        answers = zip(every, loaded.predict(texts), loaded.predict_proba(texts).max(1), strict=True)
        after = {row["id"]: label if sure >= 0.5 else None for row, label, sure in answers}
        latest = json.loads((runs / "latest.json").read_text())
        assert (latest["version"], latest["model_id"]) == (loaded.version, loaded.id)
        assert {row["id"]: row["prediction"] for row in read_rows(runs / latest["path"])} == after
        if before:
            check_against_brute_force(result, before, after)
        before = after
    assert sorted(os.listdir(runs / "changes")) == ["v000015.parquet", "v000023.parquet"]
    assert "account" in before.values()


@pytest.fixture
def job(tmp_path):
    streamnb.train(write_rows(tmp_path / "first.jsonl", tickets(40)), tmp_path / "model")
    write_rows(tmp_path / "in/a.jsonl", tickets(400, 1000))
    return {"inputs": tmp_path / "in", "model": tmp_path / "model", "output": tmp_path / "runs"}


def learn_more(job):
    version = streamnb.info(job["model"]).version
    rows = tickets(100, 10_000 * version, list(WORDS))
    streamnb.update(write_rows(job["model"].parent / f"{version}.jsonl", rows), job["model"])


def test_a_run_with_nothing_due_writes_nothing_and_reports_the_same(job):
    assert streamnb.reclassify(**job).changes_file is None
    learn_more(job)
    first, before = streamnb.reclassify(**job).to_dict(), snapshot(job["output"])
    again = cli_json(
        "reclassify", job["inputs"], "--model", job["model"], "--output", job["output"]
    )
    assert first["changed"] > 0
    assert again == first | {"scored": 0}
    assert snapshot(job["output"]) == before


def test_documents_without_ids_are_matched_by_content_and_position(job):
    rows = [{"text": row["text"]} for row in tickets(200)]
    for name in ("a.jsonl", "copy.jsonl"):
        write_rows(job["inputs"] / name, rows)
    write_rows(job["inputs"] / "edited.jsonl", rows[:10])
    streamnb.reclassify(**job)
    (job["inputs"] / "a.jsonl").rename(job["inputs"] / "moved.jsonl")
    write_rows(job["inputs"] / "edited.jsonl", rows[:11])
    learn_more(job)
    result, texts = streamnb.reclassify(**job), [row["text"] for row in rows]
    old, new = (streamnb.load(job["model"], at).predict(texts) for at in (1, 2))
    n_changed = sum(a != b for a, b in zip(old, new, strict=True))
    assert (result.changed, result.added, result.removed) == (2 * n_changed, 11, 10)


def test_ids_match_across_types_and_repeats_pair_in_order(job):
    write_rows(job["inputs"] / "a.jsonl", [{"id": 1, "text": t} for t in ("refund card", "crash")])
    streamnb.reclassify(**job)
    texts = ["refund card", "parcel courier", "crash"]
    write_rows(job["inputs"] / "a.jsonl", [{"id": "1", "text": text} for text in texts])
    learn_more(job)
    result = streamnb.reclassify(**job)
    assert (result.unchanged, result.changed, result.added, result.removed) == (1, 1, 1, 0)


def test_keep_runs_deletes_only_old_runs_own_files(job):
    for version in (1, 2, 3):
        assert streamnb.reclassify(**job, keep_runs=2).deleted_runs == [1] * (version == 3)
        learn_more(job)
    (job["output"] / "v000002/notes.txt").write_text("mine")
    assert streamnb.reclassify(**job, keep_runs=1).previous_version == 3
    assert sorted(os.listdir(job["output"])) == ["changes", "latest.json", "v000002", "v000004"]
    assert os.listdir(job["output"] / "v000002") == ["notes.txt"]


@pytest.mark.parametrize("keep_runs", [None, 1])
def test_a_slow_run_does_not_undo_a_newer_one(job, keep_runs):
    def overtake():
        learn_more(job)
        streamnb.reclassify(**job, keep_runs=keep_runs)

    with during_job(overtake, share=0.5):
        assert streamnb.reclassify(**job, workers=1, partition_mb=0.004).version == 1
    assert json.loads((job["output"] / "latest.json").read_text())["version"] == 2
    for version in (1, 2):
        expected = streamnb.classify(job["inputs"], job["model"], at=version).to_pylist()
        assert read_rows(job["output"] / f"v{version:06}") == expected


def test_runs_that_start_together_all_give_the_same_answer(job):
    def run(number):
        return streamnb.reclassify(**job, workers=1, partition_mb=0.004 * (1 + number % 2))

    for _ in range(60 if os.environ.get("STREAMNB_LONG_TESTS") == "1" else 3):
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(run, range(4)))
        assert len({(result.documents, result.changed) for result in results}) == 1
        output = Path(results[0].output)
        assert read_rows(output) == streamnb.classify(job["inputs"], job["model"]).to_pylist()
        assert (output / "_SUCCESS").exists()
        learn_more(job)


def test_an_abandoned_run_goes_after_a_day(job):
    def interrupt():
        raise KeyboardInterrupt

    with during_job(interrupt), pytest.raises(KeyboardInterrupt):
        streamnb.reclassify(**job)
    learn_more(job)
    assert streamnb.reclassify(**job, keep_runs=1).deleted_runs == []
    for path in (job["output"] / "v000001").iterdir():
        os.utime(path, (1, 1))
    assert streamnb.reclassify(**job, keep_runs=1).deleted_runs == [1]
    assert not (job["output"] / "v000001").exists()


def test_a_failed_run_leaves_the_last_one_as_the_latest(job):
    (job["inputs"] / "bad.jsonl").write_text("broken\n")
    with pytest.raises(InputError):
        streamnb.reclassify(**job)
    assert not job["output"].exists()
    streamnb.reclassify(**job, on_bad_row="skip")
    learn_more(job)
    with pytest.raises(InputError):
        streamnb.reclassify(**job)
    assert sorted(os.listdir(job["output"])) == ["latest.json", "v000001"]


def test_latest_still_names_a_complete_run_after_a_rerun_fails(job):
    def fail_on(name):
        (job["inputs"] / name).write_text('{"text": "a"}\nbroken\n')
        with pytest.raises(InputError):
            streamnb.reclassify(**job, workers=1, partition_mb=0.004)
        latest = job["output"] / json.loads((job["output"] / "latest.json").read_text())["path"]
        assert (latest / "_SUCCESS").exists()
        assert len(read_rows(latest)) == 400
        return latest.name

    streamnb.reclassify(**job)
    learn_more(job)
    streamnb.reclassify(**job)
    write_rows(job["inputs"] / "b.jsonl", tickets(200, 5000))
    assert fail_on("new.jsonl") == "v000002"
    assert fail_on("a.jsonl") == "v000001"


def test_a_directory_of_something_else_is_refused(job):
    streamnb.classify(**job)
    with pytest.raises(OutputError, match="not a directory of runs"):
        streamnb.reclassify(**job)
