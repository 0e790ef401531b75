"""Models that were saved earlier stay usable, and those of a later format are refused."""

import json
import shutil
from pathlib import Path

import mmh3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamnb
from streamnb.store.directory import ModelDirectory
from streamnb.store.records import FORMAT_VERSION
from tests.days import files_in

SAVED = Path(__file__).parent / "saved_models"
SAMPLE = Path(streamnb.__file__).parent / "sample"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def saved(request):
    return SAVED / f"format-{request.param}"


@pytest.fixture
def model(saved, tmp_path):
    return shutil.copytree(saved / "model", tmp_path / "model")


@pytest.fixture
def expected(saved):
    return json.loads((saved / "expected.json").read_text())


def test_a_saved_model_opens_whole(model, expected):
    assert streamnb.verify(model).versions == 4
    assert streamnb.info(model).counts_digest == expected["counts_digest"]
    assert streamnb.info(model, at=1).classes.keys() == {"billing", "bug", "shipping"}
    history = streamnb.history(model)
    assert [version.pruned for version in history.versions] == [False, False, True, False]
    assert [batch.status for batch in history.batches] == ["learned", "learned", "forgotten"]
    assert all(row.word for row in streamnb.words(model=model).words)


def test_a_saved_model_predicts_as_it_did(model, expected):
    loaded = streamnb.load(model)
    for text, probabilities in expected["probabilities"].items():
        assert loaded.predict_proba(text).tolist() == pytest.approx(probabilities, abs=1e-5)


def test_a_saved_model_knows_its_files_and_learns_more(model, saved, tmp_path):
    inputs = saved / "inputs"
    again = streamnb.update(inputs, model)
    assert (again.published, len(again.skipped), len(again.kept_out)) == (False, 2, 1)
    fresh = streamnb.train(inputs, tmp_path / "fresh")
    assert streamnb.update(inputs, model, relearn=True).counts_digest == fresh.counts_digest
    assert not streamnb.merge(model, shutil.copytree(model, tmp_path / "twin")).published
    streamnb.verify(model)


def test_a_saved_model_can_be_read_as_the_docs_say(model):
    def checksum(data):
        return mmh3.mmh3_x64_128_digest(data).hex()[:16]

    sealed = max(model.glob("versions/*.json")).read_bytes()
    manifest, terms = json.loads(sealed), []
    assert checksum(sealed.partition(b",")[2]) == manifest["checksum"]
    for layer in manifest["counts"]:
        path = model / layer["file"]
        assert path.stem.endswith(checksum(path.read_bytes()))
        terms.append(pq.read_table(path))
    bucket = (
        mmh3.hash("invoice", 0, signed=False) % 2 ** manifest["recipe"]["features"]["hash_bits"]
    )
    rows = [row for row in pa.concat_tables(terms).to_pylist() if row["bucket"] == bucket]
    (invoice,) = streamnb.words("invoice", model).words
    assert sum(row["occurrences"] for row in rows) == invoice.occurrences > 0


def publish_changed(model, **changes):
    directory = ModelDirectory(str(model))
    directory.publish(directory.manifest(4).model_copy(update={"version": 5, **changes}))


@pytest.mark.parametrize("is_sealed_alike", [True, False])
def test_a_newer_format_is_refused_by_name(model, tmp_path, is_sealed_alike):
    newer, new = FORMAT_VERSION + 1, SAMPLE / "new.jsonl"
    publish_changed(model, format_version=newer)
    if not is_sealed_alike:
        (model / "versions/000005.json").write_text(json.dumps({"format_version": newer}))
    before = files_in(model)
    for command in [
        lambda: streamnb.load(model),
        lambda: streamnb.info(model),
        lambda: streamnb.history(model),
        lambda: streamnb.verify(model),
        lambda: streamnb.prune(model, keep_versions=1),
        lambda: streamnb.update(new, model),
        lambda: streamnb.train(new, model, replace=True),
        lambda: streamnb.rollback(1, model),
        lambda: streamnb.merge(model, tmp_path / "merged"),
    ]:
        with pytest.raises(streamnb.ModelError, match=rf"000005\.json has format version {newer}"):
            command()
    assert files_in(model) == before
    assert streamnb.info(model, at=4).version == 4


def test_another_tokeniser_is_refused_by_name(model):
    recipe = ModelDirectory(str(model)).manifest(4).recipe
    publish_changed(model, recipe=recipe.model_copy(update={"tokeniser": 99}))
    with pytest.raises(streamnb.ModelError, match="tokeniser version 99"):
        streamnb.load(model)
