import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamnb
from tests.support import labelled, write_rows

TEXTS = ["x z z", "x x", "", None] * 10


@pytest.fixture
def model(tmp_path):
    rows = labelled(("a", "x x y"), ("b", "y z"), ("b", "z"))
    streamnb.train(write_rows(tmp_path / "in.jsonl", rows), tmp_path / "model")
    return streamnb.load(tmp_path / "model")


def test_one_text_gives_one_answer(model):
    assert model.classes == ["a", "b"]
    assert model.predict("x z z") == "b"
    assert model.predict_proba("x z z") == pytest.approx([2 / 11, 9 / 11])
    assert model.predict([]) == []
    assert model.predict_proba([]).shape == (0, 2)


@pytest.mark.parametrize(
    "container", [list, tuple, iter, pd.Series, pl.Series, pa.array, lambda t: np.array(t, object)]
)
def test_any_column_of_texts_is_predicted(model, container):
    assert model.predict(container(TEXTS)) == ["b", "a", "b", "b"] * 10


def test_features_may_be_ready_made_or_in_several_columns(model):
    expected = model.predict_proba(["x z z"])
    assert model.predict_proba([["x", "z", "z"]]) == pytest.approx(expected)
    assert model.predict_proba([("X \ud83d z", ["z"])]) == pytest.approx(expected)


@pytest.mark.parametrize("documents", [[1, 2], pd.DataFrame({"text": ["x"]}), {"text": "x"}])
def test_what_is_no_document_is_refused(model, documents):
    with pytest.raises(streamnb.InputError):
        model.predict(documents)


def test_threads_share_a_model_that_is_not_yet_loaded(model):
    shared = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(shared.predict, [TEXTS] * 64))
    assert answers == [model.predict(TEXTS)] * 64


def test_a_model_pickles_as_its_address_and_is_loaded_once(model):
    data = pickle.dumps(model)
    assert len(data) < 200 + len(model.path)
    assert pickle.loads(data) is pickle.loads(data)


def test_a_pickled_model_never_becomes_another_at_the_same_path(model, tmp_path):
    data = pickle.dumps(model)
    shutil.rmtree(model.path)
    streamnb.train(write_rows(tmp_path / "other.jsonl", labelled(("c", "x"))), model.path)
    assert model.predict("x") == "a"
    with pytest.raises(streamnb.ModelError, match="no longer"):
        pickle.loads(data).predict("x")


def test_a_word_is_looked_up_as_the_tokeniser_spells_it(tmp_path):
    rows = labelled(("a", "CAFÉ \u2764\ufe0f"), ("b", "x"))
    streamnb.train(write_rows(tmp_path / "in.jsonl", rows), tmp_path / "model")
    found = streamnb.load(tmp_path / "model").words(["Cafe\u0301", "\u2764\ufe0f"])
    assert [word.occurrences for word in found] == [1, 1]
