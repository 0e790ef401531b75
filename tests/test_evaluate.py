"""`evaluate` agrees with scikit-learn, and is honest about rows that the model learned."""

import gzip
import json
import shutil
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import streamnb
from streamnb.errors import InputError, StreamnbError, UsageError
from streamnb.jobs import evaluate as evaluate_job
from streamnb.options.settings import Settings
from tests.oracles import VARIANTS, PlainModel, random_corpus
from tests.support import cli_json, labelled, write_rows

LEARNED, HELD_OUT = random_corpus(1, 200, 4), random_corpus(2, 300, 4)


def numbered(pairs):
    return [{"id": number, **row} for number, row in enumerate(labelled(*pairs))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    write_rows(folder / "held_out.jsonl", numbered(HELD_OUT))
    streamnb.train(write_rows(folder / "learned.jsonl", numbered(LEARNED)), folder / "model")
    return folder


def documents_in(evaluation):
    """How many were held out, and how many left out."""
    parts = evaluation.held_out, evaluation.left_out
    return tuple(part.documents if part else 0 for part in parts)


@pytest.mark.parametrize("execution", [{}, {"partition_mb": 0.002, "workers": 3}])
def test_metrics_equal_scikit_learns(folder, execution):
    found = streamnb.evaluate(folder / "held_out.jsonl", folder / "model", **execution)
    model, (truth, texts) = streamnb.load(folder / "model"), map(list, zip(*HELD_OUT, strict=True))
    predicted, probabilities = model.predict(texts), model.predict_proba(texts)

    assert documents_in(found) == (300, 0)
    assert found.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert found.macro_f1 == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert found.log_loss == pytest.approx(metrics.log_loss(truth, probabilities))
    by_class = [(c.precision, c.recall, c.f1, c.documents) for c in found.classes.values()]
    expected = metrics.precision_recall_fscore_support(truth, predicted)
    np.testing.assert_allclose(by_class, np.transpose(expected))
    matrix = np.ndenumerate(metrics.confusion_matrix(truth, predicted))
    assert {(c.label, c.prediction): c.documents for c in found.confusions} == {
        (model.classes[i], model.classes[j]): n for (i, j), n in matrix if n and i != j
    }
    top, hits = probabilities.max(1), np.equal(truth, predicted)
    gaps = np.histogram(top, 15, (0, 1), weights=top - hits)[0]
    assert found.calibration_error == pytest.approx(np.abs(gaps).sum() / 300)


@pytest.mark.parametrize("variant", VARIANTS)
def test_learned_rows_are_scored_as_if_retrained_without_each(tmp_path, variant):
    pairs = random_corpus(3, 40, 3, n_words=30)
    path = write_rows(tmp_path / "learned.parquet", labelled(*pairs))
    streamnb.train(path, tmp_path / "model", variant=variant, min_documents=2, tune=False)
    losses = []
    for number, (label, text) in enumerate(pairs):
        rest = pairs[:number] + pairs[number + 1 :]
        plain = PlainModel(rest, Settings(variant=variant, min_documents=2))
        losses.append(-np.log(plain.probabilities(text)[plain.labels.index(label)]))
    found = streamnb.evaluate(path, tmp_path / "model")
    assert documents_in(found) == (0, 40)
    assert found.log_loss == pytest.approx(np.mean(losses))


def test_learned_and_held_out_rows_are_reported_apart_and_together(folder):
    paths, model = [folder / "held_out.jsonl", folder / "learned.jsonl"], folder / "model"
    both = cli_json("evaluate", *paths, "--model", model)
    alone = [streamnb.evaluate(path, model) for path in paths]
    for part, expected in zip(("held_out", "left_out"), alone, strict=True):
        assert both[part]["log_loss"] == pytest.approx(expected.log_loss)
    assert both["accuracy"] == pytest.approx(0.6 * alone[0].accuracy + 0.4 * alone[1].accuracy)
    assert both.keys() >= {"documents", "macro_f1", "log_loss", "calibration_error"}


@pytest.mark.parametrize("partition_mb", [None, 0.002])
def test_learned_rows_are_recognised_in_a_log_that_grew_and_was_compressed(
    folder, tmp_path, partition_mb
):
    lines = (folder / "learned.jsonl").read_bytes() + (folder / "held_out.jsonl").read_bytes()
    (tmp_path / "grown.jsonl").write_bytes(lines)
    (tmp_path / "rotated.jsonl.gz").write_bytes(gzip.compress(lines))
    for name in ("grown.jsonl", "rotated.jsonl.gz"):
        found = streamnb.evaluate(tmp_path / name, folder / "model", partition_mb=partition_mb)
        assert documents_in(found) == (300, 200)


def test_rows_are_left_out_exactly_while_the_version_holds_them(tmp_path):
    log, model = write_rows(tmp_path / "log.jsonl", numbered(LEARNED)), tmp_path / "model"
    streamnb.train(log, model, tune=False)
    write_rows(log, numbered(LEARNED + HELD_OUT))
    streamnb.update(log, model, batch="later")
    streamnb.forget("later", model)
    found = [documents_in(streamnb.evaluate(log, model, at=version)) for version in (1, 2, 3)]
    assert found == [(300, 200), (0, 500), (300, 200)]


def test_an_earlier_copy_of_a_log_is_left_out_once_the_whole_log_is_learned(tmp_path):
    log, model = write_rows(tmp_path / "log.jsonl", numbered(LEARNED)), tmp_path / "model"
    earlier = shutil.copy(log, tmp_path / "earlier.jsonl")
    streamnb.train(log, model, tune=False)
    write_rows(log, numbered(LEARNED + HELD_OUT))
    streamnb.train(log, model, tune=False, replace=True)
    assert documents_in(streamnb.evaluate(earlier, model)) == (0, 200)
    assert documents_in(streamnb.evaluate(log, model)) == (0, 500)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_only_the_rows_that_training_selected_are_left_out(tmp_path, suffix):
    rows = [{**row, "fold": row["id"] % 4} for row in numbered(LEARNED)]
    path = write_rows(tmp_path / f"folds.{suffix}", rows)
    streamnb.train(path, tmp_path / "model", where="fold=1", tune=False)
    assert documents_in(streamnb.evaluate(path, tmp_path / "model")) == (150, 50)


def test_a_relabelled_row_is_left_out_of_the_class_that_learned_it(tmp_path):
    for label, text in [("a", "x"), ("b", "y")]:
        write_rows(tmp_path / "data" / f"label={label}" / "0.jsonl", [{"text": text}] * 3)
    streamnb.train(tmp_path / "data", tmp_path / "model", tune=False)
    moved = shutil.move(tmp_path / "data" / "label=a", tmp_path / "label=b")
    found = streamnb.evaluate(moved, tmp_path / "model")
    plain = PlainModel([("a", "x")] * 2 + [("b", "y")] * 3, Settings())
    assert documents_in(found) == (0, 3)
    assert found.log_loss == pytest.approx(-np.log(plain.probabilities("x")[1]))


def test_a_split_has_its_shares_and_no_copy_straddles_it(tmp_path):
    path = write_rows(tmp_path / "a.jsonl", labelled(*[("a", f"w{n}") for n in range(2000)] * 2))
    model = tmp_path / "model"
    streamnb.train(path, model, split="train", tune=False)
    train, dev, test = (streamnb.evaluate(path, model, split=s) for s in ("train", "dev", "test"))
    sizes = [train.left_out.documents, dev.held_out.documents, test.held_out.documents]
    assert sum(sizes) == 4000
    assert sizes == pytest.approx([3200, 400, 400], abs=100)
    assert documents_in(streamnb.evaluate(path, model)) == (sizes[1] + sizes[2], sizes[0])
    assert set(streamnb.load(model).table.documents.tolist()) == {2}
    half = streamnb.evaluate(path, model, split="test", split_shares=(1, 0, 1))
    assert half.documents == pytest.approx(2000, abs=150)
    assert half.held_out.documents == sizes[1] + sizes[2]


def test_unknown_labels_and_null_predictions_are_errors_and_unlabelled_rows_are_not(tmp_path):
    learned = write_rows(tmp_path / "learned.jsonl", labelled(("a", "x"), ("b", "y")))
    streamnb.train(learned, tmp_path / "model", alpha=0, tune=False)
    rows = labelled(("a", "x"), ("new", "y"), ("new", "x y"), ("b", "x y"), (None, "x"))
    path, errors = write_rows(tmp_path / "new.jsonl", rows), tmp_path / "errors.jsonl"
    found = streamnb.evaluate(path, tmp_path / "model", errors=errors)
    assert (found.documents, found.unlabelled, found.accuracy) == (4, 1, 0.25)
    assert found.unknown_labels == ["new"]
    assert found.log_loss == pytest.approx(-0.75 * np.log(1e-15))
    mistakes = list(map(json.loads, errors.read_text().splitlines()))
    assert [(m["label"], m["prediction"]) for m in mistakes] == [
        ("new", "b"),
        ("new", None),
        ("b", None),
    ]


def test_a_model_of_one_document_has_nothing_left_to_score_it_with(tmp_path):
    path = write_rows(tmp_path / "one.jsonl", labelled(("a", "x")))
    streamnb.train(path, tmp_path / "model")
    found = streamnb.evaluate(path, tmp_path / "model")
    assert (found.accuracy, found.calibration_error) == (0, 0)


@pytest.mark.parametrize("most", [7, 1000])
def test_errors_lists_the_most_confident_mistakes_first(folder, tmp_path, monkeypatch, most):
    monkeypatch.setattr(evaluate_job, "MOST_MISTAKES", most)
    errors, model = tmp_path / "errors.parquet", streamnb.load(folder / "model")
    streamnb.evaluate(folder / "held_out.jsonl", model.path, errors=errors, partition_mb=0.003)

    def confidence(text):
        return model.predict_proba(text)[model.classes.index(model.predict(text))]

    expected = [
        (number, label, model.predict(text), confidence(text), text)
        for number, (label, text) in enumerate(HELD_OUT)
        if model.predict(text) != label
    ]
    found = pq.read_table(errors, columns=["id", "label", "prediction", "probability", "text"])
    assert len(expected) > 7
    assert [tuple(row.values()) for row in found.to_pylist()] == sorted(
        expected, key=lambda mistake: -mistake[3]
    )[:most]


def test_standard_input_is_read_once_and_is_held_out(folder, tmp_path):
    lines, errors = (folder / "held_out.jsonl").read_text(), tmp_path / "errors.parquet"
    found = cli_json("evaluate", "-", "--model", folder / "model", "--errors", errors, input=lines)
    mistakes = pq.read_table(errors).to_pylist()
    assert found["held_out"]["documents"] == 300
    assert len(mistakes) == round(300 * (1 - found["accuracy"]))
    assert all(HELD_OUT[int(m["id"])] == (m["label"], m["text"]) for m in mistakes)


def test_a_frame_is_measured_as_its_file_is(folder, tmp_path):
    frame, errors = pa.Table.from_pylist(numbered(HELD_OUT)), tmp_path / "errors.parquet"
    found = streamnb.evaluate(frame, folder / "model", errors=errors)
    assert found.classes == streamnb.evaluate(folder / "held_out.jsonl", folder / "model").classes
    assert pq.read_table(errors).num_rows == sum(c.documents for c in found.confusions)


def test_errors_has_the_ids_that_only_later_rows_have(folder, tmp_path):
    rows = labelled(("c000", "")) * 100_000 + [{"id": "late", "label": "new", "text": "w1"}]
    path, errors = write_rows(tmp_path / "late.jsonl", rows), tmp_path / "errors.parquet"
    assert streamnb.evaluate(path, folder / "model", errors=errors).documents == len(rows)
    assert "late" in pq.read_table(errors)["id"].to_pylist()


def test_errors_is_empty_when_there_is_no_mistake(tmp_path):
    path = write_rows(tmp_path / "easy.jsonl", labelled(("a", "x"), ("b", "y")) * 5)
    streamnb.train(path, tmp_path / "model")
    streamnb.evaluate(path, tmp_path / "model", errors=tmp_path / "errors.parquet")
    assert pq.read_table(tmp_path / "errors.parquet").num_rows == 0


@pytest.mark.parametrize("name", ["held_out.jsonl", "model/errors.jsonl", "errors.txt"])
def test_errors_goes_only_to_a_data_file_outside_inputs_and_models(folder, name):
    with pytest.raises(StreamnbError):
        streamnb.evaluate(folder / "held_out.jsonl", folder / "model", errors=folder / name)
    assert len((folder / "held_out.jsonl").read_text().splitlines()) == 300


@pytest.mark.parametrize("job", ["evaluate", "tune"])
def test_bad_rows_are_listed_but_never_over_an_input_or_in_a_model(folder, tmp_path, job):
    path, model = tmp_path / "broken.jsonl", shutil.copytree(folder / "model", tmp_path / "model")
    lines = (folder / "held_out.jsonl").read_text() + "{broken\n"
    path.write_text(lines)
    run = partial(getattr(streamnb, job), path, model, on_bad_row="skip")
    for forbidden in (path, model / "bad.jsonl"):
        with pytest.raises(StreamnbError):
            run(bad_rows=forbidden)
    assert path.read_text() == lines
    run(bad_rows=tmp_path / "bad.jsonl")
    assert len((tmp_path / "bad.jsonl").read_text().splitlines()) == 1


def test_errors_and_report_cannot_share_a_file(folder, tmp_path):
    both = tmp_path / "both.jsonl"
    with pytest.raises(UsageError, match="same file"):
        streamnb.evaluate(folder / "held_out.jsonl", folder / "model", errors=both, report=both)


def test_selecting_nothing_says_why(folder):
    with pytest.raises(InputError, match="300 are not selected"):
        streamnb.evaluate(folder / "held_out.jsonl", folder / "model", where="label=none")
