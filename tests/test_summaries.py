import pyarrow as pa

import streamnb
from tests.support import cli, labelled, write_rows

ROWS = labelled(("a", "x y"), ("b", "y z"))


def test_a_text_field_that_is_renamed_midway_is_pointed_out(tmp_path):
    drifted = write_rows(tmp_path / "in.jsonl", [*ROWS, *[{"label": "a", "body": "x"}] * 3])
    done = cli("train", drifted, "--model", tmp_path / "model")
    assert "No text in 3 rows" in done.stdout
    assert streamnb.evaluate(drifted, tmp_path / "model").without_text == 3
    assert streamnb.classify(drifted, tmp_path / "model", tmp_path / "out").without_text == 3


def test_evaluating_says_when_it_cannot_tell_learned_rows(tmp_path, caplog):
    file = write_rows(tmp_path / "in.jsonl", ROWS)
    streamnb.train(file, tmp_path / "model")
    streamnb.evaluate(file, tmp_path / "model")
    assert "flatters" not in caplog.text
    streamnb.evaluate(pa.Table.from_pylist(ROWS), tmp_path / "model")
    assert "flatters" in caplog.text


def test_a_wrong_text_field_is_named_before_any_prediction_is_printed(tmp_path):
    streamnb.train(write_rows(tmp_path / "train.jsonl", ROWS), tmp_path / "model")
    inbox = write_rows(tmp_path / "inbox.jsonl", [{"post": {"body": "x"}}] * 3)
    done = cli("classify", inbox, "--model", tmp_path / "model", "--text", "post.bdy")
    assert (done.returncode, done.stdout) == (1, "")
    assert "found: post.body" in done.stderr
