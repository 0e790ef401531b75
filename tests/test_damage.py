"""A flipped bit or a missing file is named, and never changes an answer."""

import contextlib
import json
import random
import shutil

import pytest

import streamnb
from streamnb.store.directory import ModelDirectory
from tests.days import LONG, digest_of, files_in, grow_model, write_day
from tests.support import cli


@pytest.fixture
def days(tmp_path):
    return [write_day(tmp_path / "days", day) for day in range(10)]


@pytest.fixture
def model(tmp_path, days):
    return grow_model(tmp_path / "model", days[:3])


def flip_a_bit(path, bit=None):
    data = bytearray(path.read_bytes())
    bit = random.Random(path.parent.name).randrange(8 * len(data)) if bit is None else bit
    data[bit // 8] ^= 1 << bit % 8
    path.write_bytes(data)


def delete(path):
    path.unlink()


@contextlib.contextmanager
def damaged(path, damage):
    whole = path.read_bytes()
    damage(path)
    yield
    path.write_bytes(whole)


def checksummed_files(model):
    return [path for path in files_in(model) if path.suffix in (".json", ".parquet")]


@pytest.mark.parametrize("damage", [flip_a_bit, delete, lambda path: path.write_bytes(b"")])
def test_verify_names_any_damaged_file_and_no_other(tmp_path, days, damage):
    model = grow_model(tmp_path / "model", days[:9])
    streamnb.forget(days[8], model)
    files = checksummed_files(model)
    assert streamnb.verify(model).files == len(files)
    for path in files:
        with damaged(path, damage), pytest.raises(streamnb.ModelError) as raised:
            streamnb.verify(model)
        assert [other for other in files if str(other) in str(raised.value)] == [path]


def test_verify_names_several_faults_at_once(model):
    victims = [*model.glob("spellings/*"), *model.glob("tables/*"), model / "versions/000001.json"]
    for path in victims:
        flip_a_bit(path)
    done = cli("verify", "--model", model)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert all(str(path) in done.stderr for path in victims)


def test_every_bit_of_a_manifest_is_checked(model):
    path, directory = model / "versions/000003.json", ModelDirectory(str(model))
    size = path.stat().st_size
    # Each bit of the seal and the format version, and a spread of the others.
    for bit in [*range(8 * 60), *range(8 * 60, 8 * size, 1 if LONG else 31)]:
        with (
            damaged(path, lambda path, bit=bit: flip_a_bit(path, bit)),
            pytest.raises(streamnb.ModelError, match=r"000003\.json.*(checksum|damaged)"),
        ):
            directory.manifest(3)


def _merge_from(model, days):
    target = model.with_name("merged")
    shutil.rmtree(target, ignore_errors=True)
    return streamnb.merge(model, target).counts_digest


COMMANDS = {
    "info": lambda model, days: streamnb.info(model).counts_digest,
    "info --at": lambda model, days: streamnb.info(model, at=2).counts_digest,
    "history": lambda model, days: streamnb.history(model).to_dict(),
    "classify": lambda model, days: streamnb.classify(days[5], model).to_pylist(),
    "evaluate": lambda model, days: streamnb.evaluate(days[1], model).log_loss,
    "explain": lambda model, days: streamnb.explain("a1 b2", model).to_dict(),
    "words": lambda model, days: streamnb.words(model=model).to_dict(),
    "generate": lambda model, days: streamnb.generate("a", model, seed=1).words,
    "update": lambda model, days: streamnb.update(days[:4], model).counts_digest,
    "tune": lambda model, days: streamnb.tune(model=model, alpha=0.5).counts_digest,
    "forget": lambda model, days: streamnb.forget(days[1], model).counts_digest,
    "rollback": lambda model, days: streamnb.rollback(1, model).counts_digest,
    "merge": _merge_from,
    "prune": lambda model, days: streamnb.prune(model, keep_versions=2).to_dict(),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_names_the_damaged_file_or_does_not_need_it(model, days, tmp_path, name):
    copy, n_named = tmp_path / "copy", 0

    def run(relative=None, damage=None):
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(model, copy)
        if damage:
            damage(copy / relative)
        return COMMANDS[name](copy, days)

    expected = run()
    for path in checksummed_files(model):
        relative = path.relative_to(model)
        for damage in (flip_a_bit, delete):
            try:
                assert run(relative, damage) == expected
            except streamnb.ModelError as error:
                assert str(copy / relative) in str(error)
                assert not (copy / "versions/000004.json").exists()
                n_named += 1
    assert n_named >= 4


def test_predictions_need_only_the_manifest_and_its_tables(model, days):
    before = streamnb.classify(days[5], model)
    shutil.rmtree(model / "ledger")
    shutil.rmtree(model / "spellings")
    assert streamnb.classify(days[5], model).equals(before)


def test_prune_deletes_nothing_from_a_model_that_it_cannot_read(model, days):
    streamnb.forget(days[2], model)
    flip_a_bit(max(model.glob("ledger/*")))
    before = files_in(model)
    with pytest.raises(streamnb.ModelError, match="ledger/000004"):
        streamnb.prune(model, keep_versions=1)
    assert files_in(model) == before


def test_a_manifest_under_another_number_is_named(model):
    shutil.copy(model / "versions/000002.json", model / "versions/000004.json")
    with pytest.raises(streamnb.ModelError, match=r"000004\.json holds version 2"):
        streamnb.info(model)


def test_verify_finds_counts_that_are_not_the_sum_of_the_batches(model):
    directory = ModelDirectory(str(model))
    newest = directory.manifest(3)
    directory.publish(newest.model_copy(update={"version": 4, "counts": newest.counts[:-1]}))
    with pytest.raises(streamnb.ModelError, match="not the sum of its batches"):
        streamnb.verify(model)
    assert streamnb.rollback(2, model).counts_digest == digest_of(0, 1)


@pytest.mark.parametrize("content", ["", "[]", json.dumps({"format_version": 3})])
def test_damaged_sightings_only_cost_time(model, days, content):
    moved = days[1].rename(days[1].with_name("moved.jsonl"))
    streamnb.update(moved, model)
    assert (model / "sightings.json").exists()
    (model / "sightings.json").write_text(content)
    with pytest.raises(streamnb.ModelError, match=r"sightings\.json"):
        streamnb.verify(model)
    assert streamnb.update([moved, days[3]], model).counts_digest == digest_of(0, 1, 2, 3)
    streamnb.verify(model)
