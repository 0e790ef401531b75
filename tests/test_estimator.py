import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import streamnb
from streamnb.options.groups import FeatureOptions, ScoringOptions
from streamnb.sklearn import TextClassifier
from tests.support import ROOT

FILES = [ROOT / "streamnb" / "sample" / f"{name}.jsonl" for name in ("train", "new")]
FIRST, SECOND = (pd.read_json(file, lines=True) for file in FILES)
BOTH = pd.concat([FIRST, SECOND])


def test_its_parameters_are_those_of_train():
    assert TextClassifier().get_params() == FeatureOptions().model_dump() | dict(ScoringOptions())


def test_it_is_the_model_that_train_makes(tmp_path):
    trained = streamnb.train(FILES, tmp_path / "model")
    fitted = TextClassifier().fit(BOTH.text, BOTH.label)
    assert (fitted.counts_.digest(), fitted.settings_) == (trained.counts_digest, trained.settings)
    expected = streamnb.load(tmp_path / "model").predict_proba(BOTH.text)
    np.testing.assert_allclose(fitted.predict_proba(BOTH.text), expected)


def test_partial_fits_with_a_new_class_equal_one_fit():
    stepwise = TextClassifier().partial_fit(FIRST.text, FIRST.label)
    assert "account" not in stepwise.classes_
    stepwise = pickle.loads(pickle.dumps(stepwise)).partial_fit(SECOND.text, SECOND.label)
    whole = TextClassifier().fit(BOTH.text, BOTH.label)
    assert stepwise.classes_.tolist() == whole.classes_.tolist()
    np.testing.assert_allclose(stepwise.predict_proba(BOTH.text), whole.predict_proba(BOTH.text))


@pytest.mark.parametrize("labels", [[10, 2], [True, False], ["b", "a"], [10.0, 2.0], ["1", " 1"]])
def test_labels_keep_their_type_and_scikit_learns_order(labels):
    fitted = TextClassifier().fit(["x", "y"], labels)
    predicted = fitted.predict(["x", "y"]).tolist()
    assert predicted == labels
    assert type(predicted[0]) is type(labels[0])
    assert fitted.classes_.tolist() == sorted(labels)
    assert fitted.predict_proba(["x"])[0] == pytest.approx([1 / 3, 2 / 3])


def test_it_works_in_pipelines_searches_and_cross_validation():
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame["text"]), TextClassifier())
    assert cross_val_score(pipeline, BOTH, BOTH.label, cv=3).mean() > 0.6
    grid = {"textclassifier__alpha": [1e6, 0.5], "textclassifier__tune": [False]}
    search = GridSearchCV(pipeline, grid, cv=3, scoring="neg_log_loss").fit(BOTH, BOTH.label)
    assert search.best_params_["textclassifier__alpha"] == 0.5


def test_mistakes_are_named_and_leave_it_as_it_was():
    fitted = TextClassifier().fit(["x", "y"], ["a", "b"])
    with pytest.raises(streamnb.InputError, match="fewer documents"):
        fitted.partial_fit(["z"], ["c", "d"])
    assert fitted.classes_.tolist() == ["a", "b"]
    with pytest.raises(NotFittedError):
        clone(fitted).predict(["x"])
    with pytest.raises(streamnb.UsageError, match="alpha"):
        TextClassifier(alpha=-1).fit(["x"], ["a"])
