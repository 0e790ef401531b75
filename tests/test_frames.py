import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster

import streamnb
from tests.support import ROOT

SAMPLE = ROOT / "streamnb" / "sample"
KINDS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}


def sample(name):
    return pd.read_json(SAMPLE / f"{name}.jsonl", lines=True, dtype=False)


def as_pandas(frame):
    frame = frame.compute() if hasattr(frame, "compute") else frame
    return frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("frames") / "model"
    streamnb.train([SAMPLE / "train.jsonl", SAMPLE / "new.jsonl"], path)
    return path


@pytest.fixture(params=KINDS)
def convert(request):
    return KINDS[request.param]


def test_frames_give_the_counts_of_files_and_a_named_update_is_safe_to_repeat(
    convert, model, tmp_path
):
    path = tmp_path / "model"
    streamnb.train(convert(sample("train")), path)
    assert not streamnb.train(convert(sample("train")), path).published
    with pytest.raises(streamnb.UsageError, match="--batch"):
        streamnb.update(convert(sample("new")), path)
    first, again = (streamnb.update(convert(sample("new")), path, batch="day") for _ in range(2))
    assert (first.published, again.published) == (True, False)
    assert again.counts_digest == streamnb.info(model).counts_digest


def test_a_batch_name_with_other_documents_is_refused_or_corrected(model, tmp_path):
    path = tmp_path / "model"
    streamnb.train(sample("train"), path)
    streamnb.update(sample("holdout"), path, batch="day")
    with pytest.raises(streamnb.ModelError, match="--on-changed"):
        streamnb.update(sample("new"), path, batch="day")
    corrected = streamnb.update(sample("new"), path, batch="day", on_changed="replace")
    assert corrected.counts_digest == streamnb.info(model).counts_digest
    streamnb.forget("day", path)
    assert not streamnb.update(sample("new"), path, batch="day").published


def test_frames_are_classified_and_evaluated_as_files_are(convert, model):
    holdout = SAMPLE / "holdout.jsonl"
    expected = streamnb.classify(holdout, model, top=2).to_pandas()
    found = as_pandas(streamnb.classify(convert(sample("holdout")), model, top=2))
    for column in ("id", "prediction", "probability", "known_features"):
        assert found[column].tolist() == expected[column].tolist()
    measured = streamnb.evaluate(convert(sample("holdout")), model)
    assert measured.accuracy == streamnb.evaluate(holdout, model).accuracy


def test_predictions_come_back_in_the_callers_library_with_its_index(model):
    frame = sample("holdout").set_axis(range(500, 530))
    found = streamnb.classify(frame, model, where={"label": "bug"})
    assert found.index.equals(frame.index[frame.label == "bug"])
    assert isinstance(streamnb.classify(pl.from_pandas(frame), model), pl.DataFrame)


def test_untidy_pandas_columns_are_read(tmp_path):
    frame = pd.DataFrame(
        {
            "text": pd.Series(["x \ud83d y", None, "z", "q"], dtype=object),
            "label": [1, "1", 2.0, float("nan")],
            "other": [object()] * 4,
        }
    )
    assert streamnb.train(frame, tmp_path / "model").unlabelled == 1
    assert streamnb.info(tmp_path / "model").classes == {"1": 2, "2": 1}
    with pytest.raises(streamnb.InputError, match=r"no field 'body' .*--text"):
        streamnb.train(frame, tmp_path / "other", text="body")


def test_a_dask_frame_is_classified_only_when_computed(model):
    computed = []
    frame = dd.from_pandas(sample("holdout"), npartitions=3)
    watched = frame.map_partitions(lambda part: computed.append(1) or part, meta=frame._meta)
    lazy = streamnb.classify(watched, model)
    assert not computed
    assert len(lazy.compute(scheduler="threads")) == 30
    assert len(computed) == 3


def test_dask_frames_work_on_a_cluster(model, tmp_path):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    frame = dd.from_pandas(pd.concat([sample("train"), sample("new")]), npartitions=4, sort=False)
    with LocalCluster(n_workers=1, **loopback) as cluster, Client(cluster) as client:
        trained = streamnb.train(frame, tmp_path / "model", scheduler=client)
        found = streamnb.classify(frame, model).compute()
    assert trained.counts_digest == streamnb.info(model).counts_digest
    assert found.prediction.tolist() == streamnb.load(model).predict(frame.text.compute())
